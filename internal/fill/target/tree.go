//go:build unix

package target

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Tree adds entries to a stage, with the result that adding them one after another would have. None can land outside
// the stage. A Tree is for one goroutine.
type Tree struct {
	stage   *Stage
	top     *folder
	handle  handle
	writers *writers
	seed    maphash.Seed

	entries, folders int
	// last is the folder that lastName led to.
	last     *folder
	lastName string

	// layer counts an image's layers, and fresh holds the files of the current one.
	layer int
	fresh map[uint64]struct{}

	checkpoints
}

// Tree returns the stage's Tree. Commit finishes it, unless that was done before.
func (s *Stage) Tree() *Tree {
	if s.tree == nil {
		s.tree = &Tree{stage: s, top: &folder{}, handle: handle{stage: s}, writers: newWriters(s), seed: maphash.MakeSeed()}
	}
	return s.tree
}

// Finish waits until all entries are written, and has the stage remembered as whole.
func (t *Tree) Finish() error {
	if err := t.Close(); err != nil {
		return err
	}
	d, key, dirs := t.stage.dir, t.stage.key, t.top.records(nil)
	d.journal.at(key).dirs = dirs
	d.record(func(r *records) { r.done(key, dirs) })
	return d.flusher.wrote(1)
}

// Close ends the Tree's writers. It may be called again.
func (t *Tree) Close() error {
	t.handle.close()
	t.stage.tree = nil
	return t.writers.close()
}

// MakeFolderFor makes the folder that will hold the file with this clean name.
func (t *Tree) MakeFolderFor(name string) error {
	_, _, err := t.locate(name)
	return err
}

// Add adds an entry, in place of an earlier one of that name. content is read, to its end, for a regular file only.
func (t *Tree) Add(e *Entry, content io.Reader) error {
	if t.entries++; t.entries > MaxEntries {
		return failure.Permanentf("there are more entries than the limit of %d", MaxEntries)
	}
	name, err := CleanName(e.Name)
	switch {
	case err != nil:
		return err
	case name == "." && e.Type == Directory:
		meta := e.Meta
		t.top.meta = &meta
		t.changed(t.top)
		return nil
	case name == ".":
		return failure.Permanentf("the entry %s has no name of its own", quote(e.Name))
	case e.Type == Device:
		t.stage.dir.warnOnce("devices", fmt.Sprintf("device files, such as %s, are left out", quote(name)))
		return nil
	}
	parent, base, err := t.locate(name)
	if err != nil {
		return err
	}
	t.markFresh(parent, base)
	if err := t.willReplace(parent, base); err != nil {
		return err
	}
	if e.Type == Directory {
		return t.addFolder(parent, base, e.Meta)
	}
	if parent.children[base] != nil {
		if err := t.replaceFolder(parent, base); err != nil {
			return err
		}
	}
	dir, small := 0, e.Type == Regular && e.Size <= smallFile && !e.Sparse
	if !small {
		if dir, err = t.settle(parent, base); err != nil {
			return err
		}
	}
	switch e.Type {
	case Regular:
		t.stage.makeRoom(name, e.Size)
		if small {
			return t.writers.add(t.id(parent, base), smallEntry{folder: parent, base: base, meta: e.Meta}, e.Size, content)
		}
		if e.Between != nil {
			t.dependOn(parent, base)
		}
		return t.addLarge(dir, base, name, e, content)
	case HardLink:
		return t.addHardLink(parent, base, e)
	case Symlink:
		if e.Link == "" || len(e.Link) >= unix.PathMax || strings.ContainsRune(e.Link, 0) {
			return failure.Permanentf("the symbolic link %s has a target that cannot be stored", quote(name))
		}
		if err = replacing(dir, base, func() error { return unix.Symlinkat(e.Link, dir, base) }); err == nil {
			err = t.stage.dir.setMeta(dir, base, Meta{anyMode, e.ModTime, e.UID, e.GID, e.Attributes}, anyMode)
		}
	default:
		if err = replacing(dir, base, func() error { return makeFIFO(t.handle.file, base, 0o600) }); err == nil {
			err = t.stage.dir.setMeta(dir, base, e.Meta, anyMode)
		}
	}
	return linkError(name, err)
}

// linkError is for entries that some filesystems do not have, and refuse with EPERM.
func linkError(name string, err error) error {
	if errors.Is(err, unix.EPERM) {
		err = unix.ENOTSUP
	}
	return pathError("creating the link or pipe", name, err)
}

func (t *Tree) id(parent *folder, base string) uint64 {
	return maphash.Comparable(t.seed, struct {
		folder int
		base   string
	}{parent.id, base})
}

