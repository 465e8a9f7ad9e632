package sourcecache

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

const (
	defaultKeep        = 2
	defaultExpireAfter = 168 * time.Hour
	// hostWait is how long the host of a golden volume may be down before the data is fetched again.
	hostWait = 5 * time.Minute
	// snapshotDoubt is how long a snapshot's error is taken for one that will pass.
	snapshotDoubt = 15 * time.Second
	// snapshotRetry is how long claims do without a snapshot that could not be made.
	snapshotRetry = 5 * time.Minute
)

// tendRevisions gives up the revisions that can no longer be copied, and looks after the others.
func (p *plan) tendRevisions() {
	var kept []v1alpha1.Revision
	for _, revision := range p.status.Revisions {
		claim := p.goldens[revision.ClaimName]
		if claim == nil || claim.UID != revision.ClaimUID || p.lost(claim, revision.Node) || !p.unaltered(&revision) {
			continue
		}
		if claim.DeletionTimestamp != nil {
			revision.Retired = "its claim was deleted"
		}
		p.noteUse(&revision)
		kept = append(kept, revision)
	}
	p.status.Revisions = kept
}

// lost reports a Bound claim whose volume is gone, or lies on a host that is.
func (p *plan) lost(claim *corev1.PersistentVolumeClaim, node string) bool {
	volume := p.volumes[claim.Spec.VolumeName]
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return true
	}
	return p.nodes != nil && lifecycle.TiedToHost(volume, node) && !slices.ContainsFunc(p.nodes, func(node *corev1.Node) bool {
		return lifecycle.Reaches(node, volume) && (!lifecycle.NodeUnready(node) || !p.due(node.Status.Conditions[0].LastTransitionTime.Add(hostWait)))
	})
}

// unaltered surveys a revision again if a sender has found other data on it, and is false once that is confirmed.
func (p *plan) unaltered(revision *v1alpha1.Revision) bool {
	if !slices.ContainsFunc(p.users, func(u user) bool {
		doubt := u.state.Suspect
		return doubt != nil && doubt.Golden == revision.ClaimName && !doubt.At.Before(revision.CheckTime.Time) && !doubt.At.After(p.now)
	}) {
		return true
	}
	var length int64
	if revision.VolumeMode == corev1.PersistentVolumeBlock {
		length = ptr.Deref(revision.DiskBytes, 0)
	}
	switch result := p.survey(revision.GoldenVolume, length, revision.CheckTime.UTC().String()); {
	case !result.over || result.failure != "":
	case result.Fingerprint != revision.Fingerprint:
		return false
	default:
		revision.CheckTime = metav1.NewTime(p.now.Truncate(time.Second).Add(time.Second))
	}
	return true
}

func (p *plan) pinned(revision *v1alpha1.Revision) bool {
	return slices.ContainsFunc(p.users, func(u user) bool { return u.state.Pins(revision.ClaimName) })
}

// noteUse moves the time of use on, in steps, as each step is a write.
func (p *plan) noteUse(revision *v1alpha1.Revision) {
	revision.Demanded = revision.Demanded || !p.used[revision.ClaimName].IsZero()
	if used := p.used[revision.ClaimName]; used.Sub(revision.UseTime.Time) >= max(time.Second, min(p.expireAfter()/20, time.Minute)) {
		revision.UseTime = metav1.NewTime(used.Truncate(time.Second))
	}
}

func (p *plan) expireAfter() time.Duration {
	if cache := p.source.Spec.Cache; cache != nil && cache.ExpireAfter != nil {
		return cache.ExpireAfter.Duration
	}
	return defaultExpireAfter
}

// evict retires the revisions that are no longer wanted, and gives up those that were retired
// before and that no copy needs. So claims learn of a retirement before it takes effect.
func (p *plan) evict() {
	var kept []v1alpha1.Revision
	count := map[corev1.PersistentVolumeMode]int32{}
	for _, revision := range p.status.Revisions {
		told := slices.ContainsFunc(p.source.Status.Revisions, func(was v1alpha1.Revision) bool { return was.ClaimName == revision.ClaimName && was.Retired != "" })
		if told && !p.pinned(&revision) {
			continue
		}
		if revision.Retired == "" {
			count[revision.VolumeMode]++
			revision.Retired = p.whyRetire(&revision, count[revision.VolumeMode])
		}
		p.tendSnapshot(&revision)
		kept = append(kept, revision)
	}
	p.status.Revisions = kept
}

