package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// prepare is phase 3. It passes once the PrePopulate hooks have.
func prepare(p population) outcome {
	return p.run(parkHooks, populateHooks(state.PrePopulate))
}

// approve is phase 5. It passes once the PostPopulate hooks and the pre-bind gates have.
func approve(p population) outcome {
	return p.run(populateHooks(state.PostPopulate), gate(state.PreBind))
}

// parkHooks copies the hooks that must run even if the source is gone by then
// into PodTemplates. A suspended Job would not do: a queue may resume it.
func parkHooks(p population) outcome {
	work := p.state.Work
	if work.HooksInTemplates || work.HooksInJobs || len(work.Hooks) == 0 {
		return p.pass()
	}
	for _, hook := range work.Hooks {
		key := p.templateKey(hook)
		switch template := owned.At[*corev1.PodTemplate](&p.Observed, key); {
		case hook.Event == state.PrePopulate || p.template(hook) != nil:
		case template != nil:
			return p.wait(announce.Statusf(state.WorkerRefused, "a PodTemplate named %s already exists and is not ours; delete it to go on", key.Name))
		case !p.own().Known(key):
			return p.read(key)
		default:
			park := func(p population) outcome {
				return p.do(ParkHook{Creation: p.creation(key), Hook: hook, Source: p.Source})
			}
			return p.run(awaitSameSource, park).using(slotKept).during(announce.Status{Reason: state.RunningHook, Message: "preparing the hooks"})
		}
	}
	p.state.Work.HooksInTemplates = true
	return p.pass()
}

// populateHooks runs the hooks before or after the fill. One that fails ends the
// population, as a hook with a result never runs again for its volume.
func populateHooks(event state.HookEvent) step {
	return func(p population) outcome {
		if p.state.Work.HookFailed {
			return p.wait(p.retrying())
		}
		out, wait := p.runHooks(event)
		if wait != cleanup.WaitHookFailed {
			return out
		}
		p.draft = out.draft
		p.state.Work.HookFailed = true
		p = p.givenUp(out.status.Message)
		return p.decideAgain(p.retrying())
	}
}

// abortHooks runs the hooks before or after the volume is released.
func abortHooks(event state.HookEvent) step {
	return func(p population) outcome {
		out, wait := p.runHooks(event)
		if wait == cleanup.WaitHookFailed {
			out.status.Message += "; " + p.forceHint()
		}
		// A terminating namespace starts no pod, but loses its Jobs only after its last one, which may be long.
		if stalled := wait == cleanup.WaitHookFailed || wait != "" && !p.hookRuns(); stalled && p.NamespacePhase == "" {
			out.kind, out.actions = acting, []Action{CheckNamespace{}}
		}
		return out
	}
}

// runHooks runs the hooks of one event, and says for what they wait, if they do.
func (p population) runHooks(event state.HookEvent) (outcome, cleanup.WaitReason) {
	if !hasHooksAt(p.state.Work.Hooks, event) {
		return p.pass(), ""
	}
	status := announce.Statusf(state.RunningHook, "running the %s hooks", event)
	if out := p.run(removeOrphanedHookPods, findTemplates(event)); out.kind != passed {
		return out.during(status), ""
	}
	out, wait := p.clean(cleanup.Step{Hooks: p.hooksAt(event)})
	if wait == cleanup.WaitHookFailed {
		out.status.Message = string(event) + " " + out.status.Message
	}
	if out.kind == acting {
		out = out.using(slotKept)
	}
	return out.during(status), wait
}

// removeOrphanedHookPods removes what a Job that was deleted in the background has left, lest it run beside the next.
func removeOrphanedHookPods(p population) outcome {
	var orphans []cleanup.Key
	for _, pod := range p.own().HookPods() {
		switch key := p.jobKey(owned.JobOf(pod)); {
		case ended(pod):
		case !p.state.Work.Progress.Hooks[key.Name].Turn.IsZero() && len(pod.OwnerReferences) > 0:
			// Its Job has been asked for, and may have come since we last looked.
		case !p.own().Known(key):
			return p.read(key)
		case p.Objects[key].Presence != cleanup.Present || len(pod.OwnerReferences) == 0:
			orphans = append(orphans, p.own().PodKey(pod.Name))
		}
	}
	return p.remove(orphans...)
}

