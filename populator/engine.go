package populator

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/internal/engine"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// This file turns the public types into the engine's.

func (o Options) forEngine() engine.Config {
	prefix := state.Prefix(o.Prefix)
	filler, method := o.Filler.forEngine()
	config := engine.Config{
		Scope: view.Scope{
			Config: lifecycle.Config{
				Identity: owned.Identity{
					Prefix: prefix, PrimePrefix: cmp.Or(o.PrimeNamePrefix, prefix.PrimePrefix()),
					SharedNames: o.PrimeNamePrefix != "", FixedNamespace: o.Namespace != "",
				},
				Policy: o.AbortPolicy != nil, IgnoreEdits: o.IgnoreEdits, MutatesPrime: o.MutatePrime != nil, EveryEvent: o.Recorder != nil,
				CopyLabels: o.CopyLabels, RetryStart: o.RetryIntervalStart, RetryMax: o.RetryIntervalMax, ProvisionWait: o.ProvisionWait,
			},
			Kind: schema.GroupKind{Group: o.Source.Group, Kind: o.Source.Kind}, Namespace: o.Namespace, Method: method, Serves: o.Serves,
		},
		Sources: o.Source.resource(), CrossNamespace: o.CrossNamespace, Filler: filler, Plan: o.plan, AbortPolicy: o.AbortPolicy, MutatePrime: o.MutatePrime,
		Workers: o.Workers, MaxConcurrent: o.MaxConcurrent, MaxConcurrentPerNamespace: o.MaxConcurrentPerNamespace, Timeout: o.Timeout, Recorder: o.Recorder,
	}
	if function, ok := o.Filler.(interface{ keyedByClaim() bool }); ok {
		config.KeyedByClaim = function.keyedByClaim()
	}
	if o.ReclaimUnfinished != nil {
		config.ReclaimUnfinished = func(volume *corev1.PersistentVolume) bool { return o.ReclaimUnfinished(volume.DeepCopy()) }
	}
	if o.OnSync != nil {
		config.OnSync = func(claim types.UID, reason state.Reason, done bool, err error) {
			o.OnSync(Sync{Claim: claim, Reason: Reason(reason), Done: done, Err: err})
		}
	}
	if extender, ok := o.Filler.(engine.Extender); ok {
		extender.Extend(&config)
	}
	return config
}

func (f FuncFiller) keyedByClaim() bool { return f.KeyedByClaim }

func (f PodFiller) forEngine() (engine.Filler, lifecycle.Method) {
	return engine.Filler{
		Pod: func(ctx context.Context, request engine.Request) (*corev1.Pod, error) {
			return f.Pod(ctx, requestFrom(request))
		},
		MountPath: cmp.Or(f.MountPath, DefaultMountPath), DevicePath: cmp.Or(f.DevicePath, DefaultDevicePath),
	}, lifecycle.ByPod
}

func (f FuncFiller) forEngine() (engine.Filler, lifecycle.Method) {
	filler := engine.Filler{Fill: func(ctx context.Context, request engine.Request) (engine.Status, error) {
		status, err := f.Fill(ctx, requestFrom(request))
		status.PollAfter = cmp.Or(status.PollAfter, DefaultPollInterval)
		return engine.Status(status), err
	}}
	if f.Cleanup == nil {
		return filler, lifecycle.ByFunction
	}
	filler.Cleanup = func(ctx context.Context, request engine.Request) error { return f.Cleanup(ctx, requestFrom(request)) }
	return filler, lifecycle.ByFunctionWithCleanup
}

func requestFrom(r engine.Request) Request {
	return Request{
		Claim: r.Claim, Prime: r.Prime, Volume: r.Volume, StorageClass: r.StorageClass, Source: r.Source, SourceGone: r.SourceGone,
		own: r.Own, report: r.Report, wake: r.Wake,
	}
}
