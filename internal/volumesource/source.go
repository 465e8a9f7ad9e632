package volumesource

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// Source is a VolumeSource or a ClusterVolumeSource.
type Source struct {
	metav1.ObjectMeta
	Kind string
	// SpecHash starts each revision that is filled from the present spec.
	SpecHash string
	// Spec has a Pod.
	Spec v1alpha1.VolumeSourceSpec
	// Tenants is the namespaceSelector of a ClusterVolumeSource.
	Tenants *metav1.LabelSelector
	Status  v1alpha1.VolumeSourceStatus

	// content is the result of Content, once that has been called.
	content string
}

// Read converts a source of either kind. With an error it still returns all that it could read.
func Read(object *unstructured.Unstructured) (*Source, error) {
	convert := runtime.DefaultUnstructuredConverter
	var typed v1alpha1.ClusterVolumeSource
	err := convert.FromUnstructured(object.Object, &typed)
	source := &Source{ObjectMeta: typed.ObjectMeta, Kind: object.GetKind(), SpecHash: state.SpecHash(object), Spec: typed.Spec.VolumeSourceSpec, Status: typed.Status}
	if source.Kind == v1alpha1.ClusterKind {
		source.Tenants = &typed.Spec.NamespaceSelector
	}
	if source.Spec.Pod == nil {
		source.Spec.Pod = &v1alpha1.PodSettings{}
	}
	if err == nil {
		// After a downgrade, a field that is dropped unseen could change what is written.
		err = convert.FromUnstructuredWithValidation(map[string]any{"spec": object.Object["spec"]}, &v1alpha1.ClusterVolumeSource{}, true)
	}
	if err != nil {
		return source, fmt.Errorf("this release cannot read its spec: %w", err)
	}
	return source, source.Spec.Validate()
}

// Content is the hash of the parts of the spec that decide what a golden volume holds. It is
// stored in the status: to change its form makes every cache fill again.
func (s *Source) Content() string {
	if s.content != "" {
		return s.content
	}
	spec := s.Spec.DeepCopy()
	content := struct {
		Items           []v1alpha1.Item           `json:"items"`
		Owner           *v1alpha1.Owner           `json:"owner,omitempty"`
		SecurityContext corev1.PodSecurityContext `json:"securityContext,omitzero"`
		Hooks           []v1alpha1.Hook           `json:"hooks,omitempty"`
		HookEnv         []corev1.EnvVar           `json:"hookEnv,omitempty"`
	}{Items: spec.Items, Owner: spec.Owner, SecurityContext: ptr.Deref(spec.Pod.SecurityContext, corev1.PodSecurityContext{})}
	for i := range content.Items {
		dropCredentials(&content.Items[i])
	}
	for _, hook := range spec.Hooks {
		if populates(hook) {
			hook.Resources, hook.Timeout, hook.BackoffLimit, hook.DeletePolicy = nil, nil, nil, nil
			content.Hooks, content.HookEnv = append(content.Hooks, hook), spec.Pod.Env
		}
	}
	// These types hold nothing that JSON cannot.
	text, _ := json.Marshal(content)
	s.content = state.Hash(string(text))
	return s.content
}

// HooksWrite reports whether a hook may add to what the items put on a volume.
func (s *Source) HooksWrite() bool {
	return slices.ContainsFunc(s.Spec.Hooks, func(hook v1alpha1.Hook) bool { return populates(hook) && hook.MountPath != "" })
}

func populates(hook v1alpha1.Hook) bool {
	return slices.Contains(hook.Events, v1alpha1.PrePopulate) || slices.Contains(hook.Events, v1alpha1.PostPopulate)
}

// Cached reports a source that is to have golden volumes.
func (s *Source) Cached() bool { return s.Spec.Cache != nil && s.DeletionTimestamp == nil }

// Serves reports the revision that new claims of its volume mode get.
func (s *Source) Serves(revision *v1alpha1.Revision) bool {
	return s.Cached() && revision.Current && revision.Retired == "" && revision.Content == s.Content()
}

// Withdrawn reports a revision that an entry of the catalog was edited away from. The edit may be
// what keeps its data from the tenants.
func (s *Source) Withdrawn(revision *v1alpha1.Revision) bool {
	return s.Tenants != nil && revision.Content != s.Content()
}

// RunsAs returns the user and the group that the spec chooses for its pods. Each may be nil.
func (s *Source) RunsAs() (user, group *int64) {
	if owner := s.Spec.Owner; owner != nil {
		return ptr.To(owner.User), ptr.To(ptr.Deref(owner.Group, owner.User))
	}
	security := ptr.Deref(s.Spec.Pod.SecurityContext, corev1.PodSecurityContext{})
	return security.RunAsUser, security.RunAsGroup
}

// Measured returns the latest look at the origin that succeeded for the present spec, and told a size. It may be nil.
func (s *Source) Measured() *v1alpha1.Check {
	var latest *v1alpha1.Check
	for _, check := range []*v1alpha1.Check{s.Status.LastInspection, s.Status.LastRefresh} {
		switch {
		case check == nil || check.SuggestedSize == nil || check.Content != s.Content():
		case latest == nil:
			latest = check
		case latest.StartTime.Before(&check.StartTime) && !SameData(check.Revision, latest.Revision):
			// Of one revision, an inspection knows more than a refresh.
			latest = check
		}
	}
	return latest
}

// SameData reports two revisions of one content whose items are known to be the same.
func SameData(a, b string) bool {
	items := state.ItemsOfRevision(a)
	return len(items) > 0 && !slices.Contains(items, "") && slices.Equal(items, state.ItemsOfRevision(b))
}
