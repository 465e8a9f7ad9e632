package sourcecache

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// world is a small cluster around [next], in which everything else may move between any two of the controller's requests.
type world struct {
	observed
	decide func(*observed) decision
	// version counts writes to the source, which is gone once it is deleted and has no finalizer.
	version int
	gone    bool
	// requests are what is left of the latest decision.
	requests []func() error

	// origin is the version of the data there, and asked what it was when a refresh was last asked for.
	origin, asked int
	// downloads holds what each golden volume's worker has read, and quotaFull refuses new claims.
	downloads map[string]int
	quotaFull bool
	way       state.Way
	uids      int
	// broken is the first promise that was not kept.
	broken error
}

var errConflict = errors.New("conflict")

func newWorld(decide func(*observed) decision, cache v1alpha1.Cache, way state.Way) *world {
	return &world{decide: decide, way: way, downloads: map[string]int{}, observed: observed{
		now: now, source: &volumesource.Source{
			ObjectMeta: metav1.ObjectMeta{Name: "data", UID: "source"}, SpecHash: "spec", Spec: v1alpha1.VolumeSourceSpec{Cache: &cache, Pod: &v1alpha1.PodSettings{}},
		},
		goldens: map[string]*corev1.PersistentVolumeClaim{}, volumes: map[string]*corev1.PersistentVolume{}, pods: map[string]*corev1.Pod{},
		snapshots: map[string]*volumeSnapshot{}, refusals: map[object]string{},
	}}
}

func (w *world) breaks(format string, args ...any) {
	if w.broken == nil {
		w.broken = fmt.Errorf(format, args...)
	}
}

// write changes the source, and makes a request that rests on an earlier version fail.
func (w *world) write(edit func(*volumesource.Source)) {
	was := w.source
	w.source = &volumesource.Source{ObjectMeta: *was.DeepCopy(), SpecHash: was.SpecHash, Spec: *was.Spec.DeepCopy(), Status: was.Status}
	edit(w.source)
	w.version++
	if w.gone = w.source.DeletionTimestamp != nil && len(w.source.Finalizers) == 0; w.gone && len(w.goldens)+len(w.snapshots) > 0 {
		w.breaks("the source went before its golden volumes and snapshots")
	}
}

// control makes the controller's next request, as act does, or else its next decision.
func (w *world) control() bool {
	if len(w.requests) > 0 {
		request := w.requests[0]
		if w.requests = w.requests[1:]; request() != nil {
			w.requests = nil
		}
		return true
	}
	if w.gone {
		return false
	}
	decided, version, held := w.decide(&w.observed), w.version, len(w.source.Finalizers) > 0
	change := func(edit func(*volumesource.Source)) {
		w.requests = append(w.requests, func() error {
			if version != w.version {
				return errConflict
			}
			w.write(edit)
			version++
			return nil
		})
	}
	if decided.finalizer && !held {
		change(func(s *volumesource.Source) { s.Finalizers = []string{Finalizer} })
	}
	if !equality.Semantic.DeepEqual(decided.status, w.source.Status) {
		change(func(s *volumesource.Source) { s.Status = decided.status })
	}
	for _, unwanted := range decided.remove {
		w.requests = append(w.requests, func() error { w.remove(unwanted.object); return nil })
	}
	for _, wish := range decided.create {
		if !w.quotaFull || w.refusals[wish.object] == "" {
			w.requests = append(w.requests, func() error { w.create(wish); return nil })
		}
	}
	if !decided.finalizer && held {
		change(func(s *volumesource.Source) { s.Finalizers = nil })
	}
	return len(w.requests) > 0
}

func (w *world) create(wish creation) {
	w.uids++
	meta := metav1.ObjectMeta{Name: wish.name, UID: types.UID(fmt.Sprint(w.uids)), CreationTimestamp: metav1.NewTime(w.now)}
	switch delete(w.refusals, wish.object); {
	case wish.kind == snapshotObject:
		w.snapshots[wish.name] = &volumeSnapshot{ObjectMeta: meta}
	case wish.kind == podObject:
		w.pods[wish.name] = &corev1.Pod{ObjectMeta: meta}
	case len(w.source.Finalizers) == 0:
		w.breaks("golden volume %s was made before the source had its finalizer", wish.name)
	case w.quotaFull:
		w.refusals[wish.object] = "exceeded quota"
	default:
		meta.Annotations = wish.claim.Annotations
		w.goldens[wish.name] = &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: wish.claim.Spec}
	}
}

func (w *world) remove(at object) {
	if at.kind == podObject {
		delete(w.pods, at.name)
		return
	}
	if volume := w.volumes[at.name]; volume != nil && slices.ContainsFunc(w.users, func(u user) bool { return u.state.Pins(at.name) && u.state.Work.Copy.UID == volume.Spec.ClaimRef.UID }) {
		w.breaks("the %s %s was deleted under a copy", at.kind, at.name)
	}
	if at.kind == snapshotObject {
		delete(w.snapshots, at.name)
	} else if claim := w.goldens[at.name]; claim != nil {
		claim.DeletionTimestamp = ptr.To(metav1.NewTime(w.now))
	}
}

func (w *world) lose(golden string) {
	delete(w.goldens, golden)
	delete(w.volumes, golden)
	delete(w.downloads, golden)
}

