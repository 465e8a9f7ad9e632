// Package owned says whose an object or a volume is. It only answers questions
// about what was observed, and never decides what to do.
package owned

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/state"
)

// The resources that a population knows by their Go types.
var (
	Claims    = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	Volumes   = corev1.SchemeGroupVersion.WithResource("persistentvolumes")
	Pods      = corev1.SchemeGroupVersion.WithResource("pods")
	Templates = corev1.SchemeGroupVersion.WithResource("podtemplates")
	Nodes     = corev1.SchemeGroupVersion.WithResource("nodes")
	Jobs      = batchv1.SchemeGroupVersion.WithResource("jobs")
)

// VolumeKey returns the address of a volume.
func VolumeKey(name string) cleanup.Key { return cleanup.KeyOf(Volumes, "", name) }

// NodeKey returns the address of a node.
func NodeKey(name string) cleanup.Key { return cleanup.KeyOf(Nodes, "", name) }

// Identity is what tells one populator's objects from another's.
type Identity struct {
	Prefix      state.Prefix
	PrimePrefix string
	// SharedNames says that other populators name their PVC' as we do.
	SharedNames bool
	// FixedNamespace says that temporaries live in a namespace that users cannot write to.
	FixedNamespace bool
	// Catalog is the namespace in which claims of a cluster-scoped source have their temporaries. Only the ready-made populator has one.
	Catalog string
	// Owner is the provisioner whose claims alone are served, if any.
	Owner string
}

// Observed is what was seen of one claim and the objects around it.
type Observed struct {
	// UID is the claim's.
	UID types.UID
	// Namespace is where the claim's temporaries live.
	Namespace string
	// Claim is nil if it is gone or not in the cache.
	Claim *corev1.PersistentVolumeClaim
	// Named says that the claim's dataSourceRef names our kind.
	Named bool
	// Objects holds, by their types, every claim, pod, Job, PodTemplate and volume
	// that has to do with this claim, ours or not; the nodes that they name; and
	// whatever else was read in this pass.
	Objects map[cleanup.Key]cleanup.Observation
	// Departed holds the last state of each object that a watch saw deleted, until
	// something is created under its name.
	Departed map[cleanup.Key]metav1.Object
	// Abandoned holds the UIDs of the PVC's that this process deleted before they
	// had a volume. It need only have those that a volume in Objects refers to.
	Abandoned []types.UID
	// Started is when this process began to watch.
	Started time.Time
}

// Set is the objects of one population, with the means to tell which are its own.
type Set struct {
	*Identity
	*Observed
	// PrimeUID is that of the PVC' which the claim's state records, if any.
	PrimeUID types.UID
}

// PrimeKey returns the address of PVC'.
func (s Set) PrimeKey() cleanup.Key {
	return cleanup.KeyOf(Claims, s.Namespace, s.PrimePrefix+string(s.UID))
}

// StageKey returns the address of the stage.
func (s Set) StageKey() cleanup.Key {
	return cleanup.KeyOf(Claims, s.Namespace, state.StageName(s.UID))
}

// InCatalog reports temporaries that live in the catalog namespace, where tenants cannot write.
func (s Set) InCatalog() bool { return s.Catalog != "" && s.Namespace == s.Catalog }

// PodKey returns the address of a pod beside the other temporaries.
func (s Set) PodKey(name string) cleanup.Key { return cleanup.KeyOf(Pods, s.Namespace, name) }

// PlaceholderKey returns the address of the placeholder pod.
func (s Set) PlaceholderKey() cleanup.Key { return s.PodKey(state.PlaceholderName(s.UID)) }

// Label returns the label that every temporary of the claim has.
func (s Set) Label() map[string]string {
	return map[string]string{s.Prefix.ClaimUID(): string(s.UID)}
}

// Lookup returns what is known of an object. A deletion that a watch saw counts
// as absence only if no later object can have the name.
func (s Set) Lookup(key cleanup.Key) cleanup.Observation {
	seen, last := s.Objects[key], s.Departed[key]
	if seen.Presence != cleanup.Unknown || last == nil {
		return seen
	}
	gone := false
	switch key.GroupVersionResource() {
	case Volumes:
		gone = true
	case Claims:
		gone = last.GetUID() == s.PrimeUID
	case Pods:
		// A watch also reports a pod that lost its label as deleted.
		gone = last.GetDeletionTimestamp() != nil && state.ClaimOfWorker(key.Name) == s.UID
	}
	if gone {
		seen.Presence = cleanup.Gone
	}
	return seen
}

// Known reports whether an object is known to be present or gone. A cache miss shows neither.
func (s Set) Known(key cleanup.Key) bool { return s.Lookup(key).Presence != cleanup.Unknown }

// At returns the object at key, ours or not, or nil.
func At[T metav1.Object](observed *Observed, key cleanup.Key) T {
	object, _ := observed.Objects[key].Object.(T)
	return object
}

