package volumesource

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// This file tells the lifecycle of a claim what a source's status says of its cache.

const (
	// SourceLabel holds the source's UID on its golden volumes, snapshots and pods.
	SourceLabel = Prefix + "/source-uid"
	// ContentAnnotation holds [Source.Content] on a golden volume's claim.
	ContentAnnotation = Prefix + "/source-content"
)

// IsGolden reports the claim of a golden volume.
func IsGolden(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Labels[SourceLabel] != "" && strings.HasPrefix(claim.Name, state.GoldenPrefix)
}

// golden returns the status's entry for a golden volume, whole or not, or nil.
func (s *Source) golden(name string) *v1alpha1.GoldenVolume {
	if i := slices.IndexFunc(s.Status.Filling, func(filling v1alpha1.Filling) bool { return filling.ClaimName == name }); i >= 0 {
		return &s.Status.Filling[i].GoldenVolume
	}
	if revision := s.revision(name); revision != nil {
		return &revision.GoldenVolume
	}
	return nil
}

func (s *Source) revision(golden string) *v1alpha1.Revision {
	if i := slices.IndexFunc(s.Status.Revisions, func(revision v1alpha1.Revision) bool { return revision.ClaimName == golden }); i >= 0 {
		return &s.Status.Revisions[i]
	}
	return nil
}

// ModeOf returns a claim's volume mode.
func ModeOf(claim *corev1.PersistentVolumeClaim) corev1.PersistentVolumeMode {
	return ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
}

func (s *Source) cacheFor(claim *corev1.PersistentVolumeClaim) *lifecycle.Cache {
	cache := &lifecycle.Cache{On: s.Spec.Cache != nil, Wait: s.cacheWait(ModeOf(claim))}
	for i := range s.Status.Revisions {
		revision := &s.Status.Revisions[i]
		if revision.VolumeMode != ModeOf(claim) {
			continue
		}
		golden := lifecycle.Golden{
			Name: revision.ClaimName, UID: revision.ClaimUID, Revision: revision.Revision, Current: s.Serves(revision),
			Retired: revision.Retired != "" || !s.Cached() || s.Withdrawn(revision), FSType: revision.FSType,
			Driver: revision.Provisioner, Capacity: revision.Capacity, Size: sizeOf(revision.Size, revision.VolumeMode), Fingerprint: revision.Fingerprint,
		}
		if snapshot := revision.Snapshot; snapshot != nil {
			golden.RestoreSize, golden.SnapshotFailure = snapshot.RestoreSize, snapshot.Failure
		}
		golden.Size.Held = revision.Capacity.Value()
		cache.Goldens = append(cache.Goldens, golden)
	}
	return cache
}

// cacheWait is what a claim says while the source has no current revision for its volume mode.
func (s *Source) cacheWait(mode corev1.PersistentVolumeMode) announce.Status {
	if s.DeletionTimestamp != nil {
		return announce.Statusf(state.SourceNotFound, "%s %s is being deleted; waiting for it to be created again", s.Kind, s.Name)
	}
	for _, filling := range s.Status.Filling {
		switch {
		case filling.VolumeMode != mode || filling.Content != s.Content() || filling.Message == "":
		case filling.FailingSince != nil:
			return announce.Statusf(state.CacheFailing, "golden volume %s, of which the claim is to get a copy, is held up: %s", filling.ClaimName, filling.Message)
		default:
			return announce.Statusf(state.WaitingForCache, "waiting for golden volume %s, which is %s", filling.ClaimName, filling.Message)
		}
	}
	if ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Reason == v1alpha1.ReasonFailing && ready.ObservedGeneration == s.Generation {
		return announce.Statusf(state.CacheFailing, "the cache of %s %s is held up: %s", s.Kind, s.Name, ready.Message)
	}
	return announce.Statusf(state.WaitingForCache, "waiting for the cache of %s %s to be filled", s.Kind, s.Name)
}

func (s *Source) sizeFor(claim *corev1.PersistentVolumeClaim, cache *lifecycle.Cache) lifecycle.Size {
	if i := slices.IndexFunc(cache.Goldens, func(golden lifecycle.Golden) bool { return golden.Current }); i >= 0 {
		return cache.Goldens[i].Size
	}
	if check := s.Measured(); check != nil {
		return sizeOf(check.Size, ModeOf(claim))
	}
	return lifecycle.Size{}
}

func sizeOf(size v1alpha1.Size, mode corev1.PersistentVolumeMode) lifecycle.Size {
	known := lifecycle.Size{Least: ptr.Deref(size.Bytes, 0)}
	if mode == corev1.PersistentVolumeBlock {
		// A file that was measured as it is may be a disk image, whose length on a device is not known.
		known.Least = ptr.Deref(size.DiskBytes, 0)
	}
	if size.SuggestedSize != nil {
		known.Suggested = size.SuggestedSize.Value()
	}
	return known
}
