package explore

import (
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"testing"
)

var deep = flag.Bool("deep", false, "explore more scenarios and orders, which takes long and needs much memory")

func TestMain(m *testing.M) {
	// Nearly all that is allocated is a decision's garbage.
	debug.SetGCPercent(300)
	os.Exit(m.Run())
}

func TestOneFaultInEveryOrder(t *testing.T) {
	b := bounds{faults: 1, order: passes}
	if *deep {
		b.order = requests
	}
	for _, s := range slices.Concat(mixed, plain, fromGolden) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			m := newModel(s)
			check(t, m, explore(m, m.start(), b, nil))
		})
	}
}

func TestEveryPairOfFaults(t *testing.T) {
	scenarios := mixed
	if *deep {
		scenarios = slices.Concat(mixed, plain, fromGolden)
	}
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			m := newModel(s)
			start := m.start()
			if s.from != nil && !*deep {
				start = m.runUntil(t, s.from)
			}
			check(t, m, explore(m, start, bounds{faults: 2}, nil))
		})
	}
}

func TestEveryPairOfFaultsInEveryOrder(t *testing.T) {
	if !*deep {
		t.Skip("run make explore")
	}
	for _, s := range plain {
		t.Run(s.name, func(t *testing.T) {
			m := newModel(s)
			check(t, m, explore(m, m.start(), bounds{faults: 2, order: passes}, nil))
		})
	}
}

func check(t *testing.T, m *model, found result) {
	t.Helper()
	t.Logf("%d states, %d of them ends, and %d distinct decisions", found.states, found.ends, len(m.decisions))
	if found.ends == 0 {
		t.Error("no run came to an end")
	}
	for _, v := range found.violations {
		if v.isRace() {
			t.Log("known race:", v.broken)
		} else {
			t.Error(v)
		}
	}
}

// runUntil returns the first world of a run without faults that passes a test.
func (m *model) runUntil(t *testing.T, test func(*model, *world) bool) (first world) {
	t.Helper()
	found := false
	explore(m, m.start(), bounds{}, func(w *world) {
		if !found && test(m, w) {
			first, found = *w, true
		}
	})
	if !found {
		t.Fatal("the run never comes to where the faults begin")
	}
	return first
}
