package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/volprime/volprime/internal/drivers"
)

// A new volume is no proof of new storage: some drivers put every volume of a
// class in one folder, and delete it whole with any of them. This file says
// whether a volume that was never handed over may be deleted.

type reclaimPolicy = corev1.PersistentVolumeReclaimPolicy

// unfinishedPolicy returns the reclaim policy that a volume has until the handover.
// original is the one that it was made with, and recorded an earlier answer, if there is one.
func (s *Snapshot) unfinishedPolicy(volume *corev1.PersistentVolume, original, recorded reclaimPolicy) reclaimPolicy {
	class := s.classThatMade(volume)
	var deletes bool
	switch {
	case s.forbidsReclaim(volume) && original != corev1.PersistentVolumeReclaimDelete:
	case class == nil && recorded != "":
		return recorded
	case original != corev1.PersistentVolumeReclaimDelete:
		deletes = s.overridesRetain(volume, class)
	case class != nil:
		_, shared := drivers.DeletesShared(class)
		deletes = !shared
	default:
		deletes = drivers.JudgeVolume(volume).Storage != drivers.Shared
	}
	if deletes {
		return corev1.PersistentVolumeReclaimDelete
	}
	return corev1.PersistentVolumeReclaimRetain
}

// overridesRetain reports whether a volume's storage is known to be its alone. class may be nil.
func (s *Snapshot) overridesRetain(volume *corev1.PersistentVolume, class *storagev1.StorageClass) bool {
	storage := drivers.JudgeVolume(volume).Storage
	if class != nil {
		if reclaim, _, _ := drivers.ReclaimOverride(class); reclaim && Retains(class) {
			return true
		}
		if storage != drivers.Shared {
			storage = drivers.Judge(class).Storage
		}
	}
	return storage == drivers.Exclusive || storage == drivers.Unknown && s.ReclaimUnfinished != nil && s.ReclaimUnfinished(volume)
}

// forbidsReclaim reports whether an administrator has said no. That counts even on a class that was made again.
func (s *Snapshot) forbidsReclaim(volume *corev1.PersistentVolume) bool {
	class := s.Classes[volume.Spec.StorageClassName]
	if class == nil {
		return false
	}
	reclaim, set, _ := drivers.ReclaimOverride(class)
	return set && !reclaim
}

// classThatMade returns a volume's StorageClass, or nil. One that is younger than the volume says nothing of it.
func (s *Snapshot) classThatMade(volume *corev1.PersistentVolume) *storagev1.StorageClass {
	if class := s.Classes[volume.Spec.StorageClassName]; class != nil && !volume.CreationTimestamp.Before(&class.CreationTimestamp) {
		return class
	}
	return nil
}

// whyKept tells an administrator why an unfinished volume is still there, and what to do with it.
func (s *Snapshot) whyKept(volume *corev1.PersistentVolume) string {
	verdict, className := drivers.JudgeVolume(volume), volume.Spec.StorageClassName
	if class := s.classThatMade(volume); class != nil && drivers.Judge(class).Storage == drivers.Shared {
		verdict = drivers.Judge(class)
	}
	why := fmt.Sprintf("its storage is not known to be its alone. If each volume of StorageClass %s has its own, annotate the class with %s=true, "+
		"and such volumes are deleted", className, drivers.ReclaimAnnotation)
	const byHand = ". Remove what was written by hand, then delete the PersistentVolume, and leave its policy at Retain"
	switch {
	case s.forbidsReclaim(volume):
		why = fmt.Sprintf("the annotation %s of StorageClass %s is not \"true\"", drivers.ReclaimAnnotation, className)
	case verdict.Storage == drivers.Shared:
		why = "its storage is not named after it" + byHand
		if verdict.Parameter != "" {
			why = fmt.Sprintf("it shares its storage with other volumes, by parameter %s of StorageClass %s", verdict.Parameter, className) + byHand
		}
	case drivers.NamedAfterClaim(volume):
		why = "its storage is named after the temporary claim, so a later volume of that claim may share it" + byHand
	}
	return fmt.Sprintf("unfinished volume %s is kept, Released and labelled %s, because %s", volume.Name, s.Prefix.Unfinished(), why)
}
