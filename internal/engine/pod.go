package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle"
)

// fillerPod asks the filler for its pod, and makes a temporary of it.
func (p *pass) fillerPod(ctx context.Context, creation lifecycle.Creation, consumers []corev1.Pod, source *lifecycle.Source) (_ *corev1.Pod, err error) {
	defer rescue(klog.FromContext(ctx), &err)
	pod := idlePod()
	if p.snapshot.Method == lifecycle.ByPod {
		made, err := p.config.Filler.Pod(ctx, p.request(source, creation.Stamp))
		if err != nil {
			return nil, err
		}
		if made == nil || len(made.Spec.Containers) == 0 {
			return nil, PermanentError{errors.New("the filler returned a pod with no container")}
		}
		pod = made.DeepCopy()
	}
	makeTemporary(pod, creation)
	p.place(&pod.Spec, consumers)
	return pod, nil
}

func makeTemporary(pod *corev1.Pod, creation lifecycle.Creation) {
	pod.ObjectMeta = metav1.ObjectMeta{Name: creation.At.Name, Labels: pod.Labels, Annotations: pod.Annotations}
	creation.Stamp.Apply(pod, creation.At.Namespace)
	AskToBeLeftAlone(&pod.ObjectMeta)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
}

func (p *pass) workerPod(ctx context.Context, action lifecycle.CreateWorker) (*corev1.Pod, error) {
	pod, err := p.fillerPod(ctx, action.Creation, p.consumers(ctx), action.Source)
	if err != nil {
		return nil, err
	}
	pod.Annotations[p.config.Prefix.PrimeUID()] = string(action.Prime)
	if delete(pod.Annotations, p.config.Prefix.Content()); action.Content != "" {
		pod.Annotations[p.config.Prefix.Content()] = action.Content
	}
	if len(action.Source.Senders) > 0 {
		pod.Annotations[p.config.Prefix.CopyKey()] = rand.Text() + rand.Text()
	}
	block, path := lifecycle.IsBlock(p.snapshot.Claim), p.config.Filler.MountPath
	if block {
		path = p.config.Filler.DevicePath
	}
	attach(&pod.Spec.Containers[0], block, path)
	return pod, nil
}

// placeholderPod is scheduled as the worker would be, and names PVC', but mounts
// nothing and has no program to run. It is deleted once PVC' is Bound.
func (p *pass) placeholderPod(ctx context.Context, action lifecycle.CreatePlaceholder) (*corev1.Pod, error) {
	consumers := p.consumers(ctx)
	pod, err := p.fillerPod(ctx, action.Creation, consumers, action.Source)
	if err != nil {
		return nil, err
	}
	pod.Annotations[p.config.Prefix.Spec()] = action.Source.Spec
	if len(consumers) > 0 && !p.snapshot.FillsImmediately() {
		follow(&pod.Spec, &consumers[0].Spec)
	}
	worker := pod.Spec.Containers[0]
	pod.Spec.InitContainers = nil
	pod.Spec.Containers = []corev1.Container{{
		Name: "placeholder", Image: worker.Image, ImagePullPolicy: corev1.PullNever, Command: []string{"/placeholder-never-runs"},
		Resources: worker.Resources, SecurityContext: worker.SecurityContext,
	}}
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name != TargetVolume })
	pod.Spec.TerminationGracePeriodSeconds = ptr.To[int64](0)
	return pod, nil
}

// idlePod is what a function filler's placeholder is made from. It passes Pod
// Security "restricted", and any quota that demands resources.
func idlePod() *corev1.Pod {
	little := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	return &corev1.Pod{Spec: corev1.PodSpec{
		AutomountServiceAccountToken: ptr.To(false),
		Containers: []corev1.Container{{
			Image:     "placeholder.invalid/never-pulled",
			Resources: corev1.ResourceRequirements{Requests: little, Limits: little},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot:             ptr.To(true),
				AllowPrivilegeEscalation: ptr.To(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}},
	}}
}

// attach gives a container the volume, unless it has it.
func attach(container *corev1.Container, block bool, path string) {
	switch {
	case slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == TargetVolume }):
	case slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == TargetVolume }):
	case block:
		container.VolumeDevices = append(container.VolumeDevices, corev1.VolumeDevice{Name: TargetVolume, DevicePath: path})
	default:
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: TargetVolume, MountPath: path})
	}
}

// AskToBeLeftAlone keeps out sidecars, which would keep the pod from ever ending,
// and autoscalers, which would evict it midway. What the pod says itself stands.
func AskToBeLeftAlone(meta *metav1.ObjectMeta) {
	for _, wish := range []struct {
		in         map[string]string
		key, value string
	}{
		{meta.Labels, "sidecar.istio.io/inject", "false"},
		{meta.Labels, "kuma.io/sidecar-injection", "disabled"},
		{meta.Annotations, "linkerd.io/inject", "disabled"},
		{meta.Annotations, "consul.hashicorp.com/connect-inject", "false"},
		{meta.Annotations, "karpenter.sh/do-not-disrupt", "true"},
		{meta.Annotations, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
	} {
		if !metav1.HasLabel(*meta, wish.key) && !metav1.HasAnnotation(*meta, wish.key) {
			wish.in[wish.key] = wish.value
		}
	}
}
