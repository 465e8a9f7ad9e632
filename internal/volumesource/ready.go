package volumesource

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/engine"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/populator"
)

// filler adds to the library's PodFiller what only the ready-made populator has: the cache, the catalog, copies and uploads.
type filler struct {
	populator.PodFiller
	worker Worker
}

// Extend is part of [engine.Extender].
func (f filler) Extend(config *engine.Config) {
	config.Catalog, config.Entries = f.worker.Catalog, v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ClusterResource)
	config.Sender, config.OnCopy = f.worker.senderPod, f.worker.OnCopy

	plan := config.Plan
	config.Plan = func(claim *corev1.PersistentVolumeClaim, object *unstructured.Unstructured) (*lifecycle.Source, error) {
		planned, err := plan(claim, object)
		if err != nil {
			return nil, err
		}
		return planned, extendPlan(planned, claim, object)
	}
	download := config.Filler.Pod
	config.Filler.Pod = func(ctx context.Context, request engine.Request) (*corev1.Pod, error) {
		if request.Plan.Golden != nil {
			return f.worker.copyPod(request.Plan, lifecycle.IsBlock(request.Claim))
		}
		pod, err := download(ctx, request)
		if err == nil && request.Plan.Clear {
			pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, "--clear")
		}
		return pod, err
	}
}

func extendPlan(planned *lifecycle.Source, claim *corev1.PersistentVolumeClaim, object *unstructured.Unstructured) error {
	source, err := Read(object)
	if err != nil {
		return err
	}
	planned.Kind, planned.Upload, planned.Cache = object.GetKind(), source.Spec.Uploads(), &lifecycle.Cache{}
	if source.Tenants != nil {
		if planned.Tenants, err = metav1.LabelSelectorAsSelector(source.Tenants); err != nil {
			return fmt.Errorf("its namespaceSelector is not valid: %w", err)
		}
	}
	for i, item := range source.Spec.Items {
		if from := item.PersistentVolumeClaim; from != nil {
			planned.Senders = append(planned.Senders, lifecycle.Sender{Claim: from.Name, Item: i, InUse: from.AllowInUse})
		}
	}
	if IsGolden(claim) {
		// So a golden volume can only ever hold the content that it is listed under.
		if claim.Labels[SourceLabel] != string(source.UID) || claim.Annotations[ContentAnnotation] != source.Content() {
			return errors.New("it was edited or replaced since this golden volume was begun")
		}
		// Its pods are made from that entry, which our watch may not have brought yet.
		if source.golden(claim.Name) == nil {
			return errors.New("its status does not list this golden volume")
		}
		return nil
	}
	planned.Cache = source.cacheFor(claim)
	planned.Size = source.sizeFor(claim, planned.Cache)
	return nil
}
