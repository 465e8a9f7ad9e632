package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/mirror"
)

// fillCaches starts the watches, and reports whether the caches were filled before ctx ended.
func (e *Engine) fillCaches(ctx context.Context) bool {
	type runner interface {
		Run(ctx context.Context, source mirror.Source)
		Synced() <-chan struct{}
	}
	start := func(m runner, source mirror.Source) runner {
		e.watches.Go(func() { m.Run(ctx, source) })
		return m
	}
	synced := func(started ...runner) bool {
		for _, m := range started {
			select {
			case <-m.Synced():
			case <-ctx.Done():
				return false
			}
		}
		return true
	}
	onDemand := func(m runner, source mirror.Source) func() {
		return sync.OnceFunc(func() {
			select {
			case <-start(m, source).Synced():
			case <-e.world.Clock.After(e.config.Timeout): // No cleanup may depend on them.
			case <-ctx.Done():
			}
		})
	}
	e.awaitGrants = onDemand(e.grants, mirror.From(e.world.Dynamic.Resource(referenceGrants), mirror.Source{Name: "referencegrants"}))
	e.awaitNamespaces = onDemand(e.namespaces, mirror.From(e.world.Client.CoreV1().Namespaces(), mirror.Source{Name: "namespaces"}))

	core, namespace, label := e.world.Client.CoreV1(), e.config.Namespace, e.config.Prefix.ClaimUID()
	podLabel := label
	if e.config.FixedNamespace {
		podLabel = "" // lib-volume-populator's workers have none
	}
	// What is kept of a kind depends on those before it.
	return synced(start(e.classes, mirror.From(e.world.Client.StorageV1().StorageClasses(), mirror.Source{Name: "storageclasses"}))) &&
		synced(start(e.claims, mirror.From(core.PersistentVolumeClaims(""), mirror.Source{Name: "persistentvolumeclaims"}))) &&
		synced(
			start(e.volumes, mirror.From(core.PersistentVolumes(), mirror.Source{Name: "persistentvolumes"})),
			start(e.sources, mirror.From(e.world.Dynamic.Resource(e.config.Sources), mirror.Source{Name: e.config.Sources.Resource})),
			start(e.pods, mirror.From(core.Pods(namespace), mirror.Source{Name: "pods", LabelSelector: podLabel, Optional: e.config.Method.Calls()})),
			start(e.jobs, mirror.From(e.world.Client.BatchV1().Jobs(namespace), mirror.Source{Name: "jobs", LabelSelector: label, Optional: true})),
			start(e.templates, mirror.From(core.PodTemplates(namespace), mirror.Source{Name: "podtemplates", LabelSelector: label, Optional: true})),
			start(e.nodes, mirror.From(core.Nodes(), mirror.Source{Name: "nodes", Optional: true})),
		) &&
		(e.config.Catalog == "" || synced(start(e.entries, mirror.From(e.world.Dynamic.Resource(e.config.Entries), mirror.Source{Name: e.config.Entries.Resource, Optional: true})))) &&
		// Warnings only add words to a wait, so nothing waits for them.
		start(e.warnings, mirror.From(core.Events(namespace), mirror.Source{Name: "events", FieldSelector: "type=Warning", Optional: true})) != nil
}

// wake returns a handler that queues the claims which an object has to do with.
func wake[T mirror.Object](e *Engine, keys func(T) []view.Key) func(before, after T) {
	return func(before, after T) {
		var none T
		for _, object := range []T{before, after} {
			if object != none {
				e.enqueueEach(keys(object))
			}
		}
	}
}

// departure returns a handler that keeps a deleted object's last state for its claim.
func departure[T mirror.Object](e *Engine, resource schema.GroupVersionResource, keys func(T) []view.Key) func(T) {
	return func(object T) {
		for _, key := range keys(object) {
			if e.working.Load() {
				at := cleanup.KeyOf(resource, object.GetNamespace(), object.GetName())
				e.claimLogger(e.logger, key).V(4).Info("Saw that an object is gone", "object", at.String(), "uid", object.GetUID())
				e.tasks.get(key).look(func(v *view.View) { v.SawDeleted(at, object) })
			}
		}
	}
}

func (e *Engine) enqueue(key view.Key) {
	if e.working.Load() {
		e.queue.Add(key)
	}
}

func (e *Engine) enqueueEach(keys []view.Key) {
	for _, key := range keys {
		e.enqueue(key)
	}
}

func (e *Engine) enqueueClaims() {
	if !e.working.Load() {
		return
	}
	claims := e.claims.List()
	slices.SortFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	for _, claim := range claims {
		e.enqueueEach(e.config.ClaimKeys(claim))
	}
}

// enqueueAll also finds the orphans, whose claims went while nobody was working.
func (e *Engine) enqueueAll() {
	e.enqueueClaims()
	for _, volume := range e.volumes.List() {
		e.enqueueEach(e.config.VolumeKeys(volume))
	}
	for _, pod := range e.pods.List() {
		e.enqueueEach(e.config.PodKeys(pod))
	}
	for _, job := range e.jobs.List() {
		e.enqueueEach(e.config.LabelKeys(job))
	}
	for _, template := range e.templates.List() {
		e.enqueueEach(e.config.LabelKeys(template))
	}
}

func (e *Engine) claimChanged(before, after *corev1.PersistentVolumeClaim) {
	wake(e, e.config.ClaimKeys)(before, after)
	if before != nil && (after == nil || after.UID != before.UID) {
		e.forgetRelated(e.config.ClaimKey(before))
	}
}

// forgetRelated drops what was kept only because its claim was.
func (e *Engine) forgetRelated(key view.Key) {
	e.volumes.Reconsider(key)
	e.warnings.Reconsider(key)
}

func (e *Engine) sourceChanged(before, after *unstructured.Unstructured) {
	source := cmp.Or(after, before)
	for _, claim := range e.claims.ByKey(claimIndex{source: types.NamespacedName{Namespace: source.GetNamespace(), Name: source.GetName()}}) {
		e.enqueue(e.config.ClaimKey(claim))
	}
}

func (e *Engine) nodeChanged(before, after *corev1.Node) {
	if before != nil && (after == nil || !slices.Equal(before.Status.Conditions, after.Status.Conditions)) {
		e.enqueueClaims()
	}
}
