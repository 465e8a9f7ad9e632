package lifecycle

import (
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// howSeparator stands, in a claim's last word, before the way in which its volume was made from the cache.
const howSeparator = ", from its cache, "

// letGo is phase 9. It drops the finalizer and the state, and says the last word.
func letGo(p population) outcome {
	status := p.lastWord()
	if p.ending.filled && p.home == onClaim {
		// The volume has this too, but most users may not read volumes.
		p.revision = p.own().Volume(p.Claim.Spec.VolumeName).Annotations[p.Prefix.PopulatedRevision()]
		if state.ClaimOfStage(p.Claim.Name) != "" {
			p.madeFor = p.state.Work.Node
		}
	}
	p.state, p.finalizer = state.State{}, false
	if p.lacksSource() {
		// It is not done: its condition must go if it binds a volume, or is deleted.
		class := p.ClaimClass()
		return p.wait(announce.Statusf(state.NoSource, "StorageClass %s serves only claims whose dataSourceRef names a source to fill them from; for an empty volume, use StorageClass %s",
			class.Name, class.Parameters[state.DelegateParameter]))
	}
	return outcome{draft: p.draft, kind: done, status: status}
}

// lacksSource reports a claim that waits in a delegate class, where nobody will serve it.
func (p population) lacksSource() bool {
	return p.Claim != nil && p.Claim.DeletionTimestamp == nil && p.Claim.Spec.VolumeName == "" && !NamesCustomSource(p.Claim) && p.Delegates()
}

func (p population) lastWord() announce.Status {
	claim, ran := p.Claim, p.ending.begun && p.home == onClaim
	switch {
	case claim == nil:
	case p.ending.filled && ran && claim.Spec.DataSourceRef == nil:
		return announce.Statusf(state.Populated, "volume %s was made empty, for Velero to restore into", claim.Spec.VolumeName)
	case p.ending.filled && ran:
		status := announce.Statusf(state.Populated, "volume %s was filled from %s %s", claim.Spec.VolumeName, claim.Spec.DataSourceRef.Kind, p.sourceName())
		if filled := p.state.Work.Filled; filled != nil && filled.How != "" {
			status.Message += howSeparator + filled.How
		}
		return status
	case p.ending.filled:
	case claim.DeletionTimestamp != nil && ran:
		return announce.Status{Reason: state.Aborted, Message: "the claim was deleted before it had its volume; every temporary is gone"}
	case claim.DeletionTimestamp != nil:
	case p.Named && claim.Spec.DataSourceRef != nil && (ran || p.boundEmpty()):
		return announce.Statusf(state.BoundElsewhere, "the claim was bound to volume %s, which was NOT filled from %s %s. Either it matched an existing volume, "+
			"or its provisioner ignores dataSourceRef and made an empty one, as local-path does. Delete the claim and create it again, "+
			"in the second case with a StorageClass whose provisioner is %s", claim.Spec.VolumeName, claim.Spec.DataSourceRef.Kind, p.sourceName(), p.Prefix.Delegate())
	}
	return announce.Status{}
}

// boundEmpty reports a claim that Kubernetes bound before we got to see it.
func (p population) boundEmpty() bool {
	// With no condition to remember it by, every restart would say it again. The
	// role of a populator with a fixed namespace seldom allows one.
	if (p.NoCondition || p.FixedNamespace) && p.Claim.CreationTimestamp.Time.Before(p.Started) {
		return false
	}
	volume := p.own().Volume(p.Claim.Spec.VolumeName)
	return volume != nil && !hasAnnotation(volume, p.Prefix.PopulatedFrom()) && hasAnnotation(p.Claim, state.BoundByController) && !p.finalizer
}
