package sourcecache

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/mirror"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

type sourceMirror = mirror.Mirror[*unstructured.Unstructured, types.UID]

// watches holds the controller's caches. Sources, pods and snapshots are indexed by the source's UID, and claims by its address.
type watches struct {
	sources, entries, snapshots *sourceMirror

	claims  *mirror.Mirror[*corev1.PersistentVolumeClaim, types.NamespacedName]
	volumes *mirror.Mirror[*corev1.PersistentVolume, string]
	pods    *mirror.Mirror[*corev1.Pod, types.UID]
	classes *mirror.Mirror[*storagev1.StorageClass, string]
	nodes   *mirror.Mirror[*corev1.Node, string]

	// awaitMirrors starts all but the sources' and the snapshots', and watchSnapshots starts that, which needs its CRD.
	awaitMirrors, watchSnapshots func()
	running                      sync.WaitGroup
}

func resourceOf(key types.NamespacedName) schema.GroupVersionResource {
	if key.Namespace == "" {
		return v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ClusterResource)
	}
	return v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.Resource)
}

func (w *watches) sourcesOf(key types.NamespacedName) *sourceMirror {
	if key.Namespace == "" {
		return w.entries
	}
	return w.sources
}

func addressOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (c *Controller) makeMirrors() {
	sources := mirror.Config[*unstructured.Unstructured, types.UID]{
		Keep:    needsController,
		Index:   func(source *unstructured.Unstructured) []types.UID { return []types.UID{source.GetUID()} },
		Changed: func(before, after *unstructured.Unstructured) { c.queue.Add(addressOf(cmp.Or(after, before))) },
	}
	c.sources, c.entries = mirror.New(sources), mirror.New(sources)
	c.snapshots, c.pods = labelled[*unstructured.Unstructured](c), labelled[*corev1.Pod](c)
	c.claims = mirror.New(mirror.Config[*corev1.PersistentVolumeClaim, types.NamespacedName]{
		Keep: func(claim *corev1.PersistentVolumeClaim) bool {
			return len(c.sourceOf(claim)) > 0 && (claim.Spec.VolumeName == "" || volumesource.IsGolden(claim))
		},
		Index: c.sourceOf, Changed: c.claimChanged,
	})
	c.volumes = mirror.New(mirror.Config[*corev1.PersistentVolume, string]{
		Keep: func(volume *corev1.PersistentVolume) bool {
			return volume.Spec.ClaimRef != nil && strings.HasPrefix(volume.Spec.ClaimRef.Name, state.GoldenPrefix)
		},
		Changed: func(before, after *corev1.PersistentVolume) {
			ref := cmp.Or(before, after).Spec.ClaimRef
			if claim := c.claims.Get(ref.Namespace, ref.Name); claim != nil {
				c.claimChanged(nil, claim)
			}
		},
	})
	c.classes = mirror.New(mirror.Config[*storagev1.StorageClass, string]{Changed: func(_, _ *storagev1.StorageClass) { c.enqueueAll() }})
	c.nodes = mirror.New(mirror.Config[*corev1.Node, string]{Trim: trimNode, Changed: func(before, after *corev1.Node) {
		if before != nil && (after == nil || lifecycle.NodeUnready(before) != lifecycle.NodeUnready(after)) {
			c.enqueueAll()
		}
	}})
}

// needsController reports a source that asks for something, or has had it.
func needsController(source *unstructured.Unstructured) bool {
	spec, _ := source.Object["spec"].(map[string]any)
	status, _ := source.Object["status"].(map[string]any)
	annotations := source.GetAnnotations()
	return spec["cache"] != nil || spec["refresh"] != nil || len(status) > 0 || slices.Contains(source.GetFinalizers(), Finalizer) ||
		annotations[v1alpha1.RefreshAnnotation] != "" || annotations[v1alpha1.InspectAnnotation] != ""
}

