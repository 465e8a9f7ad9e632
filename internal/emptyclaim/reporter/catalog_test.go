package reporter

import (
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestAnEntryServesFromWhenItsSelectorAndTheLabelsWereWritten(t *testing.T) {
	const namespaceText = `
metadata:
  labels: {old: a, new: b}
  managedFields:
  - {time: "2001-01-01T00:00:00Z", fieldsV1: {"f:metadata": {"f:labels": {"f:old": {}}}}}
  - {time: "2005-01-01T00:00:00Z", fieldsV1: {"f:metadata": {"f:labels": {"f:old": {}, "f:new": {}}}}}`
	const entryText = `
kind: ClusterVolumeSource
metadata:
  creationTimestamp: "2002-01-01T00:00:00Z"
  managedFields:
  - {time: "2003-01-01T00:00:00Z", fieldsV1: {"f:spec": {"f:namespaceSelector": {}}}}
  - {time: "2009-01-01T00:00:00Z", fieldsV1: {"f:status": {}}}
spec: {namespaceSelector: %s}`
	const never = 1
	for selector, want := range map[string]int{
		"{}":                      2003,
		"{matchLabels: {old: a}}": 2003,
		"{matchLabels: {new: b}}": 2005,
		"{matchLabels: {old: b}}": never,
		"{matchExpressions: [{key: new, operator: Exists}]}":         2005,
		"{matchExpressions: [{key: other, operator: DoesNotExist}]}": 2003,
		"{matchExpressions: [{key: old, operator: Unknown}]}":        never,
	} {
		entry, namespace := &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}
		if err := errors.Join(yaml.Unmarshal(fmt.Appendf(nil, entryText, selector), entry), yaml.Unmarshal([]byte(namespaceText), namespace)); err != nil {
			t.Fatal(err)
		}
		// A mirror passes what it has trimmed through the same steps again.
		for range 2 {
			noteSelector(entry)
			noteLabels(namespace)
			entry.SetManagedFields(nil)
			entry, namespace = trimEntry(entry), trimNamespace(namespace)
		}
		if since, served := servedSince(entry, namespace); served != (want != never) || !since.Equal(time.Date(want, 1, 1, 0, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: served is %v since %v, want since the year %d", selector, served, since, want)
		}
	}
}
