package vmdisk

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/test/vmimage"
)

func FuzzQcow2(f *testing.F) {
	fuzzImages(f, 200, "qcow2 v2", "qcow2 subclusters", "qcow2 deflate", "qcow2 zstd")
}
func FuzzVMDK(f *testing.F) { fuzzImages(f, 300, "VMDK", "VMDK stream", "VMDK export") }
func FuzzVHD(f *testing.F)  { fuzzImages(f, 60, "VHD", "VHD fixed") }
func FuzzVHDX(f *testing.F) { fuzzImages(f, 40, "VHDX", "VHDX log") }
func FuzzVDI(f *testing.F)  { fuzzImages(f, 60, "VDI") }

// fuzzImages changes real images, which are too large and too empty for the fuzzer to change well by itself. Each
// three bytes of its input name a place near a byte that is in use, and the value to put there.
func fuzzImages(f *testing.F, seeds int, formats ...string) {
	var images [][]byte
	var places [][]int
	for _, name := range formats {
		image, _ := vmimage.Named(name).Make(f, vmimage.Layout{Size: mib + 8192, Writes: []vmimage.Write{{Offset: 70 << 10, Length: 512}, {Length: 512}}})
		images, places = append(images, image), append(places, placesInUse(image))
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range seeds {
		var changes []byte
		for range 1 + rng.IntN(3) {
			changes = binary.LittleEndian.AppendUint16(changes, uint16(rng.IntN(1<<(6+rng.IntN(8)))))
			changes = append(changes, []byte{0, 1, 0x7f, 0xff, byte(rng.Uint32())}[rng.IntN(5)])
		}
		f.Add(uint8(i), uint32(max(rng.IntN(4*mib)-3*mib, 0)), changes)
	}
	scratch := f.TempDir()
	f.Fuzz(func(t *testing.T, which uint8, cut uint32, changes []byte) {
		image, places := slices.Clone(images[int(which)%len(images)]), places[int(which)%len(images)]
		for ; len(changes) >= 3; changes = changes[3:] {
			image[places[int(binary.LittleEndian.Uint16(changes))%len(places)]] = changes[2]
		}
		vmimage.Seal(image)
		convertsOrFailsForGood(t, scratch, image[:len(image)-int(cut)%len(image)])
	})
}

// placesInUse returns the offsets of all bytes in each 16 that are not all zeros or all ones.
func placesInUse(image []byte) (places []int) {
	for at := 0; at+16 <= len(image); at += 16 {
		if piece := string(image[at : at+16]); piece != strings.Repeat("\x00", 16) && piece != strings.Repeat("\xff", 16) {
			for i := range 16 {
				places = append(places, at+i)
			}
		}
	}
	return places
}

func convertsOrFailsForGood(t *testing.T, scratch string, image []byte) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var disks []*volume
	for _, in := range []*file{withRanges(t, image), asStream(t, image)} {
		metrics.Read(allocated)
		before, out := allocated[0].Value.Uint64(), newVolume()
		if _, err := convert(t, scratch, in, out); err == nil {
			disks = append(disks, out)
		} else if !failure.IsPermanent(err) {
			t.Errorf("a retry cannot help with %v", err)
		}
		// This counts garbage too, and the pages of the volume.
		if metrics.Read(allocated); allocated[0].Value.Uint64()-before > 96*mib {
			t.Errorf("it took %d MiB of memory", (allocated[0].Value.Uint64()-before)/mib)
		}
	}
	if len(disks) == 2 && !disks[0].equal(disks[1]) {
		t.Error("by range and as a stream, it gives different disks")
	}
}

func FuzzDescriptor(f *testing.F) {
	f.Add("File\r\nparentCID=ffffffff\r\nRW 4 VMFS \"a b-flat.vmdk\"\r\n")
	f.Add("File\nRW 99999999999999999999 FLAT \"a\" 0\n")
	f.Add("File\nparentFileNameHint = \"base.vmdk\"\nRW 1 SPARSE \"a\"\nRW 1 ZERO\n")
	scratch := f.TempDir()
	f.Fuzz(func(t *testing.T, rest string) {
		text := []byte(vmdkDescriptorMagic + rest)
		if name, size := DescribedRawDisk(text); !strings.Contains(rest, name) || size > maxDiskSize {
			t.Errorf("it describes %q, of %d bytes", name, size)
		}
		if _, err := convert(t, scratch, withRanges(t, text), newVolume()); !failure.IsPermanent(err) {
			t.Errorf("a descriptor holds no disk, but gave %v", err)
		}
	})
}
