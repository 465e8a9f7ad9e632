package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
)

// slots enforces the limits on concurrent populations. Namespaces take turns, and
// within one the first to come is the first served.
type slots struct {
	total, perNamespace int
	// wake is told of a claim that has been given the slot it waited for, or whose slot is wanted.
	wake func(view.Key)

	mu sync.Mutex
	// held and queued map to the claim's namespace.
	held, queued map[view.Key]string
	inNamespace  map[string]int
	// lines holds the queued claims of each namespace, and turns those namespaces in order.
	lines map[string][]view.Key
	turns []string
	// limits replaces perNamespace for the namespaces that hold or await a slot.
	limits map[string]int
}

func (s *slots) limited() bool { return s.total > 0 || s.perNamespace > 0 }

func (s *slots) state(key view.Key) lifecycle.Slot {
	if !s.limited() {
		return lifecycle.SlotHeld
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	namespace, held := s.held[key]
	switch _, queued := s.queued[key]; {
	case held && slices.ContainsFunc(s.turns, func(other string) bool { return other == namespace || s.roomIn(other) }):
		return lifecycle.SlotContended
	case held:
		return lifecycle.SlotHeld
	case queued:
		return lifecycle.SlotDenied
	default:
		return lifecycle.SlotUnknown
	}
}

// takeWithin is take, in a namespace that has a limit of its own.
func (s *slots) takeWithin(key view.Key, namespace string, limit int, regardless bool) {
	s.change(func() []view.Key {
		if s.limits == nil {
			s.limits = map[string]int{}
		}
		s.limits[namespace] = limit
		return s.admit(key, namespace, regardless)
	})
}

// holds reports whether a claim has a slot, or a place in the queue, in a namespace.
func (s *slots) holds(key view.Key, namespace string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[key] == namespace || s.queued[key] == namespace
}

// take gives a claim a slot if there is room, or regardless, and else queues it.
func (s *slots) take(key view.Key, namespace string, regardless bool) {
	s.change(func() []view.Key { return s.admit(key, namespace, regardless) })
}

func (s *slots) admit(key view.Key, namespace string, regardless bool) []view.Key {
	if s.held == nil {
		s.held, s.queued, s.inNamespace, s.lines = map[view.Key]string{}, map[view.Key]string{}, map[string]int{}, map[string][]view.Key{}
	}
	if regardless || !s.full() && s.roomIn(namespace) {
		s.grant(key, namespace)
		return nil
	}
	s.queued[key] = namespace
	if s.lines[namespace] = append(s.lines[namespace], key); len(s.lines[namespace]) > 1 {
		return nil
	}
	s.turns = append(s.turns, namespace)
	// A holder whose worker cannot start may now have to give way.
	return slices.Collect(maps.Keys(s.held))
}

// release frees a claim's slot, or its place in the queue.
func (s *slots) release(key view.Key) {
	s.change(func() (granted []view.Key) {
		s.leaveLine(key)
		namespace, held := s.held[key]
		if !held {
			return nil
		}
		delete(s.held, key)
		if s.inNamespace[namespace]--; s.inNamespace[namespace] == 0 {
			delete(s.inNamespace, namespace)
		}
		s.goLast(namespace)
		for next, ok := s.nextTurn(); ok; next, ok = s.nextTurn() {
			first := s.lines[next][0]
			s.leaveLine(first)
			s.grant(first, next)
			s.goLast(next)
			granted = append(granted, first)
		}
		if s.inNamespace[namespace] == 0 {
			delete(s.limits, namespace)
		}
		return granted
	})
}

// change runs edit under the lock, and then wakes the claims that it returns.
func (s *slots) change(edit func() []view.Key) {
	if !s.limited() {
		return
	}
	s.mu.Lock()
	woken := edit()
	s.mu.Unlock()
	for _, key := range woken {
		s.wake(key)
	}
}

// nextTurn returns the namespace that gets a free slot: the first of those that hold the fewest.
func (s *slots) nextTurn() (namespace string, ok bool) {
	if s.full() || len(s.turns) == 0 {
		return "", false
	}
	open := slices.DeleteFunc(slices.Clone(s.turns), func(namespace string) bool { return !s.roomIn(namespace) })
	if len(open) == 0 {
		return "", false
	}
	return slices.MinFunc(open, func(a, b string) int { return s.inNamespace[a] - s.inNamespace[b] }), true
}

func (s *slots) goLast(namespace string) {
	if i := slices.Index(s.turns, namespace); i >= 0 {
		s.turns = append(slices.Delete(s.turns, i, i+1), namespace)
	}
}

func (s *slots) leaveLine(key view.Key) {
	namespace, queued := s.queued[key]
	if !queued {
		return
	}
	delete(s.queued, key)
	if s.lines[namespace] = slices.DeleteFunc(s.lines[namespace], func(other view.Key) bool { return other == key }); len(s.lines[namespace]) == 0 {
		delete(s.lines, namespace)
		s.turns = slices.DeleteFunc(s.turns, func(other string) bool { return other == namespace })
	}
}

func (s *slots) full() bool { return s.total > 0 && len(s.held) >= s.total }

func (s *slots) roomIn(namespace string) bool {
	return s.perNamespace == 0 || s.inNamespace[namespace] < cmp.Or(s.limits[namespace], s.perNamespace)
}

func (s *slots) grant(key view.Key, namespace string) {
	s.held[key] = namespace
	s.inNamespace[namespace]++
}

// releaseSlots frees both of a claim's slots.
func (e *Engine) releaseSlots(key view.Key) {
	e.slots.release(key)
	e.copies.release(key)
}

// restoreSlots gives back their slots to the populations that may have had one
// before a restart. Those that need none let go at their first reconcile.
func (e *Engine) restoreSlots() {
	var begun []*corev1.PersistentVolumeClaim
	for _, claim := range e.claims.List() {
		stored, phase := lifecycle.StateOf(e.config.Prefix, claim), lifecycle.PhaseOf(e.config.Prefix, claim)
		key, made := e.config.ClaimKey(claim), stored.Work.Copy
		if made != nil && stored.Pins(made.Golden) && e.claims.Get(key.Namespace, e.config.PrimePrefix+string(key.UID)) != nil {
			// The next claim that asks brings the limit.
			e.copies.takeWithin(key, lifecycle.CopyGroup(made), 1, true)
		}
		switch {
		case stored.Version == 0 || stored.Owner != e.config.Owner || stored.GaveUp || key.Namespace == e.config.Catalog && claim.Namespace != key.Namespace:
		case stored.Work.Attempt != nil || phase == lifecycle.Prepare || phase == lifecycle.Approve:
			e.slots.take(key, e.userClaim(claim).Namespace, true)
		case phase == lifecycle.Provision || phase == lifecycle.Fill:
			begun = append(begun, claim)
		}
	}
	// These go ahead of claims that have not begun, but within the limits.
	for _, claim := range begun {
		e.slots.take(e.config.ClaimKey(claim), e.userClaim(claim).Namespace, false)
	}
}
