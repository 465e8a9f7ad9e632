package target

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/volprime/volprime/internal/fill/span"
)

const (
	pageSize = 4096
	copySize = 1 << 20
)

var (
	zeroPage    [pageSize]byte
	copyBuffers = sync.Pool{New: func() any { return new([copySize]byte) }}
)

// File is a file or a device that is being written, from any number of goroutines. Pages of zeros take up no storage.
type File struct {
	f       *os.File
	name    string
	flusher *flusher
	// wrote, if set, is called after each write.
	wrote func()
	// reach, if set, is called before each write, with its two ends.
	reach func(start, end int64) error
	// saved is an earlier attempt's checkpoint, and save takes a new one. Both are nil if the file cannot have any.
	saved []byte
	save  func(state []byte)
	// held is read in the place of the bytes from heldAt on.
	held   []byte
	heldAt int64
	// limit is the size past which the volume is full.
	limit int64
	// fixed says that the size is not ours to change.
	fixed bool
	// used says that what we have not written may hold old data.
	used        bool
	cannotPunch atomic.Bool
	// holes says that the file may be shorter than what was written to it.
	holes    atomic.Bool
	retained atomic.Pointer[int64]
	writing  sync.Mutex

	mu sync.Mutex
	// fresh is what was written since the last checkpoint, if the file can be resumed.
	fresh     span.Set
	resumable bool
}

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	end := offset + int64(len(p))
	if end > f.limit {
		return 0, tooLarge(end, f.limit)
	}
	if f.reach != nil {
		if err := f.reach(offset, end); err != nil {
			return 0, err
		}
	}
	written, err := f.writeSparse(p, offset)
	if err != nil {
		return 0, pathError("writing", f.name, err)
	}
	if f.resumable {
		f.mu.Lock()
		f.fresh = f.fresh.Add(span.Span{Start: offset, End: end})
		f.mu.Unlock()
	}
	if f.wrote != nil {
		f.wrote()
	}
	return len(p), f.flusher.wrote(written + 1)
}

// writeSparse writes the runs of p that lie between whole pages of zeros.
func (f *File) writeSparse(p []byte, offset int64) (written int64, err error) {
	first := int(-offset & (pageSize - 1))
	cleared := !f.used
	run := 0
	for at := first; at+pageSize <= len(p); at += pageSize {
		if !bytes.Equal(p[at:at+pageSize], zeroPage[:]) {
			continue
		}
		f.holes.Store(true)
		if !cleared {
			// One call for all the pages that are left costs a device less than one for each gap.
			if err := f.zero(offset+int64(at), int64(len(p)-at)&^(pageSize-1)); err != nil {
				return written, err
			}
			cleared = true
		}
		if _, err := f.write(p[run:at], offset+int64(run)); err != nil {
			return written, err
		}
		written += int64(at - run)
		run = at + pageSize
	}
	_, err = f.write(p[run:], offset+int64(run))
	return written + int64(len(p)-run), err
}

