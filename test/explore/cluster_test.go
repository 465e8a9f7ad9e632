package explore

import (
	"strings"

	"github.com/volprime/volprime/internal/state"
)

// clusterSteps offers everything that Kubernetes can do next.
func (m *model) clusterSteps(x *branching) {
	w := x.from
	for s := claim; s < slots; s++ {
		if w.api[s] == 0 {
			continue
		}
		switch o := m.get(w, s); {
		case s == claim:
			m.claimSteps(x, o)
		case s == prime:
			m.primeSteps(x, o)
		case s.isVolume():
			m.binderSteps(x, o)
		case s.isPod():
			m.kubeletSteps(x, o)
		case s.isSender():
			m.senderSteps(x, o)
		case s.isJob():
			m.jobSteps(x, o)
		case o.Phase == asked && x.step("its operator stops", s):
			m.setPhase(x.to, s, stopped)
		}
		m.collectorSteps(x, m.get(w, s))
	}
	m.fillerSteps(x)
}

// provisionerSteps ends the calls to CreateVolume. A PV appears whatever has become of its PVC'.
func (m *model) provisionerSteps(x *branching) {
	for s := firstVolume; s < firstWorker; s++ {
		if x.from.creating.has(s) && x.step("the provisioner creates", s) {
			x.to.creating.remove(s)
			m.create(x.to, object{Slot: s, Phase: pending, Ref: prime, RefUID: uint8(s-firstVolume) + 1, Retain: m.retain})
		}
	}
}

func (m *model) claimSteps(x *branching, c *object) {
	switch {
	case c.Volume != none && c.Phase == pending && x.step("the binder sets the phase Bound on", claim):
		m.setPhase(x.to, claim, bound)
	case m.binding == firstConsumer && c.open() && !c.Node && x.from.node == nodeReady && x.step("the scheduler selects a node for", claim):
		m.edit(x.to, claim, func(o *object) { o.Node = true })
	}
	switch {
	case c.Cascade == orphan:
		if x.step("the garbage collector orphans the dependents of", claim) {
			for s := prime; s < slots; s++ {
				if o := m.get(x.to, s); o.Owned && ownerOf(o) == claim {
					m.edit(x.to, s, func(o *object) { o.Owned = false })
				}
			}
			m.edit(x.to, claim, func(o *object) { o.Cascade = "" })
		}
	case c.Deleting && !c.Finalizer && x.step("pvc-protection lets go of", claim):
		m.remove(x.to, claim)
	}
}

func (m *model) primeSteps(x *branching, p *object) {
	w, volume := x.from, volumeOf(p.UID)
	placed := m.binding == immediate || p.Node
	// A claim that is being deleted goes on being provisioned.
	if !p.Foreign && p.Volume == none && placed && !w.classGone && w.made[volume] == 0 && !w.creating.has(volume) &&
		!m.some(w, adminVolume, firstWorker, func(v *object) bool { return v.Ref == prime && (v.RefUID == p.UID || v.RefUID == 0) }) &&
		x.step("the provisioner calls CreateVolume for", prime) {
		x.to.creating.add(volume)
		x.to.disks[p.UID-1].Exists = true
		if p.Edition != 0 && m.cache == trustedClones {
			x.to.disks[p.UID-1] = disk{Exists: true, Edition: p.Edition, Full: true}
		}
	}
	if pod := m.get(w, placeholder); pod.exists() && !placed && p.Volume == none && !p.Deleting && !p.Foreign &&
		x.step("the scheduler selects a node for", prime) {
		m.edit(x.to, prime, func(o *object) { o.Node = true })
	}
	// Any scheduled pod holds it, also one that has ended.
	if p.Deleting && !m.some(w, firstWorker, firstJob, func(pod *object) bool { return mounts(pod.Slot) && pod.Phase != pending }) &&
		x.step("pvc-protection lets go of", prime) {
		m.remove(x.to, prime)
	}
}

