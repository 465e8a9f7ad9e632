package lifecycle

import (
	"slices"
	"time"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

const (
	firstRequestRetry = 500 * time.Millisecond
	// lastRequestRetry is short because no watch tells us that a quota was raised.
	lastRequestRetry = 15 * time.Second
)

// Memory is what one process keeps for a claim between decisions. Losing it may
// cost time or a refill, but never an invariant.
type Memory struct {
	// State is the claim's as we last saw it. It stands in for an annotation that is lost.
	State *state.State
	Told  announce.Memory
	// BinderBy ends the wait for the binder's first write to the claim.
	BinderBy time.Time
	// Failures holds the actions that failed when last tried.
	Failures []Failure
	// Uncreated is set when the latest [CreateWorker] failed.
	Uncreated *Uncreated
	// HookUnanswered is set once a [CreateHook] went unanswered, so that its Job may yet appear.
	HookUnanswered time.Time
}

// Failure is an action that waits for another try.
type Failure struct {
	Action  ActionKey
	Status  announce.Status
	Refused bool
	Count   int
	RetryAt time.Time
}

// Uncreated is an attempt that was recorded, but whose pod could not be created.
type Uncreated struct {
	Started time.Time
	Result
}

// Result is how an action ended. The zero value is success.
type Result struct {
	// Error is the failure in the cluster's, or the filler's, own words.
	Error string
	// Refused says that the request certainly had no effect.
	Refused bool
	// Permanent says that the filler holds a retry to be useless.
	Permanent bool
}

// failure returns how an action failed when it was last tried, or the zero value.
func (m *Memory) failure(action ActionKey) Failure {
	for _, failure := range m.Failures {
		if failure.Action == action {
			return failure
		}
	}
	return Failure{}
}

// After returns the memory once an action has ended. It is not for a conflict,
// which only says that a cache is behind, except on [CreateWorker].
func (m Memory) After(action Action, result Result, now time.Time) Memory {
	failed := result.Error != ""
	switch action := action.(type) {
	case CreateWorker:
		if m.Uncreated = nil; failed {
			m.Uncreated = &Uncreated{Started: action.Started, Result: result}
		}
	case CreateHook:
		if failed && !result.Refused {
			m.HookUnanswered = now
		}
	}
	key := action.Key()
	count := m.failure(key).Count
	if count > 0 {
		m.Failures = slices.DeleteFunc(slices.Clone(m.Failures), func(failure Failure) bool { return failure.Action == key })
	}
	if failed {
		m.Failures = append(slices.Clip(m.Failures), Failure{
			Action:  key,
			Status:  announce.Statusf(failureReason(action), "could not %s, and will try again: %s", key.String(), result.Error),
			Refused: result.Refused,
			Count:   count + 1,
			RetryAt: now.Add(backoff(firstRequestRetry, lastRequestRetry, count+1)),
		})
	}
	return m
}

// Unwritten returns the memory once a decision's write has failed, other than by
// a conflict. The write may have landed, but its actions were not carried out.
func (m Memory) Unwritten(decision Decision) Memory {
	for _, action := range decision.Actions {
		if worker, ok := action.(CreateWorker); ok {
			m.Uncreated = &Uncreated{Started: worker.Started, Result: Result{Refused: true}}
		}
	}
	return m
}

// SourceChanged returns the memory once the source has changed, which may mend what failed.
func (m Memory) SourceChanged(now time.Time) Memory {
	m.Failures = slices.Clone(m.Failures)
	for i := range m.Failures {
		m.Failures[i].RetryAt = earliest(m.Failures[i].RetryAt, now.Add(firstRequestRetry))
	}
	return m
}

func failureReason(action Action) state.Reason {
	switch action := action.(type) {
	case CreatePrime:
		return state.PrimeRefused
	case CreateWorker, CreateSender, CreatePlaceholder, ParkHook, CreateHook:
		return state.WorkerRefused
	case Cleanup:
		if action.Verb == cleanup.Delete {
			return state.CleanupBlocked
		}
	}
	return state.RequestFailed
}

// backoff is the delay after the nth setback in a row.
func backoff(first, last time.Duration, n int) time.Duration {
	delay := first
	for ; n > 1 && delay < last; n-- {
		delay *= 2
	}
	return min(delay, last)
}

// earliest returns the earlier of two times, where zero is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
