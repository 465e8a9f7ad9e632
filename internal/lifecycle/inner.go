package lifecycle

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the steps for an inner claim: a temporary that names the claim's own
// source, and is populated in turn like any other claim. There are two.
//
// For an entry of the catalog, PVC' is one, in the catalog namespace. All that runs there
// then follows the state of PVC', which the tenant cannot reach.
//
// A stage is one of which PVC' is a clone, for a driver that shares a volume between
// nodes only if it was ReadOnlyMany from the start, and so could never be filled.

// NoExistingVolume returns a selector that matches no volume. A claim with it binds only one that is reserved for it.
func NoExistingVolume(prefix state.Prefix) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: prefix.NoExistingVolume(), Operator: metav1.LabelSelectorOpExists},
		{Key: prefix.NoExistingVolume(), Operator: metav1.LabelSelectorOpDoesNotExist},
	}}
}

// makeInner turns a temporary claim into one that is populated from the claim's source.
func (p population) makeInner(inner *corev1.PersistentVolumeClaim) {
	inner.Spec.StorageClassName, inner.Spec.Selector = ptr.To(p.ClaimClass().Name), NoExistingVolume(p.Prefix)
	for _, key := range []string{p.Prefix.Revision(), p.Prefix.Retry()} {
		if value := p.annotation(key); value != "" {
			inner.Annotations[key] = value
		}
	}
	if p.FillsImmediately() {
		inner.Annotations[p.Prefix.FillImmediately()] = "true"
	}
}

// isInner reports a temporary claim that is populated in turn. Its own finalizer keeps it until its temporaries are gone.
func (s *Snapshot) isInner(claim *corev1.PersistentVolumeClaim) bool {
	return s.Catalog != "" && NamesCustomSource(claim)
}

// awaitInner passes once an inner claim has its volume, and has been let go. Until then the claim repeats what that says.
func (p population) awaitInner(inner *corev1.PersistentVolumeClaim) outcome {
	switch revision := p.Prefix.Revision(); {
	case !pending(inner) && !slices.Contains(inner.Finalizers, p.Prefix.Finalizer()):
		return p.pass()
	case inner.Spec.VolumeName != "":
	case p.retryAsked:
		return p.replaceVolume("a retry was asked for")
	case inner.Annotations[revision] != p.annotation(revision):
		return p.replaceVolume("another revision was asked for")
	case p.FillsImmediately() && inner.Annotations[p.Prefix.FillImmediately()] == "" && inner.Annotations[state.SelectedNode] == "" && waitsForConsumer(p.ClaimClass()):
		return p.replaceVolume("it is to be filled immediately")
	}
	if status := p.innerStatus(inner); status.Reason != "" && !announce.Routine(status.Reason) && !announce.Final(status.Reason) {
		return p.wait(status)
	}
	return p.waitQuietly(announce.Routinely, p.provisioning())
}

func (s *Snapshot) innerStatus(inner *corev1.PersistentVolumeClaim) announce.Status {
	if condition := announce.ConditionOf(s.Prefix, inner); condition != nil {
		return announce.Status{Reason: state.Reason(condition.Reason), Message: condition.Message}
	}
	return announce.Status{}
}

// innerResult is the result of a population whose inner claim has been filled.
func (p population) innerResult(inner *corev1.PersistentVolumeClaim) state.Result {
	_, how, _ := strings.Cut(p.innerStatus(inner).Message, howSeparator)
	return state.Result{Revision: inner.Annotations[p.Prefix.PopulatedRevision()], How: how}
}

// checkEntry gives up the PVC' of a tenant that may no longer have the entry, so that nothing stays in the catalog namespace.
func checkEntry(p population) outcome {
	prime, reason := p.own().Prime(), p.SourceProblem.Reason
	if p.Method != ByCatalog || prime == nil || p.Source != nil {
		return p.pass()
	}
	// A volume that lacks only its handovers is given to the claim, as for any source that is deleted.
	inner := StateOf(p.Prefix, prime).Work
	whole := prime.Spec.VolumeName != "" || inner.Filled != nil && !hasHooksAt(inner.Hooks, state.PostPopulate)
	if reason == state.SourceNotPermitted || reason == state.SourceNotFound && (!whole || gate(state.PreBind)(p).kind != passed) {
		return p.replaceVolume(p.SourceProblem.Message)
	}
	return p.pass()
}

// awaitEntry passes once the PVC' of a tenant has been filled in the catalog namespace.
func awaitEntry(p population) outcome {
	if p.Method != ByCatalog {
		return p.pass()
	}
	return p.awaitInner(p.own().Prime())
}

func (s *Snapshot) needsStage() bool {
	class := s.PrimeClass()
	return class != nil && drivers.ReadOnlyFromBirth(class.Provisioner) && !s.Source.Upload &&
		slices.Equal(s.Claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
}

// awaitStage passes unless the claim needs a stage, and that is not filled yet.
func awaitStage(p population) outcome {
	if !p.Source.staged {
		return p.pass()
	}
	key, stage := p.own().StageKey(), p.own().Stage()
	switch {
	case stage != nil && p.state.Work.Staged && stage.DeletionTimestamp == nil:
		return p.awaitInner(stage)
	case stage != nil:
		return p.remove(key).during(p.provisioning())
	case p.Objects[key].Presence == cleanup.Present:
		return p.wait(announce.Statusf(state.PrimeRefused, "a claim named %s already exists and is not ours; delete it to go on", key.Name))
	}
	p = p.begun()
	p.state.Work.Staged = true
	stage = p.newPrime(placement{node: p.placement().node})
	stage.Name, stage.Spec.DataSourceRef = key.Name, p.Claim.Spec.DataSourceRef.DeepCopy()
	stage.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	p.makeInner(stage)
	// Whatever becomes of the node, it has no consumer that would choose another.
	stage.Annotations[p.Prefix.FillImmediately()] = "true"
	return p.do(CreatePrime{Creation: p.creation(key), Prime: stage}).during(p.provisioning())
}

// checkStage passes unless PVC' is to be a clone of a stage that is gone, or that the state does not vouch for.
func checkStage(p population) outcome {
	switch own, work := p.own(), p.state.Work; {
	case own.Prime() == nil || work.Filled != nil:
		return p.pass()
	case !work.Staged && p.Source != nil && p.Source.staged:
		return p.replaceVolume("a ReadOnlyMany volume of this driver must be made as a clone")
	case !work.Staged || own.Stage() != nil:
		return p.pass()
	case !own.Known(own.StageKey()):
		return p.read(own.StageKey())
	default:
		return p.loseVolume("temporary claim " + own.StageKey().Name + " was lost")
	}
}

// removeStage passes once the stage, if there is one, is gone.
func removeStage(p population) outcome {
	if !p.state.Work.Staged && p.own().Stage() == nil {
		return p.pass()
	}
	return p.remove(p.own().StageKey())
}
