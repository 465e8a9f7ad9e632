package vmdisk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/test/vmimage"
)

var seeds = flag.Uint64("seeds", 2, "how many random layouts each format is tried with")

func eachFormat(t *testing.T, test func(t *testing.T, f vmimage.Format, number uint64)) {
	t.Parallel()
	for i, f := range vmimage.Formats {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			test(t, f, uint64(i))
		})
	}
}

func TestRandomLayoutsMatchQemu(t *testing.T) {
	eachFormat(t, func(t *testing.T, f vmimage.Format, number uint64) {
		for seed := range *seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				size := int64(6 * mib)
				if seed%2 == 1 && !strings.Contains(f.Name, "fixed") {
					// A VMDK has a table for each 32 MiB.
					size = 64 * mib
				}
				image, disk := f.Make(t, vmimage.RandomLayout(seed<<8|number, size))
				want := volumeOf(disk)
				wantDisk(t, withRanges(t, image), newVolume(), want)
				wantDisk(t, asStream(t, image), newVolume(), want)

				// An image that is cut short fails, unless it lost nothing of the disk. A fixed VHD is then a raw disk.
				rng := rand.New(rand.NewPCG(seed, number))
				for _, length := range []int{100 + rng.IntN(len(image)-100), len(image) - 1 - rng.IntN(4096)} {
					for _, in := range []*file{withRanges(t, image[:length]), asStream(t, image[:length])} {
						out := newVolume()
						if _, err := convert(t, t.TempDir(), in, out); !failure.IsPermanent(err) && (err != nil || !out.equal(want)) && f.Name != "VHD fixed" {
							t.Errorf("cut from %d to %d bytes, it gives another disk, and %v", len(image), length, err)
						}
					}
				}
			})
		}
	})
}

func TestResumeFromTheLastCheckpoint(t *testing.T) {
	eachFormat(t, func(t *testing.T, f vmimage.Format, _ uint64) {
		image, disk := f.Make(t, vmimage.Scattered(4*mib, 256<<10))
		first, out := withRanges(t, image), newVolume()
		first.stopAt, out.keep = int64(len(image))/10*9, true
		if _, err := convert(t, t.TempDir(), first, out); !errors.Is(err, errStopped) || out.stored == nil {
			t.Fatalf("got %v, and the checkpoint %v", err, out.stored)
		}
		second := withRanges(t, image)
		wantDisk(t, second, out.stored, volumeOf(disk))
		if second.resumed < first.stopAt-int64(len(image))/10 {
			t.Errorf("stopped at %d of %d, it went on at %d", first.stopAt, len(image), second.resumed)
		}
		if _, err := convert(t, t.TempDir(), asStream(t, image), out.stored); !errors.Is(err, target.ErrStale) {
			t.Errorf("a stream was resumed: %v", err)
		}
	})
}

// twoWrites fills the first block of any format after a later one.
var twoWrites = vmimage.Layout{Size: 3 * mib, Writes: []vmimage.Write{{Offset: 2 * mib, Length: 512}, {Length: 512}}}

func TestOtherTablesAreNoticed(t *testing.T) {
	t.Parallel()
	format, scratch := vmimage.Named("VDI"), t.TempDir()
	image, _ := format.Make(t, twoWrites)
	other := slices.Clone(image)
	copy(other[512:], "\x00\x00\x00\x00\xff\xff\xff\xff\x01\x00\x00\x00")

	in := withRanges(t, image)
	in.ranged = other
	if _, err := convert(t, scratch, in, newVolume()); !errors.Is(err, failure.ErrChanged) {
		t.Errorf("tables that the stream does not have gave %v", err)
	}
	out := newVolume()
	out.keep = true
	if _, err := convert(t, scratch, withRanges(t, image), out); err != nil {
		t.Fatal(err)
	}
	if _, err := convert(t, scratch, withRanges(t, other), out.stored); !errors.Is(err, target.ErrStale) {
		t.Errorf("another image's checkpoint gave %v", err)
	}
}

func TestAnImageThatIsMostlyTablesPassesOnce(t *testing.T) {
	t.Parallel()
	l := vmimage.Layout{Size: 32 * mib}
	for at := l.Size - 2*mib; at >= 0; at -= 2 * mib {
		l.Writes = append(l.Writes, vmimage.Write{Offset: at, Length: 512})
	}
	image, disk := vmimage.Named("qcow2 v2").Make(t, l)
	in := withRanges(t, image)
	wantDisk(t, in, newVolume(), volumeOf(disk))
	if n := in.rangedBytes.Load(); n > int64(len(image))/5 {
		t.Errorf("%d of %d bytes were also read by range", n, len(image))
	}
}

