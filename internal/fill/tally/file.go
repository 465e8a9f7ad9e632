package tally

import (
	"bytes"
	"context"
	"io"

	"github.com/volprime/volprime/internal/capacity"
)

var zeroBlock [capacity.BlockSize]byte

// File counts what one file or disk would store. Its writes must come one after another, at offsets that rise.
type File struct {
	// stored counts the blocks that hold more than zeros, and the last of those ends at counted.
	stored, counted int64
	length          int64
}

// Stored leaves out the blocks of zeros, which become holes.
func (f *File) Stored() int64 { return f.stored }

// Length is where the last write ended.
func (f *File) Length() int64 { return f.length }

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	for rest := p; len(rest) > 0; {
		end := offset - offset%capacity.BlockSize + capacity.BlockSize
		n := min(int64(len(rest)), end-offset)
		if end > f.counted && !bytes.Equal(rest[:n], zeroBlock[:n]) {
			f.stored, f.counted = f.stored+capacity.BlockSize, end
		}
		rest, offset = rest[n:], offset+n
	}
	f.length = offset
	return len(p), nil
}

// FillFrom counts all of r, and returns where it ended.
func (f *File) FillFrom(r io.Reader, offset int64, _ func(int64)) (int64, error) {
	n, err := io.Copy(io.NewOffsetWriter(f, offset), r)
	return offset + n, err
}

// Clear forgets what was written.
func (f *File) Clear() error {
	*f = File{}
	return nil
}

// Blank does nothing: holes take no room.
func (f *File) Blank(context.Context, int64) error { return nil }

// Cut does nothing: a decoder returns the size itself.
func (f *File) Cut(int64) error { return nil }

// Checkpoint does nothing: a count is not resumed.
func (f *File) Checkpoint([]byte) {}

// Saved returns nil.
func (f *File) Saved() []byte { return nil }
