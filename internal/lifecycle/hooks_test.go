package lifecycle

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/state"
)

func TestPrepare(t *testing.T) {
	table(t, planned, map[string]row{
		"a later hook is parked": {given: func(g *given) { g.hook(state.PreAbort) }, want: "create podtemplates", check: func(t *testing.T, d Decision) {
			park, _ := d.Actions[0].(ParkHook)
			expect(t, park.Stamp.Unowned, true)
		}},
		"and then has no Job": {given: func(g *given) { g.parked(state.PreAbort) }, want: "create pods"},
		"its turn has come":   {given: func(g *given) { g.hook(state.PrePopulate) }, want: "create jobs"},
		"an earlier controller has asked for its Job": {given: func(g *given) {
			job, _ := g.hook(state.PrePopulate)
			g.state.Work.Hooks[0].Mounts = true
			g.state.Work.Progress.Hooks = map[string]cleanup.HookRecord{job.Name: {Turn: now.Add(-time.Second)}}
		}, want: "wait RunningHook", says: "unanswered"},
		"the source is another's": {given: func(g *given) { g.hook(state.PrePopulate); g.Source.Content = "new" }, want: "wait ReplacingVolume, +discard"},
	})
}

func TestAHookThatIsCreatedLate(t *testing.T) {
	table(t, created, map[string]row{
		"holds a new volume back": {given: func(g *given) { g.Memory.HookUnanswered = now }, want: "wait RunningHook", says: "unanswered"},
	})
	table(t, filled, map[string]row{
		"spoils one that it was not meant for, even if it is over": {given: func(g *given) {
			job := g.started(state.PrePopulate)
			job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
			g.state.Work.Hooks, g.state.Work.Progress = nil, cleanup.Progress{}
		}, want: "wait ReplacingVolume, +discard", says: "out of turn"},
	})
}

func TestApprove(t *testing.T) {
	ends := func(kind batchv1.JobConditionType) func(*given) {
		return func(g *given) {
			g.started(state.PostPopulate).Status.Conditions = []batchv1.JobCondition{{Type: kind, Status: corev1.ConditionTrue}}
		}
	}
	table(t, filled, map[string]row{
		"a hook needs no source": {given: func(g *given) { g.parked(state.PostPopulate); g.Source = nil }, want: "create jobs"},
		"it runs":                {given: func(g *given) { g.started(state.PostPopulate) }, want: "wait RunningHook", check: keepsSlot(true)},
		"it succeeds":            {given: ends(batchv1.JobComplete), want: "hand over volumes"},
		"it fails":               {given: ends(batchv1.JobFailed), want: "wait HookFailed"},
		"it times out":           {given: func(g *given) { g.started(state.PostPopulate); g.Now = now.Add(time.Hour) }, want: "delete jobs"},
		"a queue holds it": {
			given: func(g *given) { g.started(state.PostPopulate).Spec.Suspend, g.Now = ptr.To(true), now.Add(time.Hour) },
			want:  "wait RunningHook", says: "queue", check: keepsSlot(false),
		},
		"the first release parked its Job": {given: func(g *given) {
			job, _ := g.hook(state.PostPopulate)
			g.see(job, &batchv1.Job{ObjectMeta: g.temporary(job.Name), Spec: batchv1.JobSpec{Suspend: ptr.To(true)}})
			g.state.Work.HooksInJobs = true
		}, want: "resume jobs"},
		"a gate": {given: func(g *given) { g.Claim.Annotations[prefix.Gate(state.PreBind)+"/scan"] = "security" }, want: "wait WaitingForGate", says: "security"},
	})
}
