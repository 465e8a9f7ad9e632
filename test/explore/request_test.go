package explore

import "github.com/volprime/volprime/internal/lifecycle"

// request is a decision's write or one of its actions, in the model's terms.
type request struct {
	verb verb
	slot slot
	// uid is the precondition of a delete, a stop or a resume. 0 is none.
	uid uint8
	// before is the version that a write is conditional on, and after what is written or created.
	before, after id
	// flag says that a delete is in the foreground, or that a stop's patch was sent before.
	flag bool
	call call
	// action is what Memory.After is told.
	action lifecycle.Action
}

type verb uint8

const (
	read verb = iota
	callFiller
	cancelCall
	write
	create
	remove
	stop
	resume
	disown
	note
)

var verbs = [...]string{
	"the controller reads", "the controller calls the filler", "the controller cancels its call", "the controller writes",
	"the controller creates", "the controller deletes", "the controller asks the policy about", "the controller resumes",
	"the controller disowns", "the controller notes the content on",
}

// fate is what becomes of a request.
type fate uint8

const (
	delivered fate = iota
	refused
	lost
	unanswered
	landsLate
	policyErrs
	patchUnsent
)

func (f fate) String() string {
	return [...]string{
		"", "the API server refuses the request for", "a create times out, and never lands, for", "a request lands but reports failure, for",
		"a create times out, and will land later, for", "the abort policy errs on", "the policy's patch meets a passing error on",
	}[f]
}

func (r *request) fates() []fate {
	switch {
	case r.verb < write:
		return nil
	case r.verb == create && r.slot.isWorker():
		// Only here does the lifecycle tell a lost request from one that lands late.
		return []fate{refused, unanswered, landsLate, lost}
	case r.verb == create:
		return []fate{refused, unanswered, landsLate}
	case r.verb == stop && r.slot == transfer:
		return []fate{refused, unanswered, policyErrs, patchUnsent}
	default:
		return []fate{refused, unanswered}
	}
}

// answer is how a request ended.
type answer uint8

const (
	accepted answer = iota
	conflict
	denied
	timedOut
)

// send carries out a request, and goes on as pass.run does.
func (m *model) send(w *world, r *request, f fate) {
	if r.verb == create {
		m.checkCreate(w)
	}
	if r.action != nil {
		m.changeView(w, change{plan: w.plan, next: w.next, kind: starting})
	}
	if p := m.object(inCache(w, prime)); m.fixedNamespace && r.verb == remove && r.slot == prime && p.Volume == none {
		w.abandoned |= 1 << r.uid
	}
	got := timedOut
	switch f {
	case delivered:
		got = m.serve(w, r)
	case policyErrs, patchUnsent:
		unpatched := *r
		unpatched.flag = true
		got = m.serve(w, &unpatched)
	case unanswered:
		m.serve(w, r)
	case refused:
		got = denied
	case landsLate:
		w.late, w.lateSince = r.after, w.now
	case lost:
	}
	if got == accepted && r.verb != callFiller && r.verb != cancelCall {
		m.hear(w, r, f)
	}

	switch {
	case got == conflict:
		m.abandon(w, true)
		return
	case r.action == nil && got != accepted:
		w.memory = m.remember(w, r, got)
		m.abandon(w, false)
		return
	case r.action == nil:
		w.memory = m.plans.values[w.plan].memory
	default:
		w.memory = m.remember(w, r, got)
	}
	if got != accepted {
		w.plan, w.next = 0, 0
		return
	}
	w.next++
	m.proceed(w)
}

// serve is the API server's side of a request.
func (m *model) serve(w *world, r *request) answer {
	s, live := r.slot, m.get(w, r.slot)
	matches := live.exists() && (r.uid == 0 || r.uid == live.UID)
	switch r.verb {
	case callFiller:
		m.calls(w, r.call)
		return accepted
	case cancelCall:
		w.call.cancelled = true
		return accepted
	case write:
		// Equal content stands for an equal resourceVersion, which lets more writes through than a real server would.
		if w.api[s] != r.before {
			return conflict
		}
		m.checkWrite(w, live, m.object(r.after))
		m.store(w, s, r.after, 0)
	case create:
		switch {
		case m.refusesCreates(w):
			w.toldTerminating = len(m.hooks) > 0
			return denied
		case live.exists() && (s.isPod() || s.isSender()):
			return denied
		case live.exists():
			return conflict
		}
		m.create(w, *m.object(r.after))
	case remove:
		if matches {
			m.checkDelete(w, live)
			m.delete(w, s, map[bool]string{true: foreground}[r.flag])
		}
	case stop:
		if matches && s == transfer && live.Phase == running && !r.flag {
			m.setPhase(w, s, asked)
		}
	case resume:
		if live.exists() && !matches {
			return conflict
		}
		if live.Phase == suspended {
			m.edit(w, s, func(o *object) { o.Phase, o.Turn = pending, "resumed" })
		}
	case disown, note:
		if !matches {
			return conflict
		}
		m.edit(w, s, func(o *object) {
			if o.Owned = o.Owned && r.verb != disown; r.verb == note {
				o.Content = r.call.edition
			}
		})
	case read:
	}
	return accepted
}

// land lets a create that timed out take effect, unless the API server refuses it by now.
func (m *model) land(w *world) {
	o := *m.object(w.late)
	if w.late = 0; w.api[o.Slot] == 0 && !m.refusesCreates(w) {
		m.create(w, o)
		w.landedLate.add(o.Slot)
		w.overdue = w.overdue || (o.Slot.isWorker() || o.Slot.isJob()) && w.now-w.lateSince >= 10000
	}
	w.lateSince = 0
}

func (m *model) calls(w *world, next call) {
	if previous := w.call; next.cleanup && previous.cleanup && previous.prime == next.prime {
		next.failed, next.failures = previous.failed, previous.failures
	}
	m.require(!w.call.running, "two calls to the filler run at once")
	if w.call = next; !next.cleanup {
		m.checkCreate(w)
		w.dirty = true
		m.beginsToWrite(w, volumeOf(next.prime), next.edition)
	}
}
