package fill

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/report"
)

// item is an item of the spec with what its source holds now.
type item struct {
	index  int
	path   string
	unpack v1alpha1.Unpack
	member string
	// revision is empty until hash has seen the one file of an item whose listing has none.
	revision string
	hash     hash.Hash
	seen     seen
	// identity covers all of the item that decides what is written.
	identity [sha256.Size]byte
	// archives are applied in order, and files lie over them. single says that files is one file, not a tree.
	archives, files []*source.File
	single          bool
	// listing holds the files. changed says that one of them was replaced by a later version.
	listing *source.Listing
	changed atomic.Bool
}

// resolve lists all sources. fallback is what an item that names no way to unpack gets. The first failure calls
// cancel, which must end ctx: the listings need that for as long as they are read.
func (w *worker) resolve(ctx context.Context, cancel context.CancelCauseFunc, fallback v1alpha1.Unpack) ([]*item, error) {
	items := make([]*item, len(w.sources))
	var all errgroup.Group
	all.SetLimit(8)
	for i, s := range w.sources {
		all.Go(func() error {
			listing, err := w.group.Resolve(ctx, s)
			if err == nil {
				items[i], err = w.newItem(i, listing, fallback)
			}
			if err != nil {
				cancel(&itemError{i, "", err})
			}
			return err
		})
	}
	if all.Wait() != nil {
		return nil, context.Cause(ctx)
	}
	w.items = items
	return items, nil
}

func (w *worker) newItem(index int, listing *source.Listing, fallback v1alpha1.Unpack) (*item, error) {
	spec := &w.Spec.Items[index]
	it := &item{index: index, path: spec.Path, member: spec.Member, unpack: cmp.Or(spec.Unpack, fallback), single: listing.Single, identity: identify(spec), listing: listing}
	it.revision = w.listedRevision(listing)
	for i := range listing.Files {
		f := &listing.Files[i]
		f.Ranges = f.Ranges && !w.plain[index]
		if w.plain[index] && f.Mutable {
			f.Version = ""
		}
		if f.Kind == source.Archive || f.Kind == source.Layer {
			it.archives = append(it.archives, f)
		} else {
			it.files = append(it.files, f)
		}
	}

	if err := w.keepAsSent(it); err != nil {
		return nil, err
	}
	oneFile := len(it.archives) == 0 && len(it.files) == 1 && it.files[0].Kind == source.Regular
	switch {
	case it.member != "" && it.unpack != v1alpha1.UnpackDiskImage:
		return nil, failure.Permanentf("member picks a disk from an archive, so it needs unpack: DiskImage")
	case it.unpack == v1alpha1.UnpackNone && listing.Opaque != nil:
		return nil, listing.Opaque
	case it.unpack == v1alpha1.UnpackNone:
	case it.unpack == v1alpha1.UnpackArchive && oneFile:
		it.archives, it.files, it.single = it.files, nil, false
	case it.unpack == v1alpha1.UnpackArchive && len(it.files) == 0:
	case oneFile:
		it.single = true
	case it.unpack == v1alpha1.UnpackDiskImage && len(it.files) == 0 && len(it.archives) > 0:
		it.single = true
	default:
		return nil, failure.Permanentf("unpack: %s takes a single file, but the source holds %d", it.unpack, len(listing.Files))
	}
	return it, nil
}

// identify hashes an item without its secretRef: other credentials fetch the same data. It leaves out empty fields, so
// that fields which are added later change nothing.
func identify(spec *v1alpha1.Item) [sha256.Size]byte {
	spec = spec.DeepCopy()
	if ref := spec.SecretRef(); ref != nil {
		ref.Name = ""
	}
	// An Item holds nothing that JSON cannot.
	text, _ := json.Marshal(spec)
	return sha256.Sum256([]byte(strings.Replace(string(text), `,"secretRef":{"name":""}`, "", 1)))
}

// key stands for the given files of the item, in the named stage. It is part of the stored resume data: changing it
// makes fills that are under way start over.
func (it *item) key(stage string, files ...*source.File) target.Key {
	h := sha256.New()
	fmt.Fprintf(h, "%s %x\n", stage, it.identity)
	for _, f := range files {
		fmt.Fprintf(h, "%q %d %q %q\n", f.Path, f.Size, f.Version, f.Digest.String())
		if f.Version == "" && f.Digest == nil && !f.ModTime.IsZero() {
			fmt.Fprintln(h, f.ModTime.Unix())
		}
	}
	return target.Key(h.Sum(nil))
}

// fail says which item, and which of its files, err is about.
func (it *item) fail(f *source.File, err error) error {
	if err == nil {
		return nil
	}
	if f == nil {
		return &itemError{it.index, "", err}
	}
	return &itemError{it.index, f.Path, err}
}

// knownSize adds up the sizes that are known, and reports whether all are.
func knownSize(files ...*source.File) (total int64, all bool) {
	all = true
	for _, f := range files {
		if f.Kind != source.Directory && f.Kind != source.Symlink {
			total, all = total+min(max(f.Size, 0), math.MaxInt64-total), all && f.Size >= 0
		}
	}
	return total, all
}

// metered runs write with the meter on, and returns the result of a fill of these items. write can ask for that
// result once it has read everything.
func (w *worker) metered(items []*item, block bool, write func(result func() report.Result) error) (report.Result, error) {
	var files []*source.File
	for _, it := range items {
		files = append(append(files, it.archives...), it.files...)
	}
	total, known := knownSize(files...)
	if !known {
		total = 0
	}
	result := sync.OnceValue(func() report.Result {
		revisions := make([]string, len(items))
		for i, it := range items {
			if revisions[i] = it.revision; it.changed.Load() {
				revisions[i] = source.HashFiles(it.listing.Files)
			}
		}
		bytes, from := max(w.Meter.Done(), total), "1 item"
		if len(items) > 1 {
			from = fmt.Sprint(len(items), " items")
		}
		return report.Result{
			Message: fmt.Sprintf("filled from %s of %s", from, progress.Size(bytes)), Bytes: bytes, Revisions: revisions,
			Warnings: w.warnings.list(), Size: sizeOf(items, block, capacity.Usage{}),
		}
	})
	w.Meter.Start(total)
	err := write(result)
	if w.Meter.Stop(err == nil); err != nil {
		return report.Result{}, err
	}
	// Moving the files into place may have raised more warnings.
	final := result()
	final.Warnings = w.warnings.list()
	return final, nil
}
