package fill

import (
	"bytes"
	"os"
	"testing"

	"github.com/volprime/volprime/api/v1alpha1"
)

func TestAnUploadToADeviceOutlastsItsWorker(t *testing.T) {
	t.Parallel()
	const size = 32 * mib
	// The disk's last sector comes first in an image, as a partition table's copy does.
	const lastFirst = `q create -q -f qcow2 image 32M; q convert -n -f raw -O qcow2 tail image; q convert -n --target-is-zero -f raw -O qcow2 big image`
	const ova = `q convert -f raw -O vmdk -o subformat=streamOptimized big a.vmdk; sha256sum --tag a.vmdk | tr -d ' ' | sed 's/=/= /' >a.mf; tar -cf image a.mf a.vmdk`
	disk := random(1, size)
	clear(disk[20*mib : 21*mib])
	for name, script := range map[string]string{"raw": `cp big image`, "qcow2": lastFirst, "OVA": ova} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, address := t.TempDir(), ownAddress()
			must(t, os.WriteFile(dir+"/big", disk, 0o600))
			must(t, os.WriteFile(dir+"/image", makeImage(t, `cp `+dir+`/big big; truncate -s 32767K tail; tail -c 1K big >>tail; `+script), 0o600))
			must(t, os.WriteFile(dir+"/device", random(2, size), 0o600))
			for range 2 {
				r := receive(t, address, dir+"/device", uploadItem(""))
				uploadPart(t, address, dir+"/image", 12*mib)
				r.evict()
				r.wait().failed(t, forNow, "canceled")
			}
			r, l := receive(t, address, dir+"/device", uploadItem("")), uploadLine(address)
			must(t, l.upload(t.Context(), dir+"/image"))
			r.wait().succeeded(t)
			if got, err := os.ReadFile(dir + "/device"); err != nil || !bytes.Equal(got, disk) || l.Sent() > 20*mib {
				t.Errorf("the device is right: %v, after %d more bytes: %v", bytes.Equal(got, disk), l.Sent(), err)
			}
		})
	}
}

func TestNothingOfAnotherUploadStaysOnADevice(t *testing.T) {
	t.Parallel()
	for _, evicted := range []bool{false, true} {
		dir, address, second := t.TempDir(), ownAddress(), random(2, mib)
		must(t, os.WriteFile(dir+"/first", random(1, 12*mib), 0o600))
		must(t, os.WriteFile(dir+"/second", second, 0o600))
		sh(t, dir, `truncate -s 16M device`)
		r := receive(t, address, dir+"/device", uploadItem(v1alpha1.UnpackNone))
		if uploadPart(t, address, dir+"/first", 8*mib); evicted {
			r.evict()
			r.wait()
			r = receive(t, address, dir+"/device", uploadItem(v1alpha1.UnpackNone))
		}
		must(t, uploadLine(address).upload(t.Context(), dir+"/second"))
		r.wait().succeeded(t)
		sh(t, dir, `truncate -s 16M second; cmp second device`)
	}
}
