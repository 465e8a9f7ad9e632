package fill

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func lineWithDigest(address string, data []byte) *line {
	l := uploadLine(address)
	l.sha256 = digest(data)
	return l
}

func TestTheWorkerChecksAnUploadsDigest(t *testing.T) {
	t.Parallel()
	const size = 12 * mib
	disk := random(1, size)
	endsInZeros := append(bytes.Clone(disk[:size-8192]), make([]byte, 8192)...)
	for name, c := range map[string]struct {
		file, want []byte
		result     string
	}{
		"a file":                          {disk, disk, "folder/image"},
		"a disk that fills the device":    {disk, disk, "device"},
		"a disk that ends in zeros":       {endsInZeros, endsInZeros, "device"},
		"a disk that ends in the journal": {disk[:size-512], disk[:size-512], "device"},
		"a small disk":                    {disk[:mib], disk[:mib], "device"},
		"a compressed disk":               {gzipped(disk), disk, "device"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, address := t.TempDir(), ownAddress()
			must(t, os.WriteFile(dir+"/image", c.file, 0o600))
			must(t, os.WriteFile(dir+"/device", random(2, size), 0o600))
			target := filepath.Join(dir, c.result[:6])

			r := receive(t, address, target, uploadItem(""))
			outcome{err: lineWithDigest(address, nil).upload(t.Context(), dir+"/image")}.failed(t, forGood, "checksum mismatch")
			r.wait().failed(t, forGood, "checksum mismatch")

			r = receive(t, address, target, uploadItem(""))
			must(t, lineWithDigest(address, c.file).upload(t.Context(), dir+"/image"))
			r.wait().succeeded(t)
			if got, err := os.ReadFile(filepath.Join(dir, c.result)); err != nil || !bytes.HasPrefix(got, c.want) {
				t.Errorf("the volume has other data: %v", err)
			}
		})
	}
}

func TestADigestCoversWhatAnEarlierWorkerStored(t *testing.T) {
	t.Parallel()
	const size = 16 * mib
	disk := random(1, size)
	for _, damaged := range []bool{false, true} {
		dir, address := t.TempDir(), ownAddress()
		must(t, os.WriteFile(dir+"/image", disk, 0o600))
		sh(t, dir, `truncate -s 16M device`)
		r := receive(t, address, dir+"/device", uploadItem(""))
		lineWithDigest(address, disk).uploadPart(t, dir+"/image", 12*mib)
		r.evict()
		if r.wait(); damaged {
			sh(t, dir, `dd if=/dev/zero of=device bs=1M count=15 conv=notrunc status=none`)
		}
		r, l := receive(t, address, dir+"/device", uploadItem("")), lineWithDigest(address, disk)
		must(t, l.upload(t.Context(), dir+"/image"))
		r.wait().succeeded(t)
		if sh(t, dir, `cmp image device`); !damaged && l.Sent() > 8*mib {
			t.Errorf("%d bytes were sent again", l.Sent())
		}
	}
}

func TestADigestThatComesWithALaterSenderIsChecked(t *testing.T) {
	t.Parallel()
	from, address := mixedFolder(t), ownAddress()
	r := receive(t, address, t.TempDir(), uploadItem(""))
	uploadPart(t, address, from+"/large", 4*mib)
	outcome{err: lineWithDigest(address, nil).upload(t.Context(), from+"/large")}.failed(t, forGood, "checksum mismatch")
	r.wait().failed(t, forGood, "checksum mismatch")
}
