package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the questions that several phases ask. None decides anything.

// wantsVolume reports a claim that waits for a volume from us. Once it does not, it never will.
func (s *Snapshot) wantsVolume() bool {
	return s.Claim != nil && s.Named && s.Claim.DeletionTimestamp == nil && s.Claim.Spec.VolumeName == ""
}

// wantsPrime reports whether the present PVC' is still meant to be filled.
func (p population) wantsPrime() bool { return p.wantsVolume() && !p.state.Work.Discard }

func (s *Snapshot) annotation(key string) string {
	if s.Claim == nil {
		return ""
	}
	return s.Claim.Annotations[key]
}

func (s *Snapshot) forced() bool { return s.annotation(s.Prefix.ForceCleanup()) == "true" }

func (s *Snapshot) forceHint() string {
	return "to skip it, set the annotation " + s.Prefix.ForceCleanup() + ` to "true"`
}

// node returns the node of a name, or nil if it is not known to exist.
func (s *Snapshot) node(name string) *corev1.Node {
	return owned.At[*corev1.Node](&s.Observed, owned.NodeKey(name))
}

// own returns the claim's objects, with the means to tell which are ours.
func (p population) own() owned.Set {
	return owned.Set{Identity: &p.Identity, Observed: &p.Observed, PrimeUID: p.state.Work.Prime}
}

// workerKey returns the address of the latest attempt's pod.
func (p population) workerKey() cleanup.Key {
	return p.own().PodKey(state.WorkerName(p.UID, p.state.Attempts))
}

// workers returns our workers. Beside a fill function, a pod with such a name is the function's own.
func (p population) workers() []*corev1.Pod {
	if p.Method.Calls() {
		return nil
	}
	return p.own().Workers()
}

// barePods returns our workers, their senders and the placeholder: the pods that have no Job.
func (p population) barePods() []*corev1.Pod {
	pods := slices.Concat(p.workers(), p.own().Senders())
	if placeholder := p.own().Pod(p.own().PlaceholderKey()); placeholder != nil {
		pods = append(pods, placeholder)
	}
	return pods
}

func (p population) hasTemporaries() bool {
	own := p.own()
	return own.Prime() != nil || own.Stage() != nil || len(p.barePods())+len(own.HookPods())+len(own.HookJobs())+len(own.HookTemplates()) > 0
}

// pending reports a claim that Kubernetes has not finished binding.
func pending(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" || claim.Status.Phase == corev1.ClaimPending
}

func hasAnnotation(object metav1.Object, key string) bool {
	_, has := object.GetAnnotations()[key]
	return has
}

func hasHooksAt(hooks []state.Hook, events ...state.HookEvent) bool {
	return slices.ContainsFunc(hooks, func(hook state.Hook) bool { return slices.Contains(events, hook.Event) })
}
