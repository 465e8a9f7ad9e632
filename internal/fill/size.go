package fill

import (
	"io"
	"path"
	"regexp"
	"slices"
	"sync"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/tally"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/report"
)

// seen is what writing or measuring an item has shown, and its listing does not.
type seen struct {
	mu sync.Mutex
	// lengths has no file that is written as it is listed. A containerDisk has the key nil.
	lengths map[*source.File]length
	// tree is nil until all of the item's archives have passed.
	tree *tally.Tree
	// growth is the room that each fetched byte took, if only a part of the item has passed.
	growth float64
}

// length is the size of a file on the volume, with its holes and without them.
type length struct{ whole, stored int64 }

// wrote notes the length of a file. Only a disk's holes are left out, since any other file must fit as a whole.
func (it *item) wrote(src *source.File, whole int64, stored func() int64) {
	if it.unpack == v1alpha1.UnpackNone && src.Size >= 0 {
		return
	}
	l := length{whole, whole}
	if it.unpack == v1alpha1.UnpackDiskImage {
		l.stored = min(stored(), whole)
	}
	it.seen.mu.Lock()
	defer it.seen.mu.Unlock()
	if it.seen.lengths == nil {
		it.seen.lengths = map[*source.File]length{}
	}
	it.seen.lengths[src] = l
}

// lengthOf reports whether a file's length on the volume is known.
func (it *item) lengthOf(src *source.File) (length, bool) {
	if it.unpack == v1alpha1.UnpackNone && src.Size >= 0 {
		return length{src.Size, src.Size}, true
	}
	l, known := it.seen.lengths[src]
	return l, known
}

// packedSize stands for what a disk stores where that was not counted: an image is about as large as its data.
func (it *item) packedSize() int64 {
	size, _ := knownSize(slices.Concat(it.archives, it.files)...)
	return size
}

// only returns the file of an item that is a single one, and nil for a containerDisk.
func (it *item) only() *source.File {
	if len(it.files) == 0 {
		return nil
	}
	return it.files[0]
}

// countedTree is a volume's tree whose entries are counted on their way.
type countedTree struct {
	*target.Tree
	count *tally.Tree
}

func (t countedTree) Add(e *target.Entry, content io.Reader) error {
	return t.count.Beside(e, content, t.Tree.Add)
}

func (t countedTree) BeginLayer() {
	t.count.BeginLayer()
	t.Tree.BeginLayer()
}

func (t countedTree) Hide(dir, base string) error {
	if err := t.Tree.Hide(dir, base); err != nil {
		return err
	}
	return t.count.Hide(dir, base)
}

// sizing adds up items.
type sizing struct {
	tree tally.Tree
	// beside is what is not in the tree: guesses, and volumes that were surveyed.
	beside report.Size
}

// sizeOf returns the size of the items, which no job may be writing, on a device or in a directory. present is what a
// directory holds already.
func sizeOf(items []*item, block bool, present capacity.Usage) report.Size {
	var s sizing
	for _, it := range items {
		s.add(it)
	}
	size, totals := s.beside, s.tree.Totals()
	size.Bytes, size.Files = capacity.Sum(size.Bytes, totals.Bytes), size.Files+totals.Files
	if !block {
		present.Add(s.tree.Usage)
		size.Suggested = capacity.Suggest(present)
		return size
	}
	if l, known := items[0].lengthOf(items[0].only()); known {
		size.Disk = l.whole
	}
	if size.Suggested = capacity.SuggestDevice(size.Disk); size.Guessed {
		size.Suggested = capacity.SuggestDevice(s.tree.Usage.Bytes)
	}
	return size
}

func (s *sizing) add(it *item) {
	if it.single {
		name := path.Join(it.path, it.singleName())
		if it.namesFile() {
			name = path.Clean(it.path)
		}
		s.addFile(it, it.only(), name)
		return
	}
	if it.seen.tree != nil {
		s.tree.Merge(it.path, it.seen.tree)
	} else if len(it.archives) > 0 {
		s.beside.Bytes = capacity.Sum(s.beside.Bytes, it.leastUnpacked())
		s.guess(it, it.archives...)
	}
	for _, f := range it.files {
		switch name := path.Join(it.path, f.Path); f.Kind {
		case source.Regular:
			s.addFile(it, f, name)
		case source.Directory:
			s.tree.AddFolder(name)
		default:
			s.tree.AddLink(name, int64(len(f.Link)))
		}
	}
}

func (s *sizing) addFile(it *item, src *source.File, name string) {
	l, known := it.lengthOf(src)
	s.tree.AddFile(name, l.stored, l.whole)
	switch {
	case !known && src == nil:
		s.guess(it, it.archives...)
	case !known:
		s.guess(it, src)
	case it.unpack == v1alpha1.UnpackDiskImage:
		s.beside.Disk = max(s.beside.Disk, l.whole)
	}
}

// How much more than its download an item is taken to need, where that was not seen.
const (
	storedGrowth = 1.5
	packedGrowth = 5
	diskGrowth   = 10
	// sampleMargin allows for a rest that is packed better than the part which was seen.
	sampleMargin = 1.25
	// unknownSize stands for a download of which not even the length is known, and unknownMember for each such file of a tree.
	unknownSize   = 1 << 30
	unknownMember = 16 << 20
)

// stored matches the names of archives and disks that are seldom compressed.
var stored = regexp.MustCompile(`(?i)\.(tar|iso|raw)$`)

func (s *sizing) guess(it *item, files ...*source.File) {
	s.beside.Guessed = true
	for _, f := range files {
		growth := float64(packedGrowth)
		switch {
		case it.seen.growth > 0:
			growth = it.seen.growth * sampleMargin
		case stored.MatchString(f.Path):
			growth = storedGrowth
		case it.unpack == v1alpha1.UnpackDiskImage:
			growth = diskGrowth
		}
		room := int64(min(float64(f.Size)*growth, 1<<62))
		if f.Size < 0 && len(it.files) > 1 {
			room = unknownMember
		} else if f.Size < 0 {
			room = unknownSize
		}
		s.tree.Usage.Add(capacity.Usage{Bytes: room})
	}
}

// leastUnpacked is a lower bound on what the item's archives hold. One archive's content is hardly smaller than the
// archive. Layers may remove each other's files.
func (it *item) leastUnpacked() int64 {
	size, _ := knownSize(it.archives[0])
	return size - size/8
}
