package lifecycle

import (
	"testing"

	"github.com/volprime/volprime/internal/state"
)

func TestPhaseOf(t *testing.T) {
	for _, test := range []struct {
		given  func(*given)
		phase  Phase
		reason state.Reason
	}{
		{created, Admit, ""},
		{func(g *given) { begun(g); g.state.AwaitsCache = true }, Admit, state.WaitingForCache},
		{begun, Provision, state.Provisioning},
		{func(g *given) { planned(g); g.started(state.PrePopulate) }, Prepare, state.RunningHook},
		{working, Fill, state.Filling},
		{func(g *given) { planned(g); g.state.GaveUp = true }, Fill, state.Failed},
		{func(g *given) { filled(g); g.Claim.Annotations[prefix.Gate(state.PreBind)+"/scan"] = "" }, Approve, state.WaitingForGate},
		{func(g *given) { filled(g); g.state.Work.Progress.Passed = []string{"pre-bind"} }, Handover, state.HandingOver},
		{bound, Finish, state.CleaningUp},
		{func(g *given) { working(g); g.delete() }, Abort, state.Stopping},
		{func(g *given) { working(g); g.Claim.Spec.VolumeName = "another" }, Abort, state.Stopping},
		{func(g *given) { bound(g); g.Claim.Finalizers = nil }, Over, ""},
	} {
		t.Run(string(test.phase), func(t *testing.T) {
			g := &given{}
			test.given(g)
			claim := g.snapshot().Claim
			if expect(t, PhaseOf(prefix, claim), test.phase); test.reason != "" {
				expect(t, StoredStatus(prefix, claim, now).Reason, test.reason)
			}
		})
	}
}
