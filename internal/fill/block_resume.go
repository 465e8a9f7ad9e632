package fill

import (
	"context"
	"errors"

	"github.com/volprime/volprime/internal/fill/download"
	"github.com/volprime/volprime/internal/fill/span"
	"github.com/volprime/volprime/internal/fill/target"
)

// writeBlock writes an item to a block target. For an upload it goes on from where an earlier attempt stopped.
func (w *worker) writeBlock(ctx context.Context, it *item, block *target.Block) (int64, error) {
	src, asItIs := it.only(), false
	open := func(size int64) (*target.File, error) {
		asItIs = size >= 0
		return &block.File, block.Fits(size)
	}
	if !w.Spec.Uploads() {
		return w.writeFile(ctx, it, src, nil, open)
	}
	have, err := block.Resume(it.key("block", src))
	if err != nil {
		return 0, err
	}
	// Ranges arrive in any order, so the one that would drive the journal away is held back.
	last := block.LastPage()
	last = span.Span{Start: min(last.Start, src.Size), End: min(last.End, src.Size)}
	size, err := w.writeFile(ctx, it, src, have.Add(last), open)
	switch {
	case errors.Is(err, download.ErrBookmark), errors.Is(err, target.ErrStale):
		return 0, errors.Join(target.ErrStale, block.Forget())
	case err != nil, !asItIs, last.Start == last.End:
		return size, err
	}
	in, page := w.group.File(src).Open(ctx), make([]byte, last.End-last.Start)
	defer in.Close()
	if err := in.ReadRange(page, last.Start); err != nil {
		return 0, err
	}
	_, err = block.WriteAt(page, last.Start)
	return size, err
}
