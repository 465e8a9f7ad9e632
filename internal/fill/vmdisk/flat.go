package vmdisk

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/volprime/volprime/internal/fill/target"
)

// A flat image holds every byte of the disk in order. It is a raw disk, or a fixed VHD, whose only mark is a footer.

const rawName = "a raw disk"

// IsRaw reports whether a file in no other format is a raw disk. tail is its last sector, or all of it.
func IsRaw(tail []byte) bool { return vhdFooterSize(tail) == 0 }

// IsFixedVHD reports whether a file of this length is just a disk and the footer that tail ends in.
func IsFixedVHD(tail []byte, length int64) bool {
	disk, err := flatSize(tail, length)
	return err == nil && !disk.Raw && length-disk.Size <= sectorSize
}

// flatSize returns the size of the disk in a flat image of the given length.
func flatSize(tail []byte, length int64) (Disk, error) {
	if IsRaw(tail) {
		return Disk{Size: length, Raw: true}, nil
	}
	footerSize := vhdFooterSize(tail)
	size, err := fixedVHDSize(tail[len(tail)-footerSize:], length-int64(footerSize))
	return Disk{Size: size}, err
}

func listFlat(p *plan) error {
	tail := make([]byte, min(sectorSize, p.in.Size()))
	at := p.in.Size() - int64(len(tail))
	if _, err := p.peek(tail, at); err != nil {
		return err
	}
	disk, err := flatSize(tail, p.in.Size())
	if err != nil {
		return err
	}
	if p.size = disk.Size; !disk.Raw {
		p.fault = vhdName
		footerSize := vhdFooterSize(tail)
		err = p.restOn(tail[len(tail)-footerSize:], p.in.Size()-int64(footerSize))
	}
	const step = 256 << 20
	for at := int64(0); at < p.size && err == nil; at += step {
		err = p.add(at, at, step)
	}
	return err
}

// flatCheckpoint starts the checkpoint of a flat image in a stream. After it come an offset, and the input's bookmark.
const flatCheckpoint = "flat1"

// copyFlat writes a flat image from a stream. It holds the last sector back, for which a volume may have no room.
func copyFlat(ctx context.Context, in Input, out Output) (Disk, error) {
	at, err := resumeFlat(in, out.Saved())
	if err != nil {
		return Disk{}, err
	}
	buffer := make([]byte, batchSize+sectorSize)
	for held := 0; ctx.Err() == nil; {
		n, err := readUpTo(in, buffer[held:])
		if err != nil {
			return Disk{}, err
		}
		if rest := buffer[:held+n]; len(rest) < len(buffer) {
			return finishFlat(rest, at, out)
		}
		if _, err := out.WriteAt(buffer[:batchSize], at); err != nil {
			return Disk{}, err
		}
		held, at = copy(buffer, buffer[batchSize:]), at+batchSize
		if bookmark := in.Bookmark(at); bookmark != nil {
			out.Checkpoint(append(binary.BigEndian.AppendUint64([]byte(flatCheckpoint), uint64(at)), bookmark...))
		}
	}
	return Disk{}, context.Cause(ctx)
}

// resumeFlat returns the offset from which the stream goes on.
func resumeFlat(in Input, saved []byte) (int64, error) {
	if saved == nil {
		return 0, in.Resume(nil)
	}
	rest, same := bytes.CutPrefix(saved, []byte(flatCheckpoint))
	if !same || len(rest) <= 8 {
		return 0, target.ErrStale
	}
	return int64(binary.BigEndian.Uint64(rest)), in.Resume(rest[8:])
}

// finishFlat writes what belongs to the disk of an image's last bytes.
func finishFlat(rest []byte, at int64, out Output) (Disk, error) {
	disk, err := flatSize(rest[max(len(rest)-sectorSize, 0):], at+int64(len(rest)))
	if err == nil && disk.Size > at {
		_, err = out.WriteAt(rest[:disk.Size-at], at)
	}
	if err == nil {
		err = out.Cut(disk.Size)
	}
	return disk, err
}
