//go:build unix

package target

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"
	"syscall"
)

// Block is a device, or a regular file that stands for one. What lies past the data is left as it is.
type Block struct {
	File
	// journal is nil without Resume.
	journal atomic.Pointer[blockJournal]
}

// OpenBlock opens a block target. A regular file's size is the volume's, unless the file is empty: then it grows.
func OpenBlock(path string) (*Block, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, explain(err)
	}
	flags := os.O_RDWR
	if !info.Mode().IsRegular() {
		// With this, Linux refuses a device that is mounted.
		flags |= os.O_EXCL
	}
	f, err := os.OpenFile(path, flags, 0)
	if errors.Is(err, syscall.EBUSY) {
		return nil, fmt.Errorf("the device %s is mounted or otherwise in use", path)
	} else if err != nil {
		return nil, explainDenied(path, err)
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	b := &Block{File: File{f: f, name: path, limit: size, fixed: true, used: true}}
	if size == 0 && info.Mode().IsRegular() {
		b.limit, b.fixed, b.used = math.MaxInt64, false, false
	}
	b.flusher = startFlusher(b.checkpoint)
	return b, nil
}

func (b *Block) checkpoint() error {
	if j := b.journal.Load(); j != nil {
		return j.checkpoint()
	}
	return b.sync()
}

// Fits fails if size bytes are more than the target holds. A file that was empty grows to that size at once, so that
// it is large enough for the next attempt if this one is killed.
func (b *Block) Fits(size int64) error {
	if size > b.limit {
		return tooLarge(size, b.limit)
	}
	b.resumable = size >= 0 && b.journal.Load() != nil
	return b.setSize(max(size, 0))
}

// HoldBack has Commit write p at offset. ReadAt gives those bytes already. No read or write may be under way.
func (b *Block) HoldBack(p []byte, offset int64) { b.held, b.heldAt = p, offset }

// Commit stores the size bytes that were written.
func (b *Block) Commit(size int64) error {
	if held := b.held; held != nil {
		// A write of zeros reads what the device really has.
		b.held = nil
		if _, err := b.WriteAt(held, b.heldAt); err != nil {
			return err
		}
	}
	if err := b.flusher.close(); err != nil {
		return err
	}
	if err := b.setSize(size); err != nil {
		return err
	}
	if j := b.journal.Swap(nil); j != nil {
		if err := errors.Join(j.checkpoint(), j.erase(j.slot)); err != nil {
			return err
		}
	}
	// From here on Close keeps the file.
	b.fixed = true
	return b.sync()
}

// Close lets go of the target. A file that was empty, and whose data was not committed, is emptied again: its size
// would be taken for the volume's next time.
func (b *Block) Close() error {
	var err error
	if failed, j := b.flusher.close(), b.journal.Load(); failed == nil && j != nil {
		err = j.checkpoint()
	}
	return errors.Join(err, b.setSize(0), b.f.Close())
}
