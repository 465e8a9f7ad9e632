package lifecycle

import (
	"strings"
	"time"

	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the rules for going on after a setback: when, and on which volume.

func (s *Snapshot) retryHash() string {
	if s.Claim == nil || !hasAnnotation(s.Claim, s.Prefix.Retry()) {
		return ""
	}
	return state.Hash(s.annotation(s.Prefix.Retry()))
}

// edited reports whether the source differs from the one that was last used.
func (p population) edited() bool {
	return !p.IgnoreEdits && p.Source != nil && p.state.Spec != "" && p.state.Spec != p.Source.Spec
}

// answerUser restarts a population that is failing or has given up, once its
// source is edited or a retry is asked for.
func answerUser(p population) outcome {
	if !p.hasState() {
		return p.pass()
	}
	hash := p.retryHash()
	p.retryAsked, p.state.Retry = hash != "" && hash != p.state.Retry, hash
	failing := p.state.GaveUp || p.state.Setbacks > 0 && p.state.Work.Attempt == nil && p.state.Work.Filled == nil
	if failing && (p.retryAsked || p.edited()) {
		p = p.restarted()
	}
	return p.pass()
}

// restarted forgets every failure.
func (p population) restarted() population {
	p.state.Failures, p.state.Setbacks, p.state.GaveUp, p.state.RetryAt = 0, 0, false, p.Now
	p.state.Cause, p.state.Spec, p.state.Suggested = "", "", 0
	if p.state.Work.HookFailed {
		p.state.Work.Discard, p.state.Cause = true, "a hook failed on it"
	}
	return p
}

// setBack lengthens the backoff. It does not count towards the retry limit.
func (p population) setBack(cause string) population {
	p.state.Setbacks++
	p.state.Cause = announce.Tidy(cause, state.MaxCause)
	p.state.RetryAt = p.Now.Add(backoff(p.RetryStart, p.RetryMax, p.state.Setbacks))
	return p
}

func (p population) givenUp(cause string) population {
	p.state.GaveUp, p.state.Cause = true, announce.Tidy(cause, state.MaxCause)
	return p
}

// awaitBackoff passes once a new PVC' or attempt is due.
func awaitBackoff(p population) outcome {
	due := p.state.RetryAt
	// A fill function may fail until its source is ready, which the source's status tells.
	if p.Source != nil && p.state.SourceVersion != "" && p.state.SourceVersion != p.Source.Version {
		due = due.Add(p.RetryStart - backoff(p.RetryStart, p.RetryMax, p.state.Setbacks))
	}
	if p.state.GaveUp {
		return p.wait(p.retrying())
	}
	if p.Now.Before(due) {
		return p.wakeAt(due).wait(p.retrying())
	}
	return p.pass()
}

// gaveUp follows the cause in the message of a claim that makes no more attempts.
const gaveUp = "; gave up: "

// SaysGaveUp reports such a message, or one that repeats it. That is all which a tenant sees of a golden volume.
func SaysGaveUp(message string) bool { return strings.Contains(message, gaveUp) }

// retrying is the status between two attempts, or after the last.
func (p population) retrying() announce.Status {
	switch {
	case p.state.GaveUp:
		reason, remedy := state.Failed, "edit the source, or set"
		if p.state.Work.HookFailed {
			reason = state.HookFailed
		}
		if p.IgnoreEdits {
			remedy = "set"
		}
		return announce.Statusf(reason, "%s%sto try again, %s the annotation %s to a new value", p.state.Cause, gaveUp, remedy, p.Prefix.Retry())
	case p.state.Cause == "":
		return announce.Status{Reason: state.Retrying, Message: "starting afresh"}
	default:
		return announce.Statusf(state.Retrying, "%s; trying again at %s", p.state.Cause, p.state.RetryAt.UTC().Format(time.RFC3339))
	}
}

// withEarlierCause keeps the latest setback in sight while something else is waited for.
func (p population) withEarlierCause(status announce.Status) announce.Status {
	if p.state.Cause != "" {
		status.Message += "; before that: " + p.state.Cause
	}
	return status
}

// awaitSource passes if the source can be used.
func awaitSource(p population) outcome {
	if p.Source == nil {
		return p.waitQuietly(announce.Briefly, p.withEarlierCause(p.SourceProblem)).using(slotFreed)
	}
	return p.pass()
}

// awaitSameSource is awaitSource for a volume that has been begun. It starts
// over if the source now describes other content.
func awaitSameSource(p population) outcome {
	switch work := p.state.Work; {
	case p.Source == nil || p.IgnoreEdits || p.Source.Content == work.Content:
		return awaitSource(p)
	case work.Blank && !work.WorkerMayRun && work.Attempt == nil:
		p.state.Work.Content = ""
		return p.decideAgain(p.retrying())
	default:
		return p.replaceVolume("the source was edited")
	}
}

// awaitSlot passes if the limits on concurrent populations let this one work.
// An inner claim takes the slot in the claim's place, and an upload waits for a person.
func awaitSlot(p population) outcome {
	queued := func(message string) outcome {
		return p.wait(p.withEarlierCause(announce.Status{Reason: state.Queued, Message: message})).using(slotKept)
	}
	switch golden := p.Source.Golden; {
	case p.Method == ByCatalog || p.uploads():
		return p.pass()
	case p.Slot == SlotUnknown:
		return p.do(TakeSlot{})
	case p.Slot == SlotDenied:
		return queued("queued behind other populations: the populator's limit on concurrent populations is reached")
	case golden != nil && p.CopySlot == SlotUnknown:
		return p.do(TakeCopySlot{Group: CopyGroup(p.Source.Copy), Limit: drivers.AtOnce(golden.Driver, p.Source.Copy.Way)})
	case golden != nil && p.CopySlot == SlotDenied:
		return queued("queued behind other copies of golden volume " + golden.Name)
	default:
		return p.pass()
	}
}

// CopyGroup names the copies that share a limit.
func CopyGroup(made *state.Copy) string { return string(made.UID) + "/" + string(made.Way) }

// loseVolume gives up a PVC' that is of no more use, and backs off before the next.
func (p population) loseVolume(cause string) outcome {
	if !p.state.GaveUp {
		p = p.setBack(cause)
	}
	return p.replaceVolume(cause)
}

// replaceVolume records that PVC' is to be discarded. Nothing is deleted before that is stored.
func (p population) replaceVolume(cause string) outcome {
	if !p.state.GaveUp {
		p.state.Cause = announce.Tidy(cause, state.MaxCause)
	}
	p.state.Work.Discard = true
	return p.decideAgain(p.replacing())
}

func (p population) replacing() announce.Status {
	return announce.Statusf(state.ReplacingVolume, "starting again on a new volume, because %s", p.state.Cause)
}

// discard removes PVC' and all that was done on it, if that has been recorded, to make way for another.
func discard(p population) outcome {
	if !p.state.Work.Discard {
		return p.pass()
	}
	status := p.replacing()
	if p.state.GaveUp {
		status = p.retrying()
	}
	return p.run(stopWork, removeHooks, deleteClaims, awaitNamesakes, forgetWork).during(status)
}

func forgetWork(p population) outcome {
	// A worker whose creation may be on its way would mount the next PVC'.
	if late := p.Memory.Uncreated; late != nil && !late.Refused && late.Started.Add(launchGrace).After(p.state.RetryAt) {
		p.state.RetryAt, p.state.SourceVersion = late.Started.Add(launchGrace), ""
	}
	p.state.LostTransfer = p.state.LostTransfer || p.state.Work.Underway
	p.state.Work = state.Work{}
	if p.Source != nil && p.Source.Copy != nil {
		return p.decideAgain(p.provisioning()) // The source was planned for the copy that is given up.
	}
	return p.pass()
}
