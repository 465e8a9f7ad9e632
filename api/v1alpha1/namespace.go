package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// LocalField names a part of the spec that has a meaning only in the source's own namespace, or returns "". A claim in
// another namespace cannot use such a source, whatever it is granted.
func (s *VolumeSourceSpec) LocalField() string {
	switch {
	case len(s.Hooks) > 0:
		return "hooks"
	case slices.ContainsFunc(s.Items, func(item Item) bool { return item.SecretRef() != nil }):
		return "a secretRef"
	case s.Pod != nil && !equality.Semantic.DeepEqual(s.Pod, &PodSettings{}):
		return "pod settings"
	case s.CABundle != nil:
		return "a caBundle"
	case s.Cache != nil:
		return "a cache"
	case slices.ContainsFunc(s.Items, func(item Item) bool { return item.PersistentVolumeClaim != nil }):
		return "a persistentVolumeClaim item"
	}
	return ""
}
