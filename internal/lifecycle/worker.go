package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

const (
	// launchGrace is how long an attempt's pod may be missing because its creation,
	// by us or by another replica, is still on its way.
	launchGrace = 10 * time.Second
	// yieldAfter is how long a worker that cannot start, or a PVC' that gets no volume, keeps its slot from other claims.
	yieldAfter = 30 * time.Second
	// strayWait is how long the worker of an upload may outlive its pod. Nothing reaches it once that is gone.
	strayWait = 35 * time.Second
)

// EventWorkerWarning is the reason of the Event for each warning of a worker that succeeded.
const EventWorkerWarning = "FillWarning"

// followWorker is the fill phase for an attempt that runs in a pod.
func followWorker(p population) outcome {
	worker := p.own().Pod(p.workerKey())
	switch {
	case worker == nil:
		return missingWorker(p)
	case !alive(worker):
		return p.judgeWorker(worker)
	}
	stuck := p.stuck(worker)
	if due := p.state.Work.Attempt.Started.Add(yieldAfter); stuck == "" && worker.Spec.NodeName == "" {
		if p = p.wakeAt(due); !p.Now.Before(due) {
			stuck = "cannot start: no scheduler has looked at it"
		}
	}
	return p.run(
		func(p population) outcome { return p.interrupt(stuck) },
		func(p population) outcome { return p.awaitRoom(worker) },
		func(p population) outcome { return p.followSenders(worker) },
		func(p population) outcome { return p.awaitWorker(worker, stuck) },
	)
}

// judgeWorker records the result of a worker that has ended, or is being deleted.
func (p population) judgeWorker(worker *corev1.Pod) outcome {
	end := endOf(worker)
	if end.status != 0 && p.madeByDriver() {
		return p.failCheck(end)
	}
	if end.cause != "" {
		p.state.Suggested = end.suggested
		return p.fail(end.cause, end.fault)
	}
	result := report.ParseResult(end.message)
	for _, warning := range result.Warnings {
		p = p.warn(EventWorkerWarning, warning)
	}
	return p.succeed(state.Result{Bytes: result.Bytes, Revisions: result.Revisions, Disk: result.Size.Disk})
}

func (p population) awaitWorker(worker *corev1.Pod, stuck string) outcome {
	switch {
	case stuck != "":
		return p.awaitStuckPod(worker, stuck)
	case NodeUnready(p.node(worker.Spec.NodeName)):
		// The controller of sources gives up only a golden volume that has not started.
		p.state.Work.Written = p.state.Work.Written || started(worker)
		return p.awaitUnreadyNode(worker)
	default:
		return p.wait(p.filling(p.Progress)).using(slotKept)
	}
}

func (p population) awaitUnreadyNode(pod *corev1.Pod) outcome {
	return p.wait(announce.Statusf(state.WorkerBlocked, "pod %s is on node %s, which is not ready", pod.Name, pod.Spec.NodeName)).using(slotFreed)
}

// awaitStuckPod waits for a pod that cannot start, unless another claim needs
// its slot. Then the pod must go: left there, it could start beyond the limit.
func (p population) awaitStuckPod(pod *corev1.Pod, stuck string) outcome {
	cause, yieldAt := "pod "+pod.Name+" "+stuck, p.state.Work.Attempt.Started.Add(yieldAfter)
	if unschedulable(pod) != "" && pod.Name == p.workerKey().Name {
		cause += whereabouts(p.own().Volume(p.state.Work.Volume))
	}
	if p.Slot == SlotContended && !p.Now.Before(yieldAt) {
		return p.fail(cause+"; it gave way to another claim", disruption)
	}
	return p.wakeAt(yieldAt).waitQuietly(announce.Starting, announce.Status{Reason: state.WorkerBlocked, Message: cause}).using(slotKept)
}

// missingWorker handles an attempt with no pod. That is never a success.
func missingWorker(p population) outcome {
	key, started := p.workerKey(), p.state.Work.Attempt.Started
	uncreated := p.Memory.Uncreated
	if uncreated != nil && !uncreated.Started.Equal(started) {
		uncreated = nil
	}
	last, departed := p.Departed[key].(*corev1.Pod)
	switch due := started.Add(launchGrace); {
	case uncreated != nil && uncreated.Refused:
		return p.undoAttempt(uncreated.Result)
	case !p.own().Known(key):
		return p.read(key)
	case departed && last.DeletionTimestamp != nil:
		return p.fail(endOf(last).cause, endOf(last).fault)
	case departed:
		return p.fail("pod "+key.Name+" lost the label "+p.Prefix.ClaimUID(), ownFault)
	case p.Now.Before(due):
		return p.wakeAt(due).wait(p.filling("")).using(slotKept)
	case uncreated != nil:
		return p.undoAttempt(uncreated.Result)
	case p.uploads():
		return p.fail("pod "+key.Name+" was deleted before its result was known", disruption)
	default:
		// It may never have been created, so this is not held against the retry limit.
		return p.loseVolume("pod " + key.Name + " is missing: it was deleted or garbage-collected before its result was known, or never created")
	}
}

// undoAttempt takes back the record of an attempt whose pod was never made.
func (p population) undoAttempt(result Result) outcome {
	failure := p.Memory.failure(ActionKey{verbCreate, p.workerKey()})
	p.state.Work.Attempt, p.state.Work.Senders = nil, 0
	p.state.Attempts--
	if result.Permanent {
		p = p.givenUp("no worker pod can be made: " + result.Error)
		return p.wait(p.retrying())
	}
	return p.decideAgain(failure.Status)
}

// awaitWorkerStopped lets the volume be used again only once its last worker is seen to have stopped.
func awaitWorkerStopped(p population) outcome {
	if !p.state.Work.WorkerMayRun {
		return p.pass()
	}
	own, key := p.own(), p.workerKey()
	worker := own.Pod(key)
	switch last, departed := p.Departed[key].(*corev1.Pod); {
	case worker != nil && !stopped(worker):
		return p.remove(key)
	case worker != nil:
	case !own.Known(key):
		return p.read(key)
	case departed && stopped(last) && own.Lookup(key).Presence == cleanup.Gone:
		worker = last
	case p.uploads():
		// What was sent cannot be fetched again.
		if due := p.state.RetryAt.Add(strayWait); p.Now.Before(due) {
			return p.wakeAt(due).wait(announce.Statusf(state.Retrying, "%s; waiting until it can write no more", p.state.Cause))
		}
	default:
		return p.replaceVolume(fmt.Sprintf("pod %s was not seen to stop, and may still be writing (%s)", key.Name, p.state.Cause))
	}
	if p.uploads() && worker != nil && worker.Status.Phase == corev1.PodSucceeded && !p.holdsOnlyUploads() {
		return p.replaceVolume("pod " + key.Name + " was disturbed as it ended, and its upload cannot be cleared away")
	}
	p.state.Work.WorkerMayRun = false
	if worker == nil || started(worker) {
		p.state.Work.Blank, p.state.Work.Written = false, true
	}
	return p.pass()
}
