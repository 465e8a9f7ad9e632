package sourcecache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/engine"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/volumesource"
)

// resolveTimeout ends a pod that only asks the origin.
const resolveTimeout = 30 * time.Minute

// act carries a decision out. Both writes to the source are conditional on the version that was decided from.
func (c *Controller) act(ctx context.Context, key types.NamespacedName, stored *unstructured.Unstructured, seen *observed, decided decision) (err error) {
	held := slices.Contains(stored.GetFinalizers(), Finalizer)
	if decided.finalizer && !held {
		if stored, err = c.setFinalizers(ctx, key, stored, append(stored.GetFinalizers(), Finalizer)); err != nil {
			return err
		}
	}
	if !equality.Semantic.DeepEqual(decided.status, seen.source.Status) {
		if stored, err = c.setStatus(ctx, key, stored, &decided.status); err != nil {
			return err
		}
		c.noteWritten(ctx, key, decided)
	}
	var errs []error
	for _, unwanted := range decided.remove {
		errs = append(errs, c.delete(ctx, seen.namespace, unwanted))
	}
	for _, wish := range decided.create {
		errs = append(errs, c.noteCreation(ctx, key, wish.object, c.create(ctx, seen, wish)))
	}
	for name, token := range decided.retry {
		patch := metadataPatch{UID: seen.goldens[name].UID, Annotations: map[string]string{prefix.Retry(): token}}
		_, err := c.client.CoreV1().PersistentVolumeClaims(seen.namespace).Patch(ctx, name, types.MergePatchType, patch.encode(), metav1.PatchOptions{})
		errs = append(errs, err)
	}
	if !decided.finalizer && held {
		_, err := c.setFinalizers(ctx, key, stored, slices.DeleteFunc(stored.GetFinalizers(), func(name string) bool { return name == Finalizer }))
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// metadataPatch is a merge patch that applies only to the object, or the version, that it names.
type metadataPatch struct {
	UID             types.UID         `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Finalizers      *[]string         `json:"finalizers,omitempty"`
}

func (m metadataPatch) encode() []byte {
	// It holds nothing that JSON cannot.
	patch, _ := json.Marshal(map[string]metadataPatch{"metadata": m})
	return patch
}

func (c *Controller) setFinalizers(ctx context.Context, key types.NamespacedName, stored *unstructured.Unstructured, finalizers []string) (*unstructured.Unstructured, error) {
	patch := metadataPatch{ResourceVersion: stored.GetResourceVersion(), Finalizers: &finalizers}
	stored, err := c.dynamic.Resource(resourceOf(key)).Namespace(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch.encode(), metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("changing the source's finalizers: %w", err)
	}
	klog.FromContext(ctx).V(2).Info("Changed the source's finalizers", "finalizers", finalizers)
	return stored, nil
}

func (c *Controller) setStatus(ctx context.Context, key types.NamespacedName, stored *unstructured.Unstructured, status *v1alpha1.VolumeSourceStatus) (_ *unstructured.Unstructured, err error) {
	stored = stored.DeepCopy()
	if stored.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(status); err != nil {
		return nil, err
	}
	if stored, err = c.dynamic.Resource(resourceOf(key)).Namespace(key.Namespace).UpdateStatus(ctx, stored, metav1.UpdateOptions{}); err != nil {
		return nil, fmt.Errorf("writing the source's status: %w", err)
	}
	c.sourcesOf(key).Observe(stored.DeepCopy())
	return stored, nil
}

// noteWritten counts and logs what a status that was written has made true.
func (c *Controller) noteWritten(ctx context.Context, key types.NamespacedName, decided decision) {
	logger := klog.FromContext(ctx)
	logger.V(2).Info("Wrote the source's status", "revision", decided.status.Revision, "goldenVolumes", listedClaims(&decided.status))
	if decided.refreshed == failed {
		logger.Info("A refresh failed", "cause", decided.status.LastRefresh.Failure)
	}
	if decided.refreshed != "" {
		c.metrics.refreshes.WithLabelValues(string(decided.refreshed)).Inc()
	}
	c.remember(key, func(m *memory) {
		for name := range m.demanded {
			if !slices.Contains(listedClaims(&decided.status), name) {
				delete(m.demanded, name)
			}
		}
		for _, name := range decided.missed {
			m.demanded[name] = true
		}
	})
}

func (c *Controller) delete(ctx context.Context, namespace string, unwanted removal) error {
	core, options := c.client.CoreV1(), metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(unwanted.uid))}
	var err error
	switch unwanted.kind {
	case claimObject:
		err = core.PersistentVolumeClaims(namespace).Delete(ctx, unwanted.name, options)
	case podObject:
		err = core.Pods(namespace).Delete(ctx, unwanted.name, options)
	case snapshotObject:
		err = c.dynamic.Resource(snapshotResource).Namespace(namespace).Delete(ctx, unwanted.name, options)
	}
	if err != nil {
		return fmt.Errorf("deleting %s %s: %w", unwanted.kind, unwanted.name, err)
	}
	klog.FromContext(ctx).V(2).Info("Deleted an object of the source", "kind", unwanted.kind, "name", unwanted.name)
	return nil
}

func (c *Controller) create(ctx context.Context, seen *observed, wish creation) error {
	source, core := seen.source, c.client.CoreV1()
	own := func(meta *metav1.ObjectMeta) {
		meta.Namespace, meta.Name = seen.namespace, wish.name
		// A policy may demand these of every object. A golden claim has those of the claim that it was begun for.
		labels := map[string]string{}
		maps.Copy(labels, seen.copiedLabels(source))
		for _, name := range slices.Sorted(maps.Keys(seen.goldens)) {
			maps.Copy(labels, seen.copiedLabels(seen.goldens[name]))
		}
		maps.Copy(labels, meta.Labels)
		meta.Labels = labels
		metav1.SetMetaDataLabel(meta, volumesource.SourceLabel, string(source.UID))
		metav1.SetMetaDataLabel(meta, "velero.io/exclude-from-backup", "true")
		metav1.SetMetaDataAnnotation(meta, volumesource.Prefix+"/source", source.Name)
		meta.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: source.Kind, Name: source.Name, UID: source.UID, Controller: ptr.To(true),
		}}
	}
	switch wish.kind {
	case claimObject:
		own(&wish.claim.ObjectMeta)
		_, err := core.PersistentVolumeClaims(seen.namespace).Create(ctx, wish.claim, metav1.CreateOptions{})
		return err
	case snapshotObject:
		var meta metav1.ObjectMeta
		own(&meta)
		return c.createSnapshot(ctx, meta, wish.driver)
	default:
		pod, err := c.pod(ctx, seen, wish)
		if err != nil {
			return err
		}
		own(&pod.ObjectMeta)
		engine.AskToBeLeftAlone(&pod.ObjectMeta)
		_, err = core.Pods(seen.namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	}
}

func (c *Controller) pod(ctx context.Context, seen *observed, wish creation) (*corev1.Pod, error) {
	if wish.look == nil {
		return c.worker.SurveyPod(seen.source, wish.survey, wish.length), nil
	}
	look := *wish.look
	look.BlockClaims = map[string]bool{}
	var inputs []lifecycle.Input
	for _, item := range seen.source.Spec.Items {
		if from := item.PersistentVolumeClaim; from != nil && look.Measure {
			input, err := engine.ReadInput(ctx, c.client.CoreV1(), seen.namespace, from.Name)
			if err != nil {
				return nil, err
			} else if input.Claim == nil {
				return nil, apierrors.NewNotFound(corev1.Resource("persistentvolumeclaims"), from.Name)
			}
			look.BlockClaims[from.Name], inputs = lifecycle.IsBlock(input.Claim), append(inputs, input)
		}
	}
	pod, err := c.worker.ResolvePod(seen.source, look)
	if err != nil {
		return nil, err
	}
	if !look.Measure {
		pod.Spec.ActiveDeadlineSeconds = ptr.To(int64(resolveTimeout.Seconds()))
	}
	for _, input := range inputs {
		engine.PlaceWithUsers(&pod.Spec, input)
	}
	return pod, nil
}

// noteCreation remembers a refusal, so that the status says it. Any other error is returned, and the creation tried again.
func (c *Controller) noteCreation(ctx context.Context, key types.NamespacedName, at object, err error) error {
	logger := klog.FromContext(ctx).WithValues("kind", at.kind, "name", at.name)
	refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || errors.As(err, new(noSnapshotClassError))
	c.remember(key, func(m *memory) {
		wait := min(max(2*m.refusals[at].wait, firstRefusalRetry), lastRefusalRetry)
		if delete(m.refusals, at); refused {
			m.refusals[at] = refusal{cause: err.Error(), wait: wait, retryAt: time.Now().Add(wait)}
		}
	})
	switch {
	case refused:
		logger.V(2).Info("Refused", "cause", err.Error())
		c.queue.Add(key)
	case err != nil:
		return fmt.Errorf("creating %s %s: %w", at.kind, at.name, err)
	default:
		logger.V(2).Info("Created an object of the source")
	}
	return nil
}
