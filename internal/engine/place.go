package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// place gives a pod PVC', and steers it to the selected node. It goes through the
// scheduler, as nodeName would bypass cordons and taints. It gets the consumers'
// tolerations, as the volume may be on a node that only they tolerate.
func (p *pass) place(spec *corev1.PodSpec, consumers []corev1.Pod) {
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == TargetVolume })
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: TargetVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: view.Own(&p.snapshot).PrimeKey().Name},
	}})
	tolerateAs(spec, consumers)
	// A placeholder prefers the consumer's node, which may be allowed after all.
	host := cmp.Or(view.SelectedNode(&p.snapshot), p.snapshot.Claim.Annotations[state.SelectedNode])
	if host == "" {
		return
	}
	if node := p.Node(host); node != nil {
		host = cmp.Or(node.Labels[corev1.LabelHostname], host)
	}
	if len(validation.IsValidLabelValue(host)) > 0 {
		return
	}
	// Karpenter starts no node for a pod that names one by matchFields.
	preferred := &nodeAffinity(spec).PreferredDuringSchedulingIgnoredDuringExecution
	*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{host}}},
	}})
}

func tolerateAs(spec *corev1.PodSpec, pods []corev1.Pod) {
	for i := range pods {
		for _, toleration := range pods[i].Spec.Tolerations {
			if !slices.ContainsFunc(spec.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&toleration) }) {
				spec.Tolerations = append(spec.Tolerations, toleration)
			}
		}
	}
}

func nodeAffinity(spec *corev1.PodSpec) *corev1.NodeAffinity {
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return spec.Affinity.NodeAffinity
}

// follow keeps a placeholder to the nodes that a consumer can run on.
func follow(spec, consumer *corev1.PodSpec) {
	selector := map[string]string{}
	maps.Copy(selector, consumer.NodeSelector)
	maps.Copy(selector, spec.NodeSelector)
	spec.NodeSelector = selector
	required := &nodeAffinity(spec).RequiredDuringSchedulingIgnoredDuringExecution
	*required = cmp.Or(*required, nodeAffinity(consumer).RequiredDuringSchedulingIgnoredDuringExecution)
}

// consumers returns the pods that wait for the claim, unless they can make no difference to where ours go.
func (p *pass) consumers(ctx context.Context) []corev1.Pod {
	if p.snapshot.Claim.Annotations[state.SelectedNode] == "" {
		return nil
	}
	if node := p.Node(view.SelectedNode(&p.snapshot)); node != nil && len(node.Spec.Taints) == 0 {
		return nil
	}
	pods, err := Consumers(ctx, p.world.Client.CoreV1(), p.userClaim(p.snapshot.Claim))
	if err != nil {
		// If they were needed, the claim will say that the pod cannot be scheduled.
		klog.FromContext(ctx).V(2).Info("Going on without the consumer's tolerations", "cause", err.Error())
	}
	return pods
}

// Consumers returns the pods that name a claim, and have no node yet.
func Consumers(ctx context.Context, core typedcorev1.CoreV1Interface, claim types.NamespacedName) ([]corev1.Pod, error) {
	pods, err := core.Pods(claim.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=", ResourceVersion: "0"})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return lifecycle.VolumeFor(&pod, claim.Name) == nil }), nil
}
