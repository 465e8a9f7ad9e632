// Package fill is the worker: it writes the items of a VolumeSource to a directory or a block target. Its source
// packages list and open, download retries, unpack decodes, and target writes and syncs.
package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/download"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/sent"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/fill/unpack"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/transfer"
)

// Options says what to fill, and with what.
type Options struct {
	Spec *v1alpha1.VolumeSourceSpec
	// Target is a directory, a block device, or a regular file that stands for one.
	Target string
	// Clear empties a directory, or the device of an upload, once the items are listed. A committed fill leaves no
	// journal, so nothing else keeps one upload out of the next.
	Clear bool
	// In Secrets and ConfigMaps, the key KEY of the object NAME is the file NAME/KEY.
	Secrets, ConfigMaps string
	// Scratch is a folder off the volume. The default is the system's folder for temporary files.
	Scratch string
	// CAFile holds certificate authorities to trust beside the system's and those of the spec.
	CAFile    string
	UserAgent string
	// Listen is the address at which senders are awaited. Those of claims must have CopyKey.
	Listen, CopyKey string
	// Meter gets progress and warnings.
	Meter *progress.Meter

	// Stall is how long a server may be silent, and Backoff the first wait after a failure. Both have defaults.
	Stall, Backoff time.Duration
}

// Run fills the target. Its error holds no credential, and failure.IsPermanent tells whether a retry can help. The result
// of a failure is empty, but for the Size to ask for if the volume is too small.
func Run(ctx context.Context, opts Options) (report.Result, error) {
	w := newWorker(opts)
	result, err := w.run(ctx)
	result, safe := w.redacted(result, err)
	w.dismissSenders(safe, errors.As(err, new(*transfer.PeerError)))
	return result, safe
}

func newWorker(opts Options) *worker {
	return &worker{Options: opts, redactor: &source.Redactor{}, plain: map[int]bool{}}
}

func (w *worker) redacted(result report.Result, err error) (report.Result, error) {
	if err == nil {
		return result, nil
	}
	safe := errors.New(w.redactor.Redact(err.Error()))
	if failure.IsPermanent(err) {
		safe = failure.Permanent(safe)
	}
	if !errors.Is(err, target.ErrFull) {
		result.Size = report.Size{}
	}
	return report.Result{Size: result.Size}, safe
}

type worker struct {
	Options
	redactor *source.Redactor
	env      *source.Env
	sources  []source.Source
	group    *download.Group
	unpacker *unpack.Unpacker
	warnings warnings
	// senders is nil unless an item has one.
	senders *sent.Listener
	// items is nil until a pass has listed them.
	items []*item
	// plain holds the items that are fetched over one connection, by index.
	plain map[int]bool
	// resuming says that the target holds data of an earlier attempt.
	resuming bool
	// lastRetryNote is when a retry was last mentioned, in Unix seconds.
	lastRetryNote atomic.Int64
}

// maxPasses is how often a fill starts because a source changed under it.
const maxPasses = 4

// start checks the spec, and has open make the source of each item. stop frees what the sources use.
func (w *worker) start(open func(env *source.Env, index int) (source.Source, error)) (stop func(), err error) {
	if err := w.Spec.Validate(); err != nil {
		return nil, failure.Permanentf("the VolumeSource is not valid: %w", err)
	}
	if err := w.setUp(); err != nil {
		return nil, err
	}
	// Most fills need no scratch space, and the others will say what is wrong with it.
	scratch, _ := os.MkdirTemp(w.Scratch, "volprime-")
	w.env.Scratch = cmp.Or(scratch, w.Scratch, os.TempDir())
	stop = func() {
		w.env.Client.CloseIdleConnections()
		_ = os.RemoveAll(scratch)
	}
	w.unpacker = &unpack.Unpacker{Scratch: w.env.Scratch, Warn: w.warn}
	for i := range w.Spec.Items {
		env := *w.env
		env.Client = source.ItemClient(env.Client)
		s, err := open(&env, i)
		if err != nil {
			stop()
			return nil, &itemError{i, "", err}
		}
		w.sources = append(w.sources, s)
	}
	return stop, nil
}

func (w *worker) run(ctx context.Context) (report.Result, error) {
	stop, err := w.start(func(env *source.Env, index int) (source.Source, error) {
		if isSent(&w.Spec.Items[index]) {
			return w.sentSource(index)
		}
		return newSource(env, w.Spec, &w.Spec.Items[index])
	})
	if err != nil {
		return report.Result{}, err
	}
	defer stop()

	block, err := target.IsBlock(w.Target)
	if err != nil {
		return report.Result{}, err
	}
	changes := map[int]int{}
	for pass := 1; ; pass++ {
		result, err := w.pass(ctx, block)
		var failed *itemError
		if pass == maxPasses || ctx.Err() != nil || !errors.Is(err, failure.ErrChanged) || !errors.As(err, &failed) {
			return result, err
		}
		if w.note(fmt.Sprintf("%v; starting on it again", err)); isSent(&w.Spec.Items[failed.index]) {
			// A user may come with another file any number of times.
			if w.Spec.Uploads() && !errors.Is(err, target.ErrStale) {
				pass--
			}
			continue
		}
		// Mirrors that disagree on a file's version, or on ranges, look like a file that never stops changing. Over one
		// connection, a digest or a second reading tells the two apart.
		changes[failed.index]++
		w.plain[failed.index] = changes[failed.index] >= 2
	}
}

func (w *worker) pass(ctx context.Context, block bool) (report.Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	fill := w.fillDir
	if block {
		fill = w.fillBlock
	}
	w.items = nil
	result, err := fill(ctx, cancel)
	if errors.Is(err, target.ErrFull) {
		return w.tooSmall(ctx, err, block)
	}
	return result, err
}

func (w *worker) setUp() error {
	roots, err := w.roots()
	if err != nil {
		return err
	}
	client := source.NewClient(source.ClientOptions{Roots: roots, Stall: w.Stall, UserAgent: w.UserAgent})
	w.group = download.NewGroup(download.Options{
		Progress: w.Meter.Add,
		Backoff:  cmp.Or(w.Backoff, 250*time.Millisecond),
		Lag:      cmp.Or(w.Stall, source.DefaultStall) / 3,
		Retrying: func(err error, wait time.Duration) {
			if now := time.Now().Unix(); w.lastRetryNote.Swap(now) != now {
				w.note(fmt.Sprintf("%v; trying again in %s", err, wait.Round(10*time.Millisecond)))
			}
		},
	})
	w.env = &source.Env{
		Client: client, Parking: &source.Parking{}, Secrets: w.Secrets, Redactor: w.redactor, Warnings: w.warn, Retrier: w.group.Retry,
		Resuming: func() bool { return w.resuming },
	}
	return nil
}

func (w *worker) note(text string) { w.Meter.Note(w.redactor.Redact(text)) }

// itemError is a failure of one item, and maybe of one file of it.
type itemError struct {
	index int
	file  string
	err   error
}

func (e *itemError) Error() string {
	if e.file == "" {
		return fmt.Sprintf("items[%d]: %v", e.index, e.err)
	}
	return fmt.Sprintf("items[%d] (%.200s): %v", e.index, e.file, e.err)
}

func (e *itemError) Unwrap() error { return e.err }
