package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/internal/report"
)

// This file reads a pod's status.

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// alive reports a pod that has neither ended nor been deleted.
func alive(pod *corev1.Pod) bool { return !ended(pod) && pod.DeletionTimestamp == nil }

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[i]; condition.Type == kind && condition.Status == status {
			return condition
		}
	}
	return nil
}

func containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// started reports whether any container of a pod may have run.
func started(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containers(pod), func(c corev1.ContainerStatus) bool {
		// This is how the kubelet ends a container that it never made.
		unmade := c.State.Waiting != nil || c.State.Terminated != nil && c.State.Terminated.Reason == "ContainerStatusUnknown"
		return !unmade || c.ContainerID != "" || c.LastTerminationState.Terminated != nil
	})
}

// stopped reports whether a pod is known to write no more. The control plane
// also fails the pods of a node that it cannot reach, which proves nothing.
func stopped(pod *corev1.Pod) bool {
	if pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil && pod.Status.Phase != corev1.PodRunning {
		return true
	}
	disruption := podCondition(pod, corev1.DisruptionTarget, corev1.ConditionTrue)
	return ended(pod) && (disruption == nil || disruption.Reason != "DeletionByPodGC") &&
		!slices.ContainsFunc(containers(pod), func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// podEnd is how a pod ended.
type podEnd struct {
	// cause is empty only for a success.
	cause string
	fault fault
	// message is the termination message of a success.
	message string
	// status is the exit status of a program that failed by itself, and suggested the size that it asked for.
	status    int32
	suggested int64
}

// endOf judges a pod that has ended or is being deleted. Many programs answer
// SIGTERM with 0, so a pod that was disturbed has not succeeded.
func endOf(pod *corev1.Pod) podEnd {
	name := "pod " + pod.Name
	if evicted := podCondition(pod, corev1.DisruptionTarget, corev1.ConditionTrue); evicted != nil {
		return podEnd{cause: name + " was evicted (" + words(evicted.Reason, evicted.Message) + ")", fault: disruption}
	}
	if reason := pod.Status.Reason; reason != "" {
		end := podEnd{cause: name + " was ended by its node (" + words(reason, pod.Status.Message) + ")", fault: disruption}
		// With no DisruptionTarget condition, these two say that the pod overran its own limits.
		if reason == "Evicted" || reason == "DeadlineExceeded" {
			end.fault = ownFault
		}
		return end
	}
	if pod.DeletionTimestamp != nil {
		return podEnd{cause: name + " was deleted before its result was known", fault: disruption}
	}
	statuses := pod.Status.ContainerStatuses
	if pod.Status.Phase == corev1.PodFailed {
		// A sidecar's exit status says nothing about a pod that has succeeded.
		statuses = slices.Concat(statuses, pod.Status.InitContainerStatuses)
	}
	var end podEnd
	for _, container := range statuses {
		switch exit := container.State.Terminated; {
		case exit == nil:
		case exit.Reason == "OOMKilled":
			return podEnd{cause: name + " was killed for lack of memory (OOMKilled); raise its memory limit"}
		case exit.ExitCode != 0:
			return failedEnd(name, exit)
		case end.message == "":
			end.message = exit.Message
		}
	}
	if pod.Status.Phase != corev1.PodSucceeded {
		return podEnd{cause: words(name+" failed", pod.Status.Message)}
	}
	return end
}

// PodResult returns the termination message of a pod that has succeeded, or why it has failed. over is false while it may run.
func PodResult(pod *corev1.Pod) (message, failure string, over bool) {
	if alive(pod) {
		return "", "", false
	}
	end := endOf(pod)
	return end.message, end.cause, true
}

// failedEnd puts the program's own words first, as they are the cause.
func failedEnd(name string, exit *corev1.ContainerStateTerminated) podEnd {
	end := podEnd{cause: fmt.Sprintf("%s failed with exit status %d", name, exit.ExitCode), status: exit.ExitCode}
	result := report.ParseResult(exit.Message)
	end.suggested = result.Size.Suggested
	if said := strings.TrimSpace(result.Message); said != "" {
		end.cause = said + " (" + end.cause + ")"
	}
	if exit.ExitCode == report.ExitPermanent {
		end.fault = permanentFault
	}
	return end
}

// words joins a reason and a message, either of which may be empty.
func words(reason, message string) string {
	return strings.Join(slices.DeleteFunc([]string{reason, message}, func(s string) bool { return s == "" }), ": ")
}

func unschedulable(pod *corev1.Pod) string {
	if condition := podCondition(pod, corev1.PodScheduled, corev1.ConditionFalse); condition != nil {
		return "cannot be scheduled: " + words(condition.Reason, condition.Message)
	}
	return ""
}

// stuck completes "pod NAME ..." with what keeps a pod from starting, if anything does.
func (s *Snapshot) stuck(pod *corev1.Pod) string { return Stuck(pod, s.Warnings[pod.UID]) }

// Stuck completes "pod NAME ..." likewise. warning is the pod's latest Warning Event, if it has one.
func Stuck(pod *corev1.Pod, warning string) string {
	if pod.Status.Phase != corev1.PodPending && pod.Status.Phase != "" {
		return ""
	}
	if blocker := unschedulable(pod); blocker != "" {
		return blocker
	}
	for _, container := range containers(pod) {
		switch waiting := container.State.Waiting; {
		case container.State.Running != nil:
			return ""
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return "cannot start: " + words(waiting.Reason, waiting.Message)
		}
	}
	if warning != "" {
		return "cannot start: " + warning
	}
	return ""
}
