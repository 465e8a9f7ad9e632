package lifecycle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// A temporary is owned by its claim, so that Kubernetes removes it even if we
// are gone. But a foreground deletion of the claim removes what it owns at once
// and in no order. So where the abort has an order to keep, there is no owner.

// abortHasOrder reports whether anything must happen before a temporary is deleted.
func (p population) abortHasOrder() bool {
	hooks := p.state.Work.Hooks
	if p.state.Work.Content == "" && p.Source != nil {
		hooks = p.Source.Hooks
	}
	return p.Policy || p.Method == ByFunctionWithCleanup || hasHooksAt(hooks, state.PreAbort, state.PostAbort) ||
		len(cleanup.Gates(p.Claim.Annotations, p.Prefix.Gate(state.PreStop))) > 0 ||
		len(cleanup.Gates(p.Claim.Annotations, p.Prefix.Gate(state.PreRelease))) > 0
}

func (p population) stamp() owned.Stamp {
	if p.Method == ByCatalog {
		// A tenant's label could select a NetworkPolicy or an identity of the catalog's.
		return owned.Stamp{Identity: p.Identity, Claim: p.Claim}
	}
	return owned.Stamp{Identity: p.Identity, Claim: p.Claim, CopyLabels: p.CopyLabels, Unowned: p.abortHasOrder()}
}

func (p population) creation(key cleanup.Key) Creation { return Creation{At: key, Stamp: p.stamp()} }

// disownTemporaries takes the owner off what was made before a gate was set.
func disownTemporaries(p population) outcome {
	if !p.hasState() || !p.abortHasOrder() {
		return p.pass()
	}
	own := p.own()
	var actions []Action
	disown := func(resource schema.GroupVersionResource, object metav1.Object) {
		action := Disown{At: cleanup.KeyOf(resource, object.GetNamespace(), object.GetName()), UID: object.GetUID()}
		// A populator that may not patch its temporaries must still fill the claim.
		if own.OwnedByClaim(object) && object.GetDeletionTimestamp() == nil && !p.Memory.failure(action.Key()).Refused {
			actions = append(actions, action)
		}
	}
	if prime := own.Prime(); prime != nil {
		disown(owned.Claims, prime)
	}
	if stage := own.Stage(); stage != nil {
		disown(owned.Claims, stage)
	}
	for _, pod := range p.barePods() {
		disown(owned.Pods, pod)
	}
	for _, job := range own.HookJobs() {
		disown(owned.Jobs, job)
	}
	for _, template := range own.HookTemplates() {
		disown(owned.Templates, template)
	}
	if len(actions) == 0 {
		return p.pass()
	}
	return p.do(actions...).using(slotKept)
}
