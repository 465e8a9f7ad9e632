package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// This file turns the decisions of package cleanup into outcomes.

const (
	// unwatchedPoll is how often a filler's own object is looked at while it goes.
	unwatchedPoll = time.Second
	// overdueAfter is how long past its grace period a pod may stay before that is worth a warning.
	overdueAfter = 10 * time.Second
)

// gate passes once no annotation on the claim holds a point shut.
func gate(point state.GatePoint) step {
	return func(p population) outcome {
		out, _ := p.clean(cleanup.Step{Name: string(point), Gate: p.Prefix.Gate(point)})
		return out
	}
}

// remove passes once the temporaries at keys are confirmed gone.
func (p population) remove(keys ...cleanup.Key) outcome {
	out, _ := p.clean(cleanup.Step{Remove: p.own().Targets(keys...)})
	return out
}

// clean takes one step of package cleanup, and says for what that waits, if it does.
func (p population) clean(step cleanup.Step) (outcome, cleanup.WaitReason) {
	if step.Gate == "" && len(step.Hooks) == 0 && len(step.Remove) == 0 {
		return p.pass(), ""
	}
	snapshot := cleanup.Snapshot{
		Teardown: cleanup.Teardown{Steps: []cleanup.Step{step}, Progress: p.state.Work.Progress, Force: p.forced() && !p.wantsPrime()},
		Now:      p.Now,
		Objects:  p.Objects,
	}
	if p.Claim != nil {
		snapshot.Annotations = p.Claim.Annotations
	}
	if len(p.Departed) > 0 && p.Objects != nil {
		snapshot.Objects = maps.Clone(p.Objects)
		for key := range p.Departed {
			snapshot.Objects[key] = p.own().Lookup(key)
		}
	}
	decision := cleanup.Next(snapshot)
	p = p.withProgress(step.Hooks, decision.Progress)
	for _, notice := range decision.Notices {
		p = p.warn(notice.Reason, notice.Message)
	}
	switch {
	case decision.Wait != nil:
		return p.nameWait(*decision.Wait), decision.Wait.Reason
	case decision.Done():
		return p.pass(), ""
	case decision.Actions[0].Verb == cleanup.Create:
		return p.createHook(decision.Actions[0]), "" // Hooks run one at a time.
	}
	var actions []Action
	for _, action := range decision.Actions {
		actions = append(actions, Cleanup{action})
	}
	return p.do(actions...), ""
}

// withProgress records a teardown's progress. It keeps the last words of a hook
// that stops the population, as its delete policy may remove its pod before the claim
// is told. Of one that has passed it keeps only the result, which is all that state.Fits leaves room for.
func (p population) withProgress(hooks []cleanup.Hook, progress cleanup.Progress) population {
	for _, hook := range hooks {
		name := hook.Target.Name
		record := progress.Hooks[name]
		switch stops := record.Result == cleanup.Failed && hook.FailurePolicy != cleanup.Ignore; {
		case stops && p.state.Work.Progress.Hooks[name].Result == "":
			p.state.Cause = announce.Tidy(strings.TrimPrefix(p.hookTrouble(hook.Target.Key), "; "), state.MaxCause/2)
		case record.Settled && (!stops || p.forced() && !p.wantsPrime()):
			progress.Hooks[name] = cleanup.HookRecord{Result: record.Result, Settled: true}
		}
	}
	p.state.Work.Progress = progress
	return p
}

func (p population) nameWait(wait cleanup.Wait) outcome {
	p = p.wakeAt(wait.Until)
	switch wait.Reason {
	case cleanup.WaitGate:
		if !p.wantsVolume() {
			wait.Message += "; " + p.forceHint()
		}
		return p.wait(announce.Status{Reason: state.WaitingForGate, Message: wait.Message})
	case cleanup.WaitHook:
		trouble := p.hookTrouble(wait.Key)
		out := p.wait(announce.Status{Reason: state.RunningHook, Message: wait.Message + trouble})
		if trouble != "" {
			return out
		}
		return out.using(slotKept)
	case cleanup.WaitHookQueued:
		return p.wait(announce.Status{Reason: state.RunningHook, Message: wait.Message})
	case cleanup.WaitHookFailed:
		if p.state.Cause != "" {
			wait.Message += "; " + p.state.Cause
		}
		return p.wait(announce.Status{Reason: state.HookFailed, Message: wait.Message})
	case cleanup.WaitPolicyFailed:
		return p.wait(announce.Status{Reason: state.CleanupBlocked, Message: wait.Message + "; " + p.forceHint()})
	case cleanup.WaitDeletion:
		return p.awaitDeletion(wait)
	default:
		return p.wait(announce.Status{Message: wait.Message})
	}
}