func TestTheSizeOfAStreamTakesOnlyItsHeader(t *testing.T) {
	eachFormat(t, func(t *testing.T, f vmimage.Format, _ uint64) {
		if f.Name == "VHD fixed" {
			t.Skip("only its end tells its size")
		}
		// A table for the disk's second part follows the data of its first.
		image, disk := f.Make(t, vmimage.Layout{Size: 40 * mib, Writes: []vmimage.Write{{Length: 10 * mib}, {Offset: 39 * mib, Length: 512}}})
		in := asStream(t, image)
		// A spool that outgrows its memory fails without its folder.
		c := Converter{Scratch: t.TempDir() + "/absent", Warn: func(string) {}, SizeOnly: true}
		got, err := c.Convert(t.Context(), image[:1024], in, nil)
		if read := len(image) - in.stream.(*bytes.Reader).Len(); err != nil || got.Size != int64(len(disk)) || read > 4*mib {
			t.Errorf("got a size of %d for %d, after %d bytes: %v", got.Size, len(disk), read, err)
		}
	})
}

// edit writes text at an offset from the first place that has a mark.
type edit struct {
	mark   string
	offset int
	text   string
}

func edited(image []byte, edits ...edit) []byte {
	image = slices.Clone(image)
	for _, e := range edits {
		copy(image[bytes.Index(image, []byte(e.mark))+e.offset:], e.text)
	}
	vmimage.Seal(image)
	return image
}

// In QEMU's VHDX images, the items of metadata follow their table in this order: the file's parameters, the disk's
// size, its ID, and the size of its sectors.
const vhdxItems = 64 << 10

func TestRefusalsNameTheCause(t *testing.T) {
	t.Parallel()
	const ones, tableMarker = "\xff\xff\xff\x7f", "\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00"
	for format, cases := range map[string]map[string][]edit{
		"qcow2": {
			"L1 table does not fit":      {{"", 24, "\x7f"}},
			"truncated":                  {{"", 25, "\x01"}, {"", 37, "\x10"}},
			"cluster size is impossible": {{"", 23, "\x1e"}},
			"encrypted":                  {{"", 35, "\x02"}},
			"marked it as corrupt":       {{"", 79, "\x02"}},
			"unknown feature":            {{"", 78, "\x01"}},
		},
		"VMDK": {
			"grain size is impossible": {{"", 20, ones}},
			"tables is impossible":     {{"", 44, ones}},
			"different sizes":          {{"", 13, "\x01"}},
			"text mode":                {{"", 73, "\r\n"}},
			"changes to a parent":      {{"parentCID=", 10, "1"}},
			`in another file, "image"`: {{"SPARSE", 0, "FLAT  "}},
		},
		"VMDK export": {
			"impossible length":            {{"", 64<<10 + 8, ones}},
			"compressed data at byte 6553": {{"", 64<<10 + 60, "damage"}},
			// A grain that has moved is still whole, so only its table gives it away.
			"grain":   {{"", 64 << 10, "\x80"}},
			"corrupt": {{tableMarker, 512, "\x81"}},
		},
		"VHD": {
			`changes to a parent, "b.vhd"`: {{"", 63, "\x04"}, {"cxsparse", 64, "\x00b\x00.\x00v\x00h\x00d"}},
			"does not fit its size":        {{"", 48, "\x7f"}},
			"block size is impossible":     {{"cxsparse", 32, "\x80\x00"}},
			"two parts of the disk":        {{"cxsparse", 1024, "\x00\x00\x00\x04\x00\x00\x00\x04"}},
			"overlaps its tables":          {{"cxsparse", 1024, "\x00\x00\x00\x01"}},
		},
		"VHD fixed": {
			"holds only":      {{"conectix", 48, "\x01"}},
			"not a fixed one": {{"conectix", 63, "\x03"}},
		},
		"VHDX": {
			"changes to a parent":      {{"metadata", vhdxItems + 4, "\x02"}},
			"block size is impossible": {{"metadata", vhdxItems, ones}},
			"its size is impossible":   {{"metadata", vhdxItems + 12, ones}},
			"does not fit its size":    {{"metadata", vhdxItems + 13, "\x20"}},
			"neither of its headers":   {{"", 64 << 10, "H"}, {"", 128 << 10, "H"}},
		},
		"VHDX log": {
			"entries of its log are missing": {{"loge", 0, "L"}},
			"more than 16 MiB":               {{"", 64<<10 + 68, ones}, {"", 128<<10 + 68, ones}},
		},
		"VDI": {
			"changes to a parent":      {{"", 76, "\x04"}},
			"does not fit its size":    {{"", 372, ones}},
			"block size is impossible": {{"", 376, ones}},
			"a block is misplaced":     {{"", 512, ones}},
		},
	} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			image, _ := vmimage.Named(format).Make(t, twoWrites)
			for cause, edits := range cases {
				bad := edited(image, edits...)
				for _, in := range []*file{withRanges(t, bad), asStream(t, bad)} {
					if _, err := convert(t, t.TempDir(), in, newVolume()); !failure.IsPermanent(err) || !strings.Contains(err.Error(), cause) {
						t.Errorf("with a size of %d, got %v, want a permanent error that says %q", in.Size(), err, cause)
					}
				}
			}
		})
	}
}

func TestWhatOtherProgramsWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		format  string
		change  func(image []byte) []byte
		warning string
	}{
		"a footer of 511 bytes":    {format: "VHD fixed", change: func(b []byte) []byte { return b[:len(b)-1] }},
		"zeros after the footer":   {format: "VMDK export", change: func(b []byte) []byte { return append(b, make([]byte, 70_000)...) }},
		"one header that was torn": {format: "VHDX", change: func(b []byte) []byte { b[128<<10+20]++; b[192<<10+20]++; return b }},
		"sectors of 4096 bytes": {format: "VHDX", warning: "4096", change: func(b []byte) []byte {
			return edited(b, edit{"metadata", vhdxItems + 32, "\x00\x10"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			image, disk := vmimage.Named(c.format).Make(t, twoWrites)
			image = c.change(image)
			for _, in := range []*file{withRanges(t, image), asStream(t, image)} {
				out := newVolume()
				warnings, err := convert(t, t.TempDir(), in, out)
				if said := strings.Join(warnings, ""); err != nil || !out.equal(volumeOf(disk)) || !strings.Contains(said, c.warning) || c.warning == "" && said != "" {
					t.Errorf("got %d bytes, the warnings %q, and %v", out.size, warnings, err)
				}
			}
		})
	}
}

// After each 4 GiB of blocks, the table has an entry that is no block. Make would hold such a disk in memory, so the
// test enlarges a small one, and moves its first block past that entry.
func TestAVHDXOfMoreThanOneChunk(t *testing.T) {
	t.Parallel()
	const table, chunk = 2 * mib, 4096
	image, disk := vmimage.Named("VHDX").Make(t, twoWrites)
	image = edited(image, edit{"metadata", vhdxItems + 12, "\x01"})
	entry := binary.LittleEndian.Uint64(image[table:])
	binary.LittleEndian.PutUint64(image[table+8*(chunk+2):], entry)
	clear(image[table:][:8])
	want := newVolume()
	_, _ = want.WriteAt(disk[mib:], mib)
	_, _ = want.WriteAt(disk[:mib], (chunk+1)*mib)
	want.size = (chunk + 3) * mib
	wantDisk(t, withRanges(t, image), newVolume(), want)
}

func TestMoreExtentsThanFitInMemory(t *testing.T) {
	t.Parallel()
	x := extents{scratch: t.TempDir()}
	defer x.close()
	const count = 2*runLength + 1000
	of := func(i int64) extent {
		return extent{host: i << 20, guest: -i, length: int32(i), stored: int32(i%5) - 2}
	}
	for i := range int64(count) {
		// The factor is a prime, so each number comes once.
		if err := x.add(of(i * 7919 % count)); err != nil {
			t.Fatal(err)
		}
	}
	var next int64
	err := x.each(func(e extent) error {
		if next++; e != of(next-1) {
			return fmt.Errorf("got %v", e)
		}
		return nil
	})
	if err != nil || next != count || x.runs != 2 {
		t.Errorf("after %d extents of %d, in %d runs: %v", next, count, x.runs, err)
	}
}
