// Package reporter tells of the claims that package emptyclaim finds, by an Event and a gauge.
package reporter

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/emptyclaim"
	"github.com/volprime/volprime/internal/mirror"
)

// Reason is that of the Warning Event on a claim.
const Reason = "SourceIgnored"

const (
	// A doubtful claim is taken to be ours if its namespace had a source, or was served by the catalog, by this long after it was made.
	sourceDelay    = time.Hour
	requestTimeout = 15 * time.Second

	// The mirror drops managedFields, so what was found in them is kept under these annotations of its copy.
	mistakeKey, doubtfulKey = "mistake", "doubtful"
)

var gauge = prometheus.NewDesc("volprime_ignored_source_claims", "Claims that ask for a source in a way that no populator sees.", []string{"cause"}, nil)

// Reporter gives each mistaken claim one Warning Event, and is the [prometheus.Collector] that counts them.
// Other claims cost it no request and no memory.
type Reporter struct {
	client   kubernetes.Interface
	metadata metadata.Interface
	dynamic  dynamic.Interface
	// claims and sources are indexed by namespace.
	claims  *mirror.Mirror[*corev1.PersistentVolumeClaim, string]
	sources *mirror.Mirror[*metav1.PartialObjectMetadata, string]
	// entries are the ClusterVolumeSources. Like sources and namespaces, they are watched only once a claim is in doubt.
	entries    *mirror.Mirror[*unstructured.Unstructured, string]
	namespaces *mirror.Mirror[*metav1.PartialObjectMetadata, string]
	queue      workqueue.TypedRateLimitingInterface[types.NamespacedName]
	// told holds the UIDs of the claims that have had their Event.
	told    sync.Map
	running atomic.Bool
}

// New returns a reporter, and makes no request.
func New(config *rest.Config) (*Reporter, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	// A client-wide timeout would cut every watch.
	config.Timeout = 0
	if config.QPS == 0 {
		config.QPS = -1
	}
	r := &Reporter{queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](time.Second, 10*time.Minute))}
	var err error
	if r.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	if r.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	if r.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	r.claims = mirror.New(mirror.Config[*corev1.PersistentVolumeClaim, string]{
		Keep: noteMistake, Trim: trimClaim, Index: namespaceOf[*corev1.PersistentVolumeClaim], Changed: r.claimChanged,
	})
	r.sources = mirror.New(mirror.Config[*metav1.PartialObjectMetadata, string]{
		Trim: func(source *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
			return &metav1.PartialObjectMetadata{ObjectMeta: identity(source.ObjectMeta)}
		},
		Index: namespaceOf[*metav1.PartialObjectMetadata], Changed: r.sourceChanged,
	})
	r.entries = mirror.New(mirror.Config[*unstructured.Unstructured, string]{Keep: noteSelector, Trim: trimEntry, Changed: r.entryChanged})
	r.namespaces = mirror.New(mirror.Config[*metav1.PartialObjectMetadata, string]{Keep: noteLabels, Trim: trimNamespace, Changed: r.namespaceChanged})
	return r, nil
}

// Run reports until ctx ends. It can be called once.
func (r *Reporter) Run(ctx context.Context) {
	r.running.Store(true)
	defer r.running.Store(false)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() {
		r.claims.Run(ctx, mirror.From(r.client.CoreV1().PersistentVolumeClaims(""), mirror.Source{Name: "persistentvolumeclaims"}))
	})
	watchSources := sync.OnceFunc(func() {
		sources := r.metadata.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.Resource))
		watches.Go(func() { r.sources.Run(ctx, mirror.From(sources, mirror.Source{Name: v1alpha1.Resource})) })
		entries := r.dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ClusterResource))
		watches.Go(func() {
			r.entries.Run(ctx, mirror.From(entries, mirror.Source{Name: v1alpha1.ClusterResource, Optional: true}))
		})
	})
	watchNamespaces := sync.OnceFunc(func() {
		namespaces := r.metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
		watches.Go(func() { r.namespaces.Run(ctx, mirror.From(namespaces, mirror.Source{Name: "namespaces"})) })
	})
	context.AfterFunc(ctx, r.queue.ShutDown)
	for name, closed := r.queue.Get(); !closed && ctx.Err() == nil; name, closed = r.queue.Get() {
		claim := r.claims.Get(name.Namespace, name.Name)
		if claim != nil && claim.Annotations[doubtfulKey] != "" {
			if watchSources(); len(r.entries.List()) > 0 {
				watchNamespaces()
			}
		}
		if err := r.tell(ctx, claim); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot warn of a claim's ignored source; will try again", "claim", name.String())
			r.queue.AddRateLimited(name)
		} else {
			r.queue.Forget(name)
		}
		r.queue.Done(name)
	}
}

