package engine

import (
	"maps"
	"strings"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/mirror"
	"github.com/volprime/volprime/internal/state"
)

// caches holds what the engine watches. Of claims, volumes and Events it keeps
// only those of populations in flight.
type caches struct {
	claims    *mirror.Mirror[*corev1.PersistentVolumeClaim, claimIndex]
	volumes   *mirror.Mirror[*corev1.PersistentVolume, view.Key]
	pods      *mirror.Mirror[*corev1.Pod, view.Key]
	jobs      *mirror.Mirror[*batchv1.Job, view.Key]
	templates *mirror.Mirror[*corev1.PodTemplate, view.Key]
	warnings  *mirror.Mirror[*corev1.Event, view.Key]
	nodes     *mirror.Mirror[*corev1.Node, string]
	classes   *mirror.Mirror[*storagev1.StorageClass, string]
	sources   *mirror.Mirror[*unstructured.Unstructured, string]
	// grants are indexed by namespace, and watched from the first call to awaitGrants.
	grants      *mirror.Mirror[*unstructured.Unstructured, string]
	awaitGrants func()
	// entries are the sources of the catalog. namespaces are watched from the first call to awaitNamespaces.
	entries         *mirror.Mirror[*unstructured.Unstructured, string]
	namespaces      *mirror.Mirror[*corev1.Namespace, string]
	awaitNamespaces func()

	watches sync.WaitGroup
}

// claimIndex finds claims by their population, by their source, or by the namespace from which they use the catalog.
type claimIndex struct {
	population view.Key
	source     types.NamespacedName
	tenant     string
}

func (e *Engine) makeCaches() {
	scope := &e.config.Scope
	e.claims = mirror.New(mirror.Config[*corev1.PersistentVolumeClaim, claimIndex]{
		Keep:  func(claim *corev1.PersistentVolumeClaim) bool { return scope.KeepsClaim(claim, e.Class) },
		Index: e.indexClaim, Changed: e.claimChanged, Deleted: departure(e, owned.Claims, scope.PrimeKeys),
	})
	e.volumes = mirror.New(mirror.Config[*corev1.PersistentVolume, view.Key]{
		Keep:  func(volume *corev1.PersistentVolume) bool { return scope.KeepsVolume(volume, e.cachedClaim) },
		Index: scope.VolumeKeys, Changed: wake(e, scope.VolumeKeys), Deleted: departure(e, owned.Volumes, scope.VolumeKeys),
	})
	e.pods = mirror.New(mirror.Config[*corev1.Pod, view.Key]{
		Keep: func(pod *corev1.Pod) bool { return len(scope.PodKeys(pod)) > 0 },
		Trim: e.trimPod, Index: scope.PodKeys, Changed: wake(e, scope.PodKeys), Deleted: departure(e, owned.Pods, scope.PodKeys),
	})
	e.jobs, e.templates = labelledCache(e, trimJob), labelledCache[*corev1.PodTemplate](e, nil)
	e.warnings = mirror.New(mirror.Config[*corev1.Event, view.Key]{
		Keep: e.keepsWarning, Trim: e.trimWarning, Index: scope.EventKeys, Changed: wake(e, scope.EventKeys),
	})
	e.nodes = mirror.New(mirror.Config[*corev1.Node, string]{Trim: trimNode, Changed: e.nodeChanged})
	// A class also says what becomes of volumes whose claims are gone.
	e.classes = mirror.New(mirror.Config[*storagev1.StorageClass, string]{Changed: func(_, _ *storagev1.StorageClass) { e.enqueueAll() }})
	e.sources = mirror.New(mirror.Config[*unstructured.Unstructured, string]{Trim: trimSource, Changed: e.sourceChanged})
	e.entries = mirror.New(mirror.Config[*unstructured.Unstructured, string]{Trim: trimSource, Changed: e.sourceChanged})
	e.namespaces = mirror.New(mirror.Config[*corev1.Namespace, string]{Trim: trimNamespace, Changed: e.namespaceChanged})
	e.grants = mirror.New(mirror.Config[*unstructured.Unstructured, string]{
		Index:   func(grant *unstructured.Unstructured) []string { return []string{grant.GetNamespace()} },
		Changed: func(_, _ *unstructured.Unstructured) { e.enqueueClaims() },
	})
}

// labelledCache returns the cache of a kind of temporary that is known by its label alone.
func labelledCache[T mirror.Object](e *Engine, trim func(T) T) *mirror.Mirror[T, view.Key] {
	keys := func(object T) []view.Key { return e.config.LabelKeys(object) }
	return mirror.New(mirror.Config[T, view.Key]{
		Keep: func(object T) bool { return len(keys(object)) > 0 }, Trim: trim, Index: keys, Changed: wake(e, keys),
	})
}

