package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/lifecycle"
)

// blockers names what holds the population from outside. It looks for itself, so that it also answers while the
// populator is down.
func (i *inspection) blockers(ctx context.Context) (found []advice) {
	for _, key := range i.shutGates(i.population) {
		found = append(found, advice{
			Message: fmt.Sprintf("Gate %s, which its owner %.64q is to remove. To open it yourself:", key, i.claim.Annotations[key]),
			Command: i.kubectl(i.claim.Namespace, "annotate", "pvc", i.claim.Name, key+"-"),
		})
	}
	for _, pod := range i.pods {
		found = slices.Concat(found, i.foreignFinalizers("pod", pod), i.lostNode(ctx, pod))
	}
	for _, job := range i.jobs {
		found = append(found, i.foreignFinalizers("job", job)...)
	}
	for _, template := range i.templates {
		found = append(found, i.foreignFinalizers("podtemplate", template)...)
	}
	for _, claim := range append(slices.Clone(i.primes), i.claim) {
		found = slices.Concat(found, i.foreignFinalizers("pvc", claim), i.users(ctx, claim))
	}
	if volume := i.volume(ctx, i.state.Work.Volume); volume != nil {
		found = append(found, i.foreignFinalizers("pv", volume)...)
	}
	return found
}

func (s *session) foreignFinalizers(resource string, object metav1.Object) (found []advice) {
	for _, name := range lifecycle.ForeignFinalizers(s.prefix, object) {
		if object.GetDeletionTimestamp() == nil {
			continue
		}
		// The API server allows nothing in a finalizer that JSON would have to escape.
		patch := fmt.Sprintf(`{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, name)
		found = append(found, advice{
			Message: fmt.Sprintf("The finalizer %s on %s %s. It is another controller's: see that it runs. Only if it is gone for good:", name, resource, object.GetName()),
			Command: s.kubectl(object.GetNamespace(), "patch", resource, object.GetName(), "-p", patch),
		})
	}
	return found
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (s *session) lostNode(ctx context.Context, pod *corev1.Pod) []advice {
	name := pod.Spec.NodeName
	if name == "" || ended(pod) {
		return nil
	}
	var overdue []advice
	if pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 && time.Now().After(lifecycle.OverdueAt(pod)) {
		overdue = []advice{{fmt.Sprintf("The grace period of pod %s is over, but its node has not said that it stopped. Check that node:", pod.Name), s.kubectl("", "describe", "node", name)}}
	}
	node, err := s.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return []advice{{Message: fmt.Sprintf("Node %s of pod %s is gone. Kubernetes removes the pod in about a minute.", name, pod.Name)}}
	}
	if !s.saw("nodes", err) || !lifecycle.NodeUnready(node) {
		return overdue
	}
	return []advice{{
		Message: fmt.Sprintf("Node %s is not ready, and pod %s may still be running on it. Bring the node back, or once it is shut down:", name, pod.Name),
		Command: s.kubectl("", "delete", "node", name),
	}}
}

func uses(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim || v.Ephemeral != nil && pod.Name+"-"+v.Name == claim
	})
}

// users names the pods, other than the population's own, that keep a deleted claim from going.
func (i *inspection) users(ctx context.Context, claim *corev1.PersistentVolumeClaim) (found []advice) {
	if claim.DeletionTimestamp == nil || !slices.Contains(claim.Finalizers, lifecycle.ClaimProtection) {
		return nil
	}
	pods, err := listAll[*corev1.Pod](ctx, "", i.client.CoreV1().Pods(claim.Namespace).List)
	i.saw("pods"+where(claim.Namespace), err)
	for _, pod := range pods {
		if uses(pod, claim.Name) && pod.Spec.NodeName != "" && pod.Labels[i.prefix.ClaimUID()] != string(i.claim.UID) {
			found = append(found, advice{
				Message: fmt.Sprintf("Pod %s, which names claim %s. Kubernetes keeps the claim until that pod is deleted:", pod.Name, claim.Name),
				Command: i.kubectl(pod.Namespace, "delete", "pod", pod.Name),
			})
		}
	}
	return found
}