func (r *Reporter) tell(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	mistake := r.mistakeOf(claim)
	if mistake == "" {
		return nil
	}
	if _, told := r.told.Load(claim.UID); told {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	now := metav1.Now()
	_, err := r.client.CoreV1().Events(claim.Namespace).Create(ctx, &corev1.Event{
		// By this name, a restart or a second installation does not repeat an Event that is still there.
		ObjectMeta:     metav1.ObjectMeta{Name: "source-ignored." + string(claim.UID)},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		Type:           corev1.EventTypeWarning, Reason: Reason, Message: "The claim is NOT filled. " + mistake.Explain(),
		Source: corev1.EventSource{Component: v1alpha1.GroupName}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return err
	}
	r.told.Store(claim.UID, true)
	return nil
}

// mistakeOf takes a claim of the mirror, or nil.
func (r *Reporter) mistakeOf(claim *corev1.PersistentVolumeClaim) emptyclaim.Mistake {
	if claim == nil {
		return ""
	}
	deadline := claim.CreationTimestamp.Add(sourceDelay)
	meant := func(source *metav1.PartialObjectMetadata) bool { return source.CreationTimestamp.Time.Before(deadline) }
	if claim.Annotations[doubtfulKey] != "" && !slices.ContainsFunc(r.sources.ByKey(claim.Namespace), meant) && !r.servedByCatalog(claim, deadline) {
		return ""
	}
	return emptyclaim.Mistake(claim.Annotations[mistakeKey])
}

// Describe implements [prometheus.Collector].
func (r *Reporter) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- gauge }

// Collect implements [prometheus.Collector]. A reporter that is not running reports zeros.
func (r *Reporter) Collect(metrics chan<- prometheus.Metric) {
	counts := map[emptyclaim.Mistake]float64{}
	if r.running.Load() {
		for _, claim := range r.claims.List() {
			counts[r.mistakeOf(claim)]++
		}
	}
	for _, mistake := range []emptyclaim.Mistake{emptyclaim.DroppedDataSource, emptyclaim.DroppedNamespace, emptyclaim.UnknownKind} {
		metrics <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, counts[mistake], string(mistake))
	}
}

func (r *Reporter) claimChanged(before, after *corev1.PersistentVolumeClaim) {
	if before != nil && (after == nil || after.UID != before.UID) {
		r.told.Delete(before.UID)
	}
	if after != nil {
		r.queue.Add(types.NamespacedName{Namespace: after.Namespace, Name: after.Name})
	}
}

func (r *Reporter) sourceChanged(before, after *metav1.PartialObjectMetadata) {
	if before == nil {
		r.reconsider(r.claims.ByKey(after.Namespace))
	}
}

func (r *Reporter) reconsider(claims []*corev1.PersistentVolumeClaim) {
	for _, claim := range claims {
		r.claimChanged(nil, claim)
	}
}

// noteMistake reports whether a claim has a mistake, and notes it on the claim. A trimmed claim keeps its note.
func noteMistake(claim *corev1.PersistentVolumeClaim) bool {
	if trimmed := len(claim.Spec.AccessModes) == 0; trimmed {
		return claim.Annotations[mistakeKey] != ""
	}
	mistake, doubtful := emptyclaim.Find(claim)
	claim.Annotations = nil
	if mistake == "" || claim.DeletionTimestamp != nil {
		return false
	}
	claim.Annotations = map[string]string{mistakeKey: string(mistake)}
	if doubtful {
		claim.Annotations[doubtfulKey] = "true"
	}
	return true
}

func trimClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	trimmed := &corev1.PersistentVolumeClaim{ObjectMeta: identity(claim.ObjectMeta)}
	trimmed.Annotations = claim.Annotations
	return trimmed
}

func identity(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, CreationTimestamp: meta.CreationTimestamp}
}

func namespaceOf[T metav1.Object](object T) []string { return []string{object.GetNamespace()} }
