package engine

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// ReadInput reads a claim that an item copies, and the pods that use it.
func ReadInput(ctx context.Context, core typedcorev1.CoreV1Interface, namespace, name string) (lifecycle.Input, error) {
	claim, err := core.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return lifecycle.Input{}, nil
	} else if err != nil {
		return lifecycle.Input{}, err
	}
	input := lifecycle.Input{Claim: claim}
	options := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", Limit: 500}
	for {
		page, err := core.Pods(namespace).List(ctx, options)
		if err != nil {
			return lifecycle.Input{}, err
		}
		for i := range page.Items {
			if lifecycle.VolumeFor(&page.Items[i], name) != nil {
				input.Users = append(input.Users, page.Items[i])
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return input, nil
		}
	}
}

// senderPod returns the pod that reads a claim for the worker.
func (p *pass) senderPod(ctx context.Context, action lifecycle.CreateSender) (*corev1.Pod, error) {
	// A golden volume is ReadWriteOnce, has the claim's volume mode, and has no users but senders.
	input := lifecycle.Input{Claim: &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeMode: p.snapshot.Claim.Spec.VolumeMode}}}
	if action.Source.Copy == nil {
		read, err := ReadInput(ctx, p.world.Client.CoreV1(), p.task.key.Namespace, action.Sender.Claim)
		if err != nil {
			return nil, err
		} else if read.Claim != nil {
			input = read
		}
	}
	pod, err := p.config.Sender(action.Source, action.Sender, action.Worker.Status.PodIP, lifecycle.IsBlock(input.Claim))
	if err != nil {
		return nil, err
	}
	prefix := p.config.Prefix
	makeTemporary(pod, action.Creation)
	pod.Annotations[prefix.CopyKey()] = action.Worker.Annotations[prefix.CopyKey()]
	pod.Labels[prefix.Reads()] = state.Hash(action.Sender.Claim)
	pod.Spec.TerminationGracePeriodSeconds = ptr.To[int64](1)
	if PlaceWithUsers(&pod.Spec, input) {
		return pod, nil
	}
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{prefix.Reads(): pod.Labels[prefix.Reads()]}},
	}}}}
	return pod, nil
}

// PlaceWithUsers puts a pod where it can mount a claim that others may be using. It
// returns false for a claim that is attached to one node at a time, and to none now.
func PlaceWithUsers(spec *corev1.PodSpec, input lifecycle.Input) bool {
	tolerateAs(spec, input.Users)
	if modes := input.Claim.Spec.AccessModes; slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
		return true
	}
	// The scheduler does not know that the volume is attached to one node at a time.
	node := input.Node()
	if node != "" {
		nodeAffinity(spec).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		}}}
		spec.NodeSelector = nil
	}
	return node != ""
}
