package volumesource

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/api/v1alpha1"
)

// PlatformAssignsIDs reports whether the cluster is OpenShift, which gives pods IDs from their namespace's range and
// refuses others. On OpenShift every account may ask this.
func PlatformAssignsIDs(ctx context.Context, discovery rest.Interface) (bool, error) {
	var groups metav1.APIGroupList
	// The list has the group even while OpenShift's own API server is down.
	list := func() error { return discovery.Get().AbsPath("/apis").Do(ctx).Into(&groups) }
	err := list()
	if apierrors.IsForbidden(err) {
		// An API server that is starting forbids everything. A refusal counts once it allows what our role does.
		if err := discovery.Get().AbsPath("/apis/storage.k8s.io/v1/storageclasses").Param("limit", "1").Do(ctx).Error(); err != nil {
			return false, fmt.Errorf("listing StorageClasses: %w", err)
		}
		err = list()
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("listing the cluster's API groups: %w", err)
	}
	return slices.ContainsFunc(groups.Groups, func(group metav1.APIGroup) bool { return group.Name == "security.openshift.io" }), nil
}

var volumePopulators = schema.GroupVersionResource{Group: "populator.storage.k8s.io", Version: "v1beta1", Resource: "volumepopulators"}

// Register tells volume-data-source-validator that both kinds of source have a populator, without which it warns about every
// claim. It writes nothing if that is known, or if the validator's CRD is not installed.
func Register(ctx context.Context, client dynamic.Interface) error {
	populators := client.Resource(volumePopulators)
	list, err := populators.List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("listing VolumePopulators: %w", err)
	}
	for _, ours := range []struct{ kind, resource string }{{v1alpha1.Kind, v1alpha1.Resource}, {v1alpha1.ClusterKind, v1alpha1.ClusterResource}} {
		name := ours.resource + "." + v1alpha1.GroupName
		if slices.ContainsFunc(list.Items, func(known unstructured.Unstructured) bool {
			kind, _, _ := unstructured.NestedStringMap(known.Object, "sourceKind")
			return known.GetName() == name || kind["group"] == v1alpha1.GroupName && kind["kind"] == ours.kind
		}) {
			continue
		}
		_, err = populators.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": volumePopulators.GroupVersion().String(), "kind": "VolumePopulator",
			"metadata":   map[string]any{"name": name},
			"sourceKind": map[string]any{"group": v1alpha1.GroupName, "kind": ours.kind},
		}}, metav1.CreateOptions{})
		if err == nil {
			klog.FromContext(ctx).V(2).Info("Created a VolumePopulator", "name", name)
		} else if !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the VolumePopulator %s: %w", name, err)
		}
	}
	return nil
}
