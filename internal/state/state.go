package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validation/path"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/volprime/volprime/cleanup"
)

// Version is the format of the state, the mark and the hold. Every later release
// must go on from the fixtures of every version.
const Version = 1

// ErrNewer says that a later release wrote the value, which must be left alone.
var ErrNewer = errors.New("written by a newer version")

// State is what a population must remember because it cannot be observed.
//
// Whoever can patch the claim can forge it. It therefore only ever points at
// objects, which must prove to be ours by themselves.
type State struct {
	Version int `json:"v"`
	// Claim ties the state to one claim, and not to its copy from a backup.
	Claim types.UID `json:"claim"`
	// Owner is the provisioner whose sidecar serves the claim. It is empty for a
	// controller that serves them all.
	Owner string `json:"owner,omitempty"`
	// Delegated says that the claim names no source of ours, and is served for its delegate class.
	Delegated bool `json:"delegated,omitempty"`
	// Spec is the hash of the source as it was last used.
	Spec string `json:"spec,omitempty"`
	// SourceVersion is the source's resource version as a fill function was last called with it.
	SourceVersion string `json:"sourceVersion,omitempty"`
	// Retry is the hash of the retry annotation as it was last answered.
	Retry string `json:"retry,omitempty"`
	// Attempts is the number of the latest attempt, which names its pod.
	Attempts int `json:"attempts,omitempty"`
	// Failures counts towards the retry limit. An edit or a retry clears it.
	Failures int `json:"failures,omitempty"`
	// Setbacks sets the backoff. It also counts what is not the filler's fault.
	Setbacks int       `json:"setbacks,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
	// Cause describes the latest setback.
	Cause  string `json:"cause,omitempty"`
	GaveUp bool   `json:"gaveUp,omitempty"`
	// LostTransfer says that a fill function had work underway on an earlier PVC', and may yet report that as done.
	LostTransfer bool `json:"lostTransfer,omitempty"`
	// Suggested is the size that the latest attempt asked for, if it failed for lack of room.
	Suggested int64 `json:"suggested,omitempty"`
	// AwaitsCache says that the claim needs only a golden volume to go on.
	AwaitsCache bool `json:"awaitsCache,omitempty"`
	// Refused says why each way of copying a golden volume that was tried has failed.
	Refused map[Way]string `json:"refused,omitempty"`
	Suspect *Suspicion     `json:"suspect,omitempty"`
	Work    Work           `json:"work,omitzero"`
}

// Work is all that belongs to one PVC'. A new PVC' starts from the zero value.
type Work struct {
	Prime  types.UID `json:"prime,omitempty"`
	Volume string    `json:"volume,omitempty"`
	// Node is the one that the volume was provisioned for, if any.
	Node string `json:"node,omitempty"`
	// Placeholder says that a placeholder pod may exist.
	Placeholder bool `json:"placeholder,omitempty"`
	// Staged says that a stage may exist.
	Staged bool  `json:"staged,omitempty"`
	Copy   *Copy `json:"copy,omitempty"`
	// SnapshotBy ends the wait for the snapshot of the golden volume.
	SnapshotBy time.Time `json:"snapshotBy,omitzero"`
	// Senders is how many pods send to the latest attempt's worker.
	Senders int `json:"senders,omitempty"`
	// Content is the hash of what is written to the volume, and as whom.
	Content string `json:"content,omitempty"`
	Hooks   []Hook `json:"hooks,omitempty"`
	// HooksInTemplates says that the hooks which must outlive the source wait in PodTemplates.
	HooksInTemplates bool `json:"templates,omitempty"`
	// HooksInJobs says that they wait as suspended Jobs, as release v0.1.0 leaves them.
	HooksInJobs bool `json:"armed,omitempty"`
	// Blank says that no worker has started on a volume which is costly to replace.
	Blank bool `json:"blank,omitempty"`
	// Written says that a worker has run on the volume, which may hold its work. It is not set for one that is getting on.
	Written bool `json:"written,omitempty"`
	// Underway says that a fill function which knows its work by the claim has reported it as not done.
	Underway bool `json:"underway,omitempty"`
	// Objects are the filler's own, recorded before it creates them.
	Objects []cleanup.Key `json:"objects,omitempty"`
	// Attempt is set from just before an attempt starts until its end is recorded.
	Attempt *Attempt `json:"attempt,omitempty"`
	// WorkerMayRun says that the latest worker has not been seen to stop.
	WorkerMayRun bool `json:"unsettled,omitempty"`
	// Filled is the result of the attempt that succeeded.
	Filled *Result `json:"filled,omitempty"`
	// HookFailed says that a hook failed on the volume, so that only a new one can be tried.
	HookFailed bool `json:"spoilt,omitempty"`
	// Discard says that this PVC' is being removed to make way for another.
	Discard bool `json:"discard,omitempty"`
	// CleanedUp says that the filler's cleanup function has succeeded.
	CleanedUp bool `json:"cleanedUp,omitempty"`
	// ProvisionBy ends the wait for the volume of a Pending PVC' that is to go.
	ProvisionBy time.Time `json:"provisionBy,omitzero"`
	// Latecomer is set if that wait is for another PVC' than Prime, which a create that timed out has made.
	Latecomer types.UID `json:"latecomer,omitempty"`
	// BindBy ends the wait for a deleted claim to bind what was handed to it.
	BindBy time.Time `json:"bindBy,omitzero"`
	// ReclaimBy ends the wait for Kubernetes to delete a Released volume.
	ReclaimBy time.Time `json:"reclaimBy,omitzero"`
	// LeftVolume says that this wait has ended, and was reported.
	LeftVolume bool             `json:"leftVolume,omitempty"`
	Progress   cleanup.Progress `json:"progress,omitzero"`
}

// Attempt is one run of the filler, with the limits that it started under.
type Attempt struct {
	Started  time.Time `json:"started"`
	Deadline time.Time `json:"deadline,omitzero"`
	Limit    *int32    `json:"limit,omitempty"`
}

// Result is what a successful attempt reported.
type Result struct {
	Bytes     int64    `json:"bytes,omitempty"`
	Revisions []string `json:"revisions,omitempty"`
	// Disk is the length of what was written to a Block volume.
	Disk int64 `json:"disk,omitempty"`
	// Revision is set, in place of Revisions, if the data came from another claim of the source. How then says in which way.
	Revision string `json:"revision,omitempty"`
	How      string `json:"how,omitempty"`
}

// HookEvent is a place in the lifecycle at which hooks run.
type HookEvent string

// The places at which hooks run.
const (
	PrePopulate  HookEvent = "PrePopulate"
	PostPopulate HookEvent = "PostPopulate"
	PreAbort     HookEvent = "PreAbort"
	PostAbort    HookEvent = "PostAbort"
)

// Hook says when and how a Job runs. The Job's spec is never stored.
type Hook struct {
	Event         HookEvent              `json:"event"`
	Name          string                 `json:"name"`
	Weight        int32                  `json:"weight,omitempty"`
	Timeout       time.Duration          `json:"timeout"`
	DeletePolicy  []cleanup.DeletePolicy `json:"delete,omitempty"`
	FailurePolicy cleanup.FailurePolicy  `json:"failure"`
	Mounts        bool                   `json:"mounts,omitempty"`
}

// Clone returns a copy that can be changed freely. Attempts, results, hooks and what
// concerns copies are shared, being replaced and never edited.
func (s *State) Clone() *State {
	if s == nil {
		return nil
	}
	clone := *s
	clone.Work.Objects = slices.Clone(s.Work.Objects)
	clone.Work.Progress = s.Work.Progress.Clone()
	return &clone
}

// Encode returns the annotation's value, which is empty for a nil state.
func (s *State) Encode() string {
	if s == nil {
		return ""
	}
	return encode(s)
}

// Decode reads a claim's state annotation. The error is [ErrNewer] for a later
// format, and anything else for a value that is broken or another claim's.
func Decode(annotation string, claim types.UID) (*State, error) {
	// Every decision reads the state, so the usual case takes one pass.
	if state := new(State); json.Unmarshal([]byte(annotation), state) == nil && state.Version == Version && state.Claim == claim &&
		len(annotation) <= MaxSize && state.plausible() {
		return state, nil
	}
	var header struct {
		Claim types.UID `json:"claim"`
	}
	// Every format has this field, so that a restored claim is never held up by
	// the state of its original.
	if err := json.Unmarshal([]byte(annotation), &header); err == nil && header.Claim != "" && header.Claim != claim {
		return nil, fmt.Errorf("the state belongs to claim %.40q", header.Claim)
	}
	state, err := decode[State](annotation)
	if err == nil && (state.Claim != claim || len(annotation) > MaxSize || !state.plausible()) {
		return nil, errors.New("the state is not one that we wrote")
	}
	return state, err
}

// plausible refuses what would make for a request that can never succeed, or
// for one to a path of the forger's choosing.
func (s *State) plausible() bool {
	return min(s.Attempts, s.Failures, s.Setbacks, s.Work.Senders) >= 0 && s.Work.Senders <= MaxSenders &&
		(s.Work.Copy == nil || len(validation.IsDNS1123Subdomain(s.Work.Copy.Golden)) == 0) &&
		(s.Work.Volume == "" || len(validation.IsDNS1123Subdomain(s.Work.Volume)) == 0) &&
		!slices.ContainsFunc(s.Work.Objects, func(key cleanup.Key) bool { return !ValidKey(key) })
}

// ValidKey reports whether key could be the address of an object.
func ValidKey(key cleanup.Key) bool {
	return (key.Group == "" || len(validation.IsDNS1123Subdomain(key.Group)) == 0) &&
		(key.Namespace == "" || len(validation.IsDNS1123Label(key.Namespace)) == 0) &&
		len(validation.IsDNS1123Label(key.Version)) == 0 && len(validation.IsDNS1123Label(key.Resource)) == 0 &&
		key.Name != "" && len(path.IsValidPathSegmentName(key.Name)) == 0
}

func encode[T State | Work | Mark | Hold](value *T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // it would make a worker's words six times as long
	// These types hold nothing that JSON cannot.
	_ = encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n")
}

func decode[T State | Mark | Hold](annotation string) (*T, error) {
	var header struct {
		Version int `json:"v"`
	}
	if err := json.Unmarshal([]byte(annotation), &header); err != nil {
		return nil, fmt.Errorf("reading the annotation: %w", err)
	}
	if header.Version > Version {
		return nil, fmt.Errorf("%w: its format is %d, and this one reads up to %d", ErrNewer, header.Version, Version)
	}
	if header.Version < 1 {
		return nil, errors.New("the annotation has no version")
	}
	value := new(T)
	if err := json.Unmarshal([]byte(annotation), value); err != nil {
		return nil, fmt.Errorf("reading the annotation: %w", err)
	}
	return value, nil
}
