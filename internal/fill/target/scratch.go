package target

import (
	"errors"
	"io"
	"math"
	"os"
	"syscall"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Scratch is a nameless file off the volume, with holes for zeros. What was not written reads as zeros.
type Scratch struct {
	file *File
	// named says that the file could not be removed while it was open, as on Windows.
	named bool
}

// NewScratch makes a file in the folder scratch.
func NewScratch(scratch string) (*Scratch, error) {
	f, err := os.CreateTemp(scratch, "spool-")
	if err != nil {
		return nil, scratchError(err)
	}
	file := &File{f: f, name: f.Name(), limit: math.MaxInt64}
	file.Retain(0)
	file.flusher = startFlusher(file.sync)
	return &Scratch{file, os.Remove(f.Name()) != nil}, nil
}

// WriteAt implements io.WriterAt.
func (s *Scratch) WriteAt(p []byte, offset int64) (int, error) {
	n, err := s.file.WriteAt(p, offset)
	return n, scratchError(err)
}

// ReadAt implements io.ReaderAt.
func (s *Scratch) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(p, offset)
	return n, scratchError(err)
}

// Close frees the file's space.
func (s *Scratch) Close() error {
	_ = s.file.flusher.close()
	err := s.file.f.Close()
	if s.named {
		err = errors.Join(err, os.Remove(s.file.name))
	}
	return err
}

// Spool is a copy of a stream in scratch space, for a format that cannot be read in order.
type Spool struct {
	*io.SectionReader
	io.Closer
}

// NewSpool copies r into the folder scratch.
func NewSpool(scratch string, r io.Reader) (*Spool, error) {
	s, err := NewScratch(scratch)
	if err != nil {
		return nil, err
	}
	size, err := s.file.Fill(r)
	if err = errors.Join(err, s.file.flusher.close()); err != nil {
		_ = s.Close()
		return nil, scratchError(err)
	}
	return &Spool{io.NewSectionReader(s, 0, size), s}, nil
}

// scratchError keeps trouble with scratch space from being blamed on the volume. Another node may have more.
func scratchError(err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return err
	}
	return failure.Refusedf("this format needs scratch space when it is compressed or its server has no ranges, and writing there failed: %w; give --scratch a folder with room", errno)
}
