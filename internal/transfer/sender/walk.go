package sender

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/transfer"
)

const (
	lostAndFound = "lost+found"
	maxDepth     = 1024
)

// found is an entry as its folder shows it, without what only opening it tells.
type found struct {
	transfer.Entry
	info fs.FileInfo
	// base is its name in dir.
	dir  *os.Root
	base string
}

// open does not wait for a pipe that has taken a file's place.
func (e *found) open() (*os.File, error) {
	f, err := e.dir.OpenFile(e.base, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return f, e.named(err)
}

// named gives an error the entry's whole name.
func (e *found) named(err error) error {
	var inner *fs.PathError
	if err != nil && errors.As(err, &inner) {
		return &fs.PathError{Op: "reading", Path: e.Name, Err: inner.Err}
	}
	return err
}

// fileID is the same for all names of a file.
type fileID struct{ device, inode uint64 }

// firstName is that of a file whose other names are still to come.
type firstName struct {
	name string
	left uint64
}

// walker goes through a folder in the order of its names, and follows no link.
type walker struct {
	*folder
	visit  func(*found) error
	linked map[fileID]*firstName
	// unvisited are the folders above the current entry in which nothing has been kept yet.
	unvisited []*found
}

func (f *folder) walk(visit func(*found) error) error {
	w := &walker{folder: f, visit: visit, linked: map[fileID]*firstName{}}
	return w.entry(f.root, ".", ".", 0)
}

func (w *walker) entry(dir *os.Root, base, name string, depth int) error {
	e := &found{Entry: transfer.Entry{Name: name}, dir: dir, base: base}
	err := w.describe(e)
	switch {
	case err != nil && depth > 0 && !w.keeps(name) && errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
	case e.info.Mode()&fs.ModeSocket != 0, w.isVolume && name == lostAndFound && e.info.IsDir():
	case e.Type == transfer.Directory && (depth == 0 || w.keeps(name+"/")):
		if err = w.visitWithParents(e); err == nil {
			err = w.children(e, depth)
		}
	case e.Type == transfer.Directory && w.filter.MayKeepIn(name):
		w.unvisited = append(w.unvisited, e)
		err = w.children(e, depth)
		w.unvisited = w.unvisited[:max(len(w.unvisited)-1, 0)]
	case e.Type != transfer.Directory && w.keeps(name):
		err = w.visitFile(e)
	}
	switch gone := errors.Is(err, fs.ErrNotExist); {
	case gone && w.inUse:
		return nil
	case gone:
		return changed(name)
	}
	return err
}

func (w *walker) keeps(name string) bool { return w.filter == nil || w.filter.Keeps(name) }

func (w *walker) children(e *found, depth int) error {
	if depth >= maxDepth {
		return failure.Permanentf("%.300q is deeper than the limit of %d levels", e.Name, maxDepth)
	}
	dir, err := e.dir.OpenRoot(e.base)
	if err != nil {
		return e.named(err)
	}
	defer dir.Close()
	f, err := dir.Open(".")
	if err != nil {
		return e.named(err)
	}
	names, err := f.Readdirnames(0)
	if err := errors.Join(err, f.Close()); err != nil {
		return e.named(err)
	}
	slices.Sort(names)
	prefix := e.Name + "/"
	if depth == 0 {
		prefix = ""
	}
	for _, base := range names {
		if err := w.entry(dir, base, prefix+base, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) describe(e *found) (err error) {
	if e.info, err = e.dir.Lstat(e.base); err != nil {
		return e.named(err)
	}
	system := systemOf(e.info)
	e.Mode, e.ModTime, e.UID, e.GID = modeOf(e.info), transfer.TimeOf(e.info.ModTime()), transfer.NoOwner, transfer.NoOwner
	if w.exact {
		e.UID, e.GID = system.uid, system.gid
	}
	if first := w.linked[system.id]; first != nil && !e.info.IsDir() {
		e.Type, e.Link = transfer.HardLink, first.name
		if first.left--; first.left == 0 {
			delete(w.linked, system.id)
		}
		return nil
	}
	switch mode := e.info.Mode(); {
	case mode&fs.ModeSymlink != 0:
		e.Type = transfer.Symlink
		e.Link, err = readLink(e.dir, e.base)
	case mode.IsDir():
		e.Type = transfer.Directory
	case mode&fs.ModeNamedPipe != 0:
		e.Type = transfer.FIFO
	case mode&fs.ModeDevice != 0:
		e.Type = transfer.Special
	default:
		e.Size = e.info.Size()
	}
	return e.named(err)
}

func (w *walker) visitWithParents(e *found) error {
	for _, next := range append(w.unvisited, e) {
		if err := w.visit(next); err != nil {
			return err
		}
	}
	w.unvisited = w.unvisited[:0]
	return nil
}

// visitFile visits anything but a folder, and notes if it has more names.
func (w *walker) visitFile(e *found) error {
	// Windows calls a junction irregular, but also a file of OneDrive, which has content and leads nowhere.
	if e.info.Mode()&fs.ModeIrregular != 0 {
		if to, err := readLink(e.dir, e.base); err == nil {
			return failure.Permanentf("%.300q is a junction to %.300q, which a volume cannot hold: leave it out with --exclude, or put a copy in its place", e.Name, to)
		}
	}
	if err := w.visitWithParents(e); err != nil {
		return err
	}
	if system := systemOf(e.info); system.names > 1 && e.Type != transfer.HardLink && e.Type != transfer.Special {
		w.linked[system.id] = &firstName{e.Name, system.names - 1}
	}
	return nil
}

// system is what only some systems tell of a file.
type system struct {
	id       fileID
	names    uint64
	uid, gid int64
	touched  transfer.Time
	// sparse says that it takes less room than its size.
	sparse bool
}
