package lifecycle

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

const (
	inTree = "kubernetes.io/"
	// binderLead is how long the binder has to make its own first write to a claim.
	binderLead = 200 * time.Millisecond
)

// admit is phase 1. It passes once PVC' may be created, or is there. Until then
// a claim needs no finalizer, unless it has asked for a golden volume or a stage.
func admit(p population) outcome {
	if p.own().Prime() != nil {
		return p.pass()
	}
	// The waits that do not end by themselves are told before that for a consumer.
	return p.run(awaitBackoff, awaitLateHook, awaitClass, awaitSource, awaitKnownSize, awaitConsumer, awaitMigration, awaitFreeName,
		awaitStage, awaitGolden, awaitInputs, awaitSlot, awaitBinder)
}

// awaitClass passes if the claim has a StorageClass that it can be populated in.
func awaitClass(p population) outcome {
	awaited := func(format string, args ...string) outcome {
		return p.waitQuietly(announce.Briefly, announce.Statusf(state.WaitingForClass, format, args...))
	}
	name, class := ClassName(p.Claim), p.ClaimClass()
	switch {
	case p.Claim.Spec.Selector != nil && !p.selectsNothing(p.Claim.Spec.Selector):
		return p.refuse("a claim with a selector cannot be provisioned, so it cannot be populated; create it without one")
	case name == nil:
		return awaited("the claim names no StorageClass; waiting for the cluster to have a default one")
	case *name == "":
		return p.refuse(`a claim with storageClassName "" is not provisioned, so it cannot be populated; create it with a StorageClass`)
	case class == nil:
		return awaited("waiting for StorageClass %s to be created", *name)
	}
	if p.Delegates() {
		switch target := class.Parameters[state.DelegateParameter]; {
		case target == "":
			return p.refuse("delegate StorageClass %s lacks the parameter %s, which names the class to provision in", class.Name, state.DelegateParameter)
		case p.PrimeClass() == nil:
			return awaited("waiting for StorageClass %s, to which %s delegates, to be created", target, class.Name)
		case p.PrimeClass().Provisioner == p.Prefix.Delegate():
			return p.refuse("StorageClass %s delegates to %s, which is a delegate itself; name a class that provisions volumes", class.Name, target)
		}
	}
	return p.checkClass(p.PrimeClass())
}

