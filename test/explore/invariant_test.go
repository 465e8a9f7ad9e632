package explore

import (
	"slices"
	"strings"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// The checks judge by the cluster and its disks, never by what the controller
// believes. Each is made at the only kind of step that could break it.

// checkCreate is made as a create is sent, or the fill function called.
func (m *model) checkCreate(w *world) {
	m.require(m.get(w, claim).Finalizer || w.stripped, "finalizer first: something is created for a claim without our finalizer")
}

func (m *model) checkDelete(w *world, o *object) {
	m.require(!o.Foreign && o.Slot.isTemporary(), "only what is ours: somebody else's object is deleted")
	if admin := m.get(w, adminVolume); o.Slot == prime && !o.Deleting && o.Volume == adminVolume {
		known := m.views.values[w.view]
		unseen := known.Live[m.keys[prime]] && m.object(m.ids[known.Returned[m.keys[prime]].Object]).Volume == none
		m.require(admin.Retain || unseen, "only what is ours: PVC' is deleted while that would destroy the administrator's volume")
	}
	if o.Slot == prime && !o.Deleting && w.creating.has(volumeOf(o.UID)) && w.made[adminVolume] == 0 && m.binding != noConsumer && !w.nodeWent {
		m.require(w.now >= 30000, "PVC' is deleted without a wait for the volume that is on its way")
	}
}

// checkCollected is made as the garbage collector deletes a temporary.
func (m *model) checkCollected(w *world, owner *object) {
	shut := owner.Slot == claim && owner.Finalizer && !owner.Forced && owner.Gates&(preStop|preRelease) != 0
	m.require(!shut || w.stripped, "gates: a foreground deletion removes a temporary in spite of a gate")
}

func (m *model) checkWrite(w *world, before, after *object) {
	m.require(!m.shared || before.Slot < firstVolume || after.Retain, "a new PV is no proof of new storage: a shared volume is set to Delete")
	switch s := before.Slot; {
	case s == claim:
		m.require(!before.Deleting || before.Finalizer || !after.Finalizer, "a finalizer is added to a claim that is being deleted")
		m.require(len(after.State) <= state.MaxSize, "the state is too large")
		if before.Finalizer && !after.Finalizer {
			m.checkLettingGo(w, before)
		}
	case s == adminVolume && after.Hold != "":
		w.held = true
	case s == otherVolume:
		m.require(false, "only what is ours: the claim's other volume is changed")
	case after.Ref == claim && before.Ref != claim:
		m.require(before.Ref == prime && before.Phase == bound && after.RefUID != 0, "one conditional write: the volume that is handed over is not Bound to PVC'")
		m.require(after.Retain == m.retain, "one conditional write: the handover does not restore the reclaim policy")
		m.require(m.get(w, claim).Gates&preBind == 0, "gates: the handover passes a pre-bind gate")
		m.checkFilled(w, s)
		m.require(m.cache == noCache || s < firstVolume || editionOf(after.Revision) == w.disks[s-firstVolume].Edition, "the volume names another revision than it holds")
	case s >= firstVolume && w.disks[s-firstVolume].Given:
		m.require(after.Retain == before.Retain && after.Ref == before.Ref && after.RefUID == before.RefUID, "one conditional write: the user's volume is changed")
	}
}

func (m *model) checkFilled(w *world, volume slot) {
	if volume < firstVolume {
		m.require(false, "only what is ours: the administrator's volume is handed over")
		return
	}
	d := w.disks[volume-firstVolume]
	finished := d.Finished || !slices.Contains(m.hooks, postPopulate)
	m.require(!w.overdue || d.Full && finished && !d.Tainted && !m.inUse(w, volume), raceLateWorker)
	m.require(d.Full && !d.Tainted, "only a filled volume: one that is not filled is handed over")
	m.require(finished, "only a filled volume: the PostPopulate hook has not succeeded on it")
	m.require(!m.inUse(w, volume), "only a filled volume: one that is still being written is handed over")
}

func (m *model) inUse(w *world, volume slot) bool {
	return m.some(w, firstWorker, firstJob, func(pod *object) bool { return pod.Phase == running && pod.Volume == volume && !pod.Checks }) ||
		w.call.running && !w.call.cleanup && volumeOf(w.call.prime) == volume
}

// checkLettingGo is made as our finalizer is dropped.
func (m *model) checkLettingGo(w *world, c *object) {
	unseen := false
	stored, _ := state.Decode(c.State, claimUID)
	m.require(!c.open(), "the claim goes last: the finalizer is dropped from a claim that waits for its volume")
	for s := prime; s < slots; s++ {
		switch o := m.get(w, s); {
		case !o.exists() || o.Foreign || w.landedLate.has(s):
		case s.isHookPod() && w.stale.has(s) && w.cached[s] == 0 && w.api[s.job()] == 0:
			unseen = true
		case s.isTemporary():
			m.require(false, "the claim goes last: the finalizer is dropped while a temporary exists")
		case o.Hold != "":
			m.require(false, "the claim goes last: the finalizer is dropped while somebody else's volume is held")
		case o.Kept && o.Phase == released:
		case o.Ref == prime && o.RefUID != 0 && stored != nil && stored.Work.Volume == m.keys[s].Name,
			o.Mark != "" && (o.Ref == prime || c.Volume != none && (c.Volume != s || o.From != "")):
			m.require(o.Phase == released && !o.Retain && w.now >= 60000, "the claim goes last: the finalizer is dropped while a volume of ours exists")
		}
	}
	m.require(!w.call.running || c.Forced, "the claim goes last: the finalizer is dropped while the filler runs")
	m.require(!w.dirty || c.Forced, "the finalizer is dropped without a call to the cleanup function")
	m.require(!unseen, raceUnseenPod)
	if stored == nil || !stored.Work.HooksInJobs && !stored.Work.HooksInTemplates || stored.Work.Discard || w.undercut || c.Volume >= firstVolume {
		return
	}
	for _, event := range m.hooks {
		m.require(event < preAbort || w.hooksRun>>event&1 != 0, "hooks: an abort ends without its hook, for no reason")
	}
}

// checkDecision holds the checks that are about what the controller has seen.
func (m *model) checkDecision(v *sight, p *plan, d lifecycle.Decision) (broken string) {
	c := m.object(v.objects[claim])
	if c.exists() && !p.again && !p.done && d.Status.Reason == "" {
		return "every wait has a name: this one has none"
	}
	for s := firstVolume; s < firstWorker && p.writes && c.Finalizer && !m.object(p.requests[0].after).Finalizer; s++ {
		if o := m.object(v.objects[s]); o.Ref == prime && o.RefUID != 0 && !o.Kept && (o.Phase != released || o.Retain || v.now < 60000) {
			return "the claim goes last: the finalizer is dropped although a volume of PVC' is in sight"
		}
	}
	if m.topology == zonal && m.object(v.objects[prime]).Volume != none && p.writes && c.State != "" && !strings.Contains(c.State, `"discard"`) {
		if after := m.object(p.requests[0].after); strings.Contains(after.State, `"discard"`) && strings.Contains(after.Message, "node") {
			return "a volume is given up for want of a node in its zone"
		}
	}
	aborting := c.Finalizer && c.State != "" && !c.Forced && !c.open() && c.Volume < firstVolume
	for _, r := range p.requests {
		switch target := m.object(v.objects[r.slot]); {
		case (r.verb == remove || r.verb == stop || r.verb == resume) && r.uid == 0 && m.mutant.plan == nil:
			return "only what is ours: a request has no UID precondition"
		case !aborting:
		case c.Gates&preStop != 0 && (r.verb == remove || r.verb == stop || r.verb == cancelCall):
			return "gates: the work is stopped in spite of a pre-stop gate"
		case c.Gates&preRelease != 0 && r.verb == remove && r.slot == prime:
			return "gates: PVC' is deleted in spite of a pre-release gate"
		case r.verb == remove && r.slot == transfer && target.Phase == running && !v.judged && !fellBack(c, target):
			return "policies: an object is deleted without being asked to stop"
		}
	}
	return ""
}

func fellBack(c, target *object) bool {
	stored, _ := state.Decode(c.State, claimUID)
	return stored != nil && stored.Work.Progress.Stops[uidOf(target.Slot, target.UID)].Delete
}

// starts is called as a pod starts, with the volume that it mounts.
func (m *model) starts(w *world, pod *object, volume slot) {
	if volume != none && volume < firstVolume {
		m.require(!w.swapped, raceSwapped)
		m.require(!w.overdue, raceLateWorker)
		m.require(false, "only what is ours: the administrator's volume is mounted")
		return
	}
	if pod.Slot.isWorker() && !pod.Checks {
		m.beginsToWrite(w, volume, pod.Edition)
	}
	if !pod.Slot.isHookPod() {
		return
	}
	_, event := pod.Slot.hook()
	if event >= preAbort {
		w.hooksRun |= 1 << event
		m.require(m.get(w, claim).Volume < firstVolume, "hooks: an abort hook runs for a claim that has its volume")
	}
	// Kubernetes may start a pod long after it was deleted or its Job was.
	if job := m.get(w, pod.Slot.job()); job.UID != pod.For || job.Deleting || w.undercut {
		return
	}
	alone := !m.some(w, firstWorker, firstJob, func(other *object) bool { return other.Phase == running && other.Slot != placeholder })
	m.require(alone || !w.overdue, raceLateWorker)
	m.require(alone, "hooks: a hook runs beside a worker or another hook")
	m.require(event != postAbort || w.api[prime] == 0 || w.landedLate.has(prime), "hooks: PostAbort runs while PVC' exists")
	if event <= postPopulate {
		d := w.disks[volume-firstVolume]
		blank := !d.Prepared && d.Edition == 0
		m.require(event != prePopulate || blank || !w.overdue, raceLateWorker)
		m.require(event != prePopulate || blank, "hooks: PrePopulate runs again, or after the fill began")
		m.require(event != postPopulate || !d.Finished && d.Full, "hooks: PostPopulate runs again, or before the fill ended")
	}
}

func (m *model) beginsToWrite(w *world, volume slot, edition uint8) {
	if m.machinery {
		edition = 1 // It is asked to go on over an edit.
	}
	d := &w.disks[volume-firstVolume]
	ours := !d.Given && m.get(w, volume).Ref != claim
	m.require(ours || !w.overdue, raceLateWorker)
	m.require(ours, "only a filled volume: a fill starts on a volume that was handed over")
	// That is harmless unless the volume is handed over all the same.
	d.Tainted = d.Tainted || d.Edition != 0 && d.Edition != edition || !d.Prepared && slices.Contains(m.hooks, prePopulate) ||
		m.some(w, firstWorker, firstJob, func(pod *object) bool { return pod.Phase == running && pod.Volume == volume && !pod.Checks })
	d.Edition, d.Full, d.Finished = edition, false, false
}

// completes is called as a pod ends with its work done.
func (m *model) completes(w *world, pod *object) {
	if pod.Volume == none {
		return
	}
	d := &w.disks[pod.Volume-firstVolume]
	if pod.Slot.isWorker() {
		d.Full = d.Exists
		return
	}
	_, event := pod.Slot.hook()
	d.Prepared = d.Prepared || d.Exists && event == prePopulate
	d.Finished = d.Finished || d.Exists && event == postPopulate
}

// give is called as the claim binds a volume of ours.
func (m *model) give(w *world, volume slot) {
	// A deleted claim has only so long to bind. The binder may still do so once we have taken the volume back.
	if m.get(w, claim).Deleting && m.get(w, volume).From == "" && w.now >= 30000 {
		w.undercut = true
		return
	}
	if m.checkFilled(w, volume); m.broken == "" {
		w.disks[volume-firstVolume].Given = true
		m.require(m.get(w, volume).Retain == m.retain, "one conditional write: the claim binds a volume that does not have its class's policy")
	}
}

// destroy deletes a volume and its disk.
func (m *model) destroy(w *world, volume slot) {
	if volume == adminVolume {
		m.require(w.held, raceUnheld)
		m.require(false, "only what is ours: the administrator's volume is destroyed")
	}
	if volume >= firstVolume {
		m.require(!m.shared, "a new PV is no proof of new storage: shared storage is destroyed")
		d := &w.disks[volume-firstVolume]
		m.require(!d.Given || !m.retain && w.api[claim] == 0, "one conditional write: the user's volume is destroyed")
		*d = disk{}
	}
	m.remove(w, volume)
}

// checkEnd is made where nothing more can happen without a fault.
func (m *model) checkEnd(w *world) {
	c := m.get(w, claim)
	race := ""
	m.require(!c.Finalizer, "the run ends with our finalizer on the claim")
	m.require(!c.open(), "the run ends with the claim still waiting for its volume")
	m.require(c.State == "", "the run ends with our state on the claim")
	m.require(c.Reason == "" || announce.Final(state.Reason(c.Reason)), "the run ends with a condition that names a wait")
	m.require(c.Reason != string(state.Populated) || c.Volume >= firstVolume, "the claim says Populated of somebody else's volume")
	m.require(c.Reason != string(state.BoundElsewhere) || c.Volume < firstVolume, "the claim says BoundElsewhere of our volume")
	for s := prime; s < slots; s++ {
		switch o := m.get(w, s); {
		case !o.exists() || o.Foreign:
		case s == transfer:
			m.require(false, "the run ends with the filler's object left")
		case s.isTemporary():
			m.require(false, "the run ends with a temporary left")
		case s == adminVolume && o.Phase == released && !w.held:
			race = raceUnheld
		case s == adminVolume:
			m.require(*o == object{Slot: s, UID: 1, Phase: available, Retain: w.adminRetains}, "the administrator's volume is not given back as it was found")
		case s == otherVolume:
		case o.Kept && o.Phase == released && o.Retain:
			m.require(m.shared || w.classWent, "the run ends with a volume kept although its class lets it go")
		case !w.disks[s-firstVolume].Given:
			race = m.explainLeak(w, o)
			m.require(race != "", "the run ends with a disk leaked, its PV "+o.Phase)
		default:
			m.require(o.Mark == "" && o.Hold == "" && o.From != "" && o.Retain == m.retain, "the user's volume is left with our mark, or without its provenance or policy")
		}
	}
	restarted := *w
	restarted.process = process{down: true}
	m.decide(&restarted)
	m.require(restarted.idle() || m.get(w, prime).Foreign, "a finished claim is free: a restart makes a request for it")
	m.require(race == "", race)
}