// populate takes one golden volume a step through its lifecycle.
func (w *world) populate() bool {
	for _, name := range slices.Sorted(maps.Keys(w.goldens)) {
		claim := w.goldens[name]
		switch data, begun := w.downloads[name]; {
		case claim.DeletionTimestamp != nil:
			w.lose(name)
		case claim.Spec.VolumeName != "":
			continue
		case !begun:
			w.downloads[name] = w.origin
		default:
			claim.Spec.VolumeName = name
			w.volumes[name] = &corev1.PersistentVolume{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{prefix.PopulatedRevision(): state.Revision("spec", []string{fmt.Sprint(data)})}},
				Spec:       corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{UID: claim.UID}},
			}
		}
		return true
	}
	return false
}

// serve ends one pod, or readies one snapshot.
func (w *world) serve() bool {
	for _, name := range slices.Sorted(maps.Keys(w.pods)) {
		if pod := w.pods[name]; pod.Status.Phase == "" {
			result := report.Result{Revisions: []string{fmt.Sprint(w.origin)}, Fingerprint: "whole", Size: report.Size{Bytes: 1, Suggested: 1 << 20}}
			pod.Status = corev1.PodStatus{Phase: corev1.PodSucceeded, ContainerStatuses: []corev1.ContainerStatus{{
				State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(result.Encode())}},
			}}}
			return true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.snapshots)) {
		if snapshot := w.snapshots[name]; snapshot.Status.ReadyToUse == nil {
			snapshot.Status.ReadyToUse = ptr.To(true)
			return true
		}
	}
	return false
}

func (w *world) addClaim() {
	w.users = append(w.users, user{PersistentVolumeClaim: &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: ptr.To("class"), Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}})
}

// copy takes one user's claim a step: it waits for the cache, begins a copy, starts over, or has its data.
func (w *world) copy() bool {
	revisions := w.source.Status.Revisions
	for i := range w.users {
		stored := &w.users[i].state
		made := stored.Work.Copy
		at := slices.IndexFunc(revisions, func(r v1alpha1.Revision) bool {
			return made == nil && w.source.Serves(&r) || made != nil && r.ClaimUID == made.UID
		})
		switch {
		case at < 0 && made == nil && stored.AwaitsCache:
			continue
		case at < 0:
			*stored = state.State{AwaitsCache: true}
		case made == nil:
			*stored = state.State{Work: state.Work{Copy: &state.Copy{Golden: revisions[at].ClaimName, UID: revisions[at].ClaimUID, Way: w.way}}}
			if revisions[at].Content != w.source.Content() || revisions[at].Fingerprint == "" {
				w.breaks("a claim was given %+v", revisions[at])
			}
		case w.volumes[made.Golden] == nil || w.way == state.BySnapshot && (revisions[at].Snapshot == nil || revisions[at].Snapshot.RestoreSize == nil):
			continue
		default:
			w.users = slices.Delete(w.users, i, i+1)
		}
		return true
	}
	return false
}

func (w *world) refresh() {
	w.origin++
	w.asked = w.origin
	w.write(func(s *volumesource.Source) {
		s.Annotations = map[string]string{v1alpha1.RefreshAnnotation: fmt.Sprint(w.origin)}
	})
}

func (w *world) movers() []func() bool { return []func() bool{w.control, w.populate, w.serve, w.copy} }

// step lets the first of those that can move do so, from a given one on. It is false once all are at rest.
func (w *world) step(first int) bool {
	w.now = w.now.Add(10 * time.Millisecond)
	movers := w.movers()
	return slices.ContainsFunc(slices.Concat(movers[first%len(movers):], movers[:first%len(movers)]), func(move func() bool) bool { return move() })
}

// checkAtRest returns the first promise that is broken.
func (w *world) checkAtRest() error {
	status := &w.source.Status
	listed := listedClaims(status)
	switch refresh := status.LastRefresh; {
	case w.source.DeletionTimestamp != nil && !w.gone:
		w.breaks("the source stays")
	case w.gone:
	case len(status.Filling) > 0 || open(refresh) || len(w.pods) > 0:
		w.breaks("work is left undone")
	case !slices.Equal(slices.Sorted(maps.Keys(w.volumes)), slices.Sorted(slices.Values(listed))) || len(w.goldens) != len(listed):
		w.breaks("there are the golden volumes %v", slices.Sorted(maps.Keys(w.goldens)))
	case slices.ContainsFunc(slices.Collect(maps.Keys(w.snapshots)), func(name string) bool { return !slices.Contains(listed, name) }):
		w.breaks("a snapshot is left over")
	case !w.source.Cached() && len(listed) > 0:
		w.breaks("the cache stays")
	case !w.source.Cached():
	case len(listed) > int(ptr.Deref(w.source.Spec.Cache.Keep, defaultKeep)) || len(w.users) > 0:
		w.breaks("%d revisions are kept, and %d claims wait", len(listed), len(w.users))
	case w.asked > 0 && refresh.Failure == "" && status.Revision != "" && !strings.HasSuffix(status.Revision, fmt.Sprint(",", w.asked)):
		w.breaks("a refresh for version %d has succeeded, and left %s", w.asked, status.Revision)
	}
	if w.broken != nil {
		return fmt.Errorf("%w; the status is %+v", w.broken, *status)
	}
	return nil
}
