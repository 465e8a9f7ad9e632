// Package vmdisk turns the disk images of virtual machines into raw disks. Each format only reads its tables, and lists
// where the image holds each part of the disk. One converter then copies those parts in the order of the file, which
// thus passes once.
package vmdisk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Input is an image. If Size is 0 it is a stream, which has no ranges and may have no bookmarks.
type Input interface {
	io.Reader
	Size() int64
	// ReadRange reads bytes that lie within the file. No digest vouches for them. It is called from many goroutines.
	ReadRange(p []byte, offset int64) error
	// Forward returns a reader for the bulk of the file. Its offsets will not fall.
	Forward() io.ReaderAt
	// Bookmark returns what Resume needs to start at or before an offset, or nil if there is nothing yet.
	Bookmark(offset int64) []byte
	// Resume is called before Forward, with nil for the file's start.
	Resume(bookmark []byte) error
}

// Output takes a raw disk. target.File says how.
type Output interface {
	io.WriterAt
	Blank(ctx context.Context, size int64) error
	Cut(size int64) error
	Checkpoint(state []byte)
	Saved() []byte
}

// Converter writes images as raw disks.
type Converter struct {
	// Scratch is a folder for what does not fit in memory.
	Scratch string
	// Warn is told what the disk's user should know.
	Warn func(text string)
	// SizeOnly writes nothing of an image whose header or length gives its size. Of a stream it reads only that header.
	SizeOnly bool
}

const (
	sectorSize = 512
	// maxDiskSize keeps sums of offsets from overflowing. No format allows as much.
	maxDiskSize = 1 << 62

	convertIt = "convert it with `qemu-img convert -O qcow2`"
)

// format is a kind of image that has a signature near its start.
type format struct {
	// name is as a message has it.
	name   string
	offset int
	magic  string
	// list reads the image's tables into a plan. It is nil for a format that is only known, to be refused.
	list func(*plan) error
}

var formats = []format{
	{"a qcow2 image", 0, "QFI\xfb", listQcow2},
	{"a VMDK image", 0, vmdkMagic, listVMDK},
	{"a VMDK descriptor", 0, vmdkDescriptorMagic, refuseDescriptor},
	{"a VMDK image", 0, "COWD", refuseVMFSSnapshot},
	{"a VMDK image", 0, "\xbe\xba\xfe\xca\x00\x00\x00\x00", refuseVMFSSnapshot},
	{vhdName, 0, vhdCookie, listVHD},
	{"a VHDX image", 0, "vhdxfile", listVHDX},
	{"a VDI image", 64, "\x7f\x10\xda\xbe", listVDI},
	{"a QED image", 0, "QED\x00", nil},
	{"a Parallels image", 0, "WithoutFreeSpace", nil},
	{"a Parallels image", 0, "WithouFreSpacExt", nil},
	{"a Bochs image", 0, "Bochs Virtual HD Image", nil},
	{"a cloop image", 0, "#!/bin/sh\n#V2.0 Format\n", nil},
}

func formatOf(head []byte) *format {
	for i, f := range formats {
		if len(head) > f.offset && bytes.HasPrefix(head[f.offset:], []byte(f.magic)) {
			return &formats[i]
		}
	}
	return nil
}

// Identify names the format of an image that starts with head, as in "a VDI image". It returns "" for all else, which
// includes a raw disk and a fixed VHD.
func Identify(head []byte) string {
	if f := formatOf(head); f != nil {
		return f.name
	}
	return ""
}

// Disk is what was written.
type Disk struct {
	Size int64
	// Raw says that the image was in no format: it is the disk itself.
	Raw bool
}

// Convert writes the image that starts with head as a raw disk. A stream is read to its end, where it may have a
// checksum. The image's own faults are permanent errors, and those of in and out are returned as they are.
func (c *Converter) Convert(ctx context.Context, head []byte, in Input, out Output) (Disk, error) {
	f := formatOf(head)
	switch {
	case f == nil && in.Size() == 0:
		return copyFlat(ctx, in, out)
	case f == nil:
		f = &format{name: rawName, list: listFlat}
	case f.list == nil:
		return Disk{}, fault(f.name).unsupported("", convertIt)
	}
	p := c.newPlan(ctx, fault(f.name), in)
	defer p.close()
	if err := f.list(p); err != nil && !errors.Is(err, errSized) {
		return Disk{}, err
	}
	disk := Disk{Size: p.size, Raw: p.fault == rawName}
	if c.SizeOnly {
		return disk, p.check()
	}
	return disk, p.carryOut(out)
}

// fault makes the errors of the format that it names.
type fault string

func (f fault) corrupt(format string, args ...any) error {
	return failure.Permanentf("the file is corrupt: it is "+string(f)+", but "+format, args...)
}

func (f fault) truncated() error {
	return failure.Permanentf("the file is truncated: it is %s that ends too early", f)
}

// unsupported is for an image that is well formed. what follows the format's name, and starts with a space.
func (f fault) unsupported(what, remedy string) error {
	return failure.Permanentf("the file is %s%s, which is not supported; %s", f, what, remedy)
}

func ceilDiv(n, unit int64) int64 { return (n + unit - 1) / unit }

func roundUp(n, unit int64) int64 { return ceilDiv(n, unit) * unit }

func powerOfTwo[T uint32 | uint64](n, least, most T) bool {
	return n >= least && n <= most && n&(n-1) == 0
}

func allZeros(p []byte) bool { return bytes.Count(p, []byte{0}) == len(p) }

// named returns the name of another file as it follows a noun in a message. The name may be empty or padded with zeros.
func named(name string) string {
	if name, _, _ = strings.Cut(name, "\x00"); name == "" {
		return ""
	}
	return fmt.Sprintf(", %.200q", name)
}