// whyRetire is for the nth newest revision of a volume mode.
func (p *plan) whyRetire(revision *v1alpha1.Revision, nth int32) string {
	cache := p.source.Spec.Cache
	used := revision.UseTime.Time
	if seen := p.used[revision.ClaimName]; seen.After(used) {
		used = seen
	}
	switch {
	case p.source.DeletionTimestamp != nil:
		return "the source was deleted"
	case cache == nil:
		return "the cache was turned off"
	case p.source.Withdrawn(revision):
		return "the entry was edited"
	case nth > ptr.Deref(cache.Keep, defaultKeep):
		return "newer revisions are kept"
	case p.source.Serves(revision) && (p.source.Spec.Refresh != nil || cache.StorageClassName != "" || len(p.waiting(revision.VolumeMode)) > 0), p.pinned(revision):
		return ""
	case p.due(used.Add(p.expireAfter() + time.Second)):
		return "no claim has asked for it within " + p.expireAfter().String()
	default:
		return ""
	}
}

// tendSnapshot makes a revision's snapshot once a claim wants it, and says in the status how it stands.
func (p *plan) tendSnapshot(revision *v1alpha1.Revision) {
	at := object{snapshotObject, revision.ClaimName}
	snapshot, noted := p.snapshots[at.name], revision.Snapshot
	p.wanted[at] = true
	failed := func(why string) {
		revision.Snapshot = &v1alpha1.Snapshot{Failure: why, FailureTime: ptr.To(metav1.NewTime(p.now.Truncate(time.Second)))}
		if noted != nil && noted.FailureTime != nil {
			revision.Snapshot.FailureTime = noted.FailureTime
		}
	}
	switch {
	case snapshot != nil && snapshot.DeletionTimestamp != nil:
		failed("the snapshot was deleted")
	case snapshot != nil && ptr.Deref(snapshot.Status.ReadyToUse, false):
		revision.Snapshot = &v1alpha1.Snapshot{RestoreSize: cmp.Or(snapshot.Status.RestoreSize, &revision.Capacity)}
	case snapshot != nil && snapshot.Status.Error != nil && p.due(snapshot.CreationTimestamp.Add(snapshotDoubt)):
		failed("the snapshot failed: " + snapshot.Status.Error.Message)
	case snapshot != nil:
		revision.Snapshot = &v1alpha1.Snapshot{}
	case noted != nil && noted.FailureTime != nil && !p.due(noted.FailureTime.Add(snapshotRetry)):
	case !slices.ContainsFunc(p.users, func(u user) bool { return u.state.Pins(at.name) && u.state.Work.Copy.Way == state.BySnapshot }):
		revision.Snapshot = nil
	case p.refusals[at] != "":
		noted = nil
		failed("no snapshot can be made: " + p.refusals[at])
	default:
		revision.Snapshot = &v1alpha1.Snapshot{}
		p.create = append(p.create, creation{object: at, driver: revision.Provisioner})
	}
}

// serving returns the revision that claims of a volume mode get, or nil.
func (p *plan) serving(mode corev1.PersistentVolumeMode) *v1alpha1.Revision {
	for i := range p.status.Revisions {
		if revision := &p.status.Revisions[i]; revision.VolumeMode == mode && p.source.Serves(revision) {
			return revision
		}
	}
	return nil
}

// latest returns the newest revision that claims get, of either volume mode, or nil.
func (p *plan) latest() *v1alpha1.Revision {
	for i := range p.status.Revisions {
		if revision := &p.status.Revisions[i]; p.source.Serves(revision) {
			return revision
		}
	}
	return nil
}

var modes = []corev1.PersistentVolumeMode{corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock}
