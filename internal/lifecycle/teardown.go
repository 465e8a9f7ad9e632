package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the steps that remove temporaries. finish, abort and discard share them.

// reclaimWait is how long Kubernetes has to delete a Released volume before we leave it to that.
const reclaimWait = time.Minute

// EventVolumeLeft is the reason of the Event at the end of that wait.
const EventVolumeLeft = "VolumeNotYetDeleted"

// stopWork passes once whatever could write to the volume is gone.
func stopWork(p population) outcome {
	return p.run(cancelFill, notePrime, callCleanup, stopByPolicy, removeWriters)
}

// notePrime records a PVC' that never got as far as being Bound, for the cleanup function.
func notePrime(p population) outcome {
	switch own := p.own(); {
	case p.state.Work.Prime != "":
	case p.Method == ByFunctionWithCleanup && !own.Known(own.PrimeKey()):
		return p.read(own.PrimeKey())
	case own.Prime() != nil:
		p.state.Work.Prime = own.Prime().UID
	}
	return p.pass()
}

// stopByPolicy removes the writers and the filler's own objects. Unless the fill
// has succeeded, the abort policy says how each stops.
func stopByPolicy(p population) outcome {
	targets := p.own().Targets(p.writerKeys()...)
	for _, key := range p.state.Work.Objects {
		targets = append(targets, cleanup.Target{Key: key, Labels: p.own().Label()})
	}
	out, _ := p.clean(cleanup.Step{Remove: targets, UsePolicy: p.Policy && !p.ending.filled})
	return out
}

// removeWriters removes what a policy has kept, but which would hold PVC'.
func removeWriters(p population) outcome { return p.remove(p.writerKeys()...) }

// writerKeys addresses each pod and Job that may write to the volume. Those that
// the state leads us to expect are there even if no cache has them, and so are read.
func (p population) writerKeys() []cleanup.Key {
	var keys []cleanup.Key
	if p.Method == ByPod && (p.state.Attempts > 0 || p.stored == nil) {
		keys = append(keys, p.workerKey())
	}
	if p.state.Work.Placeholder {
		keys = append(keys, p.own().PlaceholderKey())
	}
	return slices.Concat(keys, p.senderKeys(), owned.KeysOf(owned.Pods, p.barePods()), p.hookKeys(state.PrePopulate, state.PostPopulate))
}

// removeHooks passes once no Job, PodTemplate or pod is left.
func removeHooks(p population) outcome {
	own := p.own()
	keys := slices.Concat(p.hookKeys(state.PreAbort, state.PostAbort), owned.KeysOf(owned.Jobs, own.HookJobs()), owned.KeysOf(owned.Templates, own.HookTemplates()))
	for _, hook := range p.state.Work.Hooks {
		if hook.Event != state.PrePopulate && !p.state.Work.HooksInJobs {
			keys = append(keys, p.templateKey(hook))
		}
	}
	// A Job would replace a pod that went before it.
	return p.run(
		func(p population) outcome { return p.remove(keys...) },
		func(p population) outcome {
			return p.remove(owned.KeysOf(owned.Pods, slices.Concat(p.barePods(), own.HookPods()))...)
		},
	)
}

// deleteClaims passes once PVC', and the stage of which it may be a clone, are gone.
func deleteClaims(p population) outcome { return p.run(deletePrime, removeStage) }

// deletePrime passes once PVC' is gone. It is deleted only when its volume is
// known, because tendVolumes has then given that the right reclaim policy.
func deletePrime(p population) outcome {
	own := p.own()
	key, prime := own.PrimeKey(), own.Prime()
	switch {
	case !own.Known(key):
		return p.read(key)
	case prime == nil:
		return p.pass()
	case prime.Spec.VolumeName != "" && !own.Known(owned.VolumeKey(prime.Spec.VolumeName)):
		return p.read(owned.VolumeKey(prime.Spec.VolumeName))
	}
	for _, volume := range own.Volumes() {
		if own.ProvisionedFor(volume, prime) && !p.ending.filled {
			p.state.Work.Volume = volume.Name // for awaitVolumes
		}
	}
	if own.HasVolume(prime) || prime.DeletionTimestamp != nil || p.Objects[key].DeleteSent || p.isInner(prime) {
		return p.remove(key)
	}
	return p.deletePendingPrime(prime)
}

