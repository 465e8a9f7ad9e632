package explore

import "slices"

// mishaps offers every fault that comes from outside the controller. Those of
// its own requests are offered with them, in controllerSteps.
func (m *model) mishaps(x *branching) {
	w := x.from
	c := m.get(w, claim)
	m.claimMishaps(x, c)
	m.primeMishaps(x, m.get(w, prime))
	for s := firstWorker; s < slots; s++ {
		if w.api[s] != 0 {
			m.workMishaps(x, m.get(w, s))
		}
	}
	if w.call.running && !w.call.cancelled && x.step("the filler's function fails", none) {
		m.returns(x.to, false, true)
	}
	if c.open() {
		m.nodeMishaps(x)
		m.cacheMishaps(x)
		if !w.sourceGone && x.step("somebody deletes the source", none) {
			x.to.sourceGone = true
			m.wakeForClaim(x.to)
		}
		if !w.sourceGone && x.step("somebody edits the source", none) {
			x.to.edition++
			m.wakeForClaim(x.to)
		}
		if !w.classGone && x.step("somebody deletes the class", none) {
			x.to.classGone, x.to.classWent = true, true
			m.wakeForClaim(x.to)
		}
	}
}

func (m *model) nodeMishaps(x *branching) {
	if m.topology == anywhere || x.from.node != nodeReady || x.from.api[prime] == 0 {
		return
	}
	if x.step("other pods take all room on the node", none) {
		x.to.node = nodeFull
	}
	if x.step("the node goes, with its pods", none) {
		x.to.node, x.to.nodeWent = nodeGone, true
		for s := firstWorker; s < firstJob; s++ {
			if pod := m.get(x.to, s); pod.exists() && pod.Phase != pending {
				m.remove(x.to, s)
			}
		}
		m.wakeForClaim(x.to)
	}
}

func (m *model) claimMishaps(x *branching, c *object) {
	if !c.exists() {
		return
	}
	if !c.Deleting {
		if x.step("somebody deletes", claim) {
			m.delete(x.to, claim, "")
		}
		// With temporaries in a fixed namespace the claim has no dependents.
		if !m.fixedNamespace && x.step("somebody deletes, in the foreground,", claim) {
			x.to.undercut = x.to.undercut || !slices.Contains(m.hooks, preAbort)
			m.delete(x.to, claim, foreground)
		}
		if !m.fixedNamespace && x.step("somebody deletes, orphaning its dependents,", claim) {
			m.delete(x.to, claim, orphan)
		}
	}
	if !x.from.terminating && x.step("somebody deletes the namespace of", claim) {
		x.to.terminating, x.to.sourceGone, x.to.undercut = true, true, true
		m.wakeForClaim(x.to)
	}
	if c.Finalizer && x.step("somebody strips our finalizer from", claim) {
		x.to.stripped, x.to.undercut = true, true
		m.edit(x.to, claim, func(o *object) { o.Finalizer = false })
	}
	if c.State != "" && c.open() && x.step("kubectl replace drops the state and the finalizer of", claim) {
		x.to.stripped, x.to.undercut = true, true
		m.edit(x.to, claim, func(o *object) { o.Finalizer, o.State, o.Node = false, "", false })
	}
	if c.Finalizer && c.Deleting && !c.Forced && (m.gates != 0 || len(m.hooks) > 0 || m.function) && x.step("somebody forces the cleanup of", claim) {
		m.force(x.to)
	}
	if c.Volume == none && x.step("the claim binds", otherVolume) {
		m.create(x.to, foundVolume)
		m.edit(x.to, claim, func(o *object) { o.Volume, o.Phase = otherVolume, bound })
	}
}

// foundVolume is otherVolume as the claim binds it.
var foundVolume = object{Slot: otherVolume, UID: 1, Phase: bound, Ref: claim, RefUID: 1, ByController: true}

