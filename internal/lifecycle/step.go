package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// A step gets its own copy of the population. What it changes in that copy
// reaches later steps, and the claim, only through the outcome that it returns.
type step func(population) outcome

// population is what a step decides from: the snapshot, which nothing changes,
// and the draft that earlier steps have left.
type population struct {
	*Snapshot
	draft
}

// draft is what the decision will store and tell, whichever step ends it.
type draft struct {
	home home
	// stored is the state that the decision started from, on the claim or in memory, or nil.
	stored *state.State
	// state is what it becomes. Its zero value stands for no state.
	state state.State
	// finalizer says whether the claim is to have our finalizer.
	finalizer bool
	// unselect takes the selected node off the claim.
	unselect bool
	// revision, if set, is what the claim says that it was filled with.
	revision string
	// madeFor, if set, is the node that a stage says that its volume was made for.
	madeFor string
	// retryAsked says that the retry annotation has a new value.
	retryAsked bool
	// ending is set by learnEnding, for a claim that wants no more volume.
	ending ending

	memory        Memory
	events        []announce.Event
	failedAttempt string
	// wake is the earliest deadline that a step has named.
	wake time.Time
}

// home is where the state is kept.
type home int

const (
	// onClaim is the usual place.
	onClaim home = iota
	// inMemory is for temporaries that turn up after the claim is gone or finished.
	inMemory
	// notOurs leaves the claim's state and finalizer exactly as they are.
	notOurs
)

// outcome is how a step ended.
type outcome struct {
	draft
	kind    outcomeKind
	actions []Action
	// status may be left out in whole or in part, for [outcome.during] to fill in.
	status   announce.Status
	patience announce.Patience
	slot     slotUse
}

type outcomeKind int

const (
	passed  outcomeKind = iota // go on to the next step
	acting                     // carry out the actions, then decide again
	waiting                    // decide again at a change, or at the draft's wake time
	again                      // store the draft, then decide again
	done                       // nothing is left to do
)

// slotUse is what an outcome means for the limits on concurrent populations.
type slotUse int

const (
	// slotIfWorking keeps the slot only while a worker or the fill function runs.
	slotIfWorking slotUse = iota
	slotKept
	slotFreed
)

// run takes the steps in order, up to the first that does not pass.
func (p population) run(steps ...step) outcome {
	for _, step := range steps {
		out := step(p)
		if out.kind != passed {
			return out
		}
		p.draft = out.draft
	}
	return p.pass()
}

func (p population) pass() outcome { return outcome{draft: p.draft} }

func (p population) do(actions ...Action) outcome {
	return outcome{draft: p.draft, kind: acting, actions: actions}
}

func (p population) read(key cleanup.Key) outcome { return p.do(readAction(key)) }

func readAction(key cleanup.Key) Action { return Cleanup{cleanup.Action{Verb: cleanup.Read, Key: key}} }

func (p population) wait(status announce.Status) outcome {
	return p.waitQuietly(announce.AtOnce, status)
}

// waitQuietly names a wait that is written to the claim only if it lasts.
func (p population) waitQuietly(patience announce.Patience, status announce.Status) outcome {
	return outcome{draft: p.draft, kind: waiting, status: status, patience: patience}
}

// decideAgain stores the draft before anything is done about it.
func (p population) decideAgain(status announce.Status) outcome {
	return outcome{draft: p.draft, kind: again, status: status}
}

// wakeAt has the decision made again at a time, if that lies ahead.
func (p population) wakeAt(at time.Time) population {
	if at.After(p.Now) {
		p.wake = earliest(p.wake, at)
	}
	return p
}

// warn adds a Warning Event, which is sent once the draft is stored.
func (p population) warn(reason, message string) population {
	p.events = append(slices.Clip(p.events), announce.Event{Warning: true, Reason: reason, Message: message})
	return p
}

// deadline returns a stored deadline, or if that has not begun, one that begins now.
func (p population) deadline(stored time.Time, length time.Duration) time.Time {
	if stored.IsZero() {
		return p.Now.Add(length)
	}
	return stored
}

// during fills in what the outcome's own status leaves out.
func (o outcome) during(status announce.Status) outcome {
	o.status = announce.Status{Reason: cmp.Or(o.status.Reason, status.Reason), Message: cmp.Or(o.status.Message, status.Message)}
	return o
}

// using says what becomes of the slot, unless an inner step has said so.
func (o outcome) using(use slotUse) outcome {
	o.slot = cmp.Or(o.slot, use)
	return o
}

// during runs steps under one status.
func during(status announce.Status, steps ...step) step {
	return func(p population) outcome { return p.run(steps...).during(status) }
}
