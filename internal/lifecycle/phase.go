package lifecycle

import (
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// This file reads what a claim has stored. The plugin calls it too.

// Phase is one of the phases that [walk] lists.
type Phase string

// The phases that a claim can be found in.
const (
	Admit     Phase = "admit"
	Provision Phase = "provision"
	Prepare   Phase = "prepare"
	Fill      Phase = "fill"
	Approve   Phase = "approve"
	Handover  Phase = "handover"
	Finish    Phase = "finish"
	Abort     Phase = "abort"
	// Over is for a claim that is bound or deleted, and has nothing of ours.
	Over Phase = "over"
)

// StateOf returns a claim's state, which is empty if it has none that can be read.
func StateOf(prefix state.Prefix, claim *corev1.PersistentVolumeClaim) state.State {
	if stored, err := state.Decode(claim.Annotations[prefix.State()], claim.UID); err == nil {
		return *stored
	}
	return state.State{}
}

// PhaseOf returns the phase that a claim is in, by what is stored on it and never by its condition.
func PhaseOf(prefix state.Prefix, claim *corev1.PersistentVolumeClaim) Phase {
	return phaseOf(prefix, claim, StateOf(prefix, claim))
}

func phaseOf(prefix state.Prefix, claim *corev1.PersistentVolumeClaim, stored state.State) Phase {
	work := stored.Work
	unprovisioned := work.Discard || work.Volume == "" || work.Content == "" && work.Filled == nil
	held := slices.Contains(claim.Finalizers, prefix.Finalizer())
	switch closed := claim.DeletionTimestamp != nil || claim.Spec.VolumeName != ""; {
	case closed && !held:
		return Over
	case closed && work.Volume != "" && claim.Spec.VolumeName == work.Volume:
		return Finish
	case closed:
		return Abort
	case !held || unprovisioned && stored.AwaitsCache:
		return Admit
	case unprovisioned:
		return Provision
	case hooksLeft(claim, work, state.PrePopulate):
		return Prepare
	case work.Filled == nil:
		return Fill
	case hooksLeft(claim, work, state.PostPopulate) || !slices.Contains(work.Progress.Passed, string(state.PreBind)):
		return Approve
	default:
		return Handover
	}
}

// hooksLeft reports whether a hook of an event has yet to pass.
func hooksLeft(claim *corev1.PersistentVolumeClaim, work state.Work, event state.HookEvent) bool {
	return slices.ContainsFunc(work.Hooks, func(hook state.Hook) bool {
		record := work.Progress.Hooks[state.HookJobName(claim.UID, work.Prime, event, hook.Name)]
		return hook.Event == event && (!record.Settled || record.Result == cleanup.Failed && hook.FailurePolicy != cleanup.Ignore)
	})
}

// StoredStatus is as much of the status of a claim with our finalizer as its state
// tells. It stands in for the condition, which not every populator may write.
func StoredStatus(prefix state.Prefix, claim *corev1.PersistentVolumeClaim, now time.Time) announce.Status {
	stored := StateOf(prefix, claim)
	phase := phaseOf(prefix, claim, stored)
	hookRuns := false
	for _, record := range stored.Work.Progress.Hooks {
		hookRuns = hookRuns || record.Result == ""
	}
	switch {
	case phase == Finish:
		return announce.Status{Reason: state.CleaningUp}
	case len(holdingGates(prefix, claim, stored)) > 0:
		return announce.Status{Reason: state.WaitingForGate}
	case phase == Abort && !hookRuns:
		return announce.Status{Reason: state.Stopping}
	case phase == Abort:
		return announce.Status{Reason: state.RunningHook}
	case stored.GaveUp && stored.Work.HookFailed:
		return announce.Status{Reason: state.HookFailed, Message: stored.Cause}
	case stored.GaveUp:
		return announce.Status{Reason: state.Failed, Message: stored.Cause}
	case stored.AwaitsCache:
		return announce.Status{Reason: state.WaitingForCache}
	case stored.Work.Discard:
		return announce.Status{Reason: state.ReplacingVolume, Message: stored.Cause}
	case stored.Work.Attempt != nil:
		return announce.Status{Reason: state.Filling}
	case hookRuns:
		return announce.Status{Reason: state.RunningHook}
	case stored.Work.Filled != nil:
		return announce.Status{Reason: state.HandingOver}
	case now.Before(stored.RetryAt) || phase == Fill && stored.Cause != "":
		return announce.Status{Reason: state.Retrying, Message: stored.Cause}
	default:
		return announce.Status{Reason: state.Provisioning}
	}
}

// HoldingGates returns the annotations of the next gate that a claim has yet to pass in its phase.
func HoldingGates(prefix state.Prefix, claim *corev1.PersistentVolumeClaim) []string {
	return holdingGates(prefix, claim, StateOf(prefix, claim))
}

func holdingGates(prefix state.Prefix, claim *corev1.PersistentVolumeClaim, stored state.State) []string {
	points := map[Phase][]state.GatePoint{Approve: {state.PreBind}, Abort: {state.PreStop, state.PreRelease}}[phaseOf(prefix, claim, stored)]
	for _, point := range points {
		gates := cleanup.Gates(claim.Annotations, prefix.Gate(point))
		if len(gates) > 0 && !slices.Contains(stored.Work.Progress.Passed, string(point)) {
			return gates
		}
	}
	return nil
}

// ClaimProtection is the finalizer that keeps a claim while a pod names it.
const ClaimProtection = "kubernetes.io/pvc-protection"

// routineFinalizers are those that Kubernetes removes in its own time, and nobody else should.
var routineFinalizers = []string{
	ClaimProtection, "kubernetes.io/pv-protection", "kubernetes.io/pv-controller", "external-provisioner.volume.kubernetes.io/finalizer",
	metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, batchv1.JobTrackingFinalizer,
	"provisioner.storage.kubernetes.io/cloning-protection",
}

// ForeignFinalizers returns the finalizers of an object that neither we nor Kubernetes will remove.
func ForeignFinalizers(prefix state.Prefix, object metav1.Object) []string {
	return slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool {
		return name == prefix.Finalizer() || slices.Contains(routineFinalizers, name) || strings.HasPrefix(name, "external-attacher/")
	})
}