// binderSteps follows syncVolume and syncUnboundClaim of the PV controller, and the provisioner's deletions.
func (m *model) binderSteps(x *branching, v *object) {
	s, c := v.Slot, m.get(x.from, v.Ref)
	if v.Phase == released && !v.Retain && x.step("the provisioner deletes", s) {
		m.destroy(x.to, s)
	}
	switch {
	case v.RefUID == 0 && v.Phase != available:
		if x.step("the binder makes available", s) {
			m.setPhase(x.to, s, available)
		}
	case v.RefUID == 0:
		if c.exists() && c.Volume == none && !c.Foreign && x.step("the binder gives to the claim that it is reserved for", s) {
			m.edit(x.to, s, func(o *object) { o.RefUID, o.Phase = c.UID, bound })
		}
	case v.RefUID != c.UID || c.Volume != none && c.Volume != s && !v.Retain:
		if v.Phase != released && x.step("the binder releases", s) {
			m.setPhase(x.to, s, released)
		}
	case c.Volume != none && c.Volume != s:
		if x.step("the binder unbinds", s) {
			x.to.outbid = x.to.outbid || v.Ref == prime && v.Mark == "" && s != adminVolume
			m.edit(x.to, s, func(o *object) {
				if o.RefUID, o.Phase = 0, available; o.ByController {
					o.Ref, o.ByController = none, false
				}
			})
		}
	case v.Phase != bound:
		if x.step("the binder sets the phase Bound on", s) {
			m.setPhase(x.to, s, bound)
		}
	case c.Volume == none && v.Ref == prime:
		// The binder goes on from the volume that it has matched to the claim.
		admin := m.get(x.from, adminVolume)
		if (s == adminVolume || admin.Ref != prime || admin.RefUID != c.UID) && x.step("the binder binds PVC' to", s) {
			m.edit(x.to, prime, func(o *object) { o.Volume, o.Phase = s, bound })
		}
	case c.Volume == none && x.step("the binder binds the claim to", s):
		m.edit(x.to, claim, func(o *object) { o.Volume = s })
		m.give(x.to, s)
	}
}

// kubeletSteps schedules, runs and ends a pod.
func (m *model) kubeletSteps(x *branching, pod *object) {
	s, p := pod.Slot, m.get(x.from, prime)
	switch {
	case pod.Phase == pending && x.from.node != nodeReady:
		if !pod.Unschedulable && x.step("the scheduler finds no node for", s) {
			m.edit(x.to, s, func(o *object) { o.Unschedulable = true })
		}
	case pod.Phase == pending:
		// A pod names its claim, so it gets whichever PVC' is there now.
		if (!mounts(s) || p.Phase == bound && !p.Deleting) && x.step("the kubelet starts", s) {
			volume := none
			if mounts(s) && s != placeholder {
				volume = p.Volume
			}
			m.starts(x.to, pod, volume)
			m.edit(x.to, s, func(o *object) { o.Phase, o.Volume, o.Unschedulable = running, volume, false })
		}
	case pod.Phase == running && pod.Deleting:
		if x.step("SIGTERM ends, with exit status 0,", s) {
			m.setPhase(x.to, s, succeeded)
		}
	case pod.Phase == running && s.isWorker() && m.cache != noCache:
		m.copySteps(x, pod)
	case pod.Phase == running:
		if s != placeholder && (s.isHookPod() || m.fillEnds(x.from)) && x.step("the work is completed by", s) {
			m.completes(x.to, pod)
			m.setPhase(x.to, s, succeeded)
		}
	case pod.Deleting && x.step("the kubelet removes", s):
		m.remove(x.to, s)
	}
}

// fillEnds reports whether a fill can succeed. In an abort scenario none does before the claim is deleted.
func (m *model) fillEnds(w *world) bool { return !m.abort || !m.get(w, claim).open() }

// jobSteps is the Job controller, with a backoffLimit of 0.
func (m *model) jobSteps(x *branching, job *object) {
	s, pod := job.Slot, m.get(x.from, job.Slot.pod())
	own := pod.exists() && pod.For == job.UID
	switch {
	case job.Deleting:
		if !own && x.step("the garbage collector lets go of", s) {
			m.remove(x.to, s)
		}
	case job.Phase == pending:
		if !pod.exists() && !m.refusesCreates(x.from) && x.step("the Job controller makes a pod for", s) {
			m.create(x.to, object{Slot: s.pod(), Phase: pending, Owned: true, For: job.UID})
			if x.from.landedLate.has(s) {
				x.to.landedLate.add(s.pod())
			}
			m.setPhase(x.to, s, running)
		}
	case job.Phase == suspended && job.Turn != "":
		if x.step("its queue resumes", s) {
			m.setPhase(x.to, s, pending)
		}
	case job.Phase != running:
	case !own || pod.Deleting || pod.Phase == failed:
		if x.step("the Job controller fails", s) {
			m.setPhase(x.to, s, failed)
		}
	case pod.Phase == succeeded && x.step("the Job controller completes", s):
		m.setPhase(x.to, s, succeeded)
	}
}

