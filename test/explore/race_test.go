package explore

// The bad ends that the lifecycle does not rule out. docs/exploration.md explains each.
// A run stops at one, and it counts as a violation anywhere but in the narrow case that is named.
const (
	raceUnheld     = "the administrator's volume is released before we can hold it"
	raceOutbid     = "a volume that the binder turned down for PVC' looks like one that an administrator reserved"
	raceSharedName = "a volume appears under a name that other populators use too, with no finalizer to vouch for it"
	raceStripped   = "the finalizer is stripped and the claim deleted while a Retain volume is handed over"
	raceSwapped    = "PVC' is swapped for a copy under a pod that has yet to start"
	raceLateWorker = "the create of a worker or a Job lands long after it timed out, and its name is free again"
	raceUnseenPod  = "somebody deletes a Job in the background before our cache has seen its pod"
)

// races gives the fewest faults that each race takes. With fewer it is a violation.
var races = map[string]int{raceUnheld: 1, raceOutbid: 1, raceSharedName: 1, raceStripped: 1, raceSwapped: 2, raceLateWorker: 2, raceUnseenPod: 2}

func (v violation) isRace() bool {
	least, known := races[v.broken]
	return known && v.faults >= least
}

// explainLeak returns the race that has left a volume which no claim ever bound, or "".
func (m *model) explainLeak(w *world, volume *object) string {
	switch {
	case !volume.Retain || volume.Mark != "":
		return ""
	case w.outbid && volume.Phase == available:
		return raceOutbid
	case m.fixedNamespace && volume.Ref == prime:
		return raceSharedName
	case w.stripped && volume.From != "" && w.api[claim] == 0:
		return raceStripped
	}
	return ""
}
