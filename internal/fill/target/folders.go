//go:build unix

package target

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/internal/fill/failure"
)

// folder is a real folder of a stage, never a link. Since a Tree knows all its folders, it follows links itself, and
// knows when two names mean one file.
type folder struct {
	id       int
	parent   *folder
	name     string
	depth    int
	children map[string]*folder
	meta     *Meta
	// layer is the last layer that wrote in or below the folder.
	layer int
	// unsaved says that the folder is in the Tree's list of that name.
	unsaved bool
}

func (f *folder) path(base string) string {
	parts := []string{base}
	for ; f.parent != nil; f = f.parent {
		parts = append(parts, f.name)
	}
	slices.Reverse(parts)
	return path.Clean(strings.Join(parts, "/"))
}

func (f *folder) records(into []dirRecord) []dirRecord {
	if f.meta != nil {
		into = append(into, dirRecord{f.path("."), *f.meta})
	}
	for _, child := range f.children {
		into = child.records(into)
	}
	return into
}

// handle keeps the folder that was last used open. All that is done in it names one entry and follows no link.
type handle struct {
	stage  *Stage
	folder *folder
	file   *os.File
	fd     int
}

func (h *handle) open(f *folder) (int, error) {
	if h.folder == f {
		return h.fd, nil
	}
	var file *os.File
	var err error
	if h.folder != nil && h.folder == f.parent {
		file, err = openChild(h.file, f.name)
	} else {
		file, err = openFolder(h.stage.root, h.stage.top, f.path("."))
	}
	if h.close(); err != nil {
		return 0, err
	}
	h.folder, h.file, h.fd = f, file, int(file.Fd())
	return h.fd, nil
}

func (h *handle) close() {
	_ = h.file.Close()
	h.folder, h.file = nil, nil
}

// openFolder opens a folder below root, which top is open on. It never leaves root. os.Root takes two system calls for
// each level, so it gets only the names that the kernel cannot confine by itself.
func openFolder(root *os.Root, top *os.File, name string) (*os.File, error) {
	if f, err := openWithoutLinks(top, name); err == nil {
		return f, nil
	}
	return root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// openChild opens a folder that is an entry of dir, and not a link.
func openChild(dir *os.File, base string) (*os.File, error) {
	var fd int
	err := ignoringEINTR(func() (err error) {
		fd, err = unix.Openat(int(dir.Fd()), base, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), base), nil
}

// names lists a folder of the tree.
func (t *Tree) names(f *folder) ([]string, error) {
	if err := t.writers.drain(); err != nil {
		return nil, err
	}
	dir, err := openFolder(t.stage.root, t.stage.top, f.path("."))
	if err != nil {
		return nil, pathError("listing", f.path("."), err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return names, pathError("listing", f.path("."), err)
}

// modeAt returns the type and mode of an entry, and follows no link.
func modeAt(dir int, base string) (uint32, error) {
	var stat unix.Stat_t
	err := ignoringEINTR(func() error { return unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	return uint32(stat.Mode), err //nolint:unconvert // It has 16 bits on macOS.
}

// kindAt returns the S_IFMT bits of an entry.
func kindAt(dir int, base string) (uint32, error) {
	mode, err := modeAt(dir, base)
	return mode & unix.S_IFMT, err
}

const maxLinksFollowed = 40

// locate returns the folder that holds the clean name, and makes it if need be.
func (t *Tree) locate(name string) (*folder, string, error) {
	dir, base := path.Split(name)
	if t.last == nil || dir != t.lastName {
		links := 0
		f, err := t.walk(t.top, dir, name, &links)
		if err != nil {
			return nil, "", err
		}
		t.last, t.lastName = f, dir
		if links > 0 {
			// The next entry may replace the link.
			t.last = nil
		}
		return f, base, nil
	}
	return t.last, base, nil
}

// walk follows route from the folder f, on behalf of the entry name. The tree is the root directory of an image, so in a
// layer no link leads out of it.
func (t *Tree) walk(f *folder, route, name string, links *int) (_ *folder, err error) {
	for step := range strings.SplitSeq(route, "/") {
		switch {
		case step == "" || step == ".":
		case step == "..":
			if f.parent != nil {
				f = f.parent
			} else if t.layer == 0 {
				return nil, throughLink(name)
			}
		case f.children[step] != nil:
			f = f.children[step]
		default:
			if f, err = t.enter(f, step, name, links); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func throughLink(name string) error {
	return failure.Permanentf("unsafe path: %s would land outside the target, through a symbolic link", quote(name))
}

// enter goes into an entry that is not known as a folder: one that is missing, or a link.
func (t *Tree) enter(parent *folder, base, name string, links *int) (*folder, error) {
	f, kind, err := t.makeFolder(parent, base)
	if err != nil || f != nil {
		return f, err
	}
	if kind != unix.S_IFLNK {
		return nil, failure.Permanentf("%s is a file, but %s needs it to be a folder", quote(parent.path(base)), quote(name))
	}
	link, err := t.stage.root.Readlink(parent.path(base))
	if err != nil {
		return nil, pathError("reading", parent.path(base), err)
	}
	t.dependOn(parent, base)
	if path.IsAbs(link) {
		if t.layer == 0 {
			return nil, throughLink(name)
		}
		parent = t.top
	}
	if *links++; *links > maxLinksFollowed {
		return nil, failure.Permanentf("unsafe path: %s leads into a loop of symbolic links", quote(name))
	}
	return t.walk(parent, link, name, links)
}

// makeFolder returns a new folder, or else the kind of the entry that is in its way.
func (t *Tree) makeFolder(parent *folder, base string) (*folder, uint32, error) {
	if parent.depth >= MaxDepth {
		return nil, 0, tooDeep(parent.path(base))
	}
	if t.folders++; t.folders > MaxFolders {
		return nil, 0, ErrManyFolders
	}
	dir, err := t.settle(parent, base)
	if err != nil {
		return nil, 0, err
	}
	err = ignoringEINTR(func() error { return unix.Mkdirat(dir, base, 0o755) })
	if errors.Is(err, fs.ErrExist) {
		var kind uint32
		if kind, err = kindAt(dir, base); err == nil && kind != unix.S_IFDIR {
			t.folders--
			return nil, kind, nil
		}
	}
	if err != nil {
		return nil, 0, pathError("creating", parent.path(base), err)
	}
	f := parent.addChild(t.folders, base)
	if t.removed {
		// The journal may hold the record of an earlier folder of this name.
		t.changed(f)
	}
	return f, 0, nil
}

func (f *folder) addChild(id int, base string) *folder {
	child := &folder{id: id, parent: f, name: strings.Clone(base), depth: f.depth + 1}
	if f.children == nil {
		f.children = map[string]*folder{}
	}
	f.children[child.name] = child
	return child
}

// remove takes an entry away, with all that is in it.
func (t *Tree) remove(parent *folder, base string) error {
	if err := t.writers.drain(); err != nil {
		return err
	}
	if err := t.dropCheckpoints(); err != nil {
		return err
	}
	delete(parent.children, base)
	t.last, t.removed = nil, true
	t.handle.close()
	return pathError("removing", parent.path(base), t.stage.root.RemoveAll(parent.path(base)))
}