// collectorSteps is the garbage collector and the namespace controller.
func (m *model) collectorSteps(x *branching, o *object) {
	w, s := x.from, o.Slot
	if o.Deleting || s.isVolume() {
		return
	}
	owner := m.get(w, ownerOf(o))
	switch {
	case o.Owned && (!owner.exists() || owner.Cascade == foreground || owner.Slot != claim && owner.UID != o.For):
		if x.step("the garbage collector deletes", s) {
			m.checkCollected(x.to, owner)
			m.delete(x.to, s, "")
		}
	case !w.terminating || m.fixedNamespace && s != claim:
	case (s.isPod() || s.isSender() || m.fixedNamespace || !m.some(w, firstWorker, firstJob, (*object).exists)) && x.step("the namespace controller deletes", s):
		m.delete(x.to, s, "")
	}
}

// ownerOf returns the slot of an object's owner, if it has one.
func ownerOf(o *object) slot {
	switch {
	case o.Slot.isHookPod():
		return o.Slot.job()
	case o.Slot == transfer && o.For != 0:
		return prime
	default:
		return claim
	}
}

// fillerSteps runs the filler's functions.
func (m *model) fillerSteps(x *branching) {
	w := x.from
	switch c := w.call; {
	case !c.running:
	case c.cancelled:
		if x.step("the cancelled function returns", none) {
			m.returns(x.to, false, true)
		}
	case c.cleanup:
		if x.step("the cleanup function succeeds", none) {
			x.to.dirty = false
			m.returns(x.to, true, false)
		}
	case m.policy && w.api[transfer] == 0:
		if m.refusesCreates(w) {
			if x.step("the fill function cannot create", transfer) {
				m.returns(x.to, false, true)
			}
		} else if x.step("the fill function creates", transfer) {
			m.create(x.to, object{Slot: transfer, Phase: running, Owned: !m.fixedNamespace, For: c.prime})
			m.returns(x.to, false, false)
		}
	case m.fillEnds(w) && x.step("the fill function succeeds", none):
		x.to.disks[c.prime-1].Full = true
		m.returns(x.to, true, false)
	}
}

// userSteps offers what people do in the ordinary course: no more than the claim asks of them.
func (m *model) userSteps(x *branching) {
	w, c := x.from, m.get(x.from, claim)
	if m.abort && c.open() && filling(m, w) && (!m.policy || w.api[transfer] != 0) && x.step("the user deletes", claim) {
		m.delete(x.to, claim, "")
	}
	if !w.idle() || w.woken || w.down || !w.stale.empty() {
		return
	}
	reason, message := state.Reason(c.Reason), c.Message
	if told := m.memories.values[w.memory].Told.Told; m.machinery {
		reason, message = told.Reason, told.Message // the latest Event
	}
	switch {
	case reason == state.WaitingForGate:
		for i, point := range gatePoints {
			if c.Gates>>i&1 != 0 && strings.Contains(message, string(point)+".gate.") && x.step("its owner removes the gate that is named on", claim) {
				m.edit(x.to, claim, func(o *object) { o.Gates &^= 1 << i })
			}
		}
	case !c.open():
		if reason == state.HookFailed && c.Finalizer && !c.Forced && strings.Contains(message, "force-cleanup") && x.step("the user forces the cleanup of", claim) {
			m.force(x.to)
		}
	case reason == state.SourceNotFound:
		if w.sourceGone && !w.terminating && x.step("the user restores the source", none) {
			x.to.sourceGone = false
			m.wakeForClaim(x.to)
		}
	case reason == state.WaitingForClass || reason == state.Provisioning:
		if w.classGone && x.step("the user restores the class", none) {
			x.to.classGone, x.to.woken = false, true
		}
	case reason == state.Failed || reason == state.HookFailed:
		if x.step("the user asks for a retry on", claim) {
			m.require(c.Retries < 4, "asking for a retry does not help")
			m.edit(x.to, claim, func(o *object) { o.Retries++ })
		}
	case reason == state.PrimeRefused:
		if p := m.get(w, prime); p.Foreign && !p.Deleting && x.step("the user deletes the stranger that has the name of", prime) {
			m.delete(x.to, prime, "")
		}
	}
}

func (m *model) force(w *world) {
	w.undercut = true
	m.edit(w, claim, func(o *object) { o.Forced = true })
}
