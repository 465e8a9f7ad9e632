package fill

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/peers"
	"github.com/volprime/volprime/test/tools"
)

// sampleDisk has random and compressible data, small and large gaps, and a size that no cluster divides.
func sampleDisk() []byte {
	disk := make([]byte, 9*mib+512)
	copy(disk[4096:], random(1, 200_000))
	copy(disk[mib+100:], bytes.Repeat([]byte("text "), 60_000))
	copy(disk[6*mib+8192:], "island")
	copy(disk[len(disk)-3:], "end")
	return disk
}

// makeImage runs a script in which $q is qemu-img and raw is the sample disk, and returns the file image.
func makeImage(t *testing.T, script string) []byte {
	t.Helper()
	qemuImg, err := peers.QemuImg(t.Context())
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "raw"), sampleDisk(), 0o644))
	return sh(t, dir, `zip=$1; shift; qemu=("$@"); q() { "${qemu[@]}" "$@" >&2; }; `+script+`; cat image`, append([]string{tools.Must(t, "zip")}, qemuImg...)...)
}

// usedDisk returns a file that stands for a device full of old data.
func usedDisk(t *testing.T, size int) string {
	name := filepath.Join(t.TempDir(), "device")
	must(t, os.WriteFile(name, bytes.Repeat([]byte{0xaa}, size), 0o644))
	return name
}

func TestDiskImages(t *testing.T) {
	t.Parallel()
	disk := sampleDisk()
	const convert, to = `q convert -f raw -O qcow2 raw image `, `q convert -f raw raw image -O `
	for name, script := range map[string]string{
		"raw":             `cp raw image`,
		"raw in gzip":     `gzip -1 <raw >image`,
		"raw in tar.gz":   `tar -czSf image raw`,
		"raw in zip":      `"$zip" -q - raw >image`,
		"qcow2":           convert,
		"version 2":       convert + `-o compat=0.10`,
		"deflate":         convert + `-c`,
		"zstd":            convert + `-c -o compression_type=zstd`,
		"small clusters":  convert + `-c -o cluster_size=512`,
		"large clusters":  convert + `-o cluster_size=2M`,
		"subclusters":     convert + `-o extended_l2=on,cluster_size=128k`,
		"preallocated":    convert + `-o preallocation=metadata`,
		"qcow2 in xz":     convert + `; xz -0 image; mv image.xz image`,
		"VMDK":            to + `vmdk`,
		"VMDK stream":     to + `vmdk -o subformat=streamOptimized`,
		"VMDK in zip":     to + `vmdk; mv image a.vmdk; "$zip" -q - a.vmdk >image`,
		"VDI":             to + `vdi`,
		"VDI in gzip":     to + `vdi; gzip -1 image; mv image.gz image`,
		"VHD":             to + `vpc -o force_size`,
		"fixed VHD":       to + `vpc -o force_size,subformat=fixed`,
		"fixed VHD in xz": to + `vpc -o force_size,subformat=fixed; xz -0 image; mv image.xz image`,
		"VHDX":            to + `vhdx -o block_size=1M`,
		"after snapshots": `tr '\0' x <raw >old; q convert -f raw -O qcow2 old image; q snapshot -c one image; q convert -n -f raw -O qcow2 raw image`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			image := makeImage(t, script)
			bothWays(t, image, func(t *testing.T, url string) {
				dir := t.TempDir()
				fillAt(t, dir, httpItem("", v1alpha1.UnpackDiskImage, url+"/disk.qcow2", digest(image))).succeeded(t)
				wantTree(t, dir, map[string]string{"disk.img": text(disk)})

				device := usedDisk(t, len(disk)+100)
				if got := fillAt(t, device, httpItem("", "", url, "")).succeeded(t).Size; got.Disk != int64(len(disk)) {
					t.Errorf("the fill reports %+v", got)
				}
				wantTree(t, filepath.Dir(device), map[string]string{"device": text(append(slices.Clone(disk), bytes.Repeat([]byte{0xaa}, 100)...))})
				for _, name := range []string{device, filepath.Join(dir, "disk.img")} {
					if n := allocatedBytes(t, name); n > mib {
						t.Errorf("%s takes %d bytes: zeros were written", name, n)
					}
				}

				small := usedDisk(t, mib)
				full := fillAt(t, small, httpItem("", "", url, ""))
				if full.failed(t, forGood, "ask for 12Mi: delete the claim and make it again"); full.Size.Disk != int64(len(disk)) {
					t.Errorf("the failure reports %+v", full.Size)
				}
				if info, err := os.Stat(small); err != nil || info.Size() != mib {
					t.Errorf("the target changed its size: %v", err)
				}
			})
		})
	}
}

