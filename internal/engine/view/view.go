// Package view says what is true now of one population. It merges what the
// watches have delivered with what our own requests have returned, and does no I/O.
package view

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/mirror"
)

// View is what we know of a population beyond what the caches hold. Its zero value
// knows nothing. It is not safe for concurrent use.
type View struct {
	// Departed holds the last state of each object that a watch saw deleted.
	Departed map[cleanup.Key]metav1.Object
	// Deleted holds the objects whose deletion was accepted, for as long as a cache does not show that.
	Deleted []types.UID
	Pass
}

// Pass is what requests have returned since the pass began. It counts for no later one.
type Pass struct {
	// Claim is the claim as it was last read or written, if ClaimLive. Nil then says that it is gone.
	Claim     *corev1.PersistentVolumeClaim
	ClaimLive bool
	// Returned holds the other objects, and Live says which of them were read and not merely written.
	Returned map[cleanup.Key]cleanup.Observation
	Live     map[cleanup.Key]bool
	Inputs   map[string]lifecycle.Input
}

// EndPass forgets what requests have returned.
func (v *View) EndPass() { v.Pass = Pass{} }

// SawDeleted takes in a deletion that a watch has delivered.
func (v *View) SawDeleted(key cleanup.Key, last metav1.Object) { put(&v.Departed, key, last) }

// GotClaim takes in the claim as the API server has just returned it, or nil if it is gone.
func (v *View) GotClaim(claim *corev1.PersistentVolumeClaim) { v.Claim, v.ClaimLive = claim, true }

// GotInput takes in a claim that an item copies, as it has just been read.
func (v *View) GotInput(name string, input lifecycle.Input) { put(&v.Inputs, name, input) }

// Starting is told of each action before it is carried out.
func (v *View) Starting(action lifecycle.Action) {
	switch action.(type) {
	case lifecycle.CreatePrime, lifecycle.CreatePlaceholder, lifecycle.CreateWorker:
		// What went before has been dealt with, and must not be taken for the new object.
		v.Departed, v.Deleted = nil, nil
	}
	switch action.(type) {
	case lifecycle.CreatePlaceholder, lifecycle.CreateWorker, lifecycle.CreateSender, lifecycle.CreateHook, lifecycle.ParkHook:
		// Even if the request fails, the object may be there now.
		delete(v.Returned, action.Key().Object)
		delete(v.Live, action.Key().Object)
	}
	switch action.(type) {
	case lifecycle.CreateWorker, lifecycle.CallFill:
		// What was confirmed before the fill says nothing about the time after it.
		v.Live, v.Inputs = nil, nil
	}
}

// Succeeded takes in what the API server has returned for an action on an object.
func (v *View) Succeeded(action lifecycle.Action, seen cleanup.Observation) {
	key := action.Key().Object
	switch step, cleans := action.(lifecycle.Cleanup); {
	case cleans && step.Verb == cleanup.Delete:
		if v.Deleted = append(v.Deleted, step.UID); !Watched(key) {
			delete(v.Returned, key) // Only another read can tell that it has gone.
		}
	case cleans:
		put(&v.Returned, key, seen)
		put(&v.Live, key, true)
	default:
		put(&v.Returned, key, seen)
	}
}

// Watched reports whether a watch follows the kind of a temporary or a volume.
func Watched(key cleanup.Key) bool {
	switch key.GroupVersionResource() {
	case owned.Claims, owned.Volumes, owned.Pods, owned.Jobs, owned.Templates:
		return true
	default:
		return false
	}
}

// Unwatched reports whether the pass rests on a temporary or a volume that no
// cache holds, so that no event would tell of a change to it.
func (v *View) Unwatched(cached Cached) bool {
	for key, seen := range v.Returned {
		if seen.Presence == cleanup.Present && Watched(key) && cached.Objects[key] == nil {
			return true
		}
	}
	return false
}

// claim returns the newest copy of the claim.
func (v *View) claim(cached *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	if v.ClaimLive && (cached == nil || v.Claim == nil || !mirror.Newer(cached.ResourceVersion, v.Claim.ResourceVersion)) {
		return v.Claim
	}
	return cached
}

// objects returns the newest that is known of every other object.
func (v *View) objects(cached map[cleanup.Key]metav1.Object) map[cleanup.Key]cleanup.Observation {
	maps.DeleteFunc(v.Departed, func(key cleanup.Key, last metav1.Object) bool {
		return cached[key] != nil && cached[key].GetUID() != last.GetUID() // Its name is in use again.
	})
	objects := make(map[cleanup.Key]cleanup.Observation, len(cached))
	for key, object := range cached {
		objects[key] = cleanup.Observation{Presence: cleanup.Present, Object: object}
	}
	for key, seen := range v.Returned {
		switch inCache, last := cached[key], v.Departed[key]; {
		case seen.Object == nil:
		case inCache == nil && last != nil && last.GetUID() == seen.Object.GetUID():
			continue // It has gone since.
		case inCache != nil && mirror.Newer(inCache.GetResourceVersion(), seen.Object.GetResourceVersion()):
			seen.Object = inCache
		}
		objects[key] = seen
	}
	var unshown []types.UID
	for key, seen := range objects {
		if seen.Object != nil && seen.Object.GetDeletionTimestamp() == nil && slices.Contains(v.Deleted, seen.Object.GetUID()) {
			seen.DeleteSent, unshown = true, append(unshown, seen.Object.GetUID())
			objects[key] = seen
		}
	}
	v.Deleted = unshown
	return objects
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
