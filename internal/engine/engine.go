// Package engine runs populations. It watches the cluster, has package lifecycle
// decide for each claim, and carries the decisions out. It is handed its clients and its clock.
//
// pass.go is the loop for one claim, and act.go what each action does.
package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/leader"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// stopGrace is how long requests in flight, and then the filler's calls, have to end at a stop.
const stopGrace = time.Second

// Config is a populator's options, checked and with their defaults. Package populator documents them.
type Config struct {
	view.Scope
	Sources        schema.GroupVersionResource
	CrossNamespace bool
	Filler         Filler
	Plan           func(*corev1.PersistentVolumeClaim, *unstructured.Unstructured) (*lifecycle.Source, error)
	AbortPolicy    cleanup.Policy
	MutatePrime    func(*corev1.PersistentVolumeClaim, *storagev1.StorageClass) error

	// An [Extender] may set these. Entries is the resource of the catalog's kind.
	Entries schema.GroupVersionResource
	Sender  func(source *lifecycle.Source, sender lifecycle.Sender, workerIP string, block bool) (*corev1.Pod, error)
	// OnCopy is told of each volume that was made from a golden one, once it is handed over.
	OnCopy func(state.Copy)

	Workers                                  int
	MaxConcurrent, MaxConcurrentPerNamespace int
	Timeout                                  time.Duration

	Recorder record.EventRecorder
	OnSync   func(claim types.UID, reason state.Reason, done bool, err error)
}

// An Extender is a filler of this module that needs more of the engine than the public options give.
type Extender interface{ Extend(*Config) }

// World is everything outside the process.
type World struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	Clock   clock.WithTickerAndDelayedExecution
}

// Engine serves the claims that name one kind of source.
type Engine struct {
	config Config
	world  World
	runner cleanup.Runner

	// logger is that of Watch, for watch handlers.
	logger klog.Logger
	began  time.Time

	caches
	queue workqueue.TypedRateLimitingInterface[view.Key]
	tasks tasks
	slots slots
	// copies limits the copies of each golden volume, as slots does the populations of each namespace.
	copies  slots
	metrics *metrics
	// abandoned has the UIDs of the PVC's that were deleted before they had a volume, which may yet come.
	abandoned *utilcache.Expiring
	// background counts the filler's calls and the reads of progress.
	background sync.WaitGroup

	working atomic.Bool
	// noStatus and noLogs are set for a while when RBAC denies us what we can do without.
	noStatus, noLogs denial
}

// New returns an engine, and makes no request.
func New(config Config, world World) *Engine {
	e := &Engine{config: config, world: world, abandoned: utilcache.NewExpiringWithClock(world.Clock)}
	e.runner = cleanup.Runner{Client: world.Dynamic, Policy: config.AbortPolicy}
	e.slots = slots{total: config.MaxConcurrent, perNamespace: config.MaxConcurrentPerNamespace, wake: e.enqueue}
	e.copies = slots{perNamespace: 1, wake: e.enqueue}
	e.makeCaches()
	e.metrics = newMetrics(e)
	return e
}

// Metrics returns the engine's metrics.
func (e *Engine) Metrics() prometheus.Collector { return e.metrics }

// Watch fills the caches, and keeps them filled while it calls ready. owner limits
// the engine to the claims of one provisioner. If ctx ends first, it returns nil.
func (e *Engine) Watch(ctx context.Context, owner string, ready func(context.Context) error) error {
	e.config.Owner, e.logger, e.began = owner, klog.FromContext(ctx), e.now()
	e.queue = newQueue(e.urgent, e.world.Clock)
	defer e.queue.ShutDown()
	ctx, cancel := context.WithCancel(ctx)
	defer e.watches.Wait()
	defer cancel()
	if !e.fillCaches(ctx) {
		return nil
	}
	return ready(ctx)
}

// Work serves claims until ctx ends. It can be called once, from within [Engine.Watch].
func (e *Engine) Work(ctx context.Context) {
	// Requests outlive ctx a little, so that an attempt that was recorded also gets its pod.
	requests, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	e.restoreSlots()
	e.working.Store(true)
	e.enqueueAll()
	var workers sync.WaitGroup
	for range e.config.Workers {
		workers.Go(func() {
			for e.processNext(requests) {
			}
		})
	}
	<-ctx.Done()
	e.working.Store(false)
	e.queue.ShutDown()
	if errors.Is(context.Cause(ctx), leader.ErrLost) {
		cancel() // Another replica may be about to start.
	}
	timer := e.world.Clock.AfterFunc(stopGrace, cancel)
	defer timer.Stop()
	workers.Wait()
	cancel()

	returned := make(chan struct{})
	go func() {
		e.background.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-e.world.Clock.After(stopGrace):
		klog.FromContext(ctx).Info("Stopping although a call to the filler has not returned")
	}
}

func (e *Engine) now() time.Time { return e.world.Clock.Now() }
