package sourcecache

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/internal/volumesource"
)

const (
	workers = 4
	// passTimeout bounds all the requests of one reconcile.
	passTimeout = time.Minute
	// lastRetry is short because no watch tells us that a quota was raised.
	firstRefusalRetry, lastRefusalRetry = 500 * time.Millisecond, 15 * time.Second
)

// Controller serves the sources that have a cache or a refresh, or are inspected. Until there
// is one, it watches nothing but sources. Several can run at once, as one driver's sidecars do.
type Controller struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
	worker  volumesource.Worker
	// copyLabels are the keys of the labels that temporaries get.
	copyLabels []string

	watches
	queue   workqueue.TypedRateLimitingInterface[types.NamespacedName]
	metrics *metrics

	mu sync.Mutex
	// memories holds what is remembered of each source, by its address. A ClusterVolumeSource's has no namespace.
	memories map[types.NamespacedName]*memory
}

// memory is what one process knows of a source beyond the cluster. Losing it costs only time.
type memory struct {
	used     map[string]time.Time
	refusals map[object]refusal
	// demanded holds the golden volumes that were downloaded for a claim, until a claim has been counted as that miss.
	demanded map[string]bool
}

// refusal is a creation that failed when it was last tried.
type refusal struct {
	cause   string
	wait    time.Duration
	retryAt time.Time
}

// New returns a controller, and makes no request.
func New(config *rest.Config, worker volumesource.Worker, copyLabels []string) (*Controller, error) {
	config = rest.CopyConfig(config)
	// A client-wide timeout would cut every watch.
	config.Timeout = 0
	c := &Controller{worker: worker, copyLabels: copyLabels, memories: map[types.NamespacedName]*memory{}}
	var err error
	if c.dynamic, err = dynamic.NewForConfig(config); err == nil {
		config.ContentType = runtime.ContentTypeProtobuf
		c.client, err = kubernetes.NewForConfig(config)
	}
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	c.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](100*time.Millisecond, lastRefusalRetry))
	c.metrics = newMetrics(c)
	c.makeMirrors()
	return c, nil
}

// Run serves sources until ctx ends. It can be called once. A stop at any moment is safe.
func (c *Controller) Run(ctx context.Context) {
	defer c.running.Wait()
	context.AfterFunc(ctx, c.queue.ShutDown)
	c.watch(ctx)
	for range workers {
		c.running.Go(func() {
			for c.processNext(ctx) {
			}
		})
	}
}

func (c *Controller) processNext(ctx context.Context) bool {
	key, stopped := c.queue.Get()
	if stopped {
		return false
	}
	defer c.queue.Done(key)
	logger := klog.FromContext(ctx).WithValues("source", klog.KRef(key.Namespace, key.Name))
	switch err := c.reconcile(klog.NewContext(ctx, logger), key); {
	case err == nil || ctx.Err() != nil:
		c.queue.Forget(key)
	case errors.IsConflict(err) || errors.IsNotFound(err):
		logger.V(4).Info("Waiting for the cache to catch up")
		c.queue.AddRateLimited(key)
	default:
		logger.Error(err, "Cannot go on with the source; will try again")
		c.queue.AddRateLimited(key)
	}
	return true
}

// reconcile decides from the caches, and again from the API server if the decision cannot be undone.
func (c *Controller) reconcile(ctx context.Context, key types.NamespacedName) error {
	stored := c.sourcesOf(key).Get(key.Namespace, key.Name)
	if stored == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.memories, key)
		return nil
	}
	c.awaitMirrors()
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	seen := c.observeCached(ctx, key, stored)
	decided := c.decide(key, seen)
	if decided.restsOnAbsence(seen.source) {
		var err error
		if stored, seen, err = c.observeLive(ctx, key); err != nil {
			return err
		}
		decided = c.decide(key, seen)
	}
	if !decided.until.IsZero() {
		c.queue.AddAfter(key, time.Until(decided.until))
	}
	klog.FromContext(ctx).V(4).Info("Decided", "create", len(decided.create), "delete", len(decided.remove), "until", decided.until)
	return c.act(ctx, key, stored, seen, decided)
}

// decide is next, with what is remembered. It holds back the creations that have only just been refused.
func (c *Controller) decide(key types.NamespacedName, seen *observed) decision {
	seen.used, seen.refusals = map[string]time.Time{}, map[object]string{}
	var decided decision
	c.remember(key, func(m *memory) {
		for name, at := range m.used {
			if seen.used[name] = at; seen.goldens[name] == nil {
				delete(m.used, name)
			}
		}
		for at, refused := range m.refusals {
			if seen.now.Sub(refused.retryAt) > lastRefusalRetry {
				delete(m.refusals, at)
			} else {
				seen.refusals[at] = refused.cause
			}
		}
		decided = next(seen)
		wishes := decided.create
		decided.create = nil
		for _, wish := range wishes {
			if retryAt := m.refusals[wish.object].retryAt; seen.now.Before(retryAt) {
				c.queue.AddAfter(key, retryAt.Sub(seen.now))
			} else {
				decided.create = append(decided.create, wish)
			}
		}
	})
	return decided
}

func (c *Controller) remember(key types.NamespacedName, use func(*memory)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memories[key] == nil {
		c.memories[key] = &memory{used: map[string]time.Time{}, refusals: map[object]refusal{}, demanded: map[string]bool{}}
	}
	use(c.memories[key])
}