// all returns every object of a resource that is present, in the order of their names.
func all[T metav1.Object](s Set, resource schema.GroupVersionResource) []T {
	var objects []T
	for key, seen := range s.Objects {
		if object, ok := seen.Object.(T); ok && key.GroupVersionResource() == resource {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects
}

// Ours reports whether an object that has a temporary's name is one.
func (s Set) Ours(object metav1.Object) bool {
	label := object.GetLabels()[s.Prefix.ClaimUID()]
	annotations := object.GetAnnotations()
	switch {
	case object.GetNamespace() != s.Namespace:
		return false
	case s.Inherited(object):
		return s.oursByName(object)
	case label != string(s.UID) || annotations[s.Prefix.Owner()] != s.Owner:
		return false
	case s.FixedNamespace || s.Claim == nil || object.GetUID() == s.PrimeUID:
		return true
	}
	// A temporary need not have an owner reference, and orphan deletion strips it.
	return annotations[s.Prefix.Claim()] == s.Claim.Namespace+"/"+s.Claim.Name || s.OwnedByClaim(object)
}

// OwnedByClaim reports an object that the garbage collector would delete with the claim.
func (s Set) OwnedByClaim(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == s.UID })
}

// BegunByAnother reports whether another controller with our prefix has made a PVC' for the claim.
func (s Set) BegunByAnother() bool {
	prime := At[*corev1.PersistentVolumeClaim](s.Observed, s.PrimeKey())
	return prime != nil && prime.Labels[s.Prefix.ClaimUID()] == string(s.UID) && prime.Annotations[s.Prefix.Owner()] != s.Owner
}

// Prime returns PVC' if it is present and ours.
func (s Set) Prime() *corev1.PersistentVolumeClaim { return s.claim(s.PrimeKey()) }

// Stage returns the stage if it is present and ours.
func (s Set) Stage() *corev1.PersistentVolumeClaim { return s.claim(s.StageKey()) }

func (s Set) claim(key cleanup.Key) *corev1.PersistentVolumeClaim {
	if claim := At[*corev1.PersistentVolumeClaim](s.Observed, key); claim != nil && s.Ours(claim) {
		return claim
	}
	return nil
}

// Pod returns the pod at key if it is present and ours.
func (s Set) Pod(key cleanup.Key) *corev1.Pod {
	if pod := At[*corev1.Pod](s.Observed, key); pod != nil && s.Ours(pod) {
		return pod
	}
	return nil
}

// Workers returns our pods that have a worker's name.
func (s Set) Workers() []*corev1.Pod {
	return s.pods(func(pod *corev1.Pod) bool { return state.ClaimOfWorker(pod.Name) == s.UID })
}

// Senders returns our pods that have a sender's name.
func (s Set) Senders() []*corev1.Pod {
	return s.pods(func(pod *corev1.Pod) bool { return state.ClaimOfSender(pod.Name) == s.UID })
}

// HookPods returns the pods of our hooks' Jobs.
func (s Set) HookPods() []*corev1.Pod {
	return s.pods(func(pod *corev1.Pod) bool { return state.ClaimOfHookJob(JobOf(pod)) == s.UID })
}

func (s Set) pods(named func(*corev1.Pod) bool) []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](s, Pods), func(pod *corev1.Pod) bool { return !named(pod) || !s.Ours(pod) })
}

// JobOf returns the name of a pod's Job, or "".
func JobOf(pod *corev1.Pod) string { return pod.Labels[batchv1.JobNameLabel] }

// HookJobs returns our hooks' Jobs.
func (s Set) HookJobs() []*batchv1.Job { return hookObjects[*batchv1.Job](s, Jobs) }

// HookTemplates returns the PodTemplates in which our hooks wait.
func (s Set) HookTemplates() []*corev1.PodTemplate {
	return hookObjects[*corev1.PodTemplate](s, Templates)
}

func hookObjects[T metav1.Object](s Set, resource schema.GroupVersionResource) []T {
	return slices.DeleteFunc(all[T](s, resource), func(object T) bool {
		return state.ClaimOfHookJob(object.GetName()) != s.UID || !s.Ours(object)
	})
}

// KeysOf returns the addresses of objects of one resource.
func KeysOf[T metav1.Object](resource schema.GroupVersionResource, objects []T) []cleanup.Key {
	var keys []cleanup.Key
	for _, object := range objects {
		keys = append(keys, cleanup.KeyOf(resource, object.GetNamespace(), object.GetName()))
	}
	return keys
}

// Targets returns those of keys that may hold a temporary, each once. One that
// is unknown stays in, so that it is read.
func (s Set) Targets(keys ...cleanup.Key) []cleanup.Target {
	var targets []cleanup.Target
	for i, key := range keys {
		switch seen := s.Lookup(key); {
		case slices.Contains(keys[:i], key):
		case seen.Presence == cleanup.Unknown:
			targets = append(targets, cleanup.Target{Key: key})
		case seen.Presence == cleanup.Present && s.Ours(seen.Object):
			targets = append(targets, cleanup.Target{Key: key, UID: seen.Object.GetUID()})
		}
	}
	return targets
}
