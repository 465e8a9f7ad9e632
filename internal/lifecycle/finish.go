package lifecycle

import (
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// finish is phase 7. It passes once a claim that has our volume has no temporary left.
func finish(p population) outcome {
	if !p.ending.filled {
		return p.pass()
	}
	status := announce.Status{Reason: state.CleaningUp, Message: "the claim has its volume; removing the temporaries"}
	if p.untouched() {
		return settleHandedOver(p).during(status)
	}
	return p.run(correctSelectedNode, settleHandedOver, barNewWorkers, stopWork, removeHooks, deleteClaims, awaitVolumes).during(status)
}

// correctSelectedNode takes a selected node off the claim unless it is known to
// reach the volume. TopoLVM deletes every claim that names a node which goes.
func correctSelectedNode(p population) outcome {
	name, volume := p.annotation(state.SelectedNode), p.own().Volume(p.Claim.Spec.VolumeName)
	switch node := p.node(name); {
	case name == "" || len(affinityTerms(volume)) == 0:
	case node != nil:
		p.unselect = !Reaches(node, volume)
	default:
		p.unselect = p.SeesNodes || name != p.state.Work.Node
	}
	return p.pass()
}

// barNewWorkers deletes PVC' while the last worker still has its name. A create of
// that name which timed out may yet land, and no pod starts on a deleted claim.
func barNewWorkers(p population) outcome {
	prime := p.own().Prime()
	if p.Method != ByPod || prime == nil || prime.DeletionTimestamp != nil || p.Objects[p.own().PrimeKey()].DeleteSent {
		return p.pass()
	}
	return deletePrime(p)
}