func (e *Engine) indexClaim(claim *corev1.PersistentVolumeClaim) []claimIndex {
	var index []claimIndex
	for _, key := range e.config.ClaimKeys(claim) {
		index = append(index, claimIndex{population: key})
	}
	if e.config.NamesEntry(claim) {
		index = append(index, claimIndex{source: types.NamespacedName{Name: claim.Spec.DataSourceRef.Name}}, claimIndex{tenant: e.userClaim(claim).Namespace})
	} else if e.config.Names(claim) {
		index = append(index, claimIndex{source: types.NamespacedName{Namespace: lifecycle.SourceNamespace(claim), Name: claim.Spec.DataSourceRef.Name}})
	}
	return index
}

func (e *Engine) cachedClaim(key view.Key) *corev1.PersistentVolumeClaim {
	for _, claim := range e.claims.ByKey(claimIndex{population: key}) {
		if claim.UID == key.UID {
			return claim
		}
	}
	return nil
}

// cached returns all that the caches hold of a population.
func (e *Engine) cached(key view.Key) view.Cached {
	cached := view.Cached{Claim: e.cachedClaim(key), Objects: map[cleanup.Key]metav1.Object{}, Warnings: e.warnings.ByKey(key)}
	for _, name := range []string{e.config.PrimePrefix + string(key.UID), state.StageName(key.UID)} {
		if temporary := e.claims.Get(key.Namespace, name); temporary != nil {
			add(cached, owned.Claims, temporary)
		}
	}
	add(cached, owned.Pods, e.pods.ByKey(key)...)
	add(cached, owned.Jobs, e.jobs.ByKey(key)...)
	add(cached, owned.Templates, e.templates.ByKey(key)...)
	add(cached, owned.Volumes, e.volumes.ByKey(key)...)
	return cached
}

func add[T metav1.Object](cached view.Cached, resource schema.GroupVersionResource, objects ...T) {
	for _, object := range objects {
		cached.Objects[cleanup.KeyOf(resource, object.GetNamespace(), object.GetName())] = object
	}
}

// cache puts what a request has returned into its cache, ahead of the watch.
func (e *Engine) cache(object metav1.Object) {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		e.claims.Observe(object)
	case *corev1.PersistentVolume:
		e.volumes.Observe(object)
	case *corev1.Pod:
		e.pods.Observe(object)
	case *batchv1.Job:
		e.jobs.Observe(object)
	case *corev1.PodTemplate:
		e.templates.Observe(object)
	}
}

// Class is part of [view.Cluster].
func (e *Engine) Class(name string) *storagev1.StorageClass { return e.classes.Get("", name) }

// Node is part of [view.Cluster].
func (e *Engine) Node(name string) *corev1.Node { return e.nodes.Get("", name) }

// Nodes is part of [view.Cluster].
func (e *Engine) Nodes() []*corev1.Node { return e.nodes.List() }

// SeesNodes is part of [view.Cluster].
func (e *Engine) SeesNodes() bool { return e.nodes.Available() }

// Abandoned is part of [view.Cluster].
func (e *Engine) Abandoned(prime types.UID) bool {
	_, abandoned := e.abandoned.Get(prime)
	return abandoned
}

// keepsWarning keeps the Events that say why a temporary is stuck. The scheduler's
// are left out, as the pod's own condition says the same and goes when it is mended.
func (e *Engine) keepsWarning(event *corev1.Event) bool {
	if !strings.Contains(event.Reason, "Failed") && event.Reason != "NetworkNotReady" || event.Reason == "FailedScheduling" {
		return false
	}
	keys := e.config.EventKeys(event)
	if pod := e.podOf(event); pod != nil {
		keys = e.config.PodKeys(pod)
	}
	return len(keys) > 0 && e.cachedClaim(keys[0]) != nil
}

// trimWarning gives an Event the label of its pod, as the name of a hook's pod does not tell its claim.
func (e *Engine) trimWarning(event *corev1.Event) *corev1.Event {
	if pod := e.podOf(event); pod != nil {
		event.Labels = map[string]string{e.config.Prefix.ClaimUID(): string(e.config.Labelled(pod))}
	}
	return event
}

func (e *Engine) podOf(event *corev1.Event) *corev1.Pod {
	if pod := e.pods.Get(event.InvolvedObject.Namespace, event.InvolvedObject.Name); pod != nil && pod.UID == event.InvolvedObject.UID {
		return pod
	}
	return nil
}

func (e *Engine) trimPod(pod *corev1.Pod) *corev1.Pod {
	spec := corev1.PodSpec{NodeName: pod.Spec.NodeName, SchedulingGates: pod.Spec.SchedulingGates}
	if len(pod.Spec.Containers) > 0 {
		spec.Containers = []corev1.Container{{Name: pod.Spec.Containers[0].Name}}
	}
	pod.Spec = spec
	maps.DeleteFunc(pod.Annotations, func(key, value string) bool {
		// A worker's annotations may carry a whole source.
		return len(value) > 1024 || !strings.HasPrefix(key, string(e.config.Prefix)+"/")
	})
	return pod
}

func trimJob(job *batchv1.Job) *batchv1.Job {
	job.Spec = batchv1.JobSpec{Suspend: job.Spec.Suspend}
	return job
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return trimmed
}

func trimSource(source *unstructured.Unstructured) *unstructured.Unstructured {
	unstructured.RemoveNestedField(source.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return source
}
