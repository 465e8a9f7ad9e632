package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names under which the API server knows the two kinds.
const (
	GroupName = "volprime.io"
	Kind      = "VolumeSource"
	Resource  = "volumesources"

	ClusterKind     = "ClusterVolumeSource"
	ClusterResource = "clustervolumesources"
)

// SchemeGroupVersion is the group and version of this package's kinds.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// AddToScheme registers both kinds, and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &VolumeSource{}, &VolumeSourceList{}, &ClusterVolumeSource{}, &ClusterVolumeSourceList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