// checkClass passes if a PVC' in this class would do no harm, and get a volume.
func (p population) checkClass(class *storagev1.StorageClass) outcome {
	if class.Provisioner == inTree+"no-provisioner" {
		return p.refuse("StorageClass %s has no provisioner (%s), so its claims cannot be populated; use a class that provisions volumes", class.Name, class.Provisioner)
	}
	if parameter, shared := drivers.DeletesShared(class); shared && !Retains(class) {
		return p.refuse("parameter %s of StorageClass %s puts its volumes in the same storage, and its reclaim policy is Delete, so deleting the temporary claim "+
			"would delete the data of all; use a class in which that parameter names the volume, or whose reclaimPolicy is Retain", parameter, class.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(class.Parameters)) {
		if strings.Contains(strings.ToLower(key), "secret") && strings.Contains(class.Parameters[key], "${pvc.name}") {
			return p.refuse("parameter %s of StorageClass %s names a Secret after ${pvc.name}, which would be the temporary claim's name; use a class without that template", key, class.Name)
		}
	}
	if parameter := drivers.DependsOnTenant(class); p.Method == ByCatalog && parameter != "" {
		return p.refuse("parameter %s of StorageClass %s depends on the claim's namespace, labels or annotations, so a volume from the catalog would get the catalog's "+
			"keys or folder; use another class, or a VolumeSource in this namespace", parameter, class.Name)
	}
	// No CSI driver's name has a slash.
	if source := p.primeDataSource(); p.Method != ByCatalog && p.state.Work.Copy == nil && source != nil && strings.Contains(class.Provisioner, "/") {
		return p.refuse("StorageClass %s is not one of a CSI driver, so it cannot make a volume from %s %s, and would make an empty one; use a CSI class",
			class.Name, source.Kind, source.Name)
	}
	return p.pass()
}

// selectsNothing reports the selector that our admission policy adds, to keep a claim from binding an existing volume.
func (s *Snapshot) selectsNothing(selector *metav1.LabelSelector) bool {
	has := func(operator metav1.LabelSelectorOperator) bool {
		return slices.ContainsFunc(selector.MatchExpressions, func(term metav1.LabelSelectorRequirement) bool {
			return term.Key == s.Prefix.NoExistingVolume() && term.Operator == operator
		})
	}
	return len(selector.MatchLabels) == 0 && len(selector.MatchExpressions) == 2 && has(metav1.LabelSelectorOpExists) && has(metav1.LabelSelectorOpDoesNotExist)
}

// refuse says that waiting will not help, and lets go of the claim once nothing of ours is left.
func (p population) refuse(format string, args ...string) outcome {
	status := announce.Statusf(state.UnsupportedClass, format, args...)
	if p.hasState() {
		out := p.run(removeHooks, deleteClaims, awaitVolumes)
		if out.kind != passed {
			return out.during(status)
		}
		p.draft = out.draft
		p.state, p.finalizer = state.State{}, false
	}
	return p.wait(status)
}

// awaitConsumer passes once it is settled how the volume finds its node.
func awaitConsumer(p population) outcome {
	if class := p.ClaimClass(); waitsForConsumer(class) && p.annotation(state.SelectedNode) == "" && !p.FillsImmediately() {
		return p.wait(announce.Statusf(state.WaitingForConsumer, "StorageClass %s waits for a pod to use the claim; to fill it now, set the annotation %s to \"true\"",
			class.Name, p.Prefix.FillImmediately()))
	}
	return p.pass()
}

// awaitMigration refuses an in-tree class, unless Kubernetes has noted a CSI
// driver for it. It does that once the claim is due to be provisioned.
func awaitMigration(p population) outcome {
	class, noted := p.ClaimClass(), p.annotation(state.StorageProvisioner)
	if !strings.HasPrefix(class.Provisioner, inTree) || p.placement().placeholder || noted != "" && !strings.HasPrefix(noted, inTree) {
		return p.pass()
	}
	out := p.refuse("StorageClass %s uses the in-tree provisioner %s, which is not migrated to CSI; use a CSI class", class.Name, class.Provisioner)
	out.patience = announce.Briefly
	return out
}

// awaitFreeName waits while somebody else's claim has the name of PVC'.
func awaitFreeName(p population) outcome {
	own := p.own()
	if p.Objects[own.PrimeKey()].Presence != cleanup.Present {
		return p.pass()
	}
	status := announce.Statusf(state.PrimeRefused, "a claim named %s already exists and is not ours; delete it to go on", own.PrimeKey().Name)
	if own.Pod(own.PlaceholderKey()) != nil {
		// The placeholder names that claim, and so would keep it from being deleted.
		return p.remove(own.PlaceholderKey()).during(status)
	}
	return p.wait(status)
}

// awaitBinder lets the binder note the provisioner on a new claim before our first
// write. Both answer the same event, so one would otherwise meet a conflict.
func awaitBinder(p population) outcome {
	if p.hasState() || p.placement().placeholder || p.annotation(state.StorageProvisioner) != "" {
		return p.pass()
	}
	if p.memory.BinderBy = p.deadline(p.memory.BinderBy, p.Crowd.Stretch(binderLead)); p.Now.Before(p.memory.BinderBy) {
		return p.wakeAt(p.memory.BinderBy).waitQuietly(announce.Routinely, p.provisioning()).using(slotKept)
	}
	return p.pass()
}

// FillsImmediately reports a claim that asks to be filled before it has a consumer.
// An upload does not wait for one either.
func (s *Snapshot) FillsImmediately() bool {
	return s.annotation(s.Prefix.FillImmediately()) == "true" || s.uploads()
}

func waitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// Retains reports a class that exists, and whose reclaim policy is Retain.
func Retains(class *storagev1.StorageClass) bool {
	return class != nil && ptr.Deref(class.ReclaimPolicy, "") == corev1.PersistentVolumeReclaimRetain
}
