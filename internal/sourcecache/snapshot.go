package sourcecache

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The snapshot API's own client would raise every importer's client-go, so these are the few fields that we use.

var (
	snapshotVersion  = schema.GroupVersion{Group: "snapshot.storage.k8s.io", Version: "v1"}
	snapshotResource = snapshotVersion.WithResource("volumesnapshots")
)

type volumeSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Source struct {
			Claim string `json:"persistentVolumeClaimName"`
		} `json:"source"`
		Class string `json:"volumeSnapshotClassName"`
	} `json:"spec"`
	Status struct {
		ReadyToUse  *bool              `json:"readyToUse,omitempty"`
		RestoreSize *resource.Quantity `json:"restoreSize,omitempty"`
		Error       *struct {
			Message string `json:"message"`
		} `json:"error,omitempty"`
	} `json:"status,omitzero"`
}

// addSnapshot takes in a snapshot that is of the golden volume whose name it has.
func (o *observed) addSnapshot(stored *unstructured.Unstructured) {
	snapshot := &volumeSnapshot{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, snapshot) == nil && snapshot.Namespace == o.namespace && snapshot.Spec.Source.Claim == snapshot.Name {
		o.snapshots[snapshot.Name] = snapshot
	}
}

func (c *Controller) createSnapshot(ctx context.Context, meta metav1.ObjectMeta, driver string) error {
	class, err := c.snapshotClass(ctx, driver)
	if err != nil {
		return err
	}
	snapshot := volumeSnapshot{TypeMeta: metav1.TypeMeta{APIVersion: snapshotVersion.String(), Kind: "VolumeSnapshot"}, ObjectMeta: meta}
	snapshot.Spec.Source.Claim, snapshot.Spec.Class = meta.Name, class
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&snapshot)
	if err != nil {
		return err
	}
	c.watchSnapshots()
	_, err = c.dynamic.Resource(snapshotResource).Namespace(meta.Namespace).Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
	return err
}

// noSnapshotClassError is the error for a driver of which no snapshot can be asked.
type noSnapshotClassError string

func (e noSnapshotClassError) Error() string { return string(e) }

// snapshotClass returns a driver's class, the default one if it can. One that retains its snapshots would leak each revision's.
func (c *Controller) snapshotClass(ctx context.Context, driver string) (string, error) {
	classes, err := c.dynamic.Resource(snapshotVersion.WithResource("volumesnapshotclasses")).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return "", noSnapshotClassError("the cluster has no snapshot CRDs")
	} else if err != nil {
		return "", err
	}
	fit := slices.DeleteFunc(classes.Items, func(class unstructured.Unstructured) bool {
		return class.Object["driver"] != driver || class.Object["deletionPolicy"] != "Delete"
	})
	if len(fit) == 0 {
		return "", noSnapshotClassError("driver " + driver + " has no VolumeSnapshotClass whose deletionPolicy is Delete")
	}
	isDefault := func(class unstructured.Unstructured) bool {
		return class.GetAnnotations()["snapshot.storage.kubernetes.io/is-default-class"] == "true"
	}
	return fit[max(slices.IndexFunc(fit, isDefault), 0)].GetName(), nil
}
