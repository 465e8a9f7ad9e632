package vmdisk

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
)

const (
	mib      = 1 << 20
	pageSize = 4096
)

var errStopped = errors.New("the connection is lost")

// file is an Input that holds the converter to its contract.
type file struct {
	t    *testing.T
	data []byte
	// stream is set if the file has no ranges.
	stream io.Reader
	// stopAt, unless 0, is where Forward fails.
	stopAt int64
	// ranged is what ranges read, if that is not data.
	ranged []byte

	resumed, forward int64
	rangedBytes      atomic.Int64
}

func withRanges(t *testing.T, data []byte) *file { return &file{t: t, data: data, ranged: data} }

func asStream(t *testing.T, data []byte) *file {
	return &file{t: t, data: data, stream: bytes.NewReader(data)}
}

func (f *file) Read(p []byte) (int, error) { return f.stream.Read(p) }
func (f *file) Forward() io.ReaderAt       { return f }

func (f *file) Size() int64 {
	if f.stream != nil {
		return 0
	}
	return int64(len(f.data))
}

func (f *file) ReadRange(p []byte, offset int64) error {
	f.rangedBytes.Add(int64(len(p)))
	copy(p, f.ranged[offset:offset+int64(len(p)):len(f.ranged)])
	return nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset < f.forward {
		f.t.Errorf("the offset fell from %d to %d", f.forward, offset)
	}
	if f.forward = offset; f.stopAt > 0 && offset+int64(len(p)) > f.stopAt {
		return 0, errStopped
	}
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

func (f *file) Bookmark(offset int64) []byte { return strconv.AppendInt(nil, offset, 10) }

func (f *file) Resume(bookmark []byte) (err error) {
	if bookmark != nil {
		f.resumed, err = strconv.ParseInt(string(bookmark), 10, 64)
		f.forward = f.resumed
	}
	return err
}

// volume is an Output of any size, which holds up to 64 MiB of data.
type volume struct {
	mu      sync.Mutex
	size    int64
	written int
	pages   map[int64][pageSize]byte
	// stored is what the last checkpoint left for another attempt, if keep is set.
	keep   bool
	stored *volume
	saved  []byte
}

func newVolume() *volume { return &volume{pages: map[int64][pageSize]byte{}} }

func (v *volume) WriteAt(p []byte, offset int64) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.written += len(p); v.written > 64*mib {
		return 0, failure.Permanentf("the data is larger than the volume")
	}
	v.size = max(v.size, offset+int64(len(p)))
	for rest := p; len(rest) > 0; {
		page := v.pages[offset/pageSize]
		n := copy(page[offset%pageSize:], rest)
		if page != [pageSize]byte{} {
			v.pages[offset/pageSize] = page
		}
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(p), nil
}

func (v *volume) Blank(_ context.Context, size int64) error { return v.Cut(size) }
func (v *volume) Saved() []byte                             { return v.saved }

func (v *volume) Cut(size int64) error {
	v.size = size
	for i, page := range v.pages {
		clear(page[min(max(size-i*pageSize, 0), pageSize):])
		if v.pages[i] = page; page == [pageSize]byte{} {
			delete(v.pages, i)
		}
	}
	return nil
}

func (v *volume) Checkpoint(state []byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.keep {
		v.stored = &volume{pages: maps.Clone(v.pages), saved: slices.Clone(state)}
	}
}

func (v *volume) equal(other *volume) bool {
	return v.size == other.size && maps.Equal(v.pages, other.pages)
}

func volumeOf(disk []byte) *volume {
	v := newVolume()
	_, _ = v.WriteAt(disk, 0)
	return v
}

// convert also returns the warnings.
func convert(t *testing.T, scratch string, in *file, out *volume) (warnings []string, _ error) {
	t.Helper()
	c := Converter{Scratch: scratch, Warn: func(text string) { warnings = append(warnings, text) }}
	disk, err := c.Convert(t.Context(), in.data[:min(len(in.data), 1024)], in, out)
	if err == nil && disk.Size != out.size {
		t.Errorf("the disk is said to have %d bytes, and has %d", disk.Size, out.size)
	}
	return warnings, err
}

func wantDisk(t *testing.T, in *file, out, want *volume) {
	t.Helper()
	if _, err := convert(t, t.TempDir(), in, out); err != nil {
		t.Fatal(err)
	}
	if !out.equal(want) {
		t.Errorf("the disk of %d bytes differs from QEMU's, of %d", out.size, want.size)
	}
}
