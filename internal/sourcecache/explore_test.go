package sourcecache

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

var walks = flag.Uint64("walks", 500, "how many seeded walks the exploration takes")

type fault struct {
	name   string
	strike func(*world)
}

func editSource(edit func(*volumesource.Source)) func(*world) {
	return func(w *world) { w.write(edit) }
}

func withNewestGolden(do func(*world, string)) func(*world) {
	return func(w *world) {
		if len(w.goldens) > 0 {
			do(w, slices.Max(slices.Collect(maps.Keys(w.goldens))))
		}
	}
}

var faults = []fault{
	{"the controller is killed", func(w *world) { w.requests, w.refusals = nil, map[object]string{} }},
	{"every claim is deleted", func(w *world) { w.users = nil }},
	{"a claim comes", (*world).addClaim},
	{"the origin changes, and a refresh is asked for", (*world).refresh},
	{"the source is edited", editSource(func(s *volumesource.Source) { s.Spec.Items = append(s.Spec.Items, v1alpha1.Item{}) })},
	{"its cache is turned off", editSource(func(s *volumesource.Source) { s.Spec.Cache = nil })},
	{"it is deleted", editSource(func(s *volumesource.Source) { s.DeletionTimestamp = ptr.To(metav1.NewTime(now)) })},
	{"a golden claim is deleted", withNewestGolden(func(w *world, name string) { w.goldens[name].DeletionTimestamp = ptr.To(metav1.NewTime(w.now)) })},
	{"a golden volume is lost", withNewestGolden(func(w *world, name string) { delete(w.volumes, name) })},
	{"a pod is deleted", func(w *world) { clear(w.pods) }},
	{"the quota is used up", func(w *world) { w.quotaFull = true }},
}

// storyLength is more steps than the story takes, and maxSteps more than any walk that comes to rest.
const storyLength, maxSteps = 70, 2000

// walk plays a story, in which two claims come and then a refresh evicts their revision under a third, with faults at given steps.
func walk(w *world, strikes map[int]fault, turn func(step int) int) error {
	story := []func(){w.addClaim, w.addClaim, func() { w.refresh(); w.addClaim() }}
	for step := range maxSteps {
		if fault, now := strikes[step]; now && !w.gone {
			fault.strike(w)
		}
		switch {
		case w.step(turn(step)):
		case w.quotaFull:
			w.quotaFull = false
		case len(story) > 0 && !w.gone:
			story[0]()
			story = story[1:]
		default:
			return w.checkAtRest()
		}
	}
	return errors.New("it never comes to rest")
}

// explore strikes each fault at each step, and then up to four at once, in seeded orders of the movers.
func explore(decide func(*observed) decision) error {
	caches := []v1alpha1.Cache{{Keep: ptr.To[int32](1)}, {StorageClassName: "class"}}
	for _, cache := range caches {
		for _, struck := range faults {
			for at := range storyLength {
				if err := walk(newWorld(decide, cache, state.BySnapshot), map[int]fault{at: struck}, func(step int) int { return step }); err != nil {
					return fmt.Errorf("when %s at step %d: %w", struck.name, at, err)
				}
			}
		}
	}
	for seed := range *walks {
		random := rand.New(rand.NewPCG(seed, 0))
		strikes := map[int]fault{}
		for range 1 + random.IntN(4) {
			strikes[random.IntN(storyLength)] = faults[random.IntN(len(faults))]
		}
		w := newWorld(decide, caches[random.IntN(len(caches))], []state.Way{state.ByClone, state.BySnapshot}[random.IntN(2)])
		// The controller's turn comes more often, as it has the most to do.
		if err := walk(w, strikes, func(int) int { return max(0, random.IntN(6)-2) }); err != nil {
			return fmt.Errorf("with seed %d and %v: %w", seed, strikes, err)
		}
	}
	return nil
}

func TestEveryFaultAtEveryStep(t *testing.T) {
	if err := explore(next); err != nil {
		t.Error(err)
	}
}

func TestTheExplorationCatchesMutants(t *testing.T) {
	for name, mutant := range map[string]func(*observed) decision{
		"it overlooks copies": func(o *observed) decision {
			blind := *o
			blind.users = slices.DeleteFunc(slices.Clone(o.users), func(u user) bool { return u.state.Work.Copy != nil && len(o.source.Status.Revisions) > 1 })
			return next(&blind)
		},
		"it lets the source go at once": func(o *observed) decision {
			decided := next(o)
			decided.finalizer = o.source.Cached()
			return decided
		},
		"it takes a first fill for up to date": func(o *observed) decision {
			decided := next(o)
			if len(decided.status.Revisions) > len(o.source.Status.Revisions) {
				decided.status.Revisions[0].AsOf = metav1.NewMicroTime(o.now)
			}
			return decided
		},
	} {
		if explore(mutant) == nil {
			t.Errorf("a controller passes although %s", name)
		}
	}
}
