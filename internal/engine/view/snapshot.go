package view

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/mirror"
	"github.com/volprime/volprime/internal/state"
)

// Cached is what the watches hold of one population.
type Cached struct {
	// Claim is nil if no cache has it.
	Claim *corev1.PersistentVolumeClaim
	// Objects holds PVC', the pods, Jobs and PodTemplates, and the volumes.
	Objects map[cleanup.Key]metav1.Object
	// Warnings holds the Warning Events on those.
	Warnings []*corev1.Event
}

// Cluster is what is known beyond any one population.
type Cluster interface {
	// Class returns a StorageClass, or nil.
	Class(name string) *storagev1.StorageClass
	// Node returns a node, or nil.
	Node(name string) *corev1.Node
	Nodes() []*corev1.Node
	// SeesNodes says that we may watch nodes.
	SeesNodes() bool
	// Abandoned reports a PVC' that this process deleted before it had a volume.
	Abandoned(prime types.UID) bool
}

// Snapshot returns the part of a snapshot that describes the cluster, but for a
// source of the scope's kind. Read the caches first: a deletion reaches
// [View.SawDeleted] before the object leaves them, and must not be missed in both.
func (v *View) Snapshot(scope *Scope, key Key, cached Cached, cluster Cluster) lifecycle.Snapshot {
	s := lifecycle.Snapshot{
		Config: scope.Config, Method: scope.Method, ClaimLive: v.ClaimLive, Live: maps.Clone(v.Live), Inputs: maps.Clone(v.Inputs), SeesNodes: cluster.SeesNodes(),
		Observed: owned.Observed{UID: key.UID, Namespace: key.Namespace, Claim: v.claim(cached.Claim), Objects: v.objects(cached.Objects)},
		Warnings: latestWarnings(cached.Warnings), Classes: map[string]*storagev1.StorageClass{},
	}
	s.Departed = maps.Clone(v.Departed)
	addClass := func(name string) {
		if class := cluster.Class(name); class != nil {
			s.Classes[name] = class
		}
	}
	for _, volume := range Own(&s).Volumes() {
		addClass(volume.Spec.StorageClassName)
		if ref := volume.Spec.ClaimRef; ref != nil && cluster.Abandoned(ref.UID) {
			s.Abandoned = append(s.Abandoned, ref.UID)
		}
	}
	addNodes(&s, cluster)
	if s.Claim == nil {
		return s
	}
	if addClass(ptr.Deref(lifecycle.ClassName(s.Claim), "")); s.Delegates() {
		addClass(s.ClaimClass().Parameters[state.DelegateParameter])
	}
	s.Named, s.Served = scope.Names(s.Claim), scope.accepts(s.Claim, s.PrimeClass())
	// An object with the claim's label, in a namespace that is not that of its temporaries, must not start a second population.
	s.Excluded = scope.ClaimKey(s.Claim) != key || scope.Serves != nil && !scope.Serves(s.Claim.DeepCopy())
	if scope.NamesEntry(s.Claim) && s.Claim.Namespace != scope.Catalog {
		s.Method = lifecycle.ByCatalog
	}
	if source := s.DelegatedSource(); source != nil {
		s.Named, s.Method, s.Source = true, lifecycle.ByProvisioner, source
	}
	return s
}

// Own returns a snapshot's objects, with the means to address them.
func Own(s *lifecycle.Snapshot) owned.Set {
	return owned.Set{Identity: &s.Identity, Observed: &s.Observed}
}

// Prime returns the claim that has the name of PVC', or nil.
func Prime(s *lifecycle.Snapshot) *corev1.PersistentVolumeClaim {
	return owned.At[*corev1.PersistentVolumeClaim](&s.Observed, Own(s).PrimeKey())
}

// Volume returns the volume of PVC', or nil.
func Volume(s *lifecycle.Snapshot) *corev1.PersistentVolume {
	if prime := Prime(s); prime != nil {
		return Own(s).Volume(prime.Spec.VolumeName)
	}
	return nil
}

// SelectedNode returns the name of the node that PVC' is provisioned for, or "".
func SelectedNode(s *lifecycle.Snapshot) string {
	if prime := Prime(s); prime != nil {
		return prime.Annotations[state.SelectedNode]
	}
	return ""
}

// addNodes adds the nodes that the claim and its temporaries name, and finds out whether the volume is stranded.
func addNodes(s *lifecycle.Snapshot, cluster Cluster) {
	selected := SelectedNode(s)
	names, refused := []string{selected}, false
	if s.Claim != nil {
		names = append(names, s.Claim.Annotations[state.SelectedNode])
	}
	for _, seen := range s.Objects {
		if pod, ok := seen.Object.(*corev1.Pod); ok {
			names = append(names, pod.Spec.NodeName)
			// Only the scheduler's refusal gives a pod with no node a condition.
			refused = refused || pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0
		}
	}
	for _, name := range names {
		if node := cluster.Node(name); node != nil {
			s.Objects[owned.NodeKey(name)] = cleanup.Observation{Presence: cleanup.Present, Object: node}
		}
	}
	volume, missing := Volume(s), cluster.Node(selected) == nil
	if selected == "" || volume == nil || volume.Spec.NodeAffinity == nil || !s.SeesNodes || !missing && !refused {
		return
	}
	others := slices.DeleteFunc(cluster.Nodes(), func(node *corev1.Node) bool { return node.Name == selected })
	reachable := slices.ContainsFunc(others, func(node *corev1.Node) bool { return lifecycle.Reaches(node, volume) })
	s.Stranded = map[string]bool{volume.Name: !reachable && (missing || len(others) > 0)}
}

func latestWarnings(events []*corev1.Event) map[types.UID]string {
	if len(events) == 0 {
		return nil
	}
	warnings, versions := map[types.UID]string{}, map[types.UID]string{}
	for _, event := range events {
		if uid := event.InvolvedObject.UID; versions[uid] == "" || mirror.Newer(event.ResourceVersion, versions[uid]) {
			warnings[uid], versions[uid] = event.Reason+": "+event.Message, event.ResourceVersion
		}
	}
	return warnings
}
