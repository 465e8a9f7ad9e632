package volumesource

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
)

// defaultID is the user, group and fsGroup of workers and hooks.
const defaultID int64 = 65532

func smallRequests() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
}

// template returns what the pods of the worker and of hooks share: the source's settings, over the cluster's, over
// ours. It has one container, which lacks a name and an image.
func (w Worker) template(spec *v1alpha1.VolumeSourceSpec, resources corev1.ResourceRequirements) corev1.PodTemplateSpec {
	settings, defaults := spec.Pod, w.Defaults
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels: mergeMaps(defaults.Labels, settings.Labels), Annotations: mergeMaps(defaults.Annotations, settings.Annotations),
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Env:       mergeEnv(defaults.Env, settings.Env),
				Resources: mergeResources(mergeResources(resources, defaults.Resources), settings.Resources),
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: ptr.To(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
			RestartPolicy:                corev1.RestartPolicyNever,
			SecurityContext:              w.securityContext(settings.SecurityContext, spec.Owner),
			ServiceAccountName:           settings.ServiceAccountName,
			AutomountServiceAccountToken: ptr.To(false),
			EnableServiceLinks:           ptr.To(false),
			Tolerations:                  slices.Concat(defaults.Tolerations, settings.Tolerations),
			NodeSelector:                 mergeMaps(defaults.NodeSelector, settings.NodeSelector),
			PriorityClassName:            cmp.Or(settings.PriorityClassName, defaults.PriorityClassName),
			ImagePullSecrets:             slices.Concat(settings.ImagePullSecrets, defaults.ImagePullSecrets),
		},
	}
	if spec.Cleanup != nil && spec.Cleanup.StopGracePeriod != nil {
		template.Spec.TerminationGracePeriodSeconds = ptr.To(int64(math.Ceil(spec.Cleanup.StopGracePeriod.Seconds())))
	}
	return template
}

func (w Worker) securityContext(given *corev1.PodSecurityContext, owner *v1alpha1.Owner) *corev1.PodSecurityContext {
	merged := cmp.Or(given.DeepCopy(), &corev1.PodSecurityContext{})
	if owner != nil {
		group := ptr.Deref(owner.Group, owner.User)
		merged.RunAsUser, merged.RunAsGroup, merged.FSGroup = &owner.User, &group, cmp.Or(merged.FSGroup, &group)
	}
	if !w.PlatformAssignsIDs {
		merged.RunAsUser = cmp.Or(merged.RunAsUser, ptr.To(defaultID))
		merged.RunAsGroup = cmp.Or(merged.RunAsGroup, ptr.To(defaultID))
		merged.FSGroup = cmp.Or(merged.FSGroup, ptr.To(defaultID))
	}
	merged.RunAsNonRoot = cmp.Or(merged.RunAsNonRoot, ptr.To(!asRoot(merged)))
	merged.SeccompProfile = cmp.Or(merged.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	// Otherwise each later mount, for a retry or a hook, would change the modes of what is written.
	merged.FSGroupChangePolicy = cmp.Or(merged.FSGroupChangePolicy, ptr.To(corev1.FSGroupChangeOnRootMismatch))
	return merged
}

func asRoot(security *corev1.PodSecurityContext) bool {
	return security.RunAsUser != nil && *security.RunAsUser == 0
}

func mergeMaps[M ~map[K]V, K comparable, V any](under, over M) M {
	if len(under)+len(over) == 0 {
		return nil
	}
	merged := M{}
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

func mergeEnv(under, over []corev1.EnvVar) []corev1.EnvVar {
	return append(slices.DeleteFunc(slices.Clone(under), func(variable corev1.EnvVar) bool {
		return slices.ContainsFunc(over, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
	}), over...)
}

// mergeResources moves an inherited request or limit out of the way of a new one, so that the pod stays valid.
func mergeResources(under corev1.ResourceRequirements, over *corev1.ResourceRequirements) corev1.ResourceRequirements {
	if over == nil {
		return under
	}
	merged := corev1.ResourceRequirements{Requests: mergeMaps(under.Requests, over.Requests), Limits: mergeMaps(under.Limits, over.Limits)}
	for name, limit := range merged.Limits {
		request := merged.Requests[name]
		_, newRequest := over.Requests[name]
		_, newLimit := over.Limits[name]
		switch {
		case request.Cmp(limit) <= 0:
		case !newRequest:
			merged.Requests[name] = limit
		case !newLimit:
			merged.Limits[name] = request
		}
	}
	return merged
}