// findTemplates passes once no hook that is still to run could be skipped for a mere cache miss.
func findTemplates(event state.HookEvent) step {
	return func(p population) outcome {
		for _, hook := range p.state.Work.Hooks {
			key := p.templateKey(hook)
			due := hook.Event == event && event != state.PrePopulate && p.state.Work.Progress.Hooks[key.Name].Result == ""
			if due && !p.state.Work.HooksInJobs && !p.own().Known(key) {
				return p.read(key)
			}
		}
		return p.pass()
	}
}

// hooksAt describes the hooks of one event to package cleanup.
func (p population) hooksAt(event state.HookEvent) []cleanup.Hook {
	var hooks []cleanup.Hook
	for _, hook := range p.state.Work.Hooks {
		if hook.Event != event {
			continue
		}
		next := cleanup.Hook{
			Name: hook.Name, Weight: hook.Weight, Target: p.hookTarget(hook),
			Timeout: hook.Timeout, DeletePolicy: hook.DeletePolicy, FailurePolicy: hook.FailurePolicy,
		}
		aborting := event == state.PreAbort || event == state.PostAbort
		if !aborting || p.template(hook) != nil {
			// This only says that a Job can be made. createHook says from what.
			next.Job = &batchv1.Job{}
		}
		if !p.Memory.HookUnanswered.IsZero() {
			// While the finished Job has the name, a create that went unanswered cannot run the hook again.
			next.DeletePolicy = nil
		}
		if aborting {
			next.Skip = p.whySkipped(hook)
		}
		if aborting && (p.NamespacePhase == corev1.NamespaceTerminating || p.TenantLeaves) {
			next.FailurePolicy = cleanup.Ignore // A failure has nothing left to hold on to.
		}
		hooks = append(hooks, next)
	}
	return hooks
}

// whySkipped says why an abort hook cannot run, if it cannot.
func (p population) whySkipped(hook state.Hook) string {
	prime, key := p.own().Prime(), p.hookTarget(hook).Key
	turn, refusal := p.state.Work.Progress.Hooks[key.Name].Turn, p.Memory.failure(ActionKey{verbCreate, key})
	switch {
	case p.NamespacePhase == corev1.NamespaceTerminating:
		return "the namespace is terminating"
	case hook.Mounts && (prime == nil || prime.UID != p.state.Work.Prime || prime.DeletionTimestamp != nil):
		return "the volume that it mounts is gone"
	case hook.FailurePolicy == cleanup.Ignore && refusal.Refused && !turn.IsZero() && !p.Now.Before(turn.Add(hook.Timeout)):
		return "its Job could not be created within its timeout"
	default:
		return ""
	}
}

// createHook turns package cleanup's wish for a Job into an action.
func (p population) createHook(wish cleanup.Action) outcome {
	hooks := p.state.Work.Hooks
	hook := hooks[slices.IndexFunc(hooks, func(hook state.Hook) bool { return p.hookTarget(hook).Key == wish.Key })]
	action := CreateHook{Creation: p.creation(wish.Key), Hook: hook, Template: p.template(hook), Annotations: wish.Job.Annotations}
	if p.stored != nil && hook.Mounts && p.wantsVolume() && !p.Memory.failure(action.Key()).Refused {
		// A turn that is on record has been asked for. If that request landed after this one's Job was gone, the hook would run again.
		if out := p.awaitLateJob(p.stored.Work.Progress.Hooks[wish.Key.Name].Turn); out.kind != passed {
			return out.using(slotKept)
		}
	}
	if action.Template != nil {
		return p.do(action)
	}
	action.Source = p.Source
	return p.run(awaitSameSource, func(p population) outcome { return p.do(action) })
}

// awaitLateHook holds a new PVC' back while the Job of an earlier one may still appear, and mount it by its name.
func awaitLateHook(p population) outcome { return p.awaitLateJob(time.Time{}) }

// awaitLateJob passes once no request for a hook's Job, made at that time or left unanswered since, is still expected to land.
func (p population) awaitLateJob(asked time.Time) outcome {
	if p.Memory.HookUnanswered.After(asked) {
		asked = p.Memory.HookUnanswered
	}
	if due := asked.Add(launchGrace); p.Now.Before(due) {
		return p.wakeAt(due).wait(announce.Status{Reason: state.RunningHook, Message: "waiting for a hook's Job whose creation went unanswered"})
	}
	return p.pass()
}

