// Package download moves a source's bytes: in parallel ranges where it can, on from where a connection was cut, and
// checked against their digest. It is the only part of the worker that retries.
package download

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

const (
	// MaxConnections is how many requests a fill has under way at most.
	MaxConnections = 64

	// A request is given up after this many failures in a row that brought no byte, or this long after the first.
	maxFailures = 6
	maxSilence  = time.Minute
	// A server that asks for patience gets more of it.
	maxThrottles  = 10
	maxRetryAfter = 10 * time.Minute
	// regainAfter is how long a server must not have complained before it gets one more connection.
	regainAfter = 5 * time.Second
)

// Options configures a Group.
type Options struct {
	// Progress is told of bytes as they arrive.
	Progress func(n int64)
	// Retrying is told of each failure that will be tried again.
	Retrying func(err error, wait time.Duration)
	// Backoff is the first wait after a failure. Later ones double, up to 16 times as much.
	Backoff time.Duration
	// Lag is how long a connection may be far slower than the others of its file. Zero sets no limit.
	Lag time.Duration
}

// Group holds the downloads of one fill to one number of connections, which shrinks when a server pushes back.
type Group struct {
	opts Options
	// moved counts the bytes of all files. A refusal does not count as a failure while others get theirs.
	moved atomic.Int64

	mu        sync.Mutex
	freed     sync.Cond
	active    int
	limit     int
	limitSet  time.Time
	notBefore time.Time
}

// NewGroup returns a Group. All options but Lag are required.
func NewGroup(opts Options) *Group {
	g := &Group{opts: opts, limit: MaxConnections}
	g.freed.L = &g.mu
	return g
}

// Resolve lists a source, with retries.
func (g *Group) Resolve(ctx context.Context, s source.Source) (listing *source.Listing, err error) {
	err = g.Retry(ctx, func() (err error) {
		listing, err = s.Resolve(ctx)
		return err
	})
	return listing, err
}

// Retry is source.Env's Retry. A step takes none of the group's connections, because its caller may hold the last.
func (g *Group) Retry(ctx context.Context, step func() error) error {
	return g.retry(ctx, new(atomic.Int64), step)
}

// connected runs try on one of the group's connections.
func (g *Group) connected(ctx context.Context, try func() error) error {
	if err := g.acquire(ctx); err != nil {
		return err
	}
	err := try()
	asked, throttled := failure.RetryAfter(err)
	g.release(throttled, asked)
	return err
}

// ownError is a failure on our side of a download, which another request would not mend.
type ownError struct{ error }

// exhaustedError is a failure that may pass, and did not.
type exhaustedError struct{ error }

func (e exhaustedError) Unwrap() error { return e.error }

// retry calls try until it succeeds or there is no hope. moved counts the bytes of the file that try works on.
func (g *Group) retry(ctx context.Context, moved *atomic.Int64, try func() error) error {
	failures, since := 0, time.Now()
	ours, all := moved.Load(), g.moved.Load()
	for {
		err := try()
		asked, throttled := failure.RetryAfter(err)

		var own ownError
		switch {
		case err == nil:
			return nil
		case errors.As(err, &own):
			return own.error
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case failure.IsPermanent(err), failure.IsRefused(err), errors.Is(err, failure.ErrChanged):
			return err
		case asked > maxRetryAfter:
			return failure.Refusedf("%w; the server asks to wait for %s", err, asked.Round(time.Second))
		}

		// A listing may have worked for long before it met its first failure.
		if failures++; failures == 1 {
			since = time.Now()
		}
		progress := moved.Load() - ours
		if errors.Is(err, failure.ErrStalled) {
			// A trickle on each of the file's connections would never end.
			progress -= connectionsPerFile * source.Trickle
		}
		if progress > 0 || throttled && g.moved.Load() != all {
			failures, since = 0, time.Now()
		}
		ours, all = moved.Load(), g.moved.Load()
		if throttled && failures >= maxThrottles || !throttled && (failures >= maxFailures || time.Since(since) > maxSilence) {
			return failure.Refused(exhaustedError{fmt.Errorf("%w (tried %d times)", err, failures)})
		}
		wait := g.opts.Backoff << min(failures, 5) / 2
		if failures == 0 && !throttled {
			wait /= 8
		}
		wait = max(asked, wait+rand.N(wait/4+1))
		g.opts.Retrying(err, wait)
		if err := sleep(ctx, wait); err != nil {
			return err
		}
		since = since.Add(asked)
	}
}

func (g *Group) acquire(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ctx.Err() == nil {
		if pause := time.Until(g.notBefore); pause > 0 {
			g.mu.Unlock()
			_ = sleep(ctx, pause)
			g.mu.Lock()
			continue
		}
		if g.active < g.limit {
			g.active++
			return nil
		}
		stop := context.AfterFunc(ctx, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.freed.Broadcast()
		})
		g.freed.Wait()
		stop()
	}
	// The wake-up may have been meant for one who still wants it.
	g.freed.Signal()
	return context.Cause(ctx)
}

func (g *Group) release(throttled bool, pause time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.active--
	switch now := time.Now(); {
	case throttled:
		// The refusal of a lone request says nothing about how many the server takes.
		if g.limitSet = now; g.active > 0 {
			g.limit = min(g.limit, g.active)
		}
		if until := now.Add(pause); pause <= maxRetryAfter && until.After(g.notBefore) {
			g.notBefore = until
		}
	case g.limit < MaxConnections && now.Sub(g.limitSet) > regainAfter:
		g.limit, g.limitSet = min(g.limit+1+g.limit/4, MaxConnections), now
		g.freed.Broadcast()
	}
	g.freed.Signal()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
