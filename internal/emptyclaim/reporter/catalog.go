package reporter

import (
	"bytes"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

const selectorField = "namespaceSelector"

// servedByCatalog reports whether an entry of the catalog serves a claim's namespace, and did so by the deadline.
func (r *Reporter) servedByCatalog(claim *corev1.PersistentVolumeClaim, deadline time.Time) bool {
	namespace := r.namespaces.Get("", claim.Namespace)
	// A later edit moves the time from which an entry is known to serve, and must not take a warning back.
	_, told := r.told.Load(claim.UID)
	return namespace != nil && slices.ContainsFunc(r.entries.List(), func(entry *unstructured.Unstructured) bool {
		since, served := servedSince(entry, namespace)
		return served && (told || since.Before(deadline))
	})
}

// servedSince reports whether an entry serves a namespace, and the last time at which its selector, or a label
// that the selector reads, may have been written.
func servedSince(entry *unstructured.Unstructured, namespace *metav1.PartialObjectMetadata) (since time.Time, served bool) {
	var stored metav1.LabelSelector
	fields, found, _ := unstructured.NestedMap(entry.Object, "spec", selectorField)
	if !found || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &stored) != nil {
		return time.Time{}, false
	}
	selector, err := metav1.LabelSelectorAsSelector(&stored)
	if err != nil || !selector.Matches(labels.Set(namespace.Labels)) {
		return time.Time{}, false
	}
	times := []time.Time{entry.GetCreationTimestamp().Time, written(entry, selectorField)}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		times = append(times, written(namespace, requirement.Key()))
	}
	return slices.MaxFunc(times, time.Time.Compare), true
}

// noteWrites replaces an object's annotations with the time at which the manager of each field last wrote.
// A trimmed object keeps its notes.
func noteWrites(object metav1.Object, fields ...string) {
	managers := object.GetManagedFields()
	if len(managers) == 0 {
		return
	}
	object.SetAnnotations(nil)
	for _, field := range fields {
		var first *metav1.Time
		for _, manager := range managers {
			// Managers share a field only while they agree on its value.
			if manager.Time != nil && manager.FieldsV1 != nil && bytes.Contains(manager.FieldsV1.Raw, []byte(`"f:`+field+`"`)) && (first == nil || manager.Time.Before(first)) {
				first = manager.Time
			}
		}
		if first != nil {
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{field: first.Format(time.RFC3339)}))
		}
	}
}

// written returns the time that noteWrites noted for a field, or the zero time.
func written(object metav1.Object, field string) time.Time {
	at, _ := time.Parse(time.RFC3339, object.GetAnnotations()[field])
	return at
}

func noteSelector(entry *unstructured.Unstructured) bool {
	noteWrites(entry, selectorField)
	return true
}

func noteLabels(namespace *metav1.PartialObjectMetadata) bool {
	noteWrites(namespace, slices.Collect(maps.Keys(namespace.Labels))...)
	return true
}

func trimEntry(entry *unstructured.Unstructured) *unstructured.Unstructured {
	selector, _, _ := unstructured.NestedFieldNoCopy(entry.Object, "spec", selectorField)
	return &unstructured.Unstructured{Object: map[string]any{"metadata": entry.Object["metadata"], "spec": map[string]any{selectorField: selector}}}
}

func trimNamespace(namespace *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
	trimmed := &metav1.PartialObjectMetadata{ObjectMeta: identity(namespace.ObjectMeta)}
	trimmed.Labels, trimmed.Annotations = namespace.Labels, namespace.Annotations
	return trimmed
}

func (r *Reporter) entryChanged(before, after *unstructured.Unstructured) {
	if after != nil && (before == nil || before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration()) {
		r.reconsider(r.claims.List())
	}
}

func (r *Reporter) namespaceChanged(_, after *metav1.PartialObjectMetadata) {
	if after != nil {
		r.reconsider(r.claims.ByKey(after.Name))
	}
}
