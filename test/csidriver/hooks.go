package csidriver

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Point is a moment in a CSI call at which hooks run.
type Point int

// The points.
const (
	// BeforeCreate is in CreateVolume, before the disk is made.
	BeforeCreate Point = iota
	// AfterCreate is in CreateVolume, when the disk exists and the provisioner does not know yet.
	AfterCreate
	// BeforeDelete is in DeleteVolume, while the disk still exists.
	BeforeDelete
	// BeforePublish is in NodePublishVolume, which only a real kubelet calls.
	BeforePublish
	// BeforeSnapshot and BeforeDeleteSnapshot are given the volume that the snapshot is of.
	BeforeSnapshot
	BeforeDeleteSnapshot
	// BeforeExpand is in ControllerExpandVolume.
	BeforeExpand
)

// A Hook holds a call up for as long as it runs, and fails the call with its error. To affect only one claim, it looks
// at the volume's ClaimName.
type Hook func(context.Context, Volume) error

type scopedHook struct {
	class string
	point Point
	hook  Hook
}

// Intercept runs a hook for the volumes of one StorageClass, or of all if class is empty, until remove is called.
func (d *Driver) Intercept(class string, point Point, hook Hook) (remove func()) {
	added := &scopedHook{class, point, hook}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hooks = append(d.hooks, added)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.hooks = slices.DeleteFunc(d.hooks, func(h *scopedHook) bool { return h == added })
	}
}

func (d *Driver) runHooks(ctx context.Context, point Point, v Volume) error {
	d.mu.Lock()
	hooks := slices.Clone(d.hooks)
	d.mu.Unlock()
	for _, h := range hooks {
		if h.point == point && (h.class == "" || h.class == v.Class) {
			if err := h.hook(ctx, v); err != nil {
				return err
			}
		}
	}
	return nil
}

// runHooksOf runs the hooks for a volume, if the driver holds it.
func (d *Driver) runHooksOf(ctx context.Context, point Point, name string) error {
	if v, ok := d.Volume(name); ok {
		return d.runHooks(ctx, point, v)
	}
	return nil
}

// Copies applies a hook to clones and restores alone.
func Copies(hook Hook) Hook {
	return func(ctx context.Context, v Volume) error {
		if !v.HasSource() {
			return nil
		}
		return hook(ctx, v)
	}
}

// RateLimit lets count calls through in any span of that length, and refuses the rest as a cloud does.
func RateLimit(count int, span time.Duration) Hook {
	var mu sync.Mutex
	var passed []time.Time
	return func(context.Context, Volume) error {
		mu.Lock()
		defer mu.Unlock()
		passed = slices.DeleteFunc(passed, func(at time.Time) bool { return time.Since(at) > span })
		if len(passed) >= count {
			return status.Error(codes.ResourceExhausted, "operation rate exceeded")
		}
		passed = append(passed, time.Now())
		return nil
	}
}

// Delay makes a call slow.
func Delay(duration time.Duration) Hook {
	return func(ctx context.Context, _ Volume) error {
		select {
		case <-time.After(duration):
			return nil
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// Fail makes a call fail. The provisioner takes Unavailable, Aborted, Canceled and DeadlineExceeded to mean that the
// call may still be going on, and any other code as final.
func Fail(code codes.Code, message string) Hook {
	return func(context.Context, Volume) error { return status.Error(code, message) }
}

// NoRoom refuses, at BeforeCreate, the volumes of one node, so that the provisioner gives that node back.
func NoRoom(node string) Hook {
	return func(_ context.Context, v Volume) error {
		if v.Node == node {
			return status.Errorf(codes.ResourceExhausted, "no room on %s", node)
		}
		return nil
	}
}

// A Hold blocks calls until it is released. Pass its Hook method to Intercept.
type Hold struct {
	reached, released chan struct{}
	reach, release    sync.Once
}

// NewHold returns a Hold that blocks.
func NewHold() *Hold { return &Hold{reached: make(chan struct{}), released: make(chan struct{})} }

// Hook blocks until Release.
func (h *Hold) Hook(ctx context.Context, _ Volume) error {
	h.reach.Do(func() { close(h.reached) })
	select {
	case <-h.released:
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// Reached is closed once a call has arrived.
func (h *Hold) Reached() <-chan struct{} { return h.reached }

// Release lets the blocked calls, and all later ones, go on.
func (h *Hold) Release() { h.release.Do(func() { close(h.released) }) }
