package fill

import (
	"context"
	"errors"
	"fmt"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/target"
)

// maxVersions of one object are tried before its whole prefix is listed again.
const maxVersions = 5

// runLatest is runJob for a file that may have changed since it was listed. An object that is often rewritten would
// change again during each new listing, so it is looked up by itself, just before it is fetched.
func (w *worker) runLatest(ctx context.Context, j *job) error {
	err := w.runJob(ctx, j)
	for range maxVersions {
		if j.src == nil || j.src.Object == nil || j.item.single || !errors.Is(err, failure.ErrChanged) || errors.Is(err, target.ErrStale) {
			break
		}
		var latest source.File
		lookUp := w.group.Retry(ctx, func() (err error) {
			latest, err = j.src.Object.Latest(ctx)
			return err
		})
		if lookUp != nil {
			return j.item.fail(j.src, lookUp)
		}
		w.note(fmt.Sprintf("%v; fetching it afresh", err))
		latest.Path, latest.Ranges = j.src.Path, latest.Ranges && !w.plain[j.item.index]
		*j.src = latest
		j.item.changed.Store(true)
		if err := j.Replace(j.item.key(j.Stage.Name(), j.src), latest.Size, meta(j.src)); err != nil {
			return err
		}
		err = w.runJob(ctx, j)
	}
	return err
}
