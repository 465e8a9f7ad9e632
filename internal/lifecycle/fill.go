package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// fill is phase 4. It runs attempts, and passes once one has succeeded on this PVC'.
func fill(p population) outcome { return p.run(dropSenders, runAttempts) }

func runAttempts(p population) outcome {
	switch work := p.state.Work; {
	case work.Filled != nil:
		return p.pass()
	case p.Method == ByCatalog:
		return p.succeed(p.innerResult(p.own().Prime()))
	case work.Staged:
		return p.succeed(p.innerResult(p.own().Stage()))
	case p.provided():
		return p.succeed(state.Result{})
	case work.Attempt == nil:
		return nextAttempt(p)
	case p.Method.Calls():
		return followFunction(p)
	default:
		return followWorker(p)
	}
}

func nextAttempt(p population) outcome {
	return p.run(awaitLastAttempt, awaitBackoff, awaitSameSource, dropSenders, awaitInputs, awaitSlot, removeLastWorker, startAttempt).during(p.retrying())
}

// awaitLastAttempt passes once the previous attempt can write no more.
func awaitLastAttempt(p population) outcome {
	if p.Method.Calls() {
		return cancelFill(p)
	}
	return awaitWorkerStopped(p)
}

// removeLastWorker removes a failed worker, which has stayed until now for its log.
func removeLastWorker(p population) outcome {
	if p.Method != ByPod || p.state.Attempts == 0 {
		return p.pass()
	}
	out := p.remove(p.workerKey())
	if out.kind == acting {
		return out.using(slotKept)
	}
	return out
}

// startAttempt records an attempt, and in the same decision starts it. The write comes first.
func startAttempt(p population) outcome {
	objects := slices.Clone(p.state.Work.Objects)
	for _, key := range p.Source.Objects {
		if !slices.Contains(objects, key) {
			objects = append(objects, key)
		}
	}
	if len(objects) > len(p.Source.Objects) && !state.Fits(p.state.Work.Hooks, objects) {
		return p.replaceVolume("edits of the source have named more objects than can be recorded")
	}
	p.state.Attempts++
	p.state.Spec, p.state.Work.Objects, p.state.Work.Attempt = p.Source.Spec, objects, newAttempt(p.Source, p.Now)
	p.state.Work.Senders = len(p.Source.Senders)
	if p.Method.Calls() {
		p.state.SourceVersion = p.Source.Version
		return p.callFill(p.Source)
	}
	worker := CreateWorker{Creation: p.creation(p.workerKey()), Prime: p.state.Work.Prime, Started: p.Now, Source: p.Source}
	if p.clearsUpload() {
		worker.Source = ptr.To(*p.Source)
		worker.Source.Clear = true
	}
	if !hasHooksAt(p.state.Work.Hooks, state.PrePopulate, state.PostPopulate) && p.Source.Copy == nil && len(p.Source.Senders) == 0 {
		worker.Content = p.state.Work.Content
	}
	return p.do(worker).during(p.filling("")).using(slotKept)
}

func newAttempt(source *Source, started time.Time) *state.Attempt {
	attempt := &state.Attempt{Started: started, Limit: source.RetryLimit}
	if source.AttemptTimeout > 0 {
		attempt.Deadline = started.Add(source.AttemptTimeout)
	}
	return attempt
}

func (p population) filling(progress string) announce.Status {
	message := "filling volume " + p.state.Work.Volume
	switch made := p.state.Work.Copy; {
	case p.madeByDriver():
		message = "checking volume " + p.state.Work.Volume + ", a " + noun(made.Way) + " of golden volume " + made.Golden + ","
	case made != nil:
		message += " by a copy of golden volume " + made.Golden
	}
	if p.Method == ByPod {
		message += " in pod " + p.workerKey().Name
	}
	if p.uploads() && progress == "" {
		return p.withEarlierCause(announce.Statusf(state.WaitingForUpload, "waiting for the data; send it with: kubectl volprime upload -n %s %s FILE-OR-FOLDER", p.Claim.Namespace, p.Claim.Name))
	}
	if progress != "" {
		message += ": " + progress
	}
	if p.state.Cause != "" {
		message += fmt.Sprintf("; this is attempt %d, because %s", p.state.Attempts, p.state.Cause)
	}
	return announce.Status{Reason: state.Filling, Message: message}
}

// interrupt ends a running attempt that has had its time, or that the user wants
// replaced, and otherwise passes. stuck says why it has not begun to write, if so.
func (p population) interrupt(stuck string) outcome {
	switch attempt := p.state.Work.Attempt; {
	case p.retryAsked || stuck != "" && p.edited():
		return nextAttempt(p.attemptEnded().restarted())
	case !attempt.Deadline.IsZero() && !p.Now.Before(attempt.Deadline):
		cause := fmt.Sprintf("attempt %d timed out after %s", p.state.Attempts, attempt.Deadline.Sub(attempt.Started))
		if stuck != "" {
			cause += ": its pod " + stuck
		}
		return p.fail(cause, ownFault)
	default:
		return p.wakeAt(attempt.Deadline).pass()
	}
}

// fault says what a failed attempt means for the next.
type fault int

const (
	// ownFault counts towards the retry limit.
	ownFault fault = iota
	// permanentFault ends the attempts.
	permanentFault
	// disruption is the cluster's doing, and costs no retry.
	disruption
)

// fail records the end of an attempt, and goes on to the next.
func (p population) fail(cause string, fault fault) outcome {
	if p.madeByDriver() && fault != disruption {
		return p.giveWay("failed its check: " + cause)
	}
	limit := p.state.Work.Attempt.Limit
	p = p.attemptEnded().setBack(cause)
	p.failedAttempt = p.state.Cause
	if fault != disruption {
		p.state.Failures++
	}
	switch {
	case fault == permanentFault:
		p.state.GaveUp = true
	case fault == ownFault && limit != nil && p.state.Failures > int(*limit):
		p = p.givenUp(fmt.Sprintf("%s; the retry limit of %d is reached", p.state.Cause, *limit))
	}
	if p.state.GaveUp && p.edited() {
		// It was an earlier spec that failed.
		p = p.restarted()
	}
	return nextAttempt(p)
}

func (p population) attemptEnded() population {
	p.state.Work.Attempt, p.state.Work.WorkerMayRun = nil, p.Method == ByPod
	return p
}

// succeed records that the volume has its data, once what that was copied from is known to have been right.
func (p population) succeed(result state.Result) outcome {
	if out := p.run(confirmGolden, confirmInputs); out.kind != passed {
		return out
	}
	if made := p.state.Work.Copy; made != nil {
		result = copyResult(made)
	}
	result = result.Bounded()
	p.state.Work.Attempt, p.state.Work.Filled = nil, &result
	return p.pass()
}
