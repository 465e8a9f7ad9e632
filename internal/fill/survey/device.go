package survey

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/report"
)

// sampling reads the two ends of a file, and pieces at even steps between them.
type sampling struct{ end, pieces, piece int64 }

var (
	// A disk has its partition tables at its ends.
	deviceSampling = sampling{end: 1 << 20, pieces: 256, piece: 16 << 10}
	fileSampling   = sampling{end: 16 << 10, pieces: 4, piece: 4 << 10}
)

func (s sampling) copy(ctx context.Context, to io.Writer, from io.ReaderAt, length int64) error {
	read := func(offset, n int64) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		_, err := io.CopyN(to, io.NewSectionReader(from, offset, n), n)
		return err
	}
	if length <= 2*s.end+s.pieces*s.piece {
		return read(0, length)
	}
	err := read(0, s.end)
	for i := int64(0); i < s.pieces && err == nil; i++ {
		err = read((s.end+(length-2*s.end)/s.pieces*i)&^(capacity.BlockSize-1), s.piece)
	}
	if err != nil {
		return err
	}
	return read(length-s.end, s.end)
}

func lookAtDevice(ctx context.Context, path string, length int64, sum io.Writer) (v Volume, err error) {
	f, err := os.Open(path)
	if err != nil {
		return v, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	switch {
	case err != nil:
		return v, err
	case size < length:
		return v, failure.Permanentf("%w: %s has %d bytes, and should have %d", ErrShort, path, size, length)
	case length == 0:
		length = size
	}
	_, _ = fmt.Fprintf(sum, "device %d\n", length)
	if err := deviceSampling.copy(ctx, sum, f, length); err != nil {
		return v, fmt.Errorf("reading %s: %w", path, err)
	}
	v.Size = report.Size{Bytes: length, Files: 1, Disk: length, Suggested: capacity.SuggestDevice(length)}
	v.Usage.AddFile(diskFile, length)
	return v, nil
}
