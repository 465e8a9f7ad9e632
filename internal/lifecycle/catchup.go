package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// catchUp is phase 0. It answers whatever has happened since the last decision
// that the later phases do not expect. It passes if there is no PVC', or one that they can go on with.
func catchUp(p population) outcome {
	return p.run(recoverState, tendVolumes, awaitHandedOver, answerUser, discard, checkEntry, checkStage, checkGolden, checkPrime, checkWriters, disownTemporaries)
}

// recoverState gives a state to a claim that has none we can use, but has our
// finalizer or temporaries. It was replaced, or restored from a backup, or begun
// by lib-volume-populator.
func recoverState(p population) outcome {
	if p.hasState() || !p.finalizer && p.Memory.State == nil && !p.hasTemporaries() {
		p.finalizer = p.hasState()
		return p.pass()
	}
	p.finalizer = true
	if p.Memory.State != nil {
		return p.withState(p.Memory.State).decideAgain(announce.Status{})
	}
	p = p.withNewState()
	switch prime := p.own().Prime(); {
	case prime == nil:
		return p.pass()
	case p.own().Inherited(prime):
		return p.inherit(prime)
	default:
		return p.keepIfVouchedFor(prime)
	}
}

// inherit goes on with the PVC' of lib-volume-populator, and with its worker if that ran on it.
func (p population) inherit(prime *corev1.PersistentVolumeClaim) outcome {
	if p.Method != ByPod {
		return p.pass()
	}
	if !p.own().Known(p.workerKey()) {
		return p.read(p.workerKey())
	}
	if worker := p.own().Pod(p.workerKey()); worker != nil && p.own().RanOn(worker, prime) {
		p = p.adopt(worker, prime)
	}
	return p.pass()
}

// keepIfVouchedFor goes on with a PVC' whose state was lost, if something other
// than that state tells what has been written to it.
func (p population) keepIfVouchedFor(prime *corev1.PersistentVolumeClaim) outcome {
	workers, content := p.workers(), prime.Annotations[p.Prefix.Content()]
	switch {
	case prime.Spec.VolumeName == "" && !p.Live[p.own().PrimeKey()]:
		return p.read(p.own().PrimeKey())
	case prime.Spec.VolumeName == "", p.Method == ByProvisioner, p.Method == ByCatalog:
		// Nothing of ours has written to it.
	case p.Method.Calls() && content != "":
		// The function is called again, and says whether it is done.
		p = p.resume(prime, content)
	case p.Method.Calls() && p.IgnoreEdits:
		p.state.Work.Prime = prime.UID
	case len(workers) == 1 && p.own().RanOn(workers[0], prime) && p.own().ContentOf(workers[0]) != "":
		p = p.adopt(workers[0], prime)
	default:
		p.state.Work.Prime = prime.UID
		return p.replaceVolume("the claim's state was lost, and nothing else tells what was written to the volume")
	}
	return p.decideAgain(announce.Status{})
}

// resume records that content is being written to PVC'. If the source still
// describes that content, it gives back the rest of the plan.
func (p population) resume(prime *corev1.PersistentVolumeClaim, content string) population {
	p.state.Work.Prime, p.state.Work.Content = prime.UID, content
	if p.Source == nil {
		return p
	}
	p.state.Spec = p.Source.Spec
	if p.Source.Content == content && !hasHooksAt(p.Source.Hooks, state.PrePopulate, state.PostPopulate) {
		p.state.Work.Hooks, p.state.Work.Objects = p.Source.Hooks, p.Source.Objects
	}
	return p
}

// adopt takes a worker for the current attempt.
func (p population) adopt(worker *corev1.Pod, prime *corev1.PersistentVolumeClaim) population {
	p = p.resume(prime, p.own().ContentOf(worker))
	p.state.Attempts = state.AttemptOfWorker(p.UID, worker.Name)
	p.state.Work.Attempt = &state.Attempt{Started: worker.CreationTimestamp.UTC()}
	if p.Source != nil && p.Source.Content == p.state.Work.Content {
		p.state.Work.Attempt = newAttempt(p.Source, worker.CreationTimestamp.UTC())
	}
	return p
}

// checkPrime passes if PVC', present or not, is as the state expects.
func checkPrime(p population) outcome {
	own, work := p.own(), p.state.Work
	prime, key := own.Prime(), own.PrimeKey()
	lost := work.Prime != "" && (prime == nil || prime.UID != work.Prime)
	switch {
	case (lost || prime != nil && prime.DeletionTimestamp != nil) && !p.Live[key]:
		return p.read(key)
	case lost && work.Volume != "" && !p.Live[owned.VolumeKey(work.Volume)]:
		// Another replica may have handed it over.
		return p.read(owned.VolumeKey(work.Volume))
	case lost:
		return p.loseVolume("temporary claim " + key.Name + " was lost")
	case prime == nil:
		return p.pass()
	case prime.DeletionTimestamp != nil:
		return p.loseVolume("temporary claim " + key.Name + " was deleted")
	case own.Borrowed(prime) != nil:
		return p.loseVolume(fmt.Sprintf("temporary claim %s bound the existing volume %s, which is given back untouched", key.Name, own.Borrowed(prime).Name))
	case work.Prime == "" && p.alteration(prime) != "":
		return p.loseVolume(fmt.Sprintf("temporary claim %s has %s than was asked for", key.Name, p.alteration(prime)))
	}
	return p.pass()
}

// alteration names what is wrong with a PVC' that the binder would let pass.
func (p population) alteration(prime *corev1.PersistentVolumeClaim) string {
	class := p.PrimeClass()
	switch {
	case p.MutatesPrime && p.Method != ByProvisioner:
		return ""
	case p.Method == ByCatalog:
		// Its class is the claim's own, and it may outlast the entry.
		if ref := p.Claim.Spec.DataSourceRef; !sameDataSource(prime, ref) {
			return "another data source"
		}
		return ""
	case class != nil && ptr.Deref(ClassName(prime), "") != class.Name:
		return "another StorageClass"
	case !sameDataSource(prime, p.primeDataSource()):
		return "another data source"
	default:
		return ""
	}
}

// checkWriters passes if nothing but the current worker or hook can have written to the volume.
func checkWriters(p population) outcome {
	own := p.own()
	prime := own.Prime()
	for _, worker := range p.workers() {
		if p.state.Attempts > 0 && worker.Name == p.workerKey().Name && prime != nil && own.RanOn(worker, prime) {
			continue
		}
		if key := own.PodKey(worker.Name); !p.Live[key] {
			return p.read(key)
		}
		return p.loseVolume("pod " + worker.Name + ", which belongs to no current attempt, may have written to it")
	}
	switch strays := p.jobsOutOfTurn(); {
	case len(strays) == 0:
		return p.pass()
	case !p.Live[strays[0]]:
		return p.read(strays[0])
	default:
		return p.loseVolume("Job " + strays[0].Name + " of a hook ran out of turn, and may have written to it")
	}
}
