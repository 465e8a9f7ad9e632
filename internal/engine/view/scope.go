package view

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// Key identifies a population by its claim's UID, which temporaries carry even
// when the claim is gone, and by where they live: an object in one namespace can
// never pass for a temporary of another.
type Key struct {
	Namespace string
	UID       types.UID
}

// Scope says which objects concern a populator, and to which population each belongs.
type Scope struct {
	lifecycle.Config
	// Kind is that of the sources.
	Kind schema.GroupKind
	// Namespace is that of all temporaries, if there is one.
	Namespace string
	// Method is how a claim that names a source of Kind is filled.
	Method lifecycle.Method
	// Serves, if set, limits the populator to the claims that it accepts.
	Serves func(*corev1.PersistentVolumeClaim) bool
}

// KeyOf returns the key of a claim in the given namespace.
func (s *Scope) KeyOf(namespace string, claim types.UID) Key {
	return Key{Namespace: cmp.Or(s.Namespace, namespace), UID: claim}
}

// ClaimKey returns the key of a claim.
func (s *Scope) ClaimKey(claim *corev1.PersistentVolumeClaim) Key {
	if s.NamesEntry(claim) {
		return Key{Namespace: s.Catalog, UID: claim.UID}
	}
	return s.KeyOf(claim.Namespace, claim.UID)
}

// boundKey returns the key of the claim that a volume is bound to.
func (s *Scope) boundKey(volume *corev1.PersistentVolume) Key {
	ref := volume.Spec.ClaimRef
	if s.fromCatalog(volume) {
		return Key{Namespace: s.Catalog, UID: ref.UID}
	}
	return s.KeyOf(ref.Namespace, ref.UID)
}

func (s *Scope) fromCatalog(volume *corev1.PersistentVolume) bool {
	return s.Catalog != "" && strings.HasPrefix(volume.Annotations[s.Prefix.PopulatedFrom()], state.CatalogKind+"/")
}

// keys returns the key of a temporary in the given namespace, if it can be one.
func (s *Scope) keys(namespace string, claim types.UID) []Key {
	if key := s.KeyOf(namespace, claim); claim != "" && key.Namespace == namespace {
		return []Key{key}
	}
	return nil
}

// Names reports whether a claim's dataSourceRef names our kind.
func (s *Scope) Names(claim *corev1.PersistentVolumeClaim) bool {
	ref := claim.Spec.DataSourceRef
	return ref != nil && ref.Kind == s.Kind.Kind && ptr.Deref(ref.APIGroup, "") == s.Kind.Group || s.NamesEntry(claim)
}

// NamesEntry reports whether it names an entry of the catalog.
func (s *Scope) NamesEntry(claim *corev1.PersistentVolumeClaim) bool {
	ref := claim.Spec.DataSourceRef
	return s.Catalog != "" && ref != nil && ref.Kind == state.CatalogKind && ptr.Deref(ref.APIGroup, "") == s.Kind.Group
}

// Begun reports a claim that carries our finalizer or state.
func (s *Scope) Begun(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Finalizers, s.Prefix.Finalizer()) || metav1.HasAnnotation(claim.ObjectMeta, s.Prefix.State())
}

// Labelled returns the UID of the claim that an object's label names, or "".
func (s *Scope) Labelled(object metav1.Object) types.UID {
	return types.UID(object.GetLabels()[s.Prefix.ClaimUID()])
}

// LabelKeys returns the population that an object's label names, if any.
func (s *Scope) LabelKeys(object metav1.Object) []Key {
	return s.keys(object.GetNamespace(), s.Labelled(object))
}

// PodKeys is LabelKeys for a pod, which has no label if lib-volume-populator made it.
func (s *Scope) PodKeys(pod *corev1.Pod) []Key {
	if s.Labelled(pod) == "" && s.FixedNamespace {
		return s.keys(pod.Namespace, state.ClaimOfWorker(pod.Name))
	}
	return s.LabelKeys(pod)
}

