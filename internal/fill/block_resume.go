package fill

import (
	"context"
	"errors"

	"github.com/volprime/volprime/internal/fill/download"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/span"
	"github.com/volprime/volprime/internal/fill/target"
)

// writeBlock writes an item to a block target. For an upload it goes on from where an earlier attempt stopped.
func (w *worker) writeBlock(ctx context.Context, it *item, block *target.Block) (int64, error) {
	src := it.only()
	open := func(size int64) (*target.File, error) { return &block.File, block.Fits(size) }
	if !w.Spec.Uploads() {
		return w.writeFile(ctx, it, src, nil, open)
	}
	have, err := block.Resume(it.key("block", src), w.Clear)
	if err != nil {
		return 0, err
	}
	resumed := len(have) > 0 || block.Saved() != nil
	// Ranges arrive in any order, so the one that would drive the journal away is held back.
	last := block.LastPage()
	last = span.Span{Start: min(last.Start, src.Size), End: min(last.End, src.Size)}
	size, err := w.writeFile(ctx, it, src, have.Add(last), func(size int64) (*target.File, error) {
		out, err := open(size)
		if err == nil && size >= 0 && last.Start < last.End {
			err = w.holdBack(ctx, src, block, last)
		}
		return out, err
	})
	switch mismatch := errors.Is(err, download.ErrMismatch); {
	case errors.Is(err, download.ErrBookmark), errors.Is(err, target.ErrStale), mismatch && resumed:
		return 0, errors.Join(target.ErrStale, block.Forget())
	case mismatch:
		return 0, errors.Join(err, block.Forget())
	}
	return size, err
}

// holdBack fetches a part of a file that is copied as it is, to be written last.
func (w *worker) holdBack(ctx context.Context, src *source.File, block *target.Block, part span.Span) error {
	in, data := w.group.File(src).Open(ctx), make([]byte, part.End-part.Start)
	defer in.Close()
	if err := in.ReadRange(data, part.Start); err != nil {
		return err
	}
	block.HoldBack(data, part.Start)
	return nil
}
