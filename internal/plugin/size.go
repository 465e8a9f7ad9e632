package plugin

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/state"
)

// sizeFor returns a size that holds a source's data in that claim. Unless mayAsk, it only reads the source's status.
func (s *session) sizeFor(ctx context.Context, of *storedSource, claim *corev1.PersistentVolumeClaim, mayAsk bool) (size resource.Quantity, err error) {
	block := isBlock(claim)
	m := recorded(of)
	// A cached source gives what it holds, whatever the origin has by now.
	if cached := m != nil && of.Spec.Cache != nil && len(of.Status.Revisions) > 0; mayAsk && (!cached || block && m.DiskBytes == nil) {
		if m, err = s.measure(ctx, of); err != nil {
			return size, err
		}
	}
	switch {
	case m == nil || m.SuggestedSize == nil:
		return size, fmt.Errorf("the size of %s is not known: pass --size", of.ref())
	case block && m.DiskBytes == nil:
		return size, fmt.Errorf("%s is not known to be one disk: pass --size", of.ref())
	case block:
		size = capacity.Quantity(capacity.SuggestDevice(*m.DiskBytes))
	default:
		size = capacity.Quantity(capacity.ForClass(m.SuggestedSize.Value(), s.provisioningClass(ctx, claim)))
	}
	note := fmt.Sprintf("%s holds %s, so the claim asks for %s.", of.ref(), sizeText(m.Size), &size)
	if len(of.Spec.Hooks) > 0 && m.Measured {
		note += " What its hooks write is not counted."
	}
	paragraph(s.ErrOut, "", "  ", note)
	return size, nil
}

func isDefault(class *storagev1.StorageClass) bool {
	return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
}

// provisioningClass returns the class that will make a claim's volume, or nil if that cannot be seen.
func (s *session) provisioningClass(ctx context.Context, claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	classes, _ := listAll[*storagev1.StorageClass](ctx, "", s.client.StorageV1().StorageClasses().List)
	// Of several defaults, Kubernetes takes the newest.
	slices.SortStableFunc(classes, func(a, b *storagev1.StorageClass) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	named := func(name string) *storagev1.StorageClass {
		for _, class := range classes {
			if class.Name == name || name == "" && isDefault(class) {
				return class
			}
		}
		return nil
	}
	class := named(ptr.Deref(claim.Spec.StorageClassName, ""))
	if class != nil && class.Provisioner == s.prefix.Delegate() {
		return named(class.Parameters[state.DelegateParameter])
	}
	return class
}
