package explore

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// mutant takes a safeguard out of the lifecycle, by changing what it is shown or what it has decided.
type mutant struct {
	snapshot func(*lifecycle.Snapshot)
	plan     func(*plan)
}

func TestRemovingASafeguardIsCaught(t *testing.T) {
	for _, test := range []struct {
		scenario
		want string
	}{
		{
			scenario{name: "an accepted delete counts as absence", mutant: mutant{snapshot: func(s *lifecycle.Snapshot) {
				for key, seen := range s.Objects {
					if seen.Object != nil && (seen.DeleteSent || seen.Object.GetDeletionTimestamp() != nil) {
						s.Objects[key] = cleanup.Observation{Presence: cleanup.Gone}
					}
				}
			}}},
			"the finalizer is dropped while a temporary exists",
		},
		{
			scenario{name: "a success counts for any PVC', whatever its UID", function: true, gates: preBind, mutant: mutant{snapshot: ignorePrimeUID}},
			"one that is not filled is handed over",
		},
		{
			scenario{name: "a delete has no UID precondition", mutant: mutant{plan: func(p *plan) {
				for i := range p.requests {
					p.requests[i].uid = 0
				}
			}}},
			"somebody else's object is deleted",
		},
		{
			scenario{name: "PVC' is created before the finalizer is added", mutant: mutant{plan: func(p *plan) {
				if r := p.requests; p.writes && len(r) == 2 && r[1].verb == create && r[1].slot == prime {
					r[0], r[1] = r[1], r[0]
				}
			}}},
			"finalizer first",
		},
		{
			scenario{name: "Retain is overridden whatever the storage", retain: true, shared: true, mutant: mutant{snapshot: func(s *lifecycle.Snapshot) {
				s.ReclaimUnfinished = func(*corev1.PersistentVolume) bool { return true }
			}}},
			"a shared volume is set to Delete",
		},
		{
			scenario{name: "a zone counts as a host", binding: firstConsumer, topology: zonal, mutant: mutant{snapshot: func(s *lifecycle.Snapshot) {
				for key, seen := range s.Objects {
					if volume, ok := seen.Object.(*corev1.PersistentVolume); ok && volume.Spec.NodeAffinity != nil && s.Stranded[volume.Name] {
						volume = volume.DeepCopy()
						volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = corev1.LabelHostname
						s.Objects[key] = cleanup.Observation{Presence: cleanup.Present, Object: volume}
					}
				}
			}}},
			"for want of a node in its zone",
		},
		{
			scenario{name: "an unknown driver's clone is not checked", cache: emptyClones, mutant: mutant{snapshot: trustEveryDriver}},
			"one that is not filled is handed over",
		},
		{
			scenario{name: "no timer is set", mutant: mutant{plan: func(p *plan) { p.until = 0 }}},
			"the run ends with our finalizer on the claim",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(test.scenario)
			found := explore(m, m.start(), bounds{faults: 2, until: test.want}, nil)
			for _, v := range found.violations {
				if strings.Contains(v.broken, test.want) {
					t.Log(v)
					return
				}
			}
			t.Errorf("%d states showed no violation with %q", found.states, test.want)
		})
	}
}

// trustEveryDriver has the lifecycle take the driver for one of its table.
func trustEveryDriver(s *lifecycle.Snapshot) {
	trusted := scenario{cache: trustedClones}
	if class := s.Classes[className].DeepCopy(); class != nil && s.Source != nil {
		source := *s.Source
		class.Provisioner, source.Cache = trusted.driver(), trusted.cacheAt(int(editionOf(source.Cache.Goldens[0].Name)))
		s.Classes[className], s.Source = class, &source
	}
}

// ignorePrimeUID has the state name whichever PVC' is there, so that comparing the two proves nothing.
func ignorePrimeUID(s *lifecycle.Snapshot) {
	present := s.Objects[(scenario{}).key(prime)].Object
	if present == nil || s.Claim == nil {
		return
	}
	if stored, _ := state.Decode(s.Claim.Annotations[stateKey], s.UID); stored != nil && stored.Work.Prime != "" {
		stored.Work.Prime = present.GetUID()
		s.Claim = s.Claim.DeepCopy()
		s.Claim.Annotations[stateKey] = stored.Encode()
	}
}