// deletePendingPrime first gives a volume that may be on its way the time to
// arrive. A provisioner remembers a call in flight only while PVC' exists.
func (p population) deletePendingPrime(prime *corev1.PersistentVolumeClaim) outcome {
	key := p.own().PrimeKey()
	if work := &p.state.Work; work.Prime != "" && prime.UID != work.Prime && prime.UID != work.Latecomer {
		work.Latecomer, work.ProvisionBy = prime.UID, time.Time{}
	}
	if unplaced := hasAnnotation(prime, p.Prefix.Node()) && prime.Annotations[state.SelectedNode] == ""; !unplaced {
		if p.state.Work.ProvisionBy = p.deadline(p.state.Work.ProvisionBy, p.ProvisionWait); p.Now.Before(p.state.Work.ProvisionBy) {
			message := fmt.Sprintf("temporary claim %s may have a volume on its way; waiting up to %s for it, so as to reclaim it", prime.Name, p.ProvisionWait)
			return p.wakeAt(p.state.Work.ProvisionBy).waitQuietly(announce.Briefly, announce.Status{Message: message})
		}
	}
	if !p.Live[key] {
		return p.read(key)
	}
	return p.remove(key)
}

// awaitVolumes passes once our volumes are deleted or labelled as kept, and others' are given back.
func awaitVolumes(p population) outcome {
	own := p.own()
	if p.home == inMemory {
		// No finalizer depends on it, and a change to a volume brings us back.
		return p.pass()
	}
	if key := owned.VolumeKey(p.state.Work.Volume); key.Name != "" && !own.Known(key) {
		return p.read(key)
	}
	awaited := func(p population, format string, volume *corev1.PersistentVolume) outcome {
		return p.waitQuietly(announce.Briefly, announce.Statusf(state.ReleasingVolume, format, volume.Name))
	}
	var going []*corev1.PersistentVolume
	for _, volume := range own.Volumes() {
		switch {
		case own.Hold(volume) != nil:
			return awaited(p, "giving back volume %s, which is not ours", volume)
		case !p.mustGo(volume):
		case !owned.Released(volume) && volume.DeletionTimestamp == nil:
			return awaited(p, "waiting for Kubernetes to release volume %s", volume)
		default:
			going = append(going, volume)
		}
	}
	if len(going) == 0 || p.state.Work.LeftVolume {
		return p.pass()
	}
	if p.state.Work.ReclaimBy = p.deadline(p.state.Work.ReclaimBy, reclaimWait); p.Now.Before(p.state.Work.ReclaimBy) {
		return awaited(p.wakeAt(p.state.Work.ReclaimBy), "waiting up to a minute for volume %s to be deleted", going[0])
	}
	p.state.Work.LeftVolume = true
	for _, volume := range going {
		p = p.warn(EventVolumeLeft, fmt.Sprintf("volume %s is Released under the policy Delete but still there after a minute; Kubernetes goes on trying to delete it", volume.Name))
	}
	return p.pass()
}

// mustGo reports a volume of ours that must be deleted, or labelled as kept, before the claim goes.
func (p population) mustGo(volume *corev1.PersistentVolume) bool {
	own := p.own()
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID == p.UID {
		// It is released only when the claim is bound elsewhere, or else after the claim.
		bound := p.Claim.Spec.VolumeName
		return bound != "" && bound != volume.Name && owned.Deletes(volume) && (own.Marked(volume) || own.HandedOver(volume, p.state.Work.Volume))
	}
	return (own.Marked(volume) || own.LeftBehind(volume)) && !own.Kept(volume)
}

// awaitNamesakes passes once no volume is left whose folder is named after PVC'. The
// next PVC' has the same name: it would find old data there, and lose its own with that folder.
func awaitNamesakes(p population) outcome {
	own := p.own()
	if key := owned.VolumeKey(p.state.Work.Volume); key.Name != "" && !own.Known(key) {
		return p.read(key)
	}
	for _, volume := range own.Volumes() {
		switch {
		case !drivers.NamedAfterClaim(volume):
		case own.LeftBehind(volume) && own.Kept(volume):
			return p.wait(announce.Statusf(state.CleanupBlocked, "a new volume is needed, because %s; but it would be in the storage of volume %s, which is kept. "+
				"Create the claim again, or empty and delete that volume", p.state.Cause, volume.Name))
		case p.mustGo(volume):
			message := "waiting for volume " + volume.Name + " to be deleted, as the next would be in the same storage"
			return p.waitQuietly(announce.Briefly, announce.Status{Message: message})
		}
	}
	return p.pass()
}