func (m *model) primeMishaps(x *branching, p *object) {
	w := x.from
	if !p.exists() || p.Foreign {
		return
	}
	if !p.Deleting && x.step("somebody deletes", prime) {
		x.to.undercut = true
		m.delete(x.to, prime, "")
	}
	if !m.refusesCreates(w) && x.step("somebody puts a copy, as from a backup, in the place of", prime) {
		x.to.undercut = true
		m.remove(x.to, prime)
		m.create(x.to, object{Slot: prime, Phase: pending, Owned: p.Owned, Node: p.Node, Asked: p.Asked, Content: p.Content, Edition: p.Edition})
		x.to.landedLate.add(prime)
		x.to.swapped = true
	}
	// In a fixed namespace the name alone makes a claim ours.
	if !m.fixedNamespace && !w.terminating && x.step("somebody puts a claim of their own in the place of", prime) {
		x.to.undercut = true
		m.remove(x.to, prime)
		m.create(x.to, object{Slot: prime, Phase: pending, Foreign: true})
	}
	if p.Volume != none || m.some(w, adminVolume, firstWorker, func(v *object) bool { return v.Ref == prime && v.RefUID == p.UID }) {
		return
	}
	if p.Node && p.Asked == "node" && !w.creating.has(volumeOf(p.UID)) && x.step("the provisioner finds no room on the node of", prime) {
		m.edit(x.to, prime, func(o *object) { o.Node = false })
	}
	match := func(o *object) { o.Ref, o.RefUID, o.Phase, o.ByController = prime, p.UID, bound, true }
	if admin := m.get(w, adminVolume); admin.Phase == available && admin.Ref == none && x.step("the binder matches PVC' again with", adminVolume) {
		m.edit(x.to, adminVolume, match)
	}
	for _, retain := range []bool{false, true} {
		if w.made[adminVolume] == 0 && x.step("the binder matches PVC' with", adminVolume) {
			x.to.adminRetains = retain
			m.create(x.to, object{Slot: adminVolume, Phase: available, Retain: retain})
			m.edit(x.to, adminVolume, match)
		}
	}
}

func (m *model) workMishaps(x *branching, o *object) {
	s := o.Slot
	if !o.Deleting && x.step("somebody, or the collector of finished pods, deletes", s) {
		x.to.undercut = x.to.undercut || !s.isWorker()
		m.delete(x.to, s, "")
	}
	if s.isJob() && o.Phase == pending && !o.Deleting && x.step("a queue suspends", s) {
		m.setPhase(x.to, s, suspended)
	}
	if !s.isPod() && !s.isSender() || s == placeholder || o.Phase != running {
		return
	}
	if s.isWorker() && x.step("somebody deletes, by force,", s) {
		if o.Volume >= firstVolume {
			x.to.disks[o.Volume-firstVolume].Tainted = true
		}
		m.remove(x.to, s)
	}
	if !o.Deleting && x.step("exit status 1 ends", s) {
		m.edit(x.to, s, func(o *object) { o.Phase, o.Exit = failed, 1 })
	}
	if !o.Deleting && s.isWorker() && x.step("exit status 65 ends", s) {
		m.edit(x.to, s, func(o *object) { o.Phase, o.Exit = failed, 65 })
	}
}

// delays offers the faults that only change the order of things.
func (m *model) delays(x *branching, clusterBusy bool) {
	w := x.from
	if w.down {
		return
	}
	if x.step("the controller crashes", none) {
		x.to.process = process{down: true}
		x.to.stale, x.to.arming, x.to.paused = set{}, set{}, true
	}
	for _, watch := range watches {
		used := watch.from < firstJob || watch.from < firstSender && len(m.hooks) > 0 || watch.from == firstSender && m.cache > trustedClones
		if !w.stale.has(watch.from) && used && x.step("the cache falls behind for "+watch.name, none) {
			m.freeze(x.to, watch)
		}
	}
	if clusterBusy && x.controllerFirst(w) && !w.paused && x.step("the controller is slow", none) {
		x.to.paused = true
	}
	if clusterBusy && w.waitsForTimer() && !w.slow && x.step("the cluster is slow", none) {
		x.to.slow, x.to.undercut, x.to.waited = true, true, 1
		x.to.tick()
	}
}
