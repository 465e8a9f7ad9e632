package explore

// store is the one way in which an object changes. last is the final state of one that is removed.
func (m *model) store(w *world, s slot, after, last id) {
	before := w.api[s]
	if before == after {
		return
	}
	w.api[s] = after
	if w.arming.has(s) {
		w.arming = set{}
	}
	m.notify(w, s, before, after, last)
}

func (m *model) create(w *world, o object) id {
	w.made[o.Slot]++
	o.UID = w.made[o.Slot]
	m.require(o.Slot != prime || o.UID <= maxPrimes, "the run needs more PVC' than the model has")
	if m.broken != "" {
		return 0
	}
	made := m.intern(o)
	m.store(w, o.Slot, made, 0)
	return made
}

func (m *model) edit(w *world, s slot, change func(*object)) {
	m.scratch = *m.get(w, s)
	change(&m.scratch)
	m.store(w, s, m.intern(m.scratch), 0)
}

func (m *model) setPhase(w *world, s slot, phase string) {
	m.edit(w, s, func(o *object) { o.Phase = phase })
}

// remove takes an object out of storage, whatever holds it.
func (m *model) remove(w *world, s slot) {
	last := *m.get(w, s)
	last.Deleting = true
	w.landedLate.remove(s)
	m.store(w, s, 0, m.intern(last))
}

// delete is a DELETE request. Claims stay for pvc-protection, and running pods for their kubelet.
func (m *model) delete(w *world, s slot, cascade string) {
	switch o := m.get(w, s); {
	case !o.exists() || o.Deleting:
	case s == claim || s == prime || (s.isPod() || s.isSender()) && o.Phase == running || s.isJob() && cascade == foreground:
		m.edit(w, s, func(o *object) { o.Deleting, o.Cascade = true, cascade })
	default:
		m.remove(w, s)
	}
}

// refusesCreates reports whether the namespace of the temporaries is terminating.
func (m *model) refusesCreates(w *world) bool { return w.terminating && !m.fixedNamespace }

// some reports whether an object in the range of slots passes a test.
func (m *model) some(w *world, from, to slot, test func(*object) bool) bool {
	for s := from; s < to; s++ {
		if w.api[s] != 0 && test(m.get(w, s)) {
			return true
		}
	}
	return false
}

// mounts reports whether a pod names PVC'. Of the hooks, only PostAbort cannot.
func mounts(pod slot) bool {
	if !pod.isHookPod() {
		return true
	}
	_, event := pod.hook()
	return event != postAbort
}
