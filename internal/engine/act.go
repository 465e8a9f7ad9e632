package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
)

// abandonedFor is how long a volume that comes after its PVC' went is known for ours by that alone.
const abandonedFor = 24 * time.Hour

// unsentError is a failure from before a request was made.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// refused reports whether a request certainly had no effect.
func refused(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &unsentError{}) || utilnet.IsConnectionRefused(err) ||
		errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError && status.Status().Code != http.StatusRequestTimeout
}

// clusterWords returns the API server's own message, if the error is one of its.
func clusterWords(err error) string {
	var status apierrors.APIStatus
	if errors.As(err, &status) && !errors.As(err, &unsentError{}) {
		return status.Status().Message
	}
	return err.Error()
}

// act carries out an action, and takes what the API server returns into the view and the caches.
func (p *pass) act(ctx context.Context, action lifecycle.Action) error {
	p.task.look(func(v *view.View) { v.Starting(action) })
	// A call to the filler outlives the pass, and has no timeout.
	request, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	switch action := action.(type) {
	case lifecycle.CallFill:
		p.callFill(ctx, action)
	case lifecycle.CallCleanup:
		p.callCleanup(ctx, action)
	case lifecycle.CancelCall:
		p.task.cancelCall()
	case lifecycle.TakeSlot:
		p.slots.take(p.task.key, p.userClaim(p.snapshot.Claim).Namespace, false)
	case lifecycle.TakeCopySlot:
		p.copies.release(p.task.key)
		p.copies.takeWithin(p.task.key, action.Group, action.Limit, false)
	case lifecycle.ReadInput:
		input, err := ReadInput(request, p.world.Client.CoreV1(), p.task.key.Namespace, action.At.Name)
		if err != nil {
			return err
		}
		p.task.look(func(v *view.View) { v.GotInput(action.At.Name, input) })
	case lifecycle.CheckNamespace:
		p.checkNamespace(request)
	case lifecycle.ReadClaim:
		return p.readClaim(request)
	default:
		seen, err := p.send(request, action)
		if err != nil {
			return err
		}
		p.task.look(func(v *view.View) { v.Succeeded(action, seen) })
		p.cache(seen.Object)
	}
	return nil
}

// send makes the request of an action on one object.
func (p *pass) send(ctx context.Context, action lifecycle.Action) (cleanup.Observation, error) {
	core, namespace := p.world.Client.CoreV1(), p.task.key.Namespace
	switch action := action.(type) {
	case lifecycle.Cleanup:
		return p.clean(ctx, action.Action)
	case lifecycle.PatchVolume:
		return p.patchVolume(ctx, action)
	case lifecycle.Disown:
		return p.patchMetadata(ctx, action, action.At, metadataPatch{UID: action.UID, OwnerReferences: json.RawMessage("null")})
	case lifecycle.NoteContent:
		return p.patchMetadata(ctx, action, action.At, metadataPatch{UID: action.UID, Annotations: map[string]string{p.config.Prefix.Content(): action.Content}})
	case lifecycle.CreatePrime:
		return create(ctx, action, p.primeClaim, core.PersistentVolumeClaims(namespace).Create)
	case lifecycle.CreatePlaceholder:
		return create(ctx, action, p.placeholderPod, core.Pods(namespace).Create)
	case lifecycle.CreateWorker:
		p.task.resetProgress()
		return create(ctx, action, p.workerPod, core.Pods(namespace).Create)
	case lifecycle.CreateSender:
		return create(ctx, action, p.senderPod, core.Pods(namespace).Create)
	case lifecycle.ParkHook:
		return create(ctx, action, p.parkedHook, core.PodTemplates(namespace).Create)
	case lifecycle.CreateHook:
		return create(ctx, action, p.hookJob, p.world.Client.BatchV1().Jobs(namespace).Create)
	default:
		return cleanup.Observation{}, fmt.Errorf("unknown action %T", action)
	}
}

