//go:build unix

package target

import (
	"errors"
	"math"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// StagedFile is a unit's file while it is written.
type StagedFile struct {
	File
	unit   *Unit
	parent *parent
	large  bool
}

// largeFile is the size from which a file is worth a sync of its own, and is resumed in parts.
const largeFile = 1 << 20

// Create opens a unit's file, whose folder the stage's Tree has made. If size is not negative, it is the exact size of
// a file that is written as its source has it. Then the ranges in Have are kept, and new ones are remembered.
// Otherwise the file is kept if it has a checkpoint.
func (u *Unit) Create(size int64) (*StagedFile, error) {
	d := u.Stage.dir
	f := &StagedFile{unit: u, large: size < 0 || size > largeFile}
	f.File = File{name: path.Join(u.Stage.dest, u.Path), flusher: d.flusher, limit: d.capacity, resumable: size > largeFile}
	if size > d.capacity {
		return nil, tooLarge(size, d.capacity)
	}
	if u.Need == 0 {
		u.Stage.makeRoom(u.Path, size)
	}
	flags := unix.O_TRUNC
	if size < 0 {
		f.saved, f.save = u.state, func(state []byte) { d.save(u.Key, state, nil) }
	}
	if f.used = u.Resumed(); f.used {
		f.holes.Store(true)
		flags = 0
		// An attempt may have been killed just after it made the file read-only.
		_ = u.Stage.root.Chmod(u.Path, 0o600)
	}

	var err error
	if f.parent, err = u.Stage.openParent(path.Dir(u.Path)); err != nil {
		return nil, pathError("creating", f.name, err)
	}
	d.creators <- struct{}{}
	fd, err := create(f.parent.fd, path.Base(u.Path), flags, u.Meta.Mode|0o600)
	<-d.creators
	if err != nil {
		u.Stage.closeParent(f.parent)
		return nil, pathError("creating", f.name, err)
	}
	f.f = os.NewFile(uintptr(fd), f.name)
	if f.resumable {
		if err := f.setSize(size); err != nil {
			u.Stage.closeParent(f.parent)
			return nil, errors.Join(err, f.f.Close())
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.created = true
	if f.large {
		d.large[f] = true
	}
	return f, nil
}

func create(dir int, base string, flags int, mode uint32) (fd int, err error) {
	err = ignoringEINTR(func() error {
		fd, err = unix.Openat(dir, base, flags|unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode&0o777)
		return err
	})
	return fd, err
}

// Finish closes a file that is whole and verified.
func (f *StagedFile) Finish(size int64) error {
	d, u := f.unit.Stage.dir, f.unit
	defer u.Stage.closeParent(f.parent)
	var err error
	if f.holes.Load() {
		err = f.setSize(size)
	}
	if f.large {
		d.checkpointing.Lock()
		d.mu.Lock()
		delete(d.large, f)
		delete(d.states, u.Key)
		d.mu.Unlock()
		d.checkpointing.Unlock()
	}
	// Only a file's own sync is sure to report its lost writes, on every kernel and filesystem.
	if err == nil && size > flushAt {
		err = f.sync()
	}
	if err = errors.Join(err, pathError("closing", f.name, f.f.Close())); err != nil {
		return err
	}
	created := u.Meta.Mode | 0o600
	if f.used {
		created = anyMode
	}
	if err := d.setMeta(f.parent.fd, path.Base(u.Path), u.Meta, created); err != nil {
		return pathError("finishing", f.name, err)
	}
	d.record(func(r *records) { r.done(u.Key, nil) })
	return d.flusher.wrote(pageSize)
}

// Abandon gives up a file. What was written of a large one is kept for the next attempt, by the Dir's Close.
func (f *StagedFile) Abandon() {
	f.unit.Stage.closeParent(f.parent)
	if !f.large {
		_ = f.f.Close()
	}
}

// Stored returns the room that the file takes. It is vast if the filesystem does not tell.
func (f *StagedFile) Stored() int64 {
	info, err := f.f.Stat()
	if err != nil {
		return math.MaxInt64
	}
	return allocated(info)
}

// Room returns the size to which the file could grow with no holes in it. It is vast if the filesystem does not tell.
func (f *StagedFile) Room() int64 {
	_, free := f.unit.Stage.dir.space()
	return sum(free, f.Stored())
}
