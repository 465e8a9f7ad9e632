package lifecycle

import (
	"errors"
	"slices"

	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// load reads the claim's state. It passes if the claim is ours to decide for.
func load(p population) outcome {
	p.memory = p.Memory
	if p.Claim == nil {
		return p.fromMemory().pass()
	}
	p.finalizer = slices.Contains(p.Claim.Finalizers, p.Prefix.Finalizer())
	annotation, annotated := p.Claim.Annotations[p.Prefix.State()]
	stored, err := state.Decode(annotation, p.UID)
	newer := errors.Is(err, state.ErrNewer)
	// Another populator may have our prefix, and so our finalizer.
	otherKind := !p.Named && NamesCustomSource(p.Claim)
	switch {
	case p.Excluded: // not in our scope
	case newer && p.Named && p.Served:
		p.home = notOurs
		return p.wait(announce.Statusf(state.NewerState, "the claim's state was %s; run that version of the populator", err.Error()))
	case newer: // another populator's, in a format that we cannot read
	case stored != nil && (stored.Owner != p.Owner || otherKind): // begun by another
	case stored == nil && (!p.Served || p.own().BegunByAnother() || otherKind && !annotated): // for another to begin
	case !p.wantsVolume() && !p.finalizer && !annotated:
		return p.fromMemory().pass()
	default:
		p.stored = stored
		return p.withState(stored).pass()
	}
	p.home = notOurs
	return outcome{draft: p.draft, kind: done}
}

func (p population) fromMemory() population {
	p.home, p.stored = inMemory, p.Memory.State
	return p.withState(p.Memory.State)
}

// withState puts a copy of a state, which may be nil, into the draft.
func (p population) withState(from *state.State) population {
	p.state = state.State{}
	if from != nil {
		p.state = *from.Clone()
	}
	if work := &p.state.Work; p.Method == ByCatalog {
		// A tenant's state starts nothing in the catalog namespace, and reads nothing there.
		work.Hooks, work.Objects, work.Attempt, work.Copy, work.Placeholder = nil, nil, nil, nil, false
	}
	return p
}

// withNewState begins a population.
func (p population) withNewState() population {
	p.state = state.State{Version: state.Version, Claim: p.UID, Owner: p.Owner, Retry: p.retryHash(), Delegated: p.Method == ByProvisioner}
	return p
}

// begun gives the claim a state and our finalizer, unless it has them.
func (p population) begun() population {
	if !p.hasState() {
		p = p.withNewState()
	}
	p.finalizer = true
	return p
}

func (d draft) hasState() bool { return d.state.Version != 0 }
