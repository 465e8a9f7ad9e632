package state

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Mark says that a volume was provisioned for our PVC', and records its reclaim
// policy. Unlike a claim's state it can be trusted, as only an administrator can
// write to a volume. A volume that is under Delete and stays so needs none.
type Mark struct {
	Version   int       `json:"v"`
	Claim     types.UID `json:"claim"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name,omitempty"`
	// Home is the namespace of PVC', if that is the catalog's.
	Home  string    `json:"home,omitempty"`
	Owner string    `json:"owner,omitempty"`
	Prime types.UID `json:"prime"`
	// Policy is the reclaim policy that the handover restores.
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy"`
	// Unfinished is the reclaim policy that we gave the volume until the handover.
	// Release v0.1.0 leaves it out, and gives Delete whatever the storage.
	Unfinished corev1.PersistentVolumeReclaimPolicy `json:"unfinished,omitempty"`
	// HandedOver is set from the handover until the claim is Bound.
	HandedOver bool `json:"handedOver,omitempty"`
}

// Encode returns the annotation's value.
func (m *Mark) Encode() string { return encode(m) }

// MarkOf returns a volume's mark, or nil if it has none that we can read.
func (p Prefix) MarkOf(volume *corev1.PersistentVolume) *Mark {
	return annotationOf[Mark](volume, p.Mark())
}

// Hold is on somebody else's volume that our PVC' bound, while we keep it at
// Retain so that deleting PVC' does not destroy it.
type Hold struct {
	Version   int       `json:"v"`
	Claim     types.UID `json:"claim"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name,omitempty"`
	// Home is the namespace of PVC', if that is the catalog's.
	Home  string    `json:"home,omitempty"`
	Owner string    `json:"owner,omitempty"`
	Prime types.UID `json:"prime"`
	// Policy is the reclaim policy that the volume is given back with.
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy"`
	// Until is how long it may be kept from the next PVC', which would bind it again.
	Until time.Time `json:"until"`
}

// Encode returns the annotation's value.
func (h *Hold) Encode() string { return encode(h) }

// HoldOf returns a volume's hold, or nil if it has none that we can read.
func (p Prefix) HoldOf(volume *corev1.PersistentVolume) *Hold {
	return annotationOf[Hold](volume, p.Hold())
}

func annotationOf[T Mark | Hold](volume *corev1.PersistentVolume, key string) *T {
	annotation, ok := volume.Annotations[key]
	if !ok {
		return nil
	}
	value, err := decode[T](annotation)
	if err != nil {
		return nil
	}
	return value
}
