package volumesource

import (
	"encoding/json"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/populator"
)

func (w Worker) plan(spec *v1alpha1.VolumeSourceSpec) (populator.Plan, error) {
	content, err := contentOf(spec)
	if err != nil {
		return populator.Plan{}, err
	}
	retry := ptr.Deref(spec.Retry, v1alpha1.Retry{})
	plan := populator.Plan{
		Content: content, NodeSelector: mergeMaps(w.Defaults.NodeSelector, spec.Pod.NodeSelector),
		RetryLimit: retry.Limit, AttemptTimeout: ptr.Deref(retry.AttemptTimeout, metav1.Duration{}).Duration,
	}
	for _, hook := range spec.Hooks {
		plan.Hooks = append(plan.Hooks, w.hook(spec, hook))
	}
	return plan, nil
}

// contentOf returns the parts of a spec that decide what is written, and as whom. Its hash is stored on claims: to
// change its form makes populations that are retrying start on a new volume.
func contentOf(spec *v1alpha1.VolumeSourceSpec) (string, error) {
	spec = spec.DeepCopy()
	content := struct {
		Items           []v1alpha1.Item           `json:"items"`
		SecurityContext corev1.PodSecurityContext `json:"securityContext"`
		// NodeSelector may have chosen where the volume is.
		NodeSelector map[string]string `json:"nodeSelector,omitempty"`
		Hooks        []v1alpha1.Hook   `json:"hooks,omitempty"`
		// HookPod is in the hooks' Jobs, which are made once for each volume.
		HookPod v1alpha1.PodSettings `json:"hookPod,omitzero"`
		Owner   *v1alpha1.Owner      `json:"owner,omitempty"`
	}{
		Items: spec.Items, SecurityContext: ptr.Deref(spec.Pod.SecurityContext, corev1.PodSecurityContext{}),
		NodeSelector: spec.Pod.NodeSelector, Hooks: spec.Hooks, Owner: spec.Owner,
	}
	for i := range content.Items {
		dropCredentials(&content.Items[i])
	}
	if len(spec.Hooks) > 0 {
		content.HookPod = *spec.Pod
		content.HookPod.Resources = nil
	}
	text, err := json.Marshal(content)
	if err != nil {
		return "", fmt.Errorf("encoding its spec: %w", err)
	}
	return string(text), nil
}

func dropCredentials(item *v1alpha1.Item) {
	// A Secret that holds the URL says what is written.
	if item.HTTP == nil || item.HTTP.URL != "" {
		item.RemoveSecretRef()
	}
}

func (w Worker) hook(spec *v1alpha1.VolumeSourceSpec, hook v1alpha1.Hook) populator.Hook {
	// A hook's need of memory is unknown, so it has no limit of ours.
	template := w.template(spec, corev1.ResourceRequirements{Requests: smallRequests()})
	if spec.Pod.ServiceAccountName != "" {
		template.Spec.AutomountServiceAccountToken = nil
	}
	container := &template.Spec.Containers[0]
	container.Name, container.Image, container.Command, container.Args = "hook", hook.Image, hook.Command, hook.Args
	container.Env = mergeEnv(container.Env, hook.Env)
	container.Resources = mergeResources(container.Resources, hook.Resources)
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	if asRoot(template.Spec.SecurityContext) {
		// Images that start as root expect the runtime's usual set, to change user for one.
		container.SecurityContext.Capabilities = nil
	}
	return populator.Hook{
		Name: hook.Name, Events: convert[populator.HookEvent](hook.Events), Weight: hook.Weight,
		Job:           &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: hook.BackoffLimit, Template: template}},
		MountPath:     hook.MountPath,
		Timeout:       ptr.Deref(hook.Timeout, metav1.Duration{}).Duration,
		DeletePolicy:  convert[cleanup.DeletePolicy](hook.DeletePolicy),
		FailurePolicy: cleanup.FailurePolicy(hook.FailurePolicy),
	}
}

func convert[To, From ~string](values []From) []To {
	var converted []To
	for _, value := range values {
		converted = append(converted, To(value))
	}
	return converted
}
