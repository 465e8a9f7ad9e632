// Package emptyclaim finds the claims that ask for a source in a way that no populator sees.
// The admission policies refuse most of them, but not those that are older, nor all that a template makes.
package emptyclaim

import (
	"bytes"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// CheckLabel says, if it is "false" on a claim, that the claim is meant to be as it is.
const CheckLabel = v1alpha1.GroupName + "/check-source"

// A Mistake is why a claim will not be filled.
type Mistake string

// The mistakes.
const (
	// DroppedDataSource is a custom kind in dataSource alone.
	DroppedDataSource Mistake = "dropped_data_source"
	// DroppedNamespace is a dataSourceRef with a namespace, while the feature gate for that is off.
	DroppedNamespace Mistake = "dropped_namespace"
	// UnknownKind is our API group with a kind that it does not have.
	UnknownKind Mistake = "unknown_kind"
)

// Explain says what happened to the claim, and what to do.
func (m Mistake) Explain() string {
	switch m {
	case DroppedDataSource:
		return "Kubernetes dropped its dataSource, which takes only claims and snapshots. Create it again with dataSourceRef"
	case DroppedNamespace:
		return "Kubernetes dropped its dataSourceRef, as it does when that has a namespace and the feature gate CrossNamespaceVolumeDataSource is off. " +
			"Create it again without that field, and name a " + v1alpha1.Kind + " beside it or a " + v1alpha1.ClusterKind
	case UnknownKind:
		return "Its dataSourceRef names a kind that " + v1alpha1.GroupName + " does not have. Create it again with kind: " + v1alpha1.Kind + " or " + v1alpha1.ClusterKind
	}
	return ""
}

// Find returns a claim's mistake, or "". It needs the claim's managedFields.
//
// doubtful says that the claim may instead have had an empty dataSource, or another populator's: these leave the same trace.
func Find(claim *corev1.PersistentVolumeClaim) (mistake Mistake, doubtful bool) {
	if ref := claim.Spec.DataSourceRef; ref != nil && ptr.Deref(ref.APIGroup, "") == v1alpha1.GroupName && !ourKind(ref.Kind) && !excused(claim) {
		return UnknownKind, false
	}
	if mistake = Dropped(claim); mistake == "" {
		return "", false
	}
	switch ours, told := appliedSource(claim); {
	case !told:
		return mistake, mistake == DroppedDataSource
	case ours:
		return mistake, false
	}
	return "", false
}

// excused reports a claim that is labelled as meant, or was restored: a restore also drops the source, and brings the data by other means.
func excused(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Labels[CheckLabel] == "false" || metav1.HasLabel(claim.ObjectMeta, "velero.io/restore-name") ||
		claim.Spec.VolumeName != "" && !metav1.HasAnnotation(claim.ObjectMeta, state.BoundByController)
}

// Dropped says why the API server dropped a claim's source, of whichever populator, or returns "".
func Dropped(claim *corev1.PersistentVolumeClaim) Mistake {
	if claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil || excused(claim) {
		return ""
	}
	// The fields that a request set are noted before any is dropped.
	for _, entry := range claim.ManagedFields {
		var set struct {
			Spec struct {
				DataSource    *struct{} `json:"f:dataSource"`
				DataSourceRef *struct {
					Namespace *struct{} `json:"f:namespace"`
				} `json:"f:dataSourceRef"`
			} `json:"f:spec"`
		}
		switch {
		// Every claim of the cluster comes by here, and few are worth parsing.
		case entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.Raw, []byte("f:dataSource")):
		case json.Unmarshal(entry.FieldsV1.Raw, &set) != nil:
		case set.Spec.DataSourceRef != nil && set.Spec.DataSourceRef.Namespace != nil:
			return DroppedNamespace
		case set.Spec.DataSourceRef == nil && set.Spec.DataSource != nil:
			return DroppedDataSource
		}
	}
	return ""
}

// appliedSource reports whether client-side apply kept a copy of the claim's source, and whether that is ours.
func appliedSource(claim *corev1.PersistentVolumeClaim) (ours, told bool) {
	var applied struct {
		Spec map[string]json.RawMessage `json:"spec"`
	}
	if json.Unmarshal([]byte(claim.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return false, false
	}
	for _, field := range []string{"dataSource", "dataSourceRef"} {
		var ref corev1.TypedObjectReference
		if json.Unmarshal(applied.Spec[field], &ref) == nil {
			group := ptr.Deref(ref.APIGroup, "")
			ours, told = ours || group == v1alpha1.GroupName || group == v1alpha1.SchemeGroupVersion.String() || group == "" && ourKind(ref.Kind), true
		}
	}
	return ours, told
}

func ourKind(kind string) bool { return kind == v1alpha1.Kind || kind == v1alpha1.ClusterKind }
