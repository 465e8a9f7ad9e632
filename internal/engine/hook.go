package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// parkedHook builds the PodTemplate in which a hook waits: the pod of its Job, with the rest in an annotation.
func (p *pass) parkedHook(ctx context.Context, action lifecycle.ParkHook) (*corev1.PodTemplate, error) {
	job, err := p.jobFromSource(ctx, action.Source, action.Hook)
	if err != nil {
		return nil, err
	}
	p.stampJob(job, action.Creation, action.Hook)
	template := &corev1.PodTemplate{Template: job.Spec.Template}
	job.OwnerReferences, job.Spec.Template = nil, corev1.PodTemplateSpec{}
	rest, err := json.Marshal(job)
	template.Name, template.Annotations = action.At.Name, map[string]string{p.config.Prefix.Job(): string(rest), p.config.Prefix.Hook(): hookName(action.Hook)}
	action.Stamp.Apply(template, action.At.Namespace)
	return template, err
}

// hookJob builds a hook's Job at its turn.
func (p *pass) hookJob(ctx context.Context, action lifecycle.CreateHook) (job *batchv1.Job, err error) {
	if template := action.Template; template != nil {
		job = &batchv1.Job{}
		if err := json.Unmarshal([]byte(template.Annotations[p.config.Prefix.Job()]), job); err != nil {
			return nil, fmt.Errorf("reading the Job in PodTemplate %s: %w", template.Name, err)
		}
		job.Spec.Template = *template.Template.DeepCopy()
	} else if job, err = p.jobFromSource(ctx, action.Source, action.Hook); err != nil {
		return nil, err
	}
	p.stampJob(job, action.Creation, action.Hook)
	maps.Copy(job.Annotations, action.Annotations)
	return job, nil
}

func hookName(hook state.Hook) string { return string(hook.Event) + "/" + hook.Name }

// stampJob makes a Job, and its pods, temporaries.
func (p *pass) stampJob(job *batchv1.Job, creation lifecycle.Creation, hook state.Hook) {
	job.ObjectMeta = metav1.ObjectMeta{Name: creation.At.Name, Labels: job.Labels, Annotations: job.Annotations}
	job.Spec.Selector, job.Spec.ManualSelector, job.Spec.Suspend = nil, nil, nil
	pod := &job.Spec.Template
	creation.Stamp.Apply(job, creation.At.Namespace)
	creation.Stamp.Label(pod)
	job.Annotations[p.config.Prefix.Hook()], pod.Annotations[p.config.Prefix.Hook()] = hookName(hook), hookName(hook)
	AskToBeLeftAlone(&pod.ObjectMeta)
}

// jobFromSource builds the Job of one hook at one event, but for its name and labels.
func (p *pass) jobFromSource(ctx context.Context, source *lifecycle.Source, hook state.Hook) (*batchv1.Job, error) {
	i := slices.IndexFunc(source.Hooks, func(other state.Hook) bool { return other.Name == hook.Name && other.Event == hook.Event })
	if i < 0 {
		return nil, fmt.Errorf("the source no longer has the %s hook %q", hook.Event, hook.Name)
	}
	job := cleanup.Hook{Job: source.HookJobs[i].Job, Timeout: hook.Timeout}.SuspendedJob()
	claim, pod, mountPath := p.snapshot.Claim, &job.Spec.Template.Spec, source.HookJobs[i].MountPath
	env := []corev1.EnvVar{
		{Name: "VOLPRIME_EVENT", Value: string(hook.Event)},
		{Name: "VOLPRIME_CLAIM_NAME", Value: claim.Name},
		{Name: "VOLPRIME_CLAIM_NAMESPACE", Value: claim.Namespace},
		{Name: "VOLPRIME_CLAIM_UID", Value: string(claim.UID)},
		{Name: "VOLPRIME_SOURCE_KIND", Value: source.Kind},
		{Name: "VOLPRIME_SOURCE_NAME", Value: source.Name},
		{Name: "VOLPRIME_SOURCE_NAMESPACE", Value: source.Namespace},
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			// Ours come first, so that the hook's own can refer to them.
			containers[i].Env = slices.Concat(env, containers[i].Env)
			if mountPath != "" {
				attach(&containers[i], lifecycle.IsBlock(claim), mountPath)
			}
		}
	}
	if mountPath != "" {
		p.place(pod, p.consumers(ctx))
	}
	if job.Spec.PodFailurePolicy == nil && pod.RestartPolicy == corev1.RestartPolicyNever {
		// An eviction does not count towards the Job's backoff limit.
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          batchv1.PodFailurePolicyActionIgnore,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}}
		job.Spec.PodReplacementPolicy = nil // Such a Job may only have the default.
	}
	return job, nil
}
