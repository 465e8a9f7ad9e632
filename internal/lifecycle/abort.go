package lifecycle

import (
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// abort is phase 8. It undoes a population whose claim was deleted, or bound to
// another volume, and passes once every temporary is confirmed gone.
// A temporary claim that is populated in turn (inner.go) has its own abort, which deleteClaims begins and awaits.
func abort(p population) outcome {
	stopping := announce.Statusf(state.Stopping, "%s; stopping the work", p.whyAbort())
	releasing := announce.Statusf(state.ReleasingVolume, "%s; releasing the volume", p.whyAbort())
	switch {
	case p.ending.filled:
		return p.pass()
	case p.untouched():
		return settleHandedOver(p)
	case !p.ending.begun || p.home != onClaim:
		// Gates and hooks belong to a population that the claim still records.
		return p.run(during(stopping, stopWork), during(releasing, removeHooks, settleHandedOver, deleteClaims, awaitVolumes))
	}
	return p.run(
		gate(state.PreStop),        // 8.1
		during(stopping, stopWork), // 8.2
		abortHooks(state.PreAbort), // 8.3
		gate(state.PreRelease),     // 8.3
		during(releasing, removePreAbortJobs, settleHandedOver, deleteClaims, awaitVolumes), // 8.4
		abortHooks(state.PostAbort), // 8.5
		during(releasing, removeHooks),
	)
}

// removePreAbortJobs removes the pods that would keep PVC' from being deleted.
func removePreAbortJobs(p population) outcome { return p.remove(p.hookKeys(state.PreAbort)...) }

func (s *Snapshot) whyAbort() string {
	switch {
	case s.Claim == nil:
		return "the claim is gone"
	case s.Claim.DeletionTimestamp != nil:
		return "the claim was deleted"
	case s.Claim.Spec.VolumeName != "":
		return "the claim has another volume, " + s.Claim.Spec.VolumeName
	default:
		return "the claim names no source of ours"
	}
}