// zero makes a range that starts on a page read as zeros. Where the kernel cannot do that, only the pages that hold
// something else are written, since writing to the others would fill a thin volume.
func (f *File) zero(offset, length int64) error {
	if whole := length &^ (pageSize - 1); whole > 0 && !f.cannotPunch.Load() {
		if punch(f.f, offset, whole) == nil {
			offset, length = offset+whole, length-whole
		} else {
			f.cannotPunch.Store(true)
		}
	}
	if length == 0 {
		return nil
	}
	buffer := copyBuffers.Get().(*[copySize]byte)
	defer copyBuffers.Put(buffer)
	for end := offset + length; offset < end; offset += copySize {
		old := buffer[:min(copySize, end-offset)]
		if _, err := f.ReadAt(old, offset); err != nil {
			return err
		}
		var stale span.Set
		for at := 0; at < len(old); at += pageSize {
			if page := old[at:min(at+pageSize, len(old))]; !bytes.Equal(page, zeroPage[:len(page)]) {
				clear(page)
				stale = stale.Add(span.Span{Start: int64(at), End: int64(at + len(page))})
			}
		}
		for _, s := range stale {
			if _, err := f.f.WriteAt(old[s.Start:s.End], offset+s.Start); err != nil {
				return err
			}
		}
		if err := f.flusher.wrote(stale.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// ReadAt reads what was written. Past the end, where zeros may have been left out, it reads zeros.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.f.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		clear(p[n:])
		n, err = len(p), nil
	}
	if from := max(offset, f.heldAt); from < min(offset+int64(n), f.heldAt+int64(len(f.held))) {
		copy(p[from-offset:n], f.held[from-f.heldAt:])
	}
	return n, pathError("reading back", f.name, err)
}

// Blank makes the first size bytes read as zeros, for an image that will write only some of them. Since the rest takes
// no storage, a file may then be larger than its volume. No write may be under way.
func (f *File) Blank(ctx context.Context, size int64) error {
	if !f.fixed {
		f.limit = max(f.limit, size)
		return f.setSize(size)
	}
	if size > f.limit {
		return tooLarge(size, f.limit)
	}
	if f.saved != nil {
		// The attempt that made the checkpoint has done it.
		return nil
	}
	const step = 256 << 20
	for at := int64(0); at < size; at += step {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := f.zero(at, min(step, size-at)); err != nil {
			return pathError("zeroing", f.name, err)
		}
	}
	f.used = false
	return nil
}

// Fill writes all of r from the file's start, and returns its length.
func (f *File) Fill(r io.Reader) (size int64, err error) { return f.FillFrom(r, 0, nil) }

// Sparse is content that knows where its zeros are.
type Sparse interface {
	// SkipZeros passes over zeros that come next, and returns how many.
	SkipZeros() int64
}

// FillFrom writes all of r from offset on, and returns where it ended. If between is not nil, it is called whenever all
// that was read has been written, with where that ends.
func (f *File) FillFrom(r io.Reader, offset int64, between func(offset int64)) (int64, error) {
	buffer := copyBuffers.Get().(*[copySize]byte)
	defer copyBuffers.Put(buffer)
	step := copySize
	if between != nil {
		step /= 4
	}
	sparse, _ := r.(Sparse)
	for cached := offset; ; {
		if sparse != nil && !f.used {
			if n := sparse.SkipZeros(); n > 0 {
				offset += n
				f.holes.Store(true)
			}
		}
		n, err := readAll(r, buffer[:step])
		if err == nil {
			_, err = f.WriteAt(buffer[:n], offset)
		}
		if offset += int64(n); err != nil || n < step {
			return offset, err
		}
		if between != nil {
			between(offset)
		}
		// A tree's file is synced only with its filesystem, which gives no pages back.
		if offset >= cached+3*flushAt && f.retained.Load() == nil {
			cached = offset - 2*flushAt
			uncache(f.f, cached)
		}
	}
}

// Checkpoint gives state to the next attempt, as Saved, once all writes that have returned are stored. It does nothing
// on a block target that has no journal.
func (f *File) Checkpoint(state []byte) {
	if f.save != nil {
		f.save(state)
	}
}

// Saved returns the last Checkpoint that an earlier attempt stored, or nil. The file then holds what was written before
// that, and perhaps some of what came after.
func (f *File) Saved() []byte { return f.saved }

func (f *File) setSize(size int64) error {
	if f.fixed {
		return nil
	}
	err := f.f.Truncate(size)
	if errors.Is(err, syscall.EINVAL) {
		err = syscall.EFBIG
	}
	return pathError("sizing", f.name, err)
}

// Retain keeps the file's pages from offset on in the page cache, for one who will read them back.
func (f *File) Retain(offset int64) { f.retained.Store(&offset) }

// sync stores the file, and gives its pages back. The next writes then get memory that is still warm, and a large file
// does not push all else out of the node's cache.
func (f *File) sync() error {
	if err := f.f.Sync(); err != nil {
		return pathError("syncing", f.name, err)
	}
	if from := f.retained.Load(); from == nil {
		uncache(f.f, 0)
	} else if *from > 0 {
		uncache(f.f, *from)
	}
	return nil
}

// write lets one writer in at a time. The kernel does the same for a file, but has the others spin.
func (f *File) write(p []byte, offset int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if !f.fixed {
		f.writing.Lock()
		defer f.writing.Unlock()
	}
	return f.f.WriteAt(p, offset)
}

// takeFresh returns what was written since it was last called.
func (f *File) takeFresh() span.Set {
	f.mu.Lock()
	defer f.mu.Unlock()
	fresh := f.fresh
	f.fresh = nil
	return fresh
}

// readAll reads until r ends or p is full. Unlike io.ReadFull, it keeps the end apart from a truncated archive.
func readAll(r io.Reader, p []byte) (filled int, err error) {
	for filled < len(p) && err == nil {
		var n int
		n, err = r.Read(p[filled:])
		filled += n
	}
	if err == io.EOF {
		err = nil
	}
	return filled, err
}
