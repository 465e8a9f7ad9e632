package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// conclude turns the outcome of the walk into a decision. Two rules apply to every
// action, whichever step asked for it: it rests on a claim that is as fresh as it
// needs, and it is not repeated at once after a failure.
func conclude(snapshot *Snapshot, out outcome) Decision {
	p := population{snapshot, out.draft}
	if p.write() == announce.NoWrite && slices.ContainsFunc(out.actions, p.needsFresherClaim) {
		out.actions = []Action{ReadClaim{}}
	}
	out = p.backOff(out)
	p.draft = out.draft
	if len(out.actions) > 0 && !slices.ContainsFunc(out.actions, func(action Action) bool { return action.Needs() != OnlyLooks }) {
		// The walk is repeated with the answers, so nothing of it need be kept.
		return Decision{Memory: p.Memory, Actions: out.actions, Status: out.status, KeepSlot: true}
	}

	decision := Decision{
		Memory: p.memory, Actions: out.actions, Again: out.kind == again, Status: out.status, Until: p.wake,
		KeepSlot: !p.uploads() && (out.slot == slotKept || out.slot == slotIfWorking && p.working()), Done: out.kind == done,
	}
	if p.home != notOurs {
		decision.Memory.State = p.stateOrNil()
	}
	if p.Claim == nil {
		return decision
	}
	audience := announce.Audience{Prefix: p.Prefix, Claim: p.Claim, Now: p.Now, Crowd: p.Crowd, NoCondition: p.NoCondition, EveryEvent: p.EveryEvent}
	told := audience.Tell(announce.News{
		Status: out.status, Patience: out.patience, Events: p.events, Acting: len(out.actions) > 0,
		Finished: out.kind == done && p.home != notOurs, Filled: p.ending.filled, Write: p.write(),
	}, p.memory.Told)
	decision.Memory.Told, decision.Events, decision.Until = told.Memory, told.Events, earliest(p.wake, told.Until)
	if told.Write {
		decision.Write, decision.FailedAttempt = p.updatedClaim(told.Conditions), p.failedAttempt
	}
	return decision
}

// needsFresherClaim reports an action that must not rest on the claim as the cache has it.
func (p population) needsFresherClaim(action Action) bool {
	switch need := action.Needs(); {
	case p.ClaimLive || need == NoClaim || need == OnlyLooks:
		return false
	case p.home != onClaim:
		return true // The cache may be behind a population that has just begun.
	default:
		return need == LiveClaim || need == ClosedClaim && p.wantsVolume()
	}
}

// backOff turns actions of which one has just failed into a wait, and drops the draft that went with them.
func (p population) backOff(out outcome) outcome {
	for _, action := range out.actions {
		failure := p.Memory.failure(action.Key())
		if failure.Count == 0 {
			continue
		}
		// Until a try succeeds, the claim keeps saying why the last one failed.
		out.status = failure.Status
		if p.Now.Before(failure.RetryAt) {
			p.draft = draft{home: notOurs, memory: p.Memory, wake: p.wake, ending: p.ending}
			return p.wakeAt(failure.RetryAt).wait(failure.Status)
		}
	}
	return out
}

// working reports whether a worker or the fill function may be writing, as a gate or a policy can let it.
func (p population) working() bool {
	return p.Call.Running && !p.Call.Cleanup || slices.ContainsFunc(p.workers(), func(pod *corev1.Pod) bool { return !ended(pod) && p.stuck(pod) == "" })
}

func (p population) stateOrNil() *state.State {
	if !p.hasState() {
		return nil
	}
	return &p.state
}

// write says whether anything but the condition changes on the claim.
func (p population) write() announce.Write {
	if p.home != onClaim {
		return announce.NoWrite
	}
	annotation, annotated := p.Claim.Annotations[p.Prefix.State()]
	switch encoded := p.stateOrNil().Encode(); {
	case p.unselect || p.finalizer != slices.Contains(p.Claim.Finalizers, p.Prefix.Finalizer()) || annotated != p.hasState():
		return announce.CertainWrite
	case encoded == annotation:
		return announce.NoWrite
	case p.stored == nil:
		return announce.CertainWrite
	}
	rest, was := p.state, p.stored.Work
	rest.Work.ProvisionBy, rest.Work.BindBy, rest.Work.ReclaimBy = was.ProvisionBy, was.BindBy, was.ReclaimBy
	if rest.Encode() == p.stored.Encode() {
		return announce.DelayableWrite
	}
	return announce.CertainWrite
}

// updatedClaim returns the claim with the draft written into it.
func (p population) updatedClaim(conditions []corev1.PersistentVolumeClaimCondition) *corev1.PersistentVolumeClaim {
	claim := p.Claim.DeepCopy()
	claim.Status.Conditions = conditions
	if p.home != onClaim {
		return claim
	}
	if !p.finalizer {
		claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(name string) bool { return name == p.Prefix.Finalizer() })
	} else if !slices.Contains(claim.Finalizers, p.Prefix.Finalizer()) {
		claim.Finalizers = append(claim.Finalizers, p.Prefix.Finalizer())
	}
	delete(claim.Annotations, p.Prefix.State())
	if p.hasState() {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, p.Prefix.State(), p.state.Encode())
		// A manifest that was copied from a filled claim says what that one holds.
		delete(claim.Annotations, p.Prefix.PopulatedRevision())
	}
	if p.revision != "" {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, p.Prefix.PopulatedRevision(), p.revision)
	}
	if p.madeFor != "" {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, p.Prefix.Node(), p.madeFor)
	}
	if p.unselect {
		delete(claim.Annotations, state.SelectedNode)
	}
	return claim
}