// awaitDeletion says what holds an object that was deleted. Nothing is ever forced.
func (p population) awaitDeletion(wait cleanup.Wait) outcome {
	if slices.Contains(p.state.Work.Objects, wait.Key) {
		p = p.wakeAt(p.Now.Add(unwatchedPoll))
	}
	object := p.Objects[wait.Key].Object
	blocker, overdueAt := p.blocker(object)
	p = p.wakeAt(overdueAt)
	if job, ok := object.(*batchv1.Job); ok && blocker == "" {
		for _, pod := range p.own().HookPods() {
			held, overdueAt := p.blocker(pod)
			if p = p.wakeAt(overdueAt); owned.JobOf(pod) == job.Name && held != "" {
				blocker = "its pod " + pod.Name + " stays: " + held
			}
		}
	}
	switch {
	case blocker != "":
		status := announce.Status{Reason: state.CleanupBlocked, Message: fmt.Sprintf("waiting for %s to be gone: %s", wait.Key, blocker)}
		return p.waitQuietly(announce.Briefly, status).using(slotFreed)
	case p.wantsVolume():
		// The caller's status has the cause of the retry, which matters more than this passing wait.
		return p.waitQuietly(announce.Briefly, announce.Status{})
	case p.ending.filled:
		return p.waitQuietly(announce.Routinely, announce.Status{Message: wait.Message})
	default:
		return p.waitQuietly(announce.Briefly, announce.Status{Message: wait.Message})
	}
}

// OverdueAt returns from when on a deleted pod should be gone. Its deletion timestamp is the end of its grace period.
func OverdueAt(pod *corev1.Pod) time.Time { return pod.DeletionTimestamp.Add(overdueAfter) }

// blocker names what keeps a deleted object from going in the ordinary way, if
// anything does, and returns from when on it counts as overdue.
func (s *Snapshot) blocker(object metav1.Object) (blocker string, overdueAt time.Time) {
	deleted := object.GetDeletionTimestamp()
	if deleted == nil {
		return "", time.Time{}
	}
	if foreign := ForeignFinalizers(s.Prefix, object); len(foreign) > 0 {
		return "it is held by the finalizer " + strings.Join(foreign, ", ") + ", which its owner must remove", time.Time{}
	}
	switch object := object.(type) {
	case *corev1.Pod:
		overdueAt = OverdueAt(object)
		if node := object.Spec.NodeName; NodeUnready(s.node(node)) {
			blocker = fmt.Sprintf("its node %s is not ready, so it may still be running; bring the node back, or once it is shut down, delete the Node", node)
		} else if !s.Now.Before(overdueAt) {
			blocker = fmt.Sprintf("its grace period is over, but node %s has not said that it stopped; check that node", node)
		}
	case *corev1.PersistentVolumeClaim:
		if s.isInner(object) && slices.Contains(object.Finalizers, s.Prefix.Finalizer()) {
			if status := s.innerStatus(object); slices.Contains([]state.Reason{state.CleanupBlocked, state.HookFailed, state.RunningHook}, status.Reason) {
				blocker = "its own abort, which only that claim's annotations can force, says: " + status.Message
			}
		} else if overdueAt = deleted.Add(s.Crowd.Stretch(overdueAfter)); !s.Now.Before(overdueAt) {
			blocker = "it is held by the finalizer " + ClaimProtection + " while any pod, even a finished one, names it; delete such pods"
		}
	}
	return blocker, overdueAt
}
