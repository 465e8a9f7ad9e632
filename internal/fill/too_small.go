package fill

import (
	"context"
	"fmt"
	"time"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/survey"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/report"
)

// measureFor bounds the time that a fill which has failed spends on finding the size to ask for.
const measureFor = 10 * time.Second

// tooSmall adds the size to ask for to the failure of a volume that is full.
func (w *worker) tooSmall(ctx context.Context, full error, block bool) (report.Result, error) {
	ctx, stop := context.WithTimeout(ctx, measureFor)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// What cannot be seen in time is guessed, so none of these failures matters.
	var present survey.Volume
	if !block {
		present, _ = survey.Look(ctx, w.Target, 0)
	}
	items := w.items
	if items == nil {
		items, _ = w.resolve(ctx, cancel, defaultUnpack(block))
	}
	size := report.Size{Guessed: true}
	if items != nil {
		_ = w.measure(ctx, items)
		size = sizeOf(items, block, present.Usage)
	}

	volume, suggest := target.Capacity(w.Target), capacity.SuggestDevice
	if !block {
		suggest = func(bytes int64) int64 { return capacity.Suggest(capacity.Usage{Bytes: bytes}) }
	}
	other := ""
	switch {
	case size.Guessed:
		size.Suggested = max(size.Suggested, suggest(capacity.Sum(volume, volume/2)))
	case size.Suggested < volume/2:
		other = fmt.Sprintf("its file system has %s, so a quota, other data on its disk or a lack of inodes may be the cause; otherwise ", progress.Size(volume))
	case !block:
		// A file system with other overhead than ext4's or XFS's must not be told the size that it has.
		size.Suggested = max(size.Suggested, suggest(volume))
	}
	return report.Result{Size: size}, fmt.Errorf("%w; %s%s", full, other, capacity.Advice(size.Suggested, size.Guessed))
}
