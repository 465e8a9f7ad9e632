package lifecycle

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// handOver is phase 6. It gives the filled volume to the claim, in one conditional
// write. From then on the walk ends in phase 0, at awaitHandedOver, until the claim is Bound.
// A volume from the catalog is handed over twice: first to PVC', which is populated in turn (inner.go).
func handOver(p population) outcome {
	own := p.own()
	volume := own.Volume(p.state.Work.Volume)
	status := announce.Statusf(state.HandingOver, "handing volume %s over to the claim", volume.Name)
	// The write is conditional on the volume alone, which learns late that PVC'
	// is gone, and never that the claim was deleted or has gained a gate. What
	// was read before the fill began no longer counts as live.
	var reads []Action
	if !p.ClaimLive {
		reads = append(reads, ReadClaim{})
	}
	if !p.Live[own.PrimeKey()] {
		reads = append(reads, readAction(own.PrimeKey()))
	}
	switch {
	case len(reads) > 0:
		return p.do(reads...).during(status)
	case volume.Status.Phase != corev1.VolumeBound:
		return p.waitQuietly(announce.Briefly, announce.Statusf(state.HandingOver, "waiting for volume %s to be Bound", volume.Name))
	}
	patch := PatchVolume{Change: HandOverVolume, Before: volume, After: p.handedOver(volume), Bytes: p.state.Work.Filled.Bytes, Copy: p.state.Work.Copy}
	if p.successNeedsNoRecord() {
		p = p.withState(p.stored)
	}
	return p.do(patch).during(status)
}

// successNeedsNoRecord reports a success that this decision is the first to see, and after which nothing
// is run or told. It is not written to the claim: if the handover fails, the next decision sees it again.
func (p population) successNeedsNoRecord() bool {
	justSeen := p.stored != nil && p.stored.Work.Attempt != nil && p.stored.Work.Volume == p.state.Work.Volume
	return justSeen && p.state.Work.Senders == 0 && p.state.Work.Copy == nil && !hasHooksAt(p.state.Work.Hooks, state.PostPopulate) && len(p.events) == 0
}

// handedOver returns the volume as the handover leaves it.
func (p population) handedOver(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	after := volume.DeepCopy()
	after.Spec.ClaimRef = claimRef(p.Claim.Namespace, p.Claim.Name, p.UID)
	if !slices.Equal(p.own().Prime().Spec.AccessModes, p.Claim.Spec.AccessModes) {
		after.Spec.AccessModes = p.Claim.Spec.AccessModes
	}
	mark := p.own().Mark(volume)
	// If the policy is no longer the one that we set, an administrator has chosen it.
	if mark != nil && volume.Spec.PersistentVolumeReclaimPolicy == policySetBy(mark) && !p.interim() {
		after.Spec.PersistentVolumeReclaimPolicy = mark.Policy
	}
	if p.interim() && !owned.Deletes(after) {
		metav1.SetMetaDataLabel(&after.ObjectMeta, p.Prefix.Unfinished(), "true")
	}
	delete(after.Annotations, p.Prefix.Mark())
	if mark != nil && !owned.Deletes(after) {
		// Kubernetes would not remove it if the claim never binds it, so settleHandedOver must be able to find it.
		mark.HandedOver = true
		after.Annotations[p.Prefix.Mark()] = mark.Encode()
	}
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, p.Prefix.PopulatedFrom(), p.sourceScope()+"/"+p.sourceName())
	filled := p.state.Work.Filled
	// From the catalog, the volume already says which revision it has.
	if p.Method != ByProvisioner && p.Method != ByCatalog {
		after.Annotations[p.Prefix.PopulatedRevision()] = cmp.Or(filled.Revision, state.Revision(p.state.Spec, filled.Revisions))
	}
	if p.interim() && filled.Disk > 0 {
		after.Annotations[p.Prefix.DiskBytes()] = strconv.FormatInt(filled.Disk, 10)
	}
	return after
}

// interim reports a golden volume or a stage (inner.go). No user will own its volume, which therefore stays under the policy of an unfinished one.
func (s *Snapshot) interim() bool {
	return s.Catalog != "" && (state.ClaimOfStage(s.Claim.Name) != "" || strings.HasPrefix(s.Claim.Name, state.GoldenPrefix))
}

// sourceScope is the namespace of the claim's source, or its kind if it has none.
func (s *Snapshot) sourceScope() string {
	if ref := s.Claim.Spec.DataSourceRef; s.Catalog != "" && ref != nil && ref.Kind == state.CatalogKind {
		return state.CatalogKind
	}
	return SourceNamespace(s.Claim)
}

// policySetBy returns the reclaim policy that a volume was given along with its mark.
func policySetBy(mark *state.Mark) corev1.PersistentVolumeReclaimPolicy {
	return cmp.Or(mark.Unfinished, corev1.PersistentVolumeReclaimDelete)
}

// awaitHandedOver passes unless a volume has been handed over, and the claim has yet to bind it.
func awaitHandedOver(p population) outcome {
	if volume := p.volumeToBind(); volume != nil {
		return p.awaitBinding(volume)
	}
	return p.pass()
}

// volumeToBind returns the volume that was handed over to the claim, or nil.
func (p population) volumeToBind() *corev1.PersistentVolume {
	for _, volume := range p.own().Volumes() {
		if p.own().HandedOver(volume, p.state.Work.Volume) && volume.DeletionTimestamp == nil {
			return volume
		}
	}
	return nil
}

func (p population) awaitBinding(volume *corev1.PersistentVolume) outcome {
	return p.waitQuietly(announce.Routinely,
		announce.Statusf(state.HandingOver, "volume %s is filled and handed over; waiting for Kubernetes to bind the claim to it", volume.Name))
}

// sourceName is the name of the source that the claim names, whether or not that exists.
func (s *Snapshot) sourceName() string {
	if ref := s.Claim.Spec.DataSourceRef; ref != nil {
		return ref.Name
	}
	return s.Claim.Labels[veleroRestore]
}
