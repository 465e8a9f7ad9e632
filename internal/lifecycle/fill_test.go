package lifecycle

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

func TestFillByPod(t *testing.T) {
	noRetries := func(g *given) { g.state.Work.Attempt.Limit = ptr.To[int32](0) }
	table(t, working, map[string]row{
		"it runs":     {given: func(g *given) { g.Progress = "1 KiB" }, want: "wait Filling", says: ": 1 KiB", check: keepsSlot(true)},
		"it succeeds": {given: func(g *given) { g.exit(0, "") }, want: "hand over volumes", check: func(t *testing.T, d Decision) { expect(t, d.Write == nil, true) }},
		"it warns":    {given: func(g *given) { g.exit(0, string(report.Result{Warnings: []string{"mind"}}.Encode())) }, want: "hand over volumes", says: "FillWarning mind"},
		"it fails": {given: func(g *given) { g.exit(1, "no route") }, want: "wait Retrying, +failure", check: func(t *testing.T, d Decision) {
			expect(t, d.FailedAttempt, "no route (pod populate-"+string(claimUID)+" failed with exit status 1)")
			expect(t, d.Until, now.Add(time.Second))
		}},
		"it fails for good":    {given: func(g *given) { g.exit(report.ExitPermanent, "") }, want: "wait Failed, +failure"},
		"it reaches the limit": {given: func(g *given) { noRetries(g); g.exit(1, "") }, want: "wait Failed, +failure"},
		"it times out":         {given: func(g *given) { g.state.Work.Attempt.Deadline = now }, want: "delete pods, +failure"},
		"it is evicted, and exits with 0": {given: func(g *given) {
			noRetries(g)
			g.exit(0, "")
			g.worker.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
		}, want: "wait Retrying"},
		"it overruns its own disk limit": {given: func(g *given) { g.exit(137, ""); g.worker.Status.Reason = "Evicted" }, want: "wait Retrying, +failure"},
		"it is missing": {given: func(g *given) {
			g.gone(g.own().PodKey(g.worker.Name))
			g.worker = nil
		}, want: "wait ReplacingVolume, +discard"},
		"its node is not ready": {given: func(g *given) {
			g.see(owned.NodeKey("a"), &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}})
		}, want: "wait WorkerBlocked", check: func(t *testing.T, d Decision) { expect(t, StateOf(prefix, d.Write).Work.Written, true) }},
		"it cannot start":                    {given: (*given).unschedulable, want: "wait WorkerBlocked", check: keepsSlot(true)},
		"and another claim needs its slot":   {given: func(g *given) { g.unschedulable(); g.Slot = SlotContended }, want: "delete pods"},
		"one that runs keeps a wanted slot":  {given: func(g *given) { g.Slot = SlotContended }, want: "wait Filling", check: keepsSlot(true)},
		"no scheduler looks at it":           {given: func(g *given) { g.unschedulable(); g.worker.Status.Conditions = nil }, want: "wait WorkerBlocked", says: "no scheduler"},
		"its host has no room":               {given: func(g *given) { g.unschedulable(); g.tie(corev1.LabelHostname, "a") }, want: "wait ReplacingVolume, +discard, -node"},
		"its zone has no room":               {given: func(g *given) { g.unschedulable(); g.tie("topology.ebs.csi.aws.com/zone", "z") }, want: "wait WorkerBlocked", says: "zone in (z)"},
		"no room, but a volume that is kept": {given: func(g *given) { g.unschedulable(); g.tie(corev1.LabelHostname, "a"); g.retain(keeps) }, want: "wait WorkerBlocked"},
	})
}

func TestFillByFunction(t *testing.T) {
	calling := func(g *given) {
		working(g)
		g.worker, g.Method, g.Call = nil, ByFunction, Call{Prime: primeUID, Attempt: 1, Source: g.Source}
	}
	backingOff := func(g *given) {
		g.state.Work.Attempt, g.state.Setbacks, g.state.SourceVersion, g.state.RetryAt = nil, 10, "1", now.Add(time.Minute)
	}
	table(t, calling, map[string]row{
		"it runs":                            {given: func(g *given) { g.Call.Running = true }, want: "wait Filling"},
		"it is to be called later":           {given: func(g *given) { g.Call.Again = now.Add(time.Second) }, want: "wait Filling"},
		"it is to be called again":           {want: "call the fill function"},
		"it is done":                         {given: func(g *given) { g.Call.Done = true }, want: "hand over volumes"},
		"it was done with another":           {given: func(g *given) { g.Call.Done, g.Call.Prime = true, "earlier" }, want: "call the fill function"},
		"it is done with work that was lost": {given: func(g *given) { g.Call.Done, g.state.LostTransfer = true, true }, want: "wait Failed, +failure", says: "would be empty"},
		"and then with new work":             {given: func(g *given) { g.Call.Done, g.state.LostTransfer, g.state.Work.Underway = true, true, true }, want: "hand over volumes"},
		"it fails":                           {given: func(g *given) { g.Call.Failure = "not ready" }, want: "wait Retrying, +failure", says: "not ready"},
		"it backs off":                       {given: backingOff, want: "wait Retrying"},
		"until its source changes":           {given: func(g *given) { backingOff(g); g.Source.Version = "2" }, want: "call the fill function"},
		"a retry cancels a running":          {given: func(g *given) { g.Call.Running, g.Claim.Annotations[prefix.Retry()] = true, "now" }, want: "cancel the fill function"},
	})
}

func TestFillByProvisioner(t *testing.T) {
	cloned := func(g *given) {
		provisioned(g)
		g.Method, g.Source.DataSource = ByProvisioner, &corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: "old"}
		g.prime.Spec.DataSourceRef, g.volume.Spec.CSI = g.Source.DataSource, &corev1.CSIPersistentVolumeSource{}
	}
	table(t, cloned, map[string]row{
		"there is nothing to run": {want: "hand over volumes", check: func(t *testing.T, d Decision) {
			expect(t, StateOf(prefix, d.Write).Work.Filled, &state.Result{})
		}},
		"the data source was dropped": {given: func(g *given) { g.prime.Spec.DataSourceRef = nil }, want: "wait ReplacingVolume, +discard"},
		"the provisioner ignored it":  {given: func(g *given) { g.volume.Spec.CSI = nil }, want: "wait ReplacingVolume, +discard"},
	})
}
