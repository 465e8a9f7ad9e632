package owned

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/state"
)

// Volumes returns every volume that has to do with the claim, ours or not.
func (s Set) Volumes() []*corev1.PersistentVolume { return all[*corev1.PersistentVolume](s, Volumes) }

// Volume returns the volume of a name, ours or not, or nil.
func (s Set) Volume(name string) *corev1.PersistentVolume {
	return At[*corev1.PersistentVolume](s.Observed, VolumeKey(name))
}

// Mark returns a volume's mark if it is this claim's.
func (s Set) Mark(volume *corev1.PersistentVolume) *state.Mark {
	if mark := s.Prefix.MarkOf(volume); mark != nil && mark.Claim == s.UID && mark.Owner == s.Owner {
		return mark
	}
	return nil
}

// Hold returns the hold on somebody else's volume if it is this claim's.
func (s Set) Hold(volume *corev1.PersistentVolume) *state.Hold {
	if hold := s.Prefix.HoldOf(volume); hold != nil && hold.Claim == s.UID && hold.Owner == s.Owner {
		return hold
	}
	return nil
}

// Marked reports a volume with our mark that is neither handed over nor bound elsewhere by an administrator.
func (s Set) Marked(volume *corev1.PersistentVolume) bool {
	mark, ref := s.Mark(volume), volume.Spec.ClaimRef
	return mark != nil && !mark.HandedOver && ref != nil && (ref.UID == mark.Prime || s.namesPrime(ref))
}

func (s Set) namesPrime(ref *corev1.ObjectReference) bool {
	key := s.PrimeKey()
	return ref.Namespace == key.Namespace && ref.Name == key.Name
}

// Unmarked reports a volume that is bound to a claim with the name of PVC', and
// on which nobody has left a mark or a hold.
func (s Set) Unmarked(volume *corev1.PersistentVolume) bool {
	ref := volume.Spec.ClaimRef
	return ref != nil && ref.UID != "" && s.namesPrime(ref) &&
		!metav1.HasAnnotation(volume.ObjectMeta, s.Prefix.Mark()) && !metav1.HasAnnotation(volume.ObjectMeta, s.Prefix.Hold())
}

// dynamic reports a volume that a provisioner made for the claim that it is bound to.
func dynamic(volume *corev1.PersistentVolume) bool {
	return metav1.HasAnnotation(volume.ObjectMeta, state.ProvisionedBy) && !metav1.HasAnnotation(volume.ObjectMeta, state.BoundByController)
}

// ProvisionedFor reports a volume that was made for this PVC' and is still bound
// to it. Any other volume that PVC' binds is somebody else's.
func (s Set) ProvisionedFor(volume *corev1.PersistentVolume, prime *corev1.PersistentVolumeClaim) bool {
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID != prime.UID {
		return false
	}
	// An older volume was only reserved for the name of PVC'. A name with the UID
	// in it settles that even if API servers' clocks differ.
	younger := !volume.CreationTimestamp.Before(&prime.CreationTimestamp) || strings.Contains(volume.Name, string(prime.UID))
	return s.Marked(volume) && s.Mark(volume).Prime == prime.UID || s.Unmarked(volume) && dynamic(volume) && younger
}

// HasVolume reports a PVC' that is bound, or that the binder is about to bind.
func (s Set) HasVolume(prime *corev1.PersistentVolumeClaim) bool {
	return prime.Spec.VolumeName != "" || slices.ContainsFunc(s.Volumes(), func(volume *corev1.PersistentVolume) bool {
		return volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == prime.UID
	})
}

// LeftBehind reports an unmarked volume that was provisioned for a PVC' of ours which is gone.
func (s Set) LeftBehind(volume *corev1.PersistentVolume) bool {
	if !s.Unmarked(volume) || !dynamic(volume) {
		return false
	}
	primeUID := volume.Spec.ClaimRef.UID
	if named := At[*corev1.PersistentVolumeClaim](s.Observed, s.PrimeKey()); named != nil && named.UID == primeUID {
		return false
	}
	if s.Claim != nil && slices.Contains(s.Claim.Finalizers, s.Prefix.Finalizer()) || slices.Contains(s.Abandoned, primeUID) {
		return true
	}
	return (!s.SharedNames || s.Kept(volume)) && (s.Owner == "" || volume.Annotations[state.ProvisionedBy] == s.Owner)
}

// Kept reports an unfinished volume that we have labelled and left to an administrator.
func (i *Identity) Kept(volume *corev1.PersistentVolume) bool {
	return volume.Labels[i.Prefix.Unfinished()] == "true" && Released(volume) && !Deletes(volume)
}

// Borrowed returns somebody else's volume that PVC' has bound, or nil.
func (s Set) Borrowed(prime *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	for _, volume := range s.Volumes() {
		if hold := s.Hold(volume); hold != nil && hold.Prime == prime.UID {
			return volume
		}
	}
	return nil
}

// HandedOver reports a volume that was handed to the claim, and is still reserved
// for it. recorded is the volume that the claim's state names.
func (s Set) HandedOver(volume *corev1.PersistentVolume, recorded string) bool {
	ref := volume.Spec.ClaimRef
	if s.Claim == nil || ref == nil || ref.UID != s.UID || !metav1.HasAnnotation(volume.ObjectMeta, s.Prefix.PopulatedFrom()) {
		return false
	}
	// A volume that was filled for an earlier claim, and bound to this one by hand, is older than the claim.
	return volume.Name == recorded || s.Mark(volume) != nil || !volume.CreationTimestamp.Before(&s.Claim.CreationTimestamp)
}

// Released reports a volume whose claim Kubernetes has seen deleted.
func Released(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased || volume.Status.Phase == corev1.VolumeFailed
}

// Deletes reports a volume whose storage is deleted once it is Released.
func Deletes(volume *corev1.PersistentVolume) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}