// create builds a temporary, and sends it to the API server.
func create[A lifecycle.Action, T metav1.Object](ctx context.Context, action A,
	build func(context.Context, A) (T, error), send func(context.Context, T, metav1.CreateOptions) (T, error),
) (cleanup.Observation, error) {
	object, err := build(ctx, action)
	if err != nil {
		return cleanup.Observation{}, unsentError{err}
	}
	// A pod's name is read before it is used, so one that is taken is somebody else's.
	_, isPod := metav1.Object(object).(*corev1.Pod)
	if object, err = send(ctx, object, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) && !isPod {
		return cleanup.Observation{}, errStale
	} else if err != nil {
		return cleanup.Observation{}, err
	}
	klog.FromContext(ctx).V(2).Info("Created a temporary", "object", action.Key().Object.String(), "uid", object.GetUID())
	return cleanup.Observation{Presence: cleanup.Present, Object: object}, nil
}

func (p *pass) primeClaim(_ context.Context, action lifecycle.CreatePrime) (*corev1.PersistentVolumeClaim, error) {
	prime := action.Prime
	if p.config.MutatePrime != nil {
		if err := p.config.MutatePrime(prime, p.snapshot.PrimeClass().DeepCopy()); err != nil {
			return nil, err
		}
		prime.Name = action.At.Name
		action.Stamp.Apply(prime, action.At.Namespace)
	}
	return prime, nil
}

func (p *pass) patchVolume(ctx context.Context, action lifecycle.PatchVolume) (cleanup.Observation, error) {
	patch, err := conditionalPatch(action.Before, action.After)
	if err != nil {
		return cleanup.Observation{}, err
	}
	volume, err := p.world.Client.CoreV1().PersistentVolumes().Patch(ctx, action.Before.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return cleanup.Observation{}, errStale
	} else if err != nil {
		return cleanup.Observation{}, err
	}
	klog.FromContext(ctx).V(2).Info("Changed a volume", "change", action.Change, "volume", volume.Name, "reclaimPolicy", volume.Spec.PersistentVolumeReclaimPolicy)
	if action.Copy != nil && p.config.OnCopy != nil {
		p.config.OnCopy(*action.Copy)
	}
	if action.Event != nil {
		p.noteEvent(ctx, *action.Event, volume)
	}
	return cleanup.Observation{Presence: cleanup.Present, Object: volume}, nil
}

// metadataPatch is a merge patch of a temporary's metadata. With the UID in it, it applies to no other object.
type metadataPatch struct {
	UID             types.UID         `json:"uid"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	OwnerReferences json.RawMessage   `json:"ownerReferences,omitempty"`
}

func (p *pass) patchMetadata(ctx context.Context, action lifecycle.Action, key cleanup.Key, metadata metadataPatch) (cleanup.Observation, error) {
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": metadata})
	if err != nil {
		return cleanup.Observation{}, err
	}
	object, err := p.world.Dynamic.Resource(key.GroupVersionResource()).Namespace(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return cleanup.Observation{}, errStale
	} else if err != nil {
		return cleanup.Observation{}, err
	}
	klog.FromContext(ctx).V(2).Info("Changed a temporary", "change", action.Key().String())
	return typed(key, cleanup.Observation{Presence: cleanup.Present, Object: object})
}

// clean carries out an action of package cleanup.
func (p *pass) clean(ctx context.Context, action cleanup.Action) (cleanup.Observation, error) {
	if action.Verb == cleanup.Read {
		return p.readObject(ctx, action.Key)
	}
	if prime := view.Prime(&p.snapshot); action.Verb == cleanup.Delete && prime != nil && prime.UID == action.UID && prime.Spec.VolumeName == "" {
		p.abandoned.Set(prime.UID, nil, abandonedFor)
	}
	seen, err := p.runner.Do(ctx, action)
	switch {
	case apierrors.IsConflict(err):
		return cleanup.Observation{}, errStale
	case err != nil || action.Verb == cleanup.Delete:
		return cleanup.Observation{}, err
	default:
		return typed(action.Key, seen)
	}
}
