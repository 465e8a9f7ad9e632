package fill

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/mounted"
	"github.com/volprime/volprime/internal/fill/tally"
	"github.com/volprime/volprime/internal/report"
)

// Look says how closely Resolve looks, and for what kind of volume.
type Look struct {
	Block bool
	// Measure reads indexes, headers, and all of what has neither.
	Measure bool
	// Claims holds, as N, the volume of the persistentVolumeClaim that is item N. Only Measure needs it.
	Claims string
}

// Resolve returns the revisions and the size that a fill would report, and needs no Target. An item whose revision
// only a download can tell has "". Errors are as Run's.
func Resolve(ctx context.Context, opts Options, look Look) (report.Result, error) {
	w := newWorker(opts)
	return w.redacted(w.look(ctx, look))
}

func (w *worker) look(ctx context.Context, look Look) (report.Result, error) {
	// With this, a link's first request asks for one byte.
	w.resuming = true
	claims := map[int]*mounted.Claim{}
	stop, err := w.start(func(env *source.Env, index int) (source.Source, error) {
		spec := &w.Spec.Items[index]
		env.OnlyLists = !look.Measure
		switch {
		case spec.PersistentVolumeClaim != nil && look.Measure && look.Claims == "":
			return nil, failure.Permanentf("to measure a claim, mount it at DIR/%d and pass --claims DIR", index)
		case spec.PersistentVolumeClaim != nil && look.Measure:
			claims[index] = &mounted.Claim{Volume: filepath.Join(look.Claims, strconv.Itoa(index)), Path: spec.PersistentVolumeClaim.Path}
			return claims[index], nil
		case spec.PersistentVolumeClaim != nil, spec.Upload != nil:
			return unlisted{}, nil
		}
		s, err := newSource(env, w.Spec, spec)
		if pinner, ok := s.(source.Pinner); ok && !look.Measure {
			return unlisted{pinner}, nil
		}
		return s, err
	})
	if err != nil {
		return report.Result{}, err
	}
	defer stop()
	if look.Block {
		if err := w.checkBlockSpec(); err != nil {
			return report.Result{}, err
		}
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	items, err := w.resolve(ctx, cancel, defaultUnpack(look.Block))
	if err != nil {
		return report.Result{}, err
	}
	for index, claim := range claims {
		if err := items[index].takeClaim(claim); err != nil {
			return report.Result{}, err
		}
	}
	if look.Block {
		if err := items[0].checkForBlock(); err != nil {
			return report.Result{}, err
		}
	}
	if look.Measure {
		w.Meter.Start(0)
		err = w.measure(ctx, items)
		if w.Meter.Stop(false); err != nil {
			return report.Result{}, err
		}
	}
	result := report.Result{Bytes: w.Meter.Done(), Size: sizeOf(items, look.Block, capacity.Usage{}), Warnings: w.warnings.list()}
	for _, it := range items {
		result.Revisions = append(result.Revisions, it.revision)
	}
	result.Message = Describe(result.Size)
	return result, nil
}

// takeClaim makes the item what a survey of its claim found. Only a copy gives a claim its revision.
func (it *item) takeClaim(claim *mounted.Claim) error {
	it.revision = ""
	switch {
	case claim.Device:
		// A device is a raw disk, whatever it starts with.
		it.unpack = v1alpha1.UnpackDiskImage
		it.wrote(it.only(), it.only().Size, it.packedSize)
	case claim.Folder != nil && claim.Folder.Size.Guessed:
		return it.fail(nil, failure.Permanentf("the claim has folders that user %d may not read: set spec.owner, or spec.pod.securityContext, to an ID that may", os.Geteuid()))
	case claim.Folder != nil:
		it.seen.tree = &tally.Tree{}
		it.seen.tree.AddCounted(tally.Totals{Bytes: claim.Folder.Size.Bytes, Files: claim.Folder.Size.Files}, claim.Folder.Usage)
	}
	return nil
}

// unlisted stands for a source that cannot be listed without its data. Its pinner may be nil.
type unlisted struct{ pinner source.Pinner }

func (u unlisted) Resolve(ctx context.Context) (listing *source.Listing, err error) {
	listing = &source.Listing{Single: true, Files: []source.File{{Size: source.UnknownSize}}}
	if u.pinner != nil {
		listing.Revision, err = u.pinner.Pin(ctx)
	}
	return listing, err
}

// Describe says a size in one line.
func Describe(size report.Size) string {
	text := fmt.Sprintf("%s in %d files", progress.Size(size.Bytes), size.Files)
	if size.Files == 1 {
		text = progress.Size(size.Bytes) + " in 1 file"
	}
	if size.Disk > 0 {
		text += ", with a disk of " + progress.Size(size.Disk)
	}
	suggested := capacity.Quantity(size.Suggested)
	if size.Guessed {
		return fmt.Sprintf("at least %s; a claim of %s may do", text, &suggested)
	}
	return fmt.Sprintf("%s; a claim of %s will do", text, &suggested)
}
