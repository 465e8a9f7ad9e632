package fill

import (
	"context"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/report"
)

const blockRule = "a block target takes exactly one item that is a single file"

// defaultUnpack is what an item that names no way to unpack gets.
func defaultUnpack(block bool) v1alpha1.Unpack {
	if block {
		return v1alpha1.UnpackDiskImage
	}
	return v1alpha1.UnpackNone
}

func (w *worker) checkBlockSpec() error {
	if n := len(w.Spec.Items); n != 1 {
		return failure.Permanentf("%s, but there are %d items", blockRule, n)
	}
	if w.Spec.Items[0].Unpack == v1alpha1.UnpackArchive {
		return failure.Permanentf("%s, but unpack: Archive gives a tree; use DiskImage for an archive that holds one disk", blockRule)
	}
	return nil
}

// checkForBlock refuses a tree, unless it holds just one file.
func (it *item) checkForBlock() error {
	if !it.single && (len(it.archives) > 0 || len(it.files) != 1 || it.files[0].Kind != source.Regular) {
		return it.fail(nil, failure.Permanentf("%s, but the source is a tree", blockRule))
	}
	return nil
}

// fillBlock makes one pass over a block target. Only an upload, which cannot be fetched again, is resumed there.
func (w *worker) fillBlock(ctx context.Context, cancel context.CancelCauseFunc) (report.Result, error) {
	if err := w.checkBlockSpec(); err != nil {
		return report.Result{}, err
	}
	block, err := target.OpenBlock(w.Target)
	if err != nil {
		return report.Result{}, err
	}
	defer block.Close()

	items, err := w.resolve(ctx, cancel, defaultUnpack(true))
	if err != nil {
		return report.Result{}, err
	}
	it := items[0]
	if err := it.checkForBlock(); err != nil {
		return report.Result{}, err
	}
	return w.metered(items, true, func(func() report.Result) error {
		src := it.only()
		size, err := w.writeBlock(ctx, it, block)
		if err != nil {
			return it.fail(src, err)
		}
		it.wrote(src, size, it.packedSize)
		it.takeRevision()
		return block.Commit(size)
	})
}
