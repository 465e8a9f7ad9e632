package plugin

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// A claim's condition is only the populator's last word. This file finds where events have overtaken it.

const (
	// progressLife is how long a rate and a time left are believed. A populator renews them about every 10 s.
	progressLife = 35 * time.Second
	// podDelay is how long after the record of an attempt its pod may still be on its way.
	podDelay = 10 * time.Second
	// firstLook is how long a claim that is waited for may be silent before the cause is sought, and lastLook the longest pause between two looks.
	firstLook, lastLook = 12 * time.Second, time.Minute
	// noController is what a user is told where controllerDown holds.
	noController = "No controller holds its Lease, so nothing moves, and the steps are stale."
)

// checkCondition compares a condition with the rest of its claim.
func (s *session) checkCondition(p *population) {
	switch deleted := p.claim.DeletionTimestamp; {
	case deleted != nil && !s.held(p.claim):
		if p.Step != state.Aborted && p.Step != state.BoundElsewhere {
			p.Step, p.Message, p.Since, p.Progress = stepTerminating, "", deleted, nil
		}
	case deleted != nil && !answersDeletion(p.Step, p.said.Before(deleted.Time)):
		p.Message = "the claim was deleted at step " + string(p.Step) + ", and the populator has said nothing since"
		p.Step, p.Stale, p.Since, p.Progress = stepTerminating, true, deleted, nil
	case p.Progress != nil && time.Since(p.said) > progressLife:
		p.expireProgress()
	}
}

// answersDeletion reports whether a step of a deleted claim belongs to its abort.
func answersDeletion(step state.Reason, saidEarlier bool) bool {
	switch step {
	case state.Stopping, state.ReleasingVolume, state.CleanupBlocked, state.CleaningUp, state.NewerState, state.Aborted:
		return true
	case state.WaitingForGate, state.RunningHook, state.HookFailed, state.HandingOver, state.RequestFailed:
		// A population that goes on has these too.
		return !saidEarlier
	default:
		return false
	}
}

// expireProgress keeps how far the fill had come, and drops what was said of its pace.
func (p *population) expireProgress() {
	p.Stale, p.Progress.Rate, p.Progress.Left = true, "", ""
	p.Message = "the last progress, " + amount(*p.Progress) + ", was reported " + age(p.said) + " ago"
}

// checkWorker compares a claim that is Filling with its worker. pods are those of the populator, and seenAll says
// that the worker would be among them.
func (s *session) checkWorker(p *population, pods []*corev1.Pod, seenAll bool) {
	if p.Step != state.Filling || p.fromCatalog() {
		return
	}
	name, attempt := state.WorkerName(p.claim.UID, p.Attempts), p.state.Work.Attempt
	at := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name })
	var fate string
	switch {
	case at >= 0 && exited(pods[at]):
		fate = join(" with ", "has ended", podTrouble(pods[at]))
	// Another populator may fill without a pod.
	case at < 0 && seenAll && s.prefix == v1alpha1.GroupName && attempt != nil && time.Since(attempt.Started) > podDelay:
		fate = "is gone"
	default:
		return
	}
	p.Stale, p.Progress, p.Message = true, nil, plain("the worker "+fate+", and the populator has said nothing since")
}

// exited does not wait for the pod's phase, which a kubelet changes only once it has torn the pod down.
func exited(pod *corev1.Pod) bool {
	containers := pod.Status.ContainerStatuses
	return ended(pod) || len(containers) > 0 && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil })
}

// checkController marks the unfinished populations as stale, and reports true, if their controller is down.
func (s *session) checkController(ctx context.Context, populations ...*population) bool {
	unfinished := slices.DeleteFunc(slices.Clone(populations), func(p *population) bool { return !s.held(p.claim) && (!p.ours || p.Step != stepPending) })
	if len(unfinished) == 0 || !s.controllerDown(ctx) {
		return false
	}
	for _, p := range unfinished {
		if p.Stale = true; p.Progress != nil {
			p.expireProgress()
		}
	}
	return true
}

// watchdog looks, less and less often, for why a claim that is waited for does not change.
type watchdog struct {
	*session
	// version is the claim's, since that time.
	version     string
	since, next time.Time
	why         string
}

// explain says why the claim's step is stale, or returns "".
func (w *watchdog) explain(ctx context.Context, p *population) string {
	if now := time.Now(); w.version != p.claim.ResourceVersion {
		*w = watchdog{session: w.session, version: p.claim.ResourceVersion, since: now, next: now.Add(firstLook)}
	} else if now.After(w.next) {
		w.why, w.next = w.look(ctx, *p), now.Add(min(now.Sub(w.since), lastLook))
	}
	return w.why
}

func (w *watchdog) look(ctx context.Context, p population) string {
	quiet := w.quietly()
	p.Progress, p.Stale = nil, false
	if p.Step == state.Filling && !p.fromCatalog() {
		t := quiet.temporariesOf(ctx, &p)
		if quiet.checkWorker(&p, t.pods, t.seenPods); p.Stale {
			return p.Message
		}
	}
	if quiet.checkController(ctx, &p) {
		return noController
	}
	return ""
}