func labelled[T mirror.Object](c *Controller) *mirror.Mirror[T, types.UID] {
	return mirror.New(mirror.Config[T, types.UID]{
		Index: func(object T) []types.UID { return []types.UID{labelOf(object)} },
		Changed: func(before, after T) {
			uid := labelOf(cmp.Or(after, before))
			for _, source := range slices.Concat(c.sources.ByKey(uid), c.entries.ByKey(uid)) {
				c.queue.Add(addressOf(source))
			}
		},
	})
}

func labelOf(object metav1.Object) types.UID {
	return types.UID(object.GetLabels()[volumesource.SourceLabel])
}

// sourceOf returns the address of the source that a claim names, if its cache is in the claim's namespace.
// A tenant's claim has none: what it needs is asked for by its temporary claim, which it cannot forge.
func (c *Controller) sourceOf(claim *corev1.PersistentVolumeClaim) []types.NamespacedName {
	switch ref := claim.Spec.DataSourceRef; {
	case ref == nil || ptr.Deref(ref.APIGroup, "") != v1alpha1.GroupName:
	case ref.Kind == v1alpha1.ClusterKind && claim.Namespace == c.worker.Catalog:
		return []types.NamespacedName{{Name: ref.Name}}
	case ref.Kind == v1alpha1.Kind && lifecycle.SourceNamespace(claim) == claim.Namespace:
		return []types.NamespacedName{{Namespace: claim.Namespace, Name: ref.Name}}
	}
	return nil
}

func (c *Controller) claimChanged(before, after *corev1.PersistentVolumeClaim) {
	claim := cmp.Or(after, before)
	for _, key := range c.sourceOf(claim) {
		if c.sourcesOf(key).Get(key.Namespace, key.Name) == nil {
			continue
		}
		// A clone may be over before the source's turn comes.
		if made := lifecycle.StateOf(prefix, claim).Work.Copy; made != nil {
			c.remember(key, func(m *memory) { m.used[made.Golden] = time.Now() })
		}
		c.queue.Add(key)
	}
}

func (c *Controller) enqueueAll() {
	for _, source := range slices.Concat(c.sources.List(), c.entries.List()) {
		c.queue.Add(addressOf(source))
	}
}

// trimNode leaves a node its labels and taints, and Ready as its only condition.
func trimNode(node *corev1.Node) *corev1.Node {
	conditions := slices.DeleteFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool { return condition.Type != corev1.NodeReady })
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Conditions: slices.Clone(conditions)},
	}
}

// watch starts the watches of sources, and prepares the others.
func (c *Controller) watch(ctx context.Context) {
	type runner interface {
		Run(ctx context.Context, source mirror.Source)
		Synced() <-chan struct{}
	}
	start := func(m runner, source mirror.Source) runner {
		c.running.Go(func() { m.Run(ctx, source) })
		return m
	}
	core := c.client.CoreV1()
	c.awaitMirrors = sync.OnceFunc(func() {
		for _, m := range []runner{
			start(c.claims, mirror.From(core.PersistentVolumeClaims(""), mirror.Source{Name: "persistentvolumeclaims"})),
			start(c.volumes, mirror.From(core.PersistentVolumes(), mirror.Source{Name: "persistentvolumes"})),
			start(c.pods, mirror.From(core.Pods(""), mirror.Source{Name: "pods", LabelSelector: volumesource.SourceLabel})),
			start(c.classes, mirror.From(c.client.StorageV1().StorageClasses(), mirror.Source{Name: "storageclasses"})),
			start(c.nodes, mirror.From(core.Nodes(), mirror.Source{Name: "nodes", Optional: true})),
		} {
			select {
			case <-m.Synced():
			case <-ctx.Done():
			}
		}
	})
	c.watchSnapshots = sync.OnceFunc(func() {
		start(c.snapshots, mirror.From(c.dynamic.Resource(snapshotResource), mirror.Source{Name: snapshotResource.Resource, LabelSelector: volumesource.SourceLabel}))
	})
	for _, key := range []types.NamespacedName{{}, {Namespace: metav1.NamespaceDefault}} {
		resource := resourceOf(key)
		start(c.sourcesOf(key), mirror.From(c.dynamic.Resource(resource), mirror.Source{Name: resource.Resource, Optional: key.Namespace == ""}))
	}
}
