package state

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Way is how a claim's volume is made from a golden volume.
type Way string

// The ways, as the StorageClass annotation and the metrics spell them.
const (
	// ByClone has the CSI driver clone it.
	ByClone Way = "Clone"
	// BySnapshot has the CSI driver restore its snapshot.
	BySnapshot Way = "Snapshot"
	// ByCopy has one pod send its data to another.
	ByCopy Way = "Copy"
)

// Copy says which golden volume one PVC' is made from, and how. It only points
// at an entry of the source's status, and keeps that from being evicted.
type Copy struct {
	Golden   string    `json:"golden"`
	UID      types.UID `json:"uid"`
	Revision string    `json:"revision"`
	Way      Way       `json:"way"`
	// Why says what kept the ways before this one from being used.
	Why string `json:"why,omitempty"`
	// Bytes is how much the golden volume holds.
	Bytes int64 `json:"bytes,omitempty"`
}

// Suspicion asks for a golden volume to be checked, as a sender found other data on it.
type Suspicion struct {
	Golden string    `json:"golden"`
	At     time.Time `json:"at"`
}

// MaxSenders is the most pods that send to one worker.
const MaxSenders = 64

// Pins reports whether the claim still needs a golden volume for the copy that it has begun.
func (s *State) Pins(golden string) bool {
	return s.Work.Copy != nil && s.Work.Copy.Golden == golden && s.Work.Filled == nil && !s.Work.Discard && !s.GaveUp
}

// GoldenPrefix starts the name of every golden volume's claim.
const GoldenPrefix = "volprime-golden-"

// CatalogKind is the ready-made populator's cluster-scoped kind of source.
const CatalogKind = "ClusterVolumeSource"
