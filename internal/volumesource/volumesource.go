// Package volumesource turns a source of either kind into work for package populator: pods, hooks, limits, and what its cache holds.
package volumesource

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/populator"
)

// Prefix starts the names of the finalizer, labels, annotations and condition.
const Prefix = v1alpha1.GroupName

// Worker says how this cluster runs workers. Only Image is required.
type Worker struct {
	// Image has volprime as its entrypoint.
	Image    string
	Defaults Defaults
	// PlatformAssignsIDs leaves the user, group and fsGroup unset unless a source sets them.
	PlatformAssignsIDs bool
	// Catalog is the catalog namespace. Without one, ClusterVolumeSources are not served.
	Catalog string
	// OnCopy is told of each volume that was made from a golden one.
	OnCopy func(state.Copy)
}

// Options returns those of the populator for VolumeSources.
func Options(worker Worker) populator.Options {
	return populator.Options{
		Prefix: Prefix,
		Source: populator.Source{
			Group: v1alpha1.GroupName, Version: v1alpha1.SchemeGroupVersion.Version, Kind: v1alpha1.Kind, Resource: v1alpha1.Resource,
		},
		CrossNamespace: true,
		Plan: func(claim *corev1.PersistentVolumeClaim, source *unstructured.Unstructured) (populator.Plan, error) {
			spec, err := specFor(claim, source)
			if err != nil {
				return populator.Plan{}, err
			}
			return worker.plan(spec)
		},
		Filler: filler{worker: worker, PodFiller: populator.PodFiller{Pod: func(_ context.Context, request populator.Request) (*corev1.Pod, error) {
			spec, err := specFor(request.Claim, request.Source)
			if err != nil {
				return nil, populator.Permanent(err)
			}
			return worker.pod(spec, request.Block())
		}}},
	}
}

// specFor returns a source's spec, if the claim can be filled from it. Its Pod is never nil.
func specFor(claim *corev1.PersistentVolumeClaim, object *unstructured.Unstructured) (*v1alpha1.VolumeSourceSpec, error) {
	source, err := Read(object)
	if err != nil {
		return nil, err
	}
	spec := &source.Spec
	if source.Tenants == nil && object.GetNamespace() != claim.Namespace {
		if field := spec.LocalField(); field != "" {
			return nil, fmt.Errorf("a source in another namespace may not have %s, which would take effect in the claim's; copy the source to %s, or share it as a %s",
				field, claim.Namespace, v1alpha1.ClusterKind)
		}
	}
	if golden := source.golden(claim.Name); golden != nil && IsGolden(claim) {
		spec.Pod.Tolerations = append(spec.Pod.Tolerations, golden.Tolerations...)
	}
	if ModeOf(claim) == corev1.PersistentVolumeBlock {
		if err := spec.ValidateBlock(); err != nil {
			return nil, fmt.Errorf("a Block claim takes exactly one item that is a single file, but %w", err)
		}
	}
	return spec, nil
}

func secretNames(spec *v1alpha1.VolumeSourceSpec) []string {
	var names []string
	for i := range spec.Items {
		if ref := spec.Items[i].SecretRef(); ref != nil && !slices.Contains(names, ref.Name) {
			names = append(names, ref.Name)
		}
	}
	return names
}
