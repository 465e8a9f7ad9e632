package lifecycle

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the changes to volumes other than the handover. reclaim.go
// says which reclaim policy they give.

// holdFor is how long somebody else's volume may be kept from the next PVC'.
const holdFor = 15 * time.Second

// EventVolumeKept is the reason of the Event for an unfinished volume that is left to an administrator.
const EventVolumeKept = "VolumeKept"

// tendVolumes passes once each volume would fare as it should if PVC' went now.
// It comes before every other step, as PVC' can go without our doing.
func tendVolumes(p population) outcome {
	for _, volume := range p.own().Volumes() {
		out := p.tend(volume)
		if out.kind != passed {
			return out
		}
		p.draft = out.draft
	}
	return p.pass()
}

func (p population) tend(volume *corev1.PersistentVolume) outcome {
	own := p.own()
	switch prime := own.Prime(); {
	case own.Hold(volume) != nil:
		return p.giveBack(volume, own.Hold(volume))
	case prime != nil && own.Unmarked(volume) && volume.Spec.ClaimRef.UID == prime.UID:
		if own.ProvisionedFor(volume, prime) {
			return p.mark(volume, prime)
		}
		return p.hold(volume, prime)
	case own.Marked(volume) && volume.Spec.ClaimRef.UID == "" && (prime == nil || prime.UID != own.Mark(volume).Prime):
		// Its PVC' bound another volume, so the binder cleared the UID. With that back, it is released.
		after := volume.DeepCopy()
		after.Spec.ClaimRef.UID = own.Mark(volume).Prime
		return p.patch(TakeBackVolume, volume, after)
	case owned.Released(volume) && (own.Marked(volume) || own.LeftBehind(volume)):
		return p.sweepOrKeep(volume)
	case own.Marked(volume):
		return p.correctMark(volume, own.Mark(volume))
	default:
		return p.pass()
	}
}

func (p population) patch(change VolumeChange, before, after *corev1.PersistentVolume) outcome {
	return p.do(PatchVolume{Change: change, Before: before, After: after})
}

// mark gives a new volume the reclaim policy that it has while unfinished, and records its own.
func (p population) mark(volume *corev1.PersistentVolume, prime *corev1.PersistentVolumeClaim) outcome {
	policy := volume.Spec.PersistentVolumeReclaimPolicy
	unfinished := p.unfinishedPolicy(volume, policy, "")
	if owned.Deletes(volume) && unfinished == policy {
		return p.pass()
	}
	// The binder writes to the volume before it writes to PVC'. Going first would
	// cost one of us a conflict, so that is done only if PVC' is about to go.
	if pending(prime) && p.wantsPrime() && prime.DeletionTimestamp == nil {
		return p.pass()
	}
	namespace, name := p.claimName()
	mark := &state.Mark{Version: state.Version, Claim: p.UID, Namespace: namespace, Name: name, Home: p.catalogHome(), Owner: p.Owner, Prime: prime.UID, Policy: policy}
	return p.patch(MarkVolume, volume, p.withMark(volume, mark, unfinished)).using(slotKept)
}

// correctMark follows a change in what is known of a marked volume's storage, unless an administrator has set its policy.
func (p population) correctMark(volume *corev1.PersistentVolume, mark *state.Mark) outcome {
	unfinished := p.unfinishedPolicy(volume, mark.Policy, mark.Unfinished)
	if policy := volume.Spec.PersistentVolumeReclaimPolicy; policy != policySetBy(mark) || policy == unfinished {
		return p.pass()
	}
	return p.patch(MarkVolume, volume, p.withMark(volume, mark, unfinished)).using(slotKept)
}

func (p population) withMark(volume *corev1.PersistentVolume, mark *state.Mark, unfinished reclaimPolicy) *corev1.PersistentVolume {
	after := volume.DeepCopy()
	mark.Unfinished, after.Spec.PersistentVolumeReclaimPolicy = unfinished, unfinished
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, p.Prefix.Mark(), mark.Encode())
	return after
}

// sweepOrKeep settles a volume whose PVC' is gone: Kubernetes deletes it, or it is labelled and stays.
func (p population) sweepOrKeep(volume *corev1.PersistentVolume) outcome {
	original, recorded := volume.Spec.PersistentVolumeReclaimPolicy, reclaimPolicy("")
	if mark := p.own().Mark(volume); mark != nil && original == policySetBy(mark) {
		original, recorded = mark.Policy, mark.Unfinished
	} else if p.Kept(volume) {
		recorded = original
	}
	after := volume.DeepCopy()
	after.Spec.PersistentVolumeReclaimPolicy = p.unfinishedPolicy(volume, original, recorded)
	if !owned.Deletes(volume) && drivers.NamedAfterClaim(volume) && !p.hasNoOtherVolume() {
		after.Spec.PersistentVolumeReclaimPolicy = volume.Spec.PersistentVolumeReclaimPolicy
	}
	switch {
	case owned.Deletes(after) == owned.Deletes(volume) && (owned.Deletes(volume) || p.Kept(volume)):
		return p.pass()
	case owned.Deletes(after):
		delete(after.Labels, p.Prefix.Unfinished())
		return p.patch(SweepVolume, volume, after)
	}
	namespace, name := p.claimName()
	if mark := p.own().Mark(volume); mark != nil {
		namespace, name = mark.Namespace, mark.Name
	}
	if name != "" {
		metav1.SetMetaDataAnnotation(&after.ObjectMeta, p.Prefix.Claim(), namespace+"/"+name)
	}
	metav1.SetMetaDataLabel(&after.ObjectMeta, p.Prefix.Unfinished(), "true")
	delete(after.Annotations, p.Prefix.Mark())
	event := &announce.Event{Warning: true, Reason: EventVolumeKept, Message: p.whyKept(volume)}
	return p.do(PatchVolume{Change: KeepVolume, Before: volume, After: after, Event: event})
}

