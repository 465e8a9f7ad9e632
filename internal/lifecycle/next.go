// Package lifecycle holds every decision of a population, as pure functions of
// a [Snapshot]. It has no client and no clock.
//
// Start at [walk], which lists the phases. Every decision goes through them from
// the first. A phase is made of steps, and a step returns an [outcome]: it has
// passed, or it asks for actions, or it waits. PVC' is the temporary claim.
package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/internal/lifecycle/announce"
)

// Next decides what a population does now. It changes nothing in the snapshot.
func Next(snapshot Snapshot) Decision {
	snapshot.Now = snapshot.Now.UTC().Truncate(time.Millisecond)
	snapshot.Source = snapshot.ownSource()
	return conclude(&snapshot, population{Snapshot: &snapshot}.run(load, walk))
}

// walk is the lifecycle. The numbers are those of docs/lifecycle.md.
func walk(p population) outcome {
	if p.wantsVolume() {
		return p.run(
			catchUp,   // 0 catchup.go
			admit,     // 1 admit.go
			provision, // 2 provision.go
			prepare,   // 3 hooks.go
			fill,      // 4 fill.go
			approve,   // 5 hooks.go
			handOver,  // 6 handover.go
		)
	}
	return p.run(
		learnEnding, // ending.go: does the claim have our volume?
		finish,      // 7 finish.go, if it has
		abort,       // 8 abort.go, if it has not
		letGo,       // 9 letgo.go
	)
}

// Decision is what to do now. Write comes first: if it fails, nothing else in
// the decision holds.
type Decision struct {
	// Write is the claim as it must become, on condition that it has not changed.
	Write *corev1.PersistentVolumeClaim
	// Memory replaces the snapshot's.
	Memory Memory
	Events []announce.Event
	// FailedAttempt is the cause of an attempt whose failure Write records.
	FailedAttempt string
	// Actions are carried out in order, up to the first that fails. Then decide again.
	Actions []Action
	// Again says to decide again once Write is made, although there are no actions.
	Again bool
	// Status names the step, or with no actions the wait. Write may leave it out.
	Status announce.Status
	// Until is when to decide again even if nothing has changed, or zero.
	Until time.Time
	// KeepSlot says that the population still needs its slot, or its place in the queue for one.
	KeepSlot bool
	// Done says that nothing is left to do, or to remember.
	Done bool
}
