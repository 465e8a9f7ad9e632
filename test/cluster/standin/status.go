package standin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// exitKilled is the status of a container that got SIGKILL.
const exitKilled = 137

// Run makes the pod Running and Ready, with a loopback address of its own. As (*Pod).Run it is a Script.
func (p *Pod) Run() {
	p.UpdateStatus(func(status *corev1.PodStatus) {
		status.PodIP, status.PodIPs = p.ip, []corev1.PodIP{{IP: p.ip}}
		p.set(status, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
	})
}

// Succeed ends the pod with exit status 0, in one write. As (*Pod).Succeed it is a Script.
func (p *Pod) Succeed() { p.Exit(0, "") }

// Exit ends the pod's containers with an exit status and a termination message.
func (p *Pod) Exit(code int32, message string) {
	reason := "Error"
	if code == 0 {
		reason = "Completed"
	}
	p.UpdateStatus(func(status *corev1.PodStatus) { p.terminate(status, code, reason, message) })
}

// OOMKill ends the pod as the kernel does when it passes its memory limit.
func (p *Pod) OOMKill() {
	p.UpdateStatus(func(status *corev1.PodStatus) { p.terminate(status, exitKilled, "OOMKilled", "") })
}

// Evict ends the pod as a kubelet under memory pressure does. Its containers exit with that status, and the pod is
// Failed even if that is 0.
func (p *Pod) Evict(code int32) {
	const message = "The node was low on resource: memory."
	p.UpdateStatus(func(status *corev1.PodStatus) {
		p.terminate(status, code, "Error", "")
		status.Phase, status.Reason, status.Message = corev1.PodFailed, "Evicted", message
		setCondition(status, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: message,
		})
	})
}

// Wait leaves the pod Pending, with its containers waiting for a reason such as ImagePullBackOff,
// CreateContainerConfigError or ContainerCreating.
func (p *Pod) Wait(reason, message string) {
	p.UpdateStatus(func(status *corev1.PodStatus) {
		p.set(status, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
	})
}

// Warn records a Warning Event on the pod, which is the only place where a kubelet reports FailedMount.
func (p *Pod) Warn(reason, message string) {
	p.persist(func(ctx context.Context) error {
		_, err := p.kubelet.client.CoreV1().Events(p.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: p.Name + "."},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID},
			Source:         corev1.EventSource{Component: "kubelet", Host: p.Spec.NodeName},
			Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
			Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
		}, metav1.CreateOptions{})
		return err
	})
}

func (p *Pod) exceedDeadline() {
	p.UpdateStatus(func(status *corev1.PodStatus) {
		p.terminate(status, exitKilled, "Error", "")
		status.Reason, status.Message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
	})
}

func (p *Pod) terminate(status *corev1.PodStatus, code int32, reason, message string) {
	phase := corev1.PodFailed
	if code == 0 {
		phase = corev1.PodSucceeded
	}
	p.set(status, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, Message: message, StartedAt: *status.StartTime, FinishedAt: metav1.Now(),
	}})
}

// set puts every container in one state.
func (p *Pod) set(status *corev1.PodStatus, phase corev1.PodPhase, state corev1.ContainerState) {
	running, ready := phase == corev1.PodRunning, corev1.ConditionFalse
	if running {
		ready = corev1.ConditionTrue
	}
	status.Phase, status.ContainerStatuses = phase, nil
	for _, c := range p.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state, Ready: running, Started: ptr.To(running)})
	}
	setCondition(status, corev1.PodCondition{Type: corev1.PodInitialized, Status: corev1.ConditionTrue})
	setCondition(status, corev1.PodCondition{Type: corev1.ContainersReady, Status: ready})
	setCondition(status, corev1.PodCondition{Type: corev1.PodReady, Status: ready})
}

func setCondition(status *corev1.PodStatus, condition corev1.PodCondition) {
	condition.LastTransitionTime = metav1.Now()
	others := slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
	status.Conditions = slices.Concat(others, []corev1.PodCondition{condition})
}