// settle opens a folder, once no writer has the entry base of it still to write.
func (t *Tree) settle(parent *folder, base string) (int, error) {
	if err := t.writers.await(t.id(parent, base)); err != nil {
		return 0, err
	}
	dir, err := t.handle.open(parent)
	if err != nil {
		return 0, pathError("opening", parent.path("."), err)
	}
	return dir, nil
}

// replacing calls create, and again after it has removed the file that was in the way. Writing into that file would
// change its hard links too, or follow it if it is a symbolic link.
func replacing(dir int, base string, create func() error) error {
	err := ignoringEINTR(create)
	if errors.Is(err, fs.ErrExist) {
		if err = ignoringEINTR(func() error { return unix.Unlinkat(dir, base, 0) }); err == nil {
			err = ignoringEINTR(create)
		}
	}
	return err
}

func (t *Tree) addFolder(parent *folder, base string, meta Meta) (err error) {
	f := parent.children[base]
	for f == nil {
		if f, _, err = t.makeFolder(parent, base); f == nil && err == nil {
			err = t.remove(parent, base)
		}
		if err != nil {
			return err
		}
	}
	f.meta, f.layer = &meta, t.layer
	t.changed(f)
	return nil
}

// replaceFolder makes way for a file. Only a layer may replace a folder that has content.
func (t *Tree) replaceFolder(parent *folder, base string) error {
	if t.fresh == nil {
		if names, err := t.names(parent.children[base]); err != nil {
			return err
		} else if len(names) > 0 {
			return failure.Permanentf("%s is both a folder and a file", quote(parent.path(base)))
		}
	}
	return t.remove(parent, base)
}

func (t *Tree) addLarge(dir int, base, name string, e *Entry, content io.Reader) error {
	d := t.stage.dir
	if !e.Sparse && e.Size > d.capacity {
		return tooLarge(e.Size, d.capacity)
	}
	var fd int
	var err error
	created := e.Mode & 0o777
	if e.From > 0 {
		fd, err = reopen(dir, base, e.From)
		created = anyMode
	} else {
		fd, err = createAnew(dir, base, e.Mode)
	}
	if err != nil {
		return pathError("creating", name, err)
	}
	f := &File{f: os.NewFile(uintptr(fd), name), name: name, flusher: d.flusher, limit: e.Size, wrote: func() { d.record(nil) }}
	if _, err := f.ReadAt(e.Before, e.From-int64(len(e.Before))); err != nil {
		return errors.Join(err, f.f.Close())
	}
	var between func(int64)
	if e.Between != nil {
		between = func(offset int64) {
			// A file that is shorter than its checkpoint counts as damaged, so a hole at its end must show.
			if !f.holes.Swap(false) || f.setSize(offset) == nil {
				e.Between(offset)
			} else {
				f.holes.Store(true)
			}
		}
	}
	size, err := f.FillFrom(content, e.From, between)
	if err == nil && f.holes.Load() {
		err = f.setSize(size)
	}
	if err := errors.Join(err, pathError("closing", name, f.f.Close())); err != nil {
		return err
	}
	return pathError("finishing", name, d.setMeta(dir, base, e.Meta, created))
}

func createAnew(dir int, base string, mode uint32) (fd int, err error) {
	err = replacing(dir, base, func() error {
		fd, err = create(dir, base, unix.O_EXCL, mode)
		return err
	})
	return fd, err
}

func (t *Tree) addHardLink(parent *folder, base string, e *Entry) error {
	original, err := CleanName(e.Link)
	if err != nil {
		return failure.Permanentf("unsafe path: the hard link %s leads outside the target, to %s", quote(e.Name), quote(e.Link))
	}
	from, fromBase, err := t.locate(original)
	if err != nil {
		return fmt.Errorf("following the hard link %s: %w", quote(e.Name), err)
	}
	if err := t.writers.await(t.id(from, fromBase)); err != nil {
		return err
	}
	other := handle{stage: t.stage}
	defer other.close()
	fromDir, err := other.open(from)
	if err != nil {
		return pathError("opening", from.path("."), err)
	}
	if kind, err := kindAt(fromDir, fromBase); err != nil || kind == unix.S_IFDIR {
		return failure.Permanentf("the hard link %s leads to %s, which is not a file that came before it", quote(e.Name), quote(e.Link))
	}
	t.dependOn(from, fromBase)
	// GNU tar stores a file that it was given twice as a link to itself.
	if from == parent && fromBase == base {
		return nil
	}
	dir, err := t.settle(parent, base)
	if err != nil {
		return err
	}
	return linkError(e.Name, replacing(dir, base, func() error { return unix.Linkat(fromDir, fromBase, dir, base, 0) }))
}
