package unpack

import (
	"context"
	"errors"
	"io"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/vmdisk"
)

const (
	wantDisk = "a disk image"
	// unknownSize is that of a stream which has not ended.
	unknownSize = -1
)

// DiskOutput takes a raw disk. target.File says how.
type DiskOutput interface {
	Disk
	Clear() error
	Cut(size int64) error
}

// DiskRequest is what is known of a disk image besides its bytes.
type DiskRequest struct {
	// Name is the file's name, and may be empty.
	Name string
	// Member, unless empty, is the path of the disk in an archive.
	Member string
	// Meant says that the bytes are known to be those that the user asked for, as when they have a digest.
	Meant bool
	// Warn is told what the disk's user should know.
	Warn func(text string)

	// depth counts the archives that the file lies within.
	depth int
}

// maxDiskDepth allows for an OVA in a zip file.
const maxDiskDepth = 2

// IsRawDisk reports whether in can be copied as it is, in any order. All else is for DiskImage to write or to refuse.
func IsRawDisk(in Input, r DiskRequest) (bool, error) {
	if in.Size() == 0 || r.Member != "" {
		return false, nil
	}
	head := make([]byte, min(headSize, in.Size()))
	if err := in.ReadRange(head, 0); err != nil || !sniff(head).raw() {
		return false, err
	}
	tail := make([]byte, min(sectorSize, in.Size()))
	if err := in.ReadRange(tail, in.Size()-int64(len(tail))); err != nil || !vmdisk.IsRaw(tail) {
		return false, err
	}
	c := &content{format: sniff(head), head: head}
	if err := r.refuseByHead(c, in.Size()); err != nil {
		return false, err
	}
	return true, r.refuseByName(c)
}

// Packaging names the format of a file that starts with head, if DiskImage would convert or unpack that file.
func Packaging(head []byte) string {
	if f := sniff(head); f.compressed() || f.archive() {
		return string(f)
	}
	return vmdisk.Identify(head)
}

func (f format) raw() bool { return f == formatUnknown || f == formatZeros }

func (f format) archive() bool { return f == formatTar || f == formatZip || f == format7z }

// DiskImage writes a disk image as a raw disk, and returns that disk's size. The image may be compressed, and may lie in
// an archive.
func (u *Unpacker) DiskImage(ctx context.Context, in Input, out DiskOutput, r DiskRequest) (int64, error) {
	// A fixed VHD starts with whatever its guest wrote there, which may be an archive or an image.
	if in.Size() > sectorSize && r.Member == "" {
		tail := make([]byte, sectorSize)
		if err := in.ReadRange(tail, in.Size()-sectorSize); err != nil {
			return 0, err
		} else if vmdisk.IsFixedVHD(tail, in.Size()) {
			return u.convert(ctx, &content{Input: in}, out, r)
		}
	}
	c, err := open(ctx, in, maxCompressions)
	if err != nil {
		return 0, err
	}
	defer c.close()
	switch {
	case c.format.archive() && r.depth < maxDiskDepth:
		return u.diskInArchive(ctx, c, out, r)
	case !c.format.raw() && c.format != format(vmdisk.Identify(c.head)) && (c.format != formatHTML || !r.Meant):
		return 0, c.unexpected(wantDisk)
	case r.Member != "":
		return 0, failure.Permanentf("member names %.200q, but the file is not an archive; take member out", r.Member)
	}
	return u.convert(ctx, c, out, r)
}

// convert writes content that is not known to be anything but a disk.
func (u *Unpacker) convert(ctx context.Context, c *content, out DiskOutput, r DiskRequest) (int64, error) {
	size := int64(unknownSize)
	if c.Size() > 0 {
		size = c.Size()
	} else if len(c.head) < headSize {
		size = int64(len(c.head))
	}
	if c.format.raw() {
		if err := r.refuseByHead(c, size); err != nil {
			return 0, err
		}
	}
	converter := vmdisk.Converter{Scratch: u.Scratch, Warn: r.Warn, SizeOnly: u.SizesOnly}
	disk, err := converter.Convert(ctx, c.head, c.Input, out)
	if err == nil && disk.Raw {
		// Only a stream's end shows its size, and that it has no footer.
		if err = r.refuseByHead(c, disk.Size); err == nil {
			err = r.refuseByName(c)
		}
	}
	return disk.Size, err
}

// readStart returns up to n bytes from the start of a member, whose reader is checked.
func readStart(r io.Reader, n int64) ([]byte, error) {
	start := make([]byte, n)
	got, err := io.ReadFull(r, start)
	if !failure.IsPermanent(err) && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		err = nil
	}
	return start[:got], err
}
