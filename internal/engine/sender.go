package engine

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// readInput reads a claim that an item copies, and the pods that use it.
func (p *pass) readInput(ctx context.Context, name string) (lifecycle.Input, error) {
	core, namespace := p.world.Client.CoreV1(), p.task.key.Namespace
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
		read, err := p.readInput(ctx, action.Sender.Claim)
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
	tolerateAs(&pod.Spec, input.Users)
	if modes := input.Claim.Spec.AccessModes; slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
		return pod, nil
	}
	// The scheduler does not know that the volume is attached to one node at a time.
	if node := input.Node(); node != "" {
		nodeAffinity(&pod.Spec).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		}}}
		pod.Spec.NodeSelector = nil
		return pod, nil
	}
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{prefix.Reads(): pod.Labels[prefix.Reads()]}},
	}}}}
	return pod, nil
}
