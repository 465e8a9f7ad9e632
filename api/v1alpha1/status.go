package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ConditionReady says of a source with a cache that claims can be given its current
// revision, and of any other that its origin answered when it was last asked.
const ConditionReady = "Ready"

// The reasons of [ConditionReady].
const (
	// ReasonCached is True: there is a current revision.
	ReasonCached = "Cached"
	// ReasonRefreshing is True: the current revision is served while a newer one is looked for or filled.
	ReasonRefreshing = "Refreshing"
	// ReasonRefreshFailed is True: the last good revision is served.
	ReasonRefreshFailed = "RefreshFailed"
	// ReasonResolved is True: the source has no cache, and its origin answered.
	ReasonResolved = "Resolved"
	// ReasonWaitingForClaim is False: nothing is filled until a claim needs it.
	ReasonWaitingForClaim = "WaitingForClaim"
	// ReasonFilling is False: the first revision is on its way.
	ReasonFilling = "Filling"
	// ReasonFailing is False: something must be mended, which the message names.
	ReasonFailing = "Failing"
	// ReasonRemoving is False: the source or its cache was deleted, and golden volumes remain.
	ReasonRemoving = "Removing"
)

// VolumeSourceStatus is empty unless the source has a cache or a refresh, or was inspected.
type VolumeSourceStatus struct {
	// observedGeneration is the generation that the status speaks of.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions holds Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// revision is what new claims get from the cache, or with no cache what the
	// origin last had. A claim has it in the annotation volprime.io/populated-revision.
	// +optional
	Revision string `json:"revision,omitempty"`

	// The size of that revision, where it is known.
	Size `json:",inline"`

	// revisions are those in the cache, the newest first.
	// +optional
	// +listType=atomic
	Revisions []Revision `json:"revisions,omitempty"`

	// filling holds the golden volumes that are not yet whole, one at most for each volume mode.
	// +optional
	// +listType=atomic
	Filling []Filling `json:"filling,omitempty"`

	// goldenVolumes counts the golden volumes that were begun, and numbers the next.
	// +optional
	GoldenVolumes int64 `json:"goldenVolumes,omitempty"`

	// lastRefresh is the latest refresh, which may still be running.
	// +optional
	LastRefresh *Check `json:"lastRefresh,omitempty"`

	// nextRefresh is when the schedule has the next.
	// +optional
	NextRefresh *metav1.Time `json:"nextRefresh,omitempty"`

	// lastInspection is the latest measuring of the origin, which may still be running.
	// +optional
	LastInspection *Check `json:"lastInspection,omitempty"`
}

// Size is how much room a revision takes.
type Size struct {
	// bytes is the data on a volume, unpacked and without holes.
	// +optional
	Bytes *int64 `json:"bytes,omitempty"`

	// files counts its files.
	// +optional
	Files *int64 `json:"files,omitempty"`

	// diskBytes is the length of the disk, if the source is one.
	// +optional
	DiskBytes *int64 `json:"diskBytes,omitempty"`

	// suggestedSize is a claim's size that holds it, the file system's overhead included.
	// +optional
	SuggestedSize *resource.Quantity `json:"suggestedSize,omitempty"`
}

// Check is one look at the origin.
type Check struct {
	// request is the value that the annotation volprime.io/refresh, or volprime.io/inspect, had when it began.
	// +optional
	Request string `json:"request,omitempty"`

	// content is the hash of the parts of the spec that decide the data.
	// +required
	Content string `json:"content"`

	// +required
	StartTime metav1.MicroTime `json:"startTime"`

	// endTime is set once it has succeeded or failed.
	// +optional
	EndTime *metav1.Time `json:"endTime,omitempty"`

	// failure says why it failed.
	// +optional
	Failure string `json:"failure,omitempty"`

	// revision is what the origin had.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Its size, as far as that could be told.
	Size `json:",inline"`
}

// GoldenVolume is a claim that belongs to the cache.
type GoldenVolume struct {
	// claimName names it, in the source's namespace or the catalog's.
	// +required
	ClaimName string `json:"claimName"`

	// content is the hash of the parts of the spec that decide the data.
	// +required
	Content string `json:"content"`

	// +required
	StorageClassName string `json:"storageClassName"`

	// +required
	VolumeMode corev1.PersistentVolumeMode `json:"volumeMode"`

	// capacity is what the claim requests.
	// +required
	Capacity resource.Quantity `json:"capacity"`

	// node is the one that it is asked for, if any.
	// +optional
	Node string `json:"node,omitempty"`

	// tolerations let its pods onto that node, as they let the pod for which it was begun.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// user is the one that writes it, if the spec chose one. It is read as that user after an edit too.
	// +optional
	User *int64 `json:"user,omitempty"`

	// group is likewise.
	// +optional
	Group *int64 `json:"group,omitempty"`

	// asOf says that it gets what the origin had at this time, or later.
	// +optional
	AsOf metav1.MicroTime `json:"asOf,omitzero"`

	// demanded says that a claim has asked for a golden volume of its volume mode.
	// +optional
	Demanded bool `json:"demanded,omitempty"`
}

// Filling is a golden volume on its way.
type Filling struct {
	GoldenVolume `json:",inline"`

	// message says how far it has come, or what it waits for.
	// +optional
	Message string `json:"message,omitempty"`

	// failingSince is set while something must be mended.
	// +optional
	FailingSince *metav1.Time `json:"failingSince,omitempty"`

	// tries counts the golden volumes before it that could not start, in another class or at another size.
	// +optional
	Tries int32 `json:"tries,omitempty"`
}

// Revision is a golden volume that was filled whole, hooks included.
type Revision struct {
	// revision is the value by which a claim can ask for it.
	// +required
	Revision string `json:"revision"`

	// current marks the latest for its volume mode, which claims get unless the spec has changed since.
	// +optional
	Current bool `json:"current,omitempty"`

	GoldenVolume `json:",inline"`
	Size         `json:",inline"`

	// +required
	ClaimUID types.UID `json:"claimUID"`

	// provisioner is the CSI driver of its volume, if it has one.
	// +optional
	Provisioner string `json:"provisioner,omitempty"`

	// fsType is the file system that its volume names, if any.
	// +optional
	FSType string `json:"fsType,omitempty"`

	// fingerprint stands for what the volume holds. Copies are checked against it.
	// +required
	Fingerprint string `json:"fingerprint"`

	// +required
	FillTime metav1.Time `json:"fillTime"`

	// checkTime is when the volume was last seen to have its fingerprint.
	// +required
	CheckTime metav1.Time `json:"checkTime"`

	// useTime is about when a claim last asked for it.
	// +required
	UseTime metav1.Time `json:"useTime"`

	// snapshot is made when a claim first needs it.
	// +optional
	Snapshot *Snapshot `json:"snapshot,omitempty"`

	// retired says why it is being removed. Copies that have begun may finish.
	// +optional
	Retired string `json:"retired,omitempty"`
}

// Snapshot is a revision's VolumeSnapshot, which has the name of its claim.
type Snapshot struct {
	// restoreSize is set once it is ready to use.
	// +optional
	RestoreSize *resource.Quantity `json:"restoreSize,omitempty"`

	// failure says why there is none to use.
	// +optional
	Failure string `json:"failure,omitempty"`

	// +optional
	FailureTime *metav1.Time `json:"failureTime,omitempty"`
}