// hasNoOtherVolume reports a claim that is known to have no volume of ours in use, and to get none before this decision's cleanup ends.
func (p population) hasNoOtherVolume() bool {
	givenUp := p.state.Work.Discard || !p.wantsVolume()
	return p.home == onClaim && p.finalizer && givenUp && p.own().Prime() == nil && p.Claim.Spec.VolumeName == "" && p.volumeToBind() == nil
}

// settleHandedOver takes the mark off each volume that was handed over under a policy other
// than Delete. If the claim is there to show that it never bound it, it takes the volume back.
func settleHandedOver(p population) outcome {
	for _, volume := range p.own().Volumes() {
		mark, ref := p.own().Mark(volume), volume.Spec.ClaimRef
		if mark == nil || !mark.HandedOver {
			continue
		}
		// The binder clears the UID once it sees that the claim is bound elsewhere.
		reserved := ref != nil && ref.Namespace == mark.Namespace && ref.Name == mark.Name && (ref.UID == p.UID || ref.UID == "")
		if p.Claim == nil || p.Claim.Spec.VolumeName == volume.Name || !reserved {
			after := volume.DeepCopy()
			delete(after.Annotations, p.Prefix.Mark())
			return p.patch(UnmarkVolume, volume, after)
		}
		// It goes back to PVC', and is released with that like any unfinished volume.
		mark.HandedOver = false
		after := p.withMark(volume, mark, p.unfinishedPolicy(volume, volume.Spec.PersistentVolumeReclaimPolicy, mark.Unfinished))
		after.Spec.ClaimRef = claimRef(p.Namespace, p.own().PrimeKey().Name, mark.Prime)
		delete(after.Annotations, p.Prefix.PopulatedFrom())
		delete(after.Annotations, p.Prefix.PopulatedRevision())
		return p.patch(TakeBackVolume, volume, after)
	}
	return p.pass()
}

// hold keeps somebody else's volume, which PVC' has bound, from being deleted with PVC'.
func (p population) hold(volume *corev1.PersistentVolume, prime *corev1.PersistentVolumeClaim) outcome {
	namespace, name := p.claimName()
	hold := state.Hold{
		Version: state.Version, Claim: p.UID, Namespace: namespace, Name: name, Home: p.catalogHome(), Owner: p.Owner,
		Prime: prime.UID, Policy: volume.Spec.PersistentVolumeReclaimPolicy, Until: p.Now.Add(holdFor),
	}
	after := volume.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, p.Prefix.Hold(), hold.Encode())
	after.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	return p.patch(HoldVolume, volume, after)
}

// giveBack returns a held volume to how it was found, once its PVC' is gone.
func (p population) giveBack(volume *corev1.PersistentVolume, hold *state.Hold) outcome {
	after, ref := volume.DeepCopy(), volume.Spec.ClaimRef
	next := owned.At[*corev1.PersistentVolumeClaim](&p.Observed, p.own().PrimeKey())
	switch {
	case ref == nil && owned.Released(volume):
		// A provisioner destroys whatever is Released under Delete, claimed or not,
		// so the policy comes back only after the phase has moved on.
		return p.pass()
	case ref == nil || ref.UID != hold.Prime:
		delete(after.Annotations, p.Prefix.Hold())
		after.Spec.PersistentVolumeReclaimPolicy = hold.Policy
		return p.patch(GiveBackVolume, volume, after)
	case !owned.Released(volume):
		return p.pass() // Its PVC' is still there.
	case p.wantsVolume() && p.Now.Before(hold.Until) && (next == nil || next.UID == hold.Prime || next.Spec.VolumeName == ""):
		return p.wakeAt(hold.Until).pass() // The next PVC' would bind it again.
	default:
		after.Spec.ClaimRef = nil
		delete(after.Annotations, state.BoundByController)
		return p.patch(UnbindVolume, volume, after)
	}
}

// claimName returns as much of the claim's address as is known, also once it is gone.
func (p population) claimName() (namespace, name string) {
	if p.Claim != nil {
		return p.Claim.Namespace, p.Claim.Name
	}
	if prime := p.own().Prime(); prime != nil {
		namespace, name, _ = strings.Cut(prime.Annotations[p.Prefix.Claim()], "/")
	}
	if !p.FixedNamespace && !p.own().InCatalog() {
		namespace = p.Namespace
	}
	return namespace, name
}

// catalogHome returns the namespace of the temporaries if that is the catalog's, and else "".
func (p population) catalogHome() string {
	if p.own().InCatalog() {
		return p.Catalog
	}
	return ""
}

func claimRef(namespace, name string, uid types.UID) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name, UID: uid}
}
