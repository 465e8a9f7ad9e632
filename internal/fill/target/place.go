//go:build unix

package target

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/internal/fill/failure"
)

const lostAndFound = "lost+found"

// placeAll moves the committed stages to their places, and gives folders their modes and times. Each step can be done
// again, since what has been moved is no longer in its stage.
func (d *Dir) placeAll() error {
	err := d.moveStages()
	if failure.IsPermanent(err) {
		// Or every later fill of this directory would fail the same way.
		_ = d.Discard()
	}
	if err != nil {
		return err
	}
	return pathError("syncing", d.path, syncFilesystem(d.top))
}

func (d *Dir) moveStages() error {
	var dirs []dirRecord
	for _, p := range d.journal.placements {
		for i, c := range p.dest + "/" {
			if c == '/' {
				if err := d.needDir(p.dest[:i]); err != nil {
					return err
				}
			}
		}
		if err := d.mergeStage(path.Join(StateDir, p.stage), p.dest); err != nil {
			return err
		}
		if was := d.journal.keys[p.key]; was != nil {
			for _, r := range was.dirs {
				dirs = append(dirs, dirRecord{path.Join(p.dest, r.path), r.meta})
			}
		}
	}
	// Children come before their parents, which may be closed to us afterwards. A later stage has the last word.
	dirs = append(d.unlocked, dirs...)
	slices.SortStableFunc(dirs, func(a, b dirRecord) int { return strings.Compare(b.path, a.path) })
	for _, r := range dirs {
		// The volume's root is not ours to change.
		if r.path == "." || r.path == lostAndFound {
			continue
		}
		if err := d.finishDir(r); err != nil {
			return pathError("finishing", r.path, err)
		}
	}
	d.unlocked = nil
	return nil
}

func (d *Dir) finishDir(r dirRecord) error {
	parent, err := openFolder(d.root, d.top, path.Dir(r.path))
	if errors.Is(err, fs.ErrPermission) {
		// An earlier attempt got as far as the parent.
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	if kind, err := kindAt(int(parent.Fd()), path.Base(r.path)); err != nil || kind != syscall.S_IFDIR {
		return nil //nolint:nilerr // A link to a folder stands here, or a parent is closed.
	}
	return d.setMeta(int(parent.Fd()), path.Base(r.path), r.meta, anyMode)
}

// needDir makes sure that name is a folder inside the target that we may write to, or a link to one.
func (d *Dir) needDir(name string) error {
	if strings.HasPrefix(name+"/", StateDir+"/") {
		return failure.Permanentf("%s is a name that the worker keeps for itself", quote(name))
	}
	link, err := d.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return pathError("creating", name, d.root.Mkdir(name, 0o755))
	} else if err != nil {
		return pathError("reading", name, err)
	}
	info, err := d.root.Stat(name)
	switch {
	case err != nil && link.Mode()&fs.ModeSymlink != 0:
		return failure.Permanentf("unsafe path: %s is a symbolic link that leads outside the target, or nowhere", quote(name))
	case err != nil:
		return pathError("reading", name, err)
	case !info.IsDir():
		return failure.Permanentf("%s is needed as a folder, but is a file already", quote(name))
	}
	if state, err := d.root.Lstat(StateDir); err == nil && os.SameFile(state, info) {
		return failure.Permanentf("unsafe path: %s is a symbolic link to the worker's own folder", quote(name))
	}
	stat := info.Sys().(*syscall.Stat_t)
	if mode := uint32(stat.Mode) & 0o7777; name != "." && mode&0o700 != 0o700 && int(stat.Uid) == os.Geteuid() { //nolint:unconvert // It has 16 bits on macOS.
		d.unlocked = append(d.unlocked, dirRecord{name, Meta{Mode: mode, UID: NoOwner, GID: NoOwner}})
		return pathError("opening up", name, d.root.Chmod(name, info.Mode()|0o700))
	}
	return nil
}

// mergeStage moves the content of a stage into the folder to.
func (d *Dir) mergeStage(stage, to string) error {
	from, err := d.root.Open(stage)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return pathError("listing", stage, err)
	}
	defer from.Close()
	return d.merge(from, to)
}

// merge moves the content of the folder from into the folder to, which needDir has passed.
func (d *Dir) merge(from *os.File, to string) error {
	names, err := from.Readdirnames(0)
	if err != nil || len(names) == 0 {
		return pathError("listing what goes into", to, err)
	}
	into, err := openFolder(d.root, d.top, to)
	if err != nil {
		return pathError("opening", to, err)
	}
	defer into.Close()
	for _, base := range names {
		if err := d.move(from, into, base, path.Join(to, base)); err != nil {
			return err
		}
	}
	return nil
}

// move moves the entry base from one folder into another, where its path is to.
func (d *Dir) move(from, into *os.File, base, to string) error {
	rename := func() error {
		return pathError("placing", to, ignoringEINTR(func() error { return unix.Renameat(int(from.Fd()), base, int(into.Fd()), base) }))
	}
	there, err := modeAt(int(into.Fd()), base)
	if errors.Is(err, fs.ErrNotExist) {
		return rename()
	} else if err != nil {
		return pathError("reading", to, err)
	}
	staged, err := kindAt(int(from.Fd()), base)
	switch {
	case err != nil:
		return pathError("reading what goes to", to, err)
	case staged != unix.S_IFDIR && there&unix.S_IFMT == unix.S_IFDIR:
		return failure.Permanentf("%s is a folder already, and cannot also be a file; to put a file into it, end the item's path with /", quote(to))
	case staged != unix.S_IFDIR:
		return rename()
	}
	// A real folder that is open to its owner needs no closer look, unless it is the worker's own.
	if there&(unix.S_IFMT|0o700) != unix.S_IFDIR|0o700 || strings.EqualFold(base, StateDir) {
		if err := d.needDir(to); err != nil {
			return err
		}
	}
	child, err := openChild(from, base)
	if err != nil {
		return pathError("opening what goes to", to, err)
	}
	defer child.Close()
	return d.merge(child, to)
}
