package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// request gathers what a filler is given. source is nil for a cleanup.
func (p *pass) request(source *lifecycle.Source, stamp owned.Stamp) Request {
	task, queue, now := p.task, p.queue, p.world.Clock.Now
	claim := task.claim
	if claim == nil {
		namespace, name := p.claimName()
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: task.key.UID}}
	}
	stamp.Claim = claim
	prime := cmp.Or(task.prime, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: task.key.Namespace, Name: view.Own(&p.snapshot).PrimeKey().Name}})
	request := Request{
		Claim:        claim.DeepCopy(),
		Prime:        prime.DeepCopy(),
		Volume:       view.Volume(&p.snapshot).DeepCopy(),
		StorageClass: cmp.Or(task.class, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: ptr.Deref(lifecycle.ClassName(claim), "")}}).DeepCopy(),
		SourceGone:   p.sourceGone(),
		Plan:         source,
		Own: func(object metav1.Object) {
			if stamp.Apply(object, object.GetNamespace()); prime.UID != "" {
				// We remove it before PVC'. Were the claim its owner, a foreground deletion would not wait for a gate.
				stamp.SetOwner(object, prime.Name, prime.UID)
			}
		},
		Report: func(done, total int64) {
			if task.report(done, total, now()) {
				queue.Add(task.key)
			}
		},
		Wake: func() {
			task.wake()
			queue.Add(task.key)
		},
	}
	switch {
	case source != nil:
		request.Source = source.Object.DeepCopy()
	case task.planOf != nil:
		request.Source = task.planOf.DeepCopy()
	default:
		request.Source = &unstructured.Unstructured{}
		request.Source.SetGroupVersionKind(p.config.Sources.GroupVersion().WithKind(p.config.Kind.Kind))
		request.Source.SetNamespace(claim.Namespace)
		if claim.Spec.DataSourceRef != nil {
			request.Source.SetNamespace(lifecycle.SourceNamespace(claim))
			request.Source.SetName(claim.Spec.DataSourceRef.Name)
		}
	}
	return request
}

func (p *pass) callFill(ctx context.Context, action lifecycle.CallFill) {
	if previous := p.snapshot.Call; previous.Prime != action.Prime || previous.Attempt != action.Attempt {
		p.task.resetProgress()
	}
	request, fill := p.request(action.Source, action.Stamp), p.config.Filler.Fill
	call := lifecycle.Call{Prime: action.Prime, Attempt: action.Attempt, Source: action.Source}
	p.start(ctx, call, func(ctx context.Context) (Status, error) { return fill(ctx, request) })
}

func (p *pass) callCleanup(ctx context.Context, action lifecycle.CallCleanup) {
	request, clean := p.request(nil, owned.Stamp{Identity: p.config.Identity, Unowned: true}), p.config.Filler.Cleanup
	request.Prime.UID = cmp.Or(request.Prime.UID, action.Prime)
	call := lifecycle.Call{Cleanup: true, Prime: action.Prime}
	if previous := p.snapshot.Call; previous.Cleanup && previous.Prime == action.Prime {
		// The claim keeps naming the last failure while the next call runs.
		call.Failure, call.Failures = previous.Failure, previous.Failures
	}
	p.start(ctx, call, func(ctx context.Context) (Status, error) { return Status{Done: true}, clean(ctx, request) })
}

// start runs one of the filler's functions beside the workers, so that a slow one holds up no other claim.
func (p *pass) start(ctx context.Context, call lifecycle.Call, function func(context.Context) (Status, error)) {
	ctx, cancel := context.WithCancel(ctx)
	e, task := p.Engine, p.task
	call.Running = true
	task.mu.Lock()
	task.call, task.cancel, task.woken = call, cancel, false
	task.mu.Unlock()

	e.background.Go(func() {
		defer cancel()
		status, err := func() (_ Status, err error) {
			defer rescue(klog.FromContext(ctx), &err)
			return function(ctx)
		}()
		klog.FromContext(ctx).V(4).Info("The filler returned", "cleanup", call.Cleanup, "done", status.Done && err == nil, "err", err)
		if err != nil && call.Cleanup {
			klog.FromContext(ctx).Info("The cleanup function failed", "cause", err.Error())
		}
		task.returned(status, err, e.now())
		e.enqueue(task.key)
	})
}

func (t *task) returned(status Status, err error, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := &t.call
	call.Running, call.Ended, call.Failure = false, now, ""
	switch {
	case err != nil:
		call.Failure, call.Permanent = cmp.Or(err.Error(), fmt.Sprintf("%T", err)), isPermanent(err)
		call.Failures++
		if !call.Cancelled {
			t.callErr = err
		}
	case status.Done:
		call.Done, call.Result = true, state.Result{Bytes: status.Bytes}
		if status.Revision != "" {
			call.Result.Revisions = []string{fmt.Sprintf("%.128s", status.Revision)}
		}
	case !t.woken:
		call.Again = call.Ended.Add(status.PollAfter)
	}
}

func (t *task) cancelCall() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancel != nil {
		t.call.Cancelled = true
		t.cancel()
	}
}

func (t *task) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.woken, t.call.Again = true, time.Time{}
}

func (t *task) takeCallErr() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.callErr
	t.callErr = nil
	return err
}

// latest returns what goroutines other than the worker have left for the lifecycle.
func (t *task) latest() (lifecycle.Call, string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.call, t.progress.text
}