// PrimeKeys returns the population whose PVC', or stage, has a claim's name, if any.
func (s *Scope) PrimeKeys(claim *corev1.PersistentVolumeClaim) []Key {
	if uid := state.ClaimOfStage(claim.Name); uid != "" && s.Catalog != "" {
		return s.keys(claim.Namespace, uid)
	}
	return s.keys(claim.Namespace, state.ClaimOfPrime(s.PrimePrefix, claim.Name))
}

// ClaimKeys returns the populations that a claim belongs to, as PVC' or as the user's.
func (s *Scope) ClaimKeys(claim *corev1.PersistentVolumeClaim) []Key {
	keys := s.PrimeKeys(claim)
	if len(keys) == 0 || s.Begun(claim) || s.Names(claim) {
		keys = append(keys, s.ClaimKey(claim))
	}
	return keys
}

// VolumeKeys returns the populations that a volume may belong to.
func (s *Scope) VolumeKeys(volume *corev1.PersistentVolume) []Key {
	keys := s.ownKeys(volume)
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID != "" && (state.ClaimOfPrime(s.PrimePrefix, ref.Name) == "" || s.fromCatalog(volume)) {
		keys = append(keys, s.boundKey(volume))
	}
	return slices.Compact(keys)
}

// ownKeys returns the keys that a volume has by its own annotations, or by being bound to a PVC'.
func (s *Scope) ownKeys(volume *corev1.PersistentVolume) []Key {
	var keys []Key
	if ref := volume.Spec.ClaimRef; ref != nil {
		keys = s.keys(ref.Namespace, state.ClaimOfPrime(s.PrimePrefix, ref.Name))
	}
	if mark := s.Prefix.MarkOf(volume); mark != nil {
		keys = append(keys, s.KeyOf(cmp.Or(mark.Home, mark.Namespace), mark.Claim))
	}
	if hold := s.Prefix.HoldOf(volume); hold != nil {
		keys = append(keys, s.KeyOf(cmp.Or(hold.Home, hold.Namespace), hold.Claim))
	}
	return keys
}

// EventKeys returns the population whose temporary an Event is about, if any.
func (s *Scope) EventKeys(event *corev1.Event) []Key {
	object := event.InvolvedObject
	return s.keys(object.Namespace, cmp.Or(state.ClaimOfPrime(s.PrimePrefix, object.Name),
		state.ClaimOfWorker(object.Name), state.ClaimOfPlaceholder(object.Name), state.ClaimOfHookJob(object.Name), s.Labelled(event)))
}

// KeepsClaim reports a PVC', or a claim that may need something of us. No other is cached.
func (s *Scope) KeepsClaim(claim *corev1.PersistentVolumeClaim, classes func(name string) *storagev1.StorageClass) bool {
	unbound := claim.Spec.VolumeName == ""
	if len(s.PrimeKeys(claim)) > 0 || s.Begun(claim) || unbound && s.Names(claim) {
		return true
	}
	if condition := announce.ConditionOf(s.Prefix, claim); condition != nil && (!unbound || !announce.Final(state.Reason(condition.Reason))) {
		return !announce.Final(state.Reason(condition.Reason))
	}
	if s.Names(claim) {
		// It may have been bound empty.
		return metav1.HasAnnotation(claim.ObjectMeta, state.BoundByController)
	}
	if !unbound {
		return false
	}
	class := classes(ptr.Deref(lifecycle.ClassName(claim), ""))
	return class != nil && class.Provisioner == s.Prefix.Delegate() || claim.Annotations[state.StorageProvisioner] == s.Prefix.Delegate()
}

// KeepsVolume reports a volume of ours, or of a claim that is cached.
func (s *Scope) KeepsVolume(volume *corev1.PersistentVolume, claims func(Key) *corev1.PersistentVolumeClaim) bool {
	return len(s.ownKeys(volume)) > 0 || volume.Spec.ClaimRef != nil && claims(s.boundKey(volume)) != nil
}

// accepts reports whether a claim that has no owner yet may become ours. class is that of its PVC', or nil.
func (s *Scope) accepts(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) bool {
	// Kubernetes notes the CSI driver on the claim, also for a migrated in-tree class.
	noted := claim.Annotations[state.StorageProvisioner]
	return s.Owner == "" || noted == s.Owner || class != nil && class.Provisioner == s.Owner || class == nil && noted == "" && s.Begun(claim)
}