func (p population) hookTarget(hook state.Hook) cleanup.Target {
	return cleanup.JobTarget(p.Namespace, state.HookJobName(p.UID, p.state.Work.Prime, hook.Event, hook.Name), p.own().Label())
}

func (p population) jobKey(name string) cleanup.Key {
	return cleanup.KeyOf(owned.Jobs, p.Namespace, name)
}

func (p population) templateKey(hook state.Hook) cleanup.Key {
	return cleanup.KeyOf(owned.Templates, p.Namespace, p.hookTarget(hook).Name)
}

// template returns the PodTemplate in which a hook waits, or nil.
func (p population) template(hook state.Hook) *corev1.PodTemplate {
	if template := owned.At[*corev1.PodTemplate](&p.Observed, p.templateKey(hook)); template != nil && p.own().Ours(template) {
		return template
	}
	return nil
}

// isAt reports a hook's Job or pod that belongs to one of the events.
func (p population) isAt(object metav1.Object, events ...state.HookEvent) bool {
	event, _, _ := strings.Cut(object.GetAnnotations()[p.Prefix.Hook()], "/")
	return slices.Contains(events, state.HookEvent(event))
}

// hookKeys addresses the Jobs that the hooks of some events may have, and the pods that those have left.
func (p population) hookKeys(events ...state.HookEvent) []cleanup.Key {
	var keys []cleanup.Key
	for _, hook := range p.state.Work.Hooks {
		if slices.Contains(events, hook.Event) {
			keys = append(keys, p.hookTarget(hook).Key)
		}
	}
	for _, job := range p.own().HookJobs() {
		if p.isAt(job, events...) {
			keys = append(keys, p.jobKey(job.Name))
		}
	}
	for _, pod := range p.own().HookPods() {
		// While its Job is there, that would replace a deleted pod.
		if p.isAt(pod, events...) && p.Objects[p.jobKey(owned.JobOf(pod))].Presence != cleanup.Present {
			keys = append(keys, p.own().PodKey(pod.Name))
		}
	}
	return keys
}

// jobsOutOfTurn addresses the Jobs of PrePopulate and PostPopulate hooks that run
// although their hook is over, or have run although it is none of this volume's. A create that timed out can leave one.
func (p population) jobsOutOfTurn() []cleanup.Key {
	var keys []cleanup.Key
	for _, job := range p.own().HookJobs() {
		over := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
		})
		current := slices.ContainsFunc(p.state.Work.Hooks, func(hook state.Hook) bool { return p.hookTarget(hook).Name == job.Name })
		if !ptr.Deref(job.Spec.Suspend, false) && p.isAt(job, state.PrePopulate, state.PostPopulate) && (!current || !over && p.state.Work.Progress.Hooks[job.Name].Settled) {
			keys = append(keys, p.jobKey(job.Name))
		}
	}
	return keys
}

// hookRuns reports whether a hook has a pod at work.
func (p population) hookRuns() bool { return slices.ContainsFunc(p.own().HookPods(), alive) }

// hookTrouble returns what a Job's pods have to say, to follow a message about the Job.
func (p population) hookTrouble(key cleanup.Key) string {
	pods := slices.DeleteFunc(p.own().HookPods(), func(pod *corev1.Pod) bool { return owned.JobOf(pod) != key.Name })
	if len(pods) == 0 {
		if job := owned.At[*batchv1.Job](&p.Observed, key); job != nil && p.Warnings[job.UID] != "" {
			return "; " + p.Warnings[job.UID]
		}
		return ""
	}
	pod := slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	switch stuck := p.stuck(pod); {
	case pod.Status.Phase == corev1.PodFailed && endOf(pod).status != 0 && p.own().InCatalog():
		// Tenants read this, and a hook's output may hold what only the catalog should see.
		return fmt.Sprintf("; pod %s failed with exit status %d, and its log is in namespace %s", pod.Name, endOf(pod).status, pod.Namespace)
	case pod.Status.Phase == corev1.PodFailed:
		return "; " + endOf(pod).cause
	case stuck != "":
		return "; pod " + pod.Name + " " + stuck
	default:
		return ""
	}
}
