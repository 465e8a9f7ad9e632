package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// provision is phase 2. It passes once PVC' is Bound to a volume that was made
// for it, and the state says what is to be written there.
func provision(p population) outcome {
	return p.run(createPrime, awaitDriver, checkNode, awaitEntry, awaitProvisioner, acceptVolume, removePlaceholder, recordPlan).during(p.provisioning())
}

func (p population) provisioning() announce.Status {
	return announce.Statusf(state.Provisioning, "waiting for a volume to be provisioned for temporary claim %s", p.own().PrimeKey().Name)
}

// createPrime adds the finalizer, and in the same decision asks for PVC'. The write comes first.
func createPrime(p population) outcome {
	if p.own().Prime() != nil {
		return p.pass()
	}
	p = p.begun()
	place := p.placement()
	p.state.Work.Placeholder = p.state.Work.Placeholder || place.placeholder
	return p.do(CreatePrime{Creation: p.creation(p.own().PrimeKey()), Prime: p.newPrime(place)}).using(slotKept)
}

// awaitProvisioner passes once PVC' is Bound.
func awaitProvisioner(p population) outcome {
	prime := p.own().Prime()
	if !pending(prime) {
		return p.pass()
	}
	// A create that timed out can land after the state that it was made under is gone.
	if asked, noted := prime.Annotations[p.Prefix.Node()]; noted && asked == "" {
		p.state.Work.Placeholder = true
	}
	if p.state.Work.Placeholder && prime.Annotations[state.SelectedNode] == "" && prime.Spec.VolumeName == "" {
		if out := schedulePlaceholder(p); out.kind != passed {
			return out
		}
	}
	if warning := p.Warnings[prime.UID]; warning != "" {
		out := p.waitQuietly(announce.Briefly, announce.Statusf(state.ProvisioningFailed, "temporary claim %s has no volume yet: %s", prime.Name, warning))
		if p.madeByDriver() {
			// A slow clone is told as a failure, and still counts against its golden volume's limit.
			return out.using(slotKept)
		}
		return out
	}
	// A provisioner that is not there must not keep other claims waiting. The fill asks for a slot again.
	yieldAt, slot := prime.CreationTimestamp.Add(yieldAfter), slotKept
	if p.Slot == SlotContended && !p.Now.Before(yieldAt) {
		slot = slotFreed
	}
	return p.wakeAt(yieldAt).waitQuietly(announce.Routinely, p.provisioning()).using(slot)
}

// schedulePlaceholder passes while a placeholder pod is there to make the scheduler choose a node for PVC'.
func schedulePlaceholder(p population) outcome {
	key := p.own().PlaceholderKey()
	switch placeholder := p.own().Pod(key); {
	case !p.own().Known(key):
		return p.read(key)
	case placeholder == nil && p.Source == nil:
		return awaitSource(p)
	case placeholder == nil:
		return p.do(CreatePlaceholder{Creation: p.creation(key), Source: p.Source}).using(slotKept)
	case p.Source != nil && placeholder.Annotations[p.Prefix.Spec()] != p.Source.Spec && !p.IgnoreEdits:
		// The edit may be what lets it be scheduled.
		return p.remove(key)
	case unschedulable(placeholder) != "":
		return p.waitQuietly(announce.Briefly, announce.Statusf(state.WorkerBlocked, "placeholder pod %s %s", placeholder.Name, unschedulable(placeholder)))
	default:
		return p.pass()
	}
}

// acceptVolume records PVC' and its volume, if that is fit to be filled.
func acceptVolume(p population) outcome {
	prime := p.own().Prime()
	key, volume := owned.VolumeKey(prime.Spec.VolumeName), p.own().Volume(prime.Spec.VolumeName)
	if volume == nil || volume.DeletionTimestamp != nil || !p.own().ProvisionedFor(volume, prime) {
		if !p.Live[key] {
			return p.read(key)
		}
		return p.loseVolume(fmt.Sprintf("volume %s of temporary claim %s was lost", key.Name, prime.Name))
	}
	if misfit := p.misfit(volume); misfit != "" && p.madeByDriver() {
		return p.giveWay("gave a volume with " + misfit)
	} else if misfit != "" {
		cause := fmt.Sprintf("the claim cannot have volume %s, which has %s", volume.Name, misfit)
		return p.givenUp(cause).replaceVolume(cause)
	}
	p.state.Work.Prime, p.state.Work.Volume, p.state.Work.Node = prime.UID, volume.Name, prime.Annotations[state.SelectedNode]
	return p.pass()
}

// misfit names what would keep the binder from binding the claim to a volume, or the volume from having its data.
func (p population) misfit(volume *corev1.PersistentVolume) string {
	want := p.Claim.Spec
	switch {
	case volume.Spec.Capacity.Storage().Cmp(*want.Resources.Requests.Storage()) < 0:
		return "a capacity of only " + volume.Spec.Capacity.Storage().String()
	case ptr.Deref(volume.Spec.VolumeMode, corev1.PersistentVolumeFilesystem) != ptr.Deref(want.VolumeMode, corev1.PersistentVolumeFilesystem):
		return "another volume mode"
	case ptr.Deref(volume.Spec.VolumeAttributesClassName, "") != ptr.Deref(want.VolumeAttributesClassName, ""):
		return "another VolumeAttributesClass"
	case p.primeDataSource() != nil && p.Method != ByCatalog && volume.Spec.CSI == nil:
		return "no CSI driver, and so nothing of the claim's data source"
	case p.madeByDriver() && !IsBlock(p.Claim) && p.Source != nil && p.Source.Golden != nil && !drivers.SameFileSystem(volume.Spec.CSI.FSType, p.Source.Golden.FSType):
		// No provisioner compares the classes, and such a volume would not mount.
		return "another fsType than the golden volume's"
	default:
		return ""
	}
}

func removePlaceholder(p population) outcome {
	key := p.own().PlaceholderKey()
	if !p.state.Work.Placeholder && p.own().Pod(key) == nil {
		return p.pass()
	}
	out := p.remove(key).using(slotKept)
	out.state.Work.Placeholder = out.state.Work.Placeholder && out.kind != passed
	return out
}

// recordPlan fixes what is to be written to this volume, and which hooks run on it.
func recordPlan(p population) outcome {
	if p.state.Work.Content != "" || p.Method == ByCatalog {
		return p.pass()
	}
	if p.Source == nil {
		return awaitSource(p)
	}
	prime := p.own().Prime()
	if p.Method.Calls() && !p.IgnoreEdits && prime.Annotations[p.Prefix.Content()] != vouchedContent(p.Source) {
		return p.do(NoteContent{At: p.own().PrimeKey(), UID: prime.UID, Content: vouchedContent(p.Source)}).using(slotKept)
	}
	p.state.Spec, p.state.Work.Content, p.state.Work.Hooks = p.Source.Spec, p.Source.Content, p.Source.Hooks
	p.state.Work.Blank = p.Method == ByPod && len(p.Source.Hooks) == 0 && p.Source.DataSource == nil && !owned.Deletes(p.own().Volume(p.state.Work.Volume))
	return p.pass()
}

// vouchedContent is what a worker, or the PVC' of a function, says of itself in
// case the claim's state is lost. Only the state knows whether a hook has run.
func vouchedContent(source *Source) string {
	if hasHooksAt(source.Hooks, state.PrePopulate, state.PostPopulate) {
		return ""
	}
	return source.Content
}
