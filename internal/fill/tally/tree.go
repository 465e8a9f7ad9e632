// Package tally takes a volume's place for a decoder, or stands beside it: it counts what is written, and keeps nothing.
package tally

import (
	"hash/maphash"
	"io"
	"path"
	"strings"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/target"
)

// maxRemembered bounds a Tree's memory. Files after so many still count when they are replaced or hidden.
const maxRemembered = 500_000

var seed = maphash.MakeSeed()

// Tree counts the entries of a tree. It follows no link. The zero value is empty, and is for one goroutine.
type Tree struct {
	// Usage counts all that was ever added, since a file takes room until it is replaced.
	Usage capacity.Usage

	top                 folder
	folders, remembered int
	// rest sums up the files past maxRemembered.
	rest  Totals
	layer int
	// last is the folder that lastName led to.
	last     *folder
	lastName string
}

// Totals is what a tree holds in the end.
type Totals struct{ Bytes, Files int64 }

func (t *Totals) add(other Totals) {
	t.Bytes, t.Files = capacity.Sum(t.Bytes, other.Bytes), t.Files+other.Files
}

type folder struct {
	folders map[string]*folder
	// files are kept by the hashes of their names.
	files map[uint64]file
}

type file struct {
	bytes int64
	layer int
}

// Add counts an entry of an archive. It reads the content of a sparse file, and of no other.
func (t *Tree) Add(e *target.Entry, content io.Reader) error {
	return t.Beside(e, content, func(e *target.Entry, content io.Reader) error {
		if !e.Sparse {
			return nil
		}
		_, err := io.Copy(io.Discard, content)
		return err
	})
}

// Beside counts an entry that add is given too.
func (t *Tree) Beside(e *target.Entry, content io.Reader, add func(*target.Entry, io.Reader) error) error {
	name, err := target.CleanName(e.Name)
	if err != nil {
		return err
	}
	var sparse *File
	if e.Sparse {
		sparse = &File{}
		content = io.TeeReader(content, io.NewOffsetWriter(sparse, 0))
	}
	if err := add(e, content); err != nil {
		return err
	}
	t.Usage.AddBeside(int64(len(e.Attributes)))
	switch {
	case e.Type == target.Directory:
		t.AddFolder(name)
	case e.Type == target.Regular && e.Sparse:
		t.AddFile(name, min(sparse.Stored(), e.Size), sparse.Stored())
	case e.Type == target.Regular:
		t.AddFile(name, e.Size, e.Size)
	case e.Type == target.HardLink:
		// GNU tar stores a file that it was given twice as a link to itself.
		if path.Clean(e.Link) != name {
			_, base := t.vacate(name)
			t.Usage.AddName(base)
		}
	case e.Type != target.Device:
		// An index gives only the length of a link's target.
		t.AddLink(name, max(int64(len(e.Link)), e.Size))
	}
	if t.folders > target.MaxFolders {
		return target.ErrManyFolders
	}
	return nil
}

// AddFile counts a file of so many bytes, for which room is to be kept.
func (t *Tree) AddFile(name string, bytes, room int64) {
	parent, base := t.vacate(name)
	t.Usage.AddFile(base, room)
	if t.remembered++; t.remembered > maxRemembered {
		t.rest.add(Totals{bytes, 1})
		return
	}
	parent.put(maphash.String(seed, base), file{bytes, t.layer})
}

// AddLink counts a symbolic link, with the length of its target, or a pipe.
func (t *Tree) AddLink(name string, length int64) {
	_, base := t.vacate(name)
	t.Usage.AddFile(base, 0)
	t.Usage.AddBeside(length)
}

// AddFolder counts a folder, and those that lead to it.
func (t *Tree) AddFolder(name string) { t.folder(name) }

func (f *folder) put(id uint64, content file) {
	if f.files == nil {
		f.files = map[uint64]file{}
	}
	f.files[id] = content
}

// vacate takes away what has the name, and returns the folder that is to hold it.
func (t *Tree) vacate(name string) (*folder, string) {
	dir, base := path.Split(name)
	parent := t.folder(dir)
	delete(parent.files, maphash.String(seed, base))
	delete(parent.folders, base)
	return parent, base
}

func (t *Tree) folder(name string) *folder {
	if t.last != nil && name == t.lastName {
		return t.last
	}
	f := &t.top
	for step := range strings.SplitSeq(name, "/") {
		if step != "" && step != "." {
			f = t.child(f, step)
		}
	}
	t.last, t.lastName = f, name
	return f
}

func (t *Tree) child(parent *folder, base string) *folder {
	if parent.folders[base] == nil {
		if parent.folders == nil {
			parent.folders = map[string]*folder{}
		}
		delete(parent.files, maphash.String(seed, base))
		parent.folders[strings.Clone(base)] = &folder{}
		t.Usage.AddFolder(base)
		t.folders++
	}
	return parent.folders[base]
}

// BeginLayer starts a layer of an image.
func (t *Tree) BeginLayer() { t.layer++ }

// Hide takes away what earlier layers put at the entry base of the folder dir, or in all of dir if base is empty.
func (t *Tree) Hide(dir, base string) error {
	dir, err := target.CleanName(dir)
	if err != nil {
		return err
	}
	f := t.folder(dir)
	if id := maphash.String(seed, base); f.files[id].layer < t.layer {
		delete(f.files, id)
	}
	if base != "" {
		f = f.folders[base]
	}
	if f != nil {
		f.hideBelow(t.layer)
	}
	return nil
}

func (f *folder) hideBelow(layer int) {
	for id, content := range f.files {
		if content.layer < layer {
			delete(f.files, id)
		}
	}
	for _, child := range f.folders {
		child.hideBelow(layer)
	}
}

// Checkpoint does nothing: a count is not resumed.
func (t *Tree) Checkpoint([]byte) {}

// Merge lays another tree over the folder dest.
func (t *Tree) Merge(dest string, other *Tree) {
	into := t.folder(dest)
	// The other tree has counted its own folders.
	usage := t.Usage
	t.merge(into, &other.top)
	usage.Add(other.Usage)
	t.Usage = usage
	t.rest.add(other.rest)
}

// AddCounted adds files whose names are not known.
func (t *Tree) AddCounted(totals Totals, usage capacity.Usage) {
	t.rest.add(totals)
	t.Usage.Add(usage)
}

func (t *Tree) merge(into, from *folder) {
	for id, content := range from.files {
		into.put(id, content)
	}
	for base, child := range from.folders {
		t.merge(t.child(into, base), child)
	}
}

// Totals sums up the files that nothing has replaced.
func (t *Tree) Totals() Totals {
	totals := t.rest
	t.top.sumInto(&totals)
	return totals
}

func (f *folder) sumInto(totals *Totals) {
	for _, content := range f.files {
		totals.add(Totals{content.bytes, 1})
	}
	for _, child := range f.folders {
		child.sumInto(totals)
	}
}