func TestBadDiskImages(t *testing.T) {
	t.Parallel()
	const convert = `q convert -f raw raw image -O `
	for name, c := range map[string]struct{ script, cause string }{
		"VMDK descriptor":      {convert + `vmdk -o subformat=monolithicFlat`, `extent is in another file, "image-flat"`},
		"split VMDK":           {`q create -f vmdk -o subformat=twoGbMaxExtentSparse image 5G`, `3 extents in other files, such as "image-s003"`},
		"one extent of a VMDK": {convert + `vmdk -o subformat=twoGbMaxExtentSparse; mv image-s001 image`, "only one extent"},
		"VMDK with a parent":   {convert + `vmdk; mv image base.vmdk; q create -f vmdk -b base.vmdk -F vmdk image`, `parent, "base.vmdk"`},
		"cut VMDK":             {convert + `vmdk; truncate -s 300000 image`, "truncated"},
		"cut VMDK stream":      {convert + `vmdk -o subformat=streamOptimized; truncate -s 150000 image`, "truncated"},
		"cut VDI":              {convert + `vdi; truncate -s 3000000 image`, "truncated"},
		"cut VHD":              {convert + `vpc; truncate -s 3000000 image`, "truncated"},
		"cut VHDX":             {convert + `vhdx -o block_size=1M; truncate -s 9000000 image`, "truncated"},
		"cut VDI in gzip":      {convert + `vdi; gzip -1 image; head -c -4 image.gz >image`, "truncated"},
		"QED":                  {convert + `qed`, "QED"},
		"qcow":                 {convert + `qcow`, "version 1"},
		"backing file":         {`q create -f qcow2 -b raw -F raw image`, `backing file, "raw"`},
		"data file":            {`q create -f qcow2 -o data_file=data image 1M`, "external data file"},
		"cut":                  {convert + `qcow2; truncate -s 500000 image`, "truncated"},
		"cut, deflate":         {convert + `qcow2 -c; truncate -s 400000 image`, "truncated"},
		"cut at once":          {convert + `qcow2; truncate -s 50 image`, "truncated"},
		"login page":           {`echo '<html>Sign in' >image`, "HTML"},
		"nothing":              {`: >image`, "empty"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bothWays(t, makeImage(t, c.script), func(t *testing.T, url string) {
				fillAt(t, usedDisk(t, 10*mib), httpItem("", "", url, "")).failed(t, forGood, c.cause)
			})
		})
	}
}

func TestBlockTargets(t *testing.T) {
	t.Parallel()
	image := makeImage(t, `q convert -f raw -O qcow2 raw image`)
	url := serve(t, withRanges(image)).URL

	device := usedDisk(t, 0)
	fillAt(t, device, httpItem("", "", url, digest(nil))).failed(t, forGood, "checksum mismatch")
	fillAt(t, device, httpItem("", v1alpha1.UnpackNone, url, "")).succeeded(t)
	wantTree(t, filepath.Dir(device), map[string]string{"device": text(image)})

	device = usedDisk(t, 8)
	fillAt(t, device, inlineItem("f", "hello")).succeeded(t)
	fillAt(t, device, inlineItem("a", "1"), inlineItem("b", "2")).failed(t, forGood, "exactly one item")
	fillAt(t, device, httpItem("", archive, url, "")).failed(t, forGood, "single file")
	s := serve(t, withRanges(random(1, 5*mib)))
	fillAt(t, device, httpItem("", "", s.URL, "")).failed(t, forGood, "larger than the volume")
	if s.sent.Load() > mib {
		t.Errorf("%d bytes were fetched of a file that cannot fit", s.sent.Load())
	}
	wantTree(t, filepath.Dir(device), map[string]string{"device": "hello" + strings.Repeat("\xaa", 3)})
	fillAt(t, os.DevNull, inlineItem("f", "x")).failed(t, forGood, "not a directory, a block device or a regular file")
}

func TestAFixedVHDThatStartsAsAnArchive(t *testing.T) {
	t.Parallel()
	const makeDisk = `tar -cf guest --mtime @0 --transform s/raw/inner.img/ raw; truncate -s 10M guest; `
	disk, image := makeImage(t, makeDisk+`mv guest image`), makeImage(t, makeDisk+`q convert -f raw -O vpc -o force_size,subformat=fixed guest image`)
	dir := t.TempDir()
	fillAt(t, dir, httpItem("disk.img", v1alpha1.UnpackDiskImage, serve(t, withRanges(image)).URL, "")).succeeded(t)
	wantTree(t, dir, map[string]string{"disk.img": text(disk)})
	fillAt(t, dir, httpItem("disk.img", v1alpha1.UnpackDiskImage, serve(t, withoutRanges(image)).URL, "")).failed(t, forGood, "fixed VHD")
}
