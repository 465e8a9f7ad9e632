// Package sourcecache is the controller of sources. It keeps their revisions in golden
// volumes, refreshes and evicts those, and measures origins.
//
// A golden volume is an ordinary claim, which the ordinary lifecycle fills. The two
// controllers meet only in the cluster: a claim's state says that it awaits the cache
// or is copying a revision, and the source's status says which revisions are whole.
//
// The status lists every golden volume before it is made. Whatever has the source's
// label and is not listed is deleted. Start at [next], which has no client and no clock.
package sourcecache

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

const (
	prefix = state.Prefix(volumesource.Prefix)
	// Finalizer keeps a source until its golden volumes, snapshots and pods are gone.
	Finalizer = volumesource.Prefix + "/cache-protection"
)

// observed is all that [next] decides from.
type observed struct {
	now    time.Time
	source *volumesource.Source
	// invalid says why the spec cannot be used, if it cannot.
	invalid error
	// namespace is the source's, or the catalog's.
	namespace string

	// These hold, by name, what has the source's label, and the volumes of those claims.
	goldens   map[string]*corev1.PersistentVolumeClaim
	volumes   map[string]*corev1.PersistentVolume
	pods      map[string]*corev1.Pod
	snapshots map[string]*volumeSnapshot
	// warnings holds the latest Warning Event of each pod that is slow to start.
	warnings map[types.UID]string

	// users are the unbound claims that name the source, the oldest first.
	users   []user
	classes map[string]*storagev1.StorageClass
	// nodes is nil if we may not read them.
	nodes []*corev1.Node

	// copyLabels are the keys of the labels that temporaries get.
	copyLabels []string

	// used says when this process last saw a claim begin on each golden volume.
	used map[string]time.Time
	// refusals holds the cluster's answer to each creation that failed when it was last tried.
	refusals map[object]string
}

type user struct {
	*corev1.PersistentVolumeClaim
	state state.State
	// tolerations are for the taints of its selected node that its pod tolerates. They are read only when a golden volume may be begun.
	tolerations []corev1.Toleration
}

// object names one of a source's own objects.
type object struct {
	kind objectKind
	name string
}

type objectKind string

const (
	claimObject    objectKind = "claim"
	podObject      objectKind = "pod"
	snapshotObject objectKind = "snapshot"
)

// decision is what is to be. The finalizer is added first, then the status is written, and only then is anything made or deleted.
type decision struct {
	status    v1alpha1.VolumeSourceStatus
	finalizer bool
	create    []creation
	remove    []removal
	// retry holds new values for the retry annotation of golden volumes.
	retry map[string]string
	// until is when to decide again even if nothing has changed, or zero.
	until time.Time
	// refreshed is the result of a refresh that this decision ends.
	refreshed refreshResult
	// missed holds the golden volumes that this decision begins because a claim waits.
	missed []string
}

// creation is a golden volume's claim, a pod, or a snapshot. One of the fields after object is set.
type creation struct {
	object
	claim *corev1.PersistentVolumeClaim
	look  *volumesource.Look
	// survey is the volume to survey, and length its length if it is a Block volume.
	survey v1alpha1.GoldenVolume
	length int64
	// driver is that of the claim to snapshot.
	driver string
}

type removal struct {
	object
	uid types.UID
}

// plan is a decision while it is made.
type plan struct {
	*observed
	decision
	// wanted holds the pods and snapshots that are to stay.
	wanted map[object]bool
	// trouble says what keeps a golden volume from being begun.
	trouble string
}

// next decides for one source. It changes nothing in what was observed.
func next(o *observed) decision {
	p := &plan{observed: o, decision: decision{status: *o.source.Status.DeepCopy()}, wanted: map[object]bool{}}
	if o.invalid != nil && o.source.DeletionTimestamp == nil {
		// What the status lists may well be wanted once the spec can be read.
		p.finalizer = slices.Contains(o.source.Finalizers, Finalizer)
		p.setReady(false, v1alpha1.ReasonFailing, o.invalid.Error())
		return p.decision
	}
	p.tendRevisions() // revisions.go: which are still whole, and their snapshots
	p.inspect()       // origin.go
	p.refresh()       // origin.go
	p.tendFilling()   // filling.go: may add a revision
	p.followOrigin()  // origin.go: may begin a golden volume
	p.beginFilling()  // begin.go
	p.endRefresh()    // origin.go
	p.evict()         // revisions.go
	p.sweep()
	p.summarize() // status.go
	return p.decision
}

// sweep deletes what the status does not list: pods and snapshots first, and then the claims that they were of.
func (p *plan) sweep() {
	for name, pod := range p.pods {
		if at := (object{podObject, name}); !p.wanted[at] && pod.DeletionTimestamp == nil {
			p.remove = append(p.remove, removal{at, pod.UID})
		}
	}
	for name, snapshot := range p.snapshots {
		if at := (object{snapshotObject, name}); !p.wanted[at] && snapshot.DeletionTimestamp == nil {
			p.remove = append(p.remove, removal{at, snapshot.UID})
		}
	}
	listed := listedClaims(&p.status)
	for name, claim := range p.goldens {
		if !slices.Contains(listed, name) && p.snapshots[name] == nil && claim.DeletionTimestamp == nil {
			p.remove = append(p.remove, removal{object{claimObject, name}, claim.UID})
		}
	}
	remains := len(listed)+len(p.goldens)+len(p.snapshots) > 0 || p.source.DeletionTimestamp != nil && len(p.pods) > 0
	p.finalizer = p.source.Cached() || remains && slices.Contains(p.source.Finalizers, Finalizer)
}

func listedClaims(status *v1alpha1.VolumeSourceStatus) []string {
	var names []string
	for i := range status.Revisions {
		names = append(names, status.Revisions[i].ClaimName)
	}
	for i := range status.Filling {
		names = append(names, status.Filling[i].ClaimName)
	}
	return names
}

// restsOnAbsence reports a decision that must not be taken on what caches hold, as it makes, deletes or gives up something.
func (d *decision) restsOnAbsence(source *volumesource.Source) bool {
	// A snapshot that the status has and the cache lacks may only be unwatched.
	forgets := slices.ContainsFunc(source.Status.Revisions, func(was v1alpha1.Revision) bool {
		return was.Snapshot != nil && slices.ContainsFunc(d.status.Revisions, func(now v1alpha1.Revision) bool { return now.ClaimName == was.ClaimName && now.Snapshot == nil })
	})
	return forgets || len(d.create)+len(d.remove) > 0 || !slices.Equal(listedClaims(&d.status), listedClaims(&source.Status)) ||
		!d.finalizer && slices.Contains(source.Finalizers, Finalizer)
}

// due reports whether a time has come, and otherwise has the decision made again then.
func (p *plan) due(at time.Time) bool {
	if !p.now.Before(at) {
		return true
	}
	if p.until.IsZero() || at.Before(p.until) {
		p.until = at
	}
	return false
}
