package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// Action is one of the types in this file.
type Action interface {
	// Key identifies the action from one decision to the next.
	Key() ActionKey
	// Needs says how sure of the claim we must be before the action is carried out.
	Needs() Need
}

// ActionKey is what an action does, and to which object.
type ActionKey struct {
	Verb   Verb
	Object cleanup.Key
}

// Verb is what an action does. Those of package cleanup, and the [VolumeChange]s, are verbs too.
type Verb string

// The verbs of the other actions.
const (
	verbReadClaim      Verb = "read the claim"
	verbTakeSlot       Verb = "take a slot"
	verbTakeCopySlot   Verb = "take a turn to copy"
	verbReadInput      Verb = "read the users of"
	verbCheckNamespace Verb = "check the namespace"
	verbCreate         Verb = "create"
	verbDisown         Verb = "remove the owner reference of"
	verbAnnotate       Verb = "annotate"
	verbCallFill       Verb = "call the fill function"
	verbCallCleanup    Verb = "call the cleanup function"
	verbCancelCall     Verb = "cancel the fill function"
)

// String describes the action for people.
func (k ActionKey) String() string {
	noun, known := map[string]string{
		owned.Claims.Resource: "temporary claim", owned.Volumes.Resource: "volume", owned.Pods.Resource: "pod",
		owned.Jobs.Resource: "Job", owned.Templates.Resource: "PodTemplate",
	}[k.Object.Resource]
	switch {
	case k.Object.Name == "":
		return string(k.Verb)
	case k.Verb == verbReadInput:
		return string(k.Verb) + " claim " + k.Object.Name
	case known:
		return string(k.Verb) + " " + noun + " " + k.Object.Name
	default:
		return string(k.Verb) + " " + k.Object.String()
	}
}

// Need is what an action may rest on. A claim that was read or written in this
// pass meets every need. Otherwise [Next] has the claim read first, and decides again.
type Need int

const (
	// LiveClaim is the zero value, and the safe one: a cached claim will not do.
	LiveClaim Need = iota
	// ClosedClaim also accepts a cached claim that wants no more volume, as that never changes back.
	ClosedClaim
	// CachedClaim accepts any cached claim that we have begun on. It only distrusts a cache miss.
	CachedClaim
	// NoClaim is for an action that is right whatever has become of the claim.
	NoClaim
	// OnlyLooks is for an action that changes nothing in the cluster.
	OnlyLooks
)

// ReadClaim reads the claim live.
type ReadClaim struct{}

// TakeSlot asks for room under the limits on concurrent populations.
type TakeSlot struct{}

// TakeCopySlot asks for room among the copies of one golden volume. The slot is given up with the other.
type TakeCopySlot struct {
	Group string
	Limit int
}

// ReadInput reads a claim that an item copies, and the pods that use it.
type ReadInput struct{ At cleanup.Key }

// CheckNamespace finds out whether the namespace of the temporaries is terminating.
type CheckNamespace struct{}

// Cleanup is an action of package cleanup: any read, delete, stop or resume.
type Cleanup struct{ cleanup.Action }

// Creation is what all actions that create a temporary have in common.
type Creation struct {
	At    cleanup.Key
	Stamp owned.Stamp
}

// CreatePrime creates PVC', or a stage.
type CreatePrime struct {
	Creation
	Prime *corev1.PersistentVolumeClaim
}

// CreatePlaceholder creates the pod that is the first consumer of PVC'.
type CreatePlaceholder struct {
	Creation
	Source *Source
}

// CreateWorker creates an attempt's pod. It is only ever decided together with
// the write that records the attempt, so each attempt has one pod at most.
type CreateWorker struct {
	Creation
	Prime   types.UID
	Started time.Time
	// Content is what the pod says that it writes, if it alone can vouch for the volume.
	Content string
	Source  *Source
}

// CreateSender creates a pod that sends a claim's data to Worker.
type CreateSender struct {
	Creation
	Source *Source
	Sender Sender
	Worker *corev1.Pod
}

// ParkHook creates the PodTemplate in which a hook waits for its turn.
type ParkHook struct {
	Creation
	Hook   state.Hook
	Source *Source
}

// CreateHook creates a hook's Job from Template, or if that is nil from Source.
type CreateHook struct {
	Creation
	Hook     state.Hook
	Template *corev1.PodTemplate
	Source   *Source
	// Annotations are those by which package cleanup knows the Job.
	Annotations map[string]string
}

// Disown removes a temporary's owner references.
type Disown struct {
	At  cleanup.Key
	UID types.UID
}

// NoteContent records on PVC' what a function is about to write to it. An empty Content removes the note.
type NoteContent struct {
	At      cleanup.Key
	UID     types.UID
	Content string
}

// PatchVolume changes a volume, on condition that it is still as Before.
type PatchVolume struct {
	Change        VolumeChange
	Before, After *corev1.PersistentVolume
	// Bytes is how much the fill wrote, for a handover.
	Bytes int64
	// Copy says how the volume was made from a golden one, for a handover.
	Copy *state.Copy
	// Event, if set, is sent on the volume and the claim once the change is made.
	Event *announce.Event
}

// VolumeChange says what a [PatchVolume] is for.
type VolumeChange Verb

// The changes that are made to volumes.
const (
	MarkVolume     VolumeChange = "mark"
	HandOverVolume VolumeChange = "hand over"
	UnmarkVolume   VolumeChange = "unmark"
	TakeBackVolume VolumeChange = "take back"
	SweepVolume    VolumeChange = "sweep"
	KeepVolume     VolumeChange = "label"
	HoldVolume     VolumeChange = "hold"
	UnbindVolume   VolumeChange = "unbind"
	GiveBackVolume VolumeChange = "give back"
)

// CallFill starts a call to the fill function.
type CallFill struct {
	Prime   types.UID
	Attempt int
	Source  *Source
	Stamp   owned.Stamp
}

// CallCleanup starts a call to the cleanup function.
type CallCleanup struct{ Prime types.UID }

// CancelCall cancels the context of the running call.
type CancelCall struct{}

func (ReadClaim) Key() ActionKey      { return ActionKey{Verb: verbReadClaim} }
func (TakeSlot) Key() ActionKey       { return ActionKey{Verb: verbTakeSlot} }
func (TakeCopySlot) Key() ActionKey   { return ActionKey{Verb: verbTakeCopySlot} }
func (a ReadInput) Key() ActionKey    { return ActionKey{verbReadInput, a.At} }
func (CheckNamespace) Key() ActionKey { return ActionKey{Verb: verbCheckNamespace} }
func (a Cleanup) Key() ActionKey      { return ActionKey{Verb(a.Verb), a.Action.Key} }
func (a Creation) Key() ActionKey     { return ActionKey{verbCreate, a.At} }
func (a Disown) Key() ActionKey       { return ActionKey{verbDisown, a.At} }
func (a NoteContent) Key() ActionKey  { return ActionKey{verbAnnotate, a.At} }
func (a PatchVolume) Key() ActionKey {
	return ActionKey{Verb(a.Change), owned.VolumeKey(a.Before.Name)}
}
func (CallFill) Key() ActionKey    { return ActionKey{Verb: verbCallFill} }
func (CallCleanup) Key() ActionKey { return ActionKey{Verb: verbCallCleanup} }
func (CancelCall) Key() ActionKey  { return ActionKey{Verb: verbCancelCall} }

func (ReadClaim) Needs() Need      { return OnlyLooks }
func (TakeSlot) Needs() Need       { return OnlyLooks }
func (TakeCopySlot) Needs() Need   { return OnlyLooks }
func (ReadInput) Needs() Need      { return OnlyLooks }
func (CheckNamespace) Needs() Need { return NoClaim }
func (Creation) Needs() Need       { return LiveClaim }
func (Disown) Needs() Need         { return CachedClaim }
func (NoteContent) Needs() Need    { return LiveClaim }
func (CallFill) Needs() Need       { return LiveClaim }
func (CallCleanup) Needs() Need    { return ClosedClaim }
func (CancelCall) Needs() Need     { return ClosedClaim }

func (a Cleanup) Needs() Need {
	if a.Verb == cleanup.Read {
		return OnlyLooks
	}
	return ClosedClaim
}

func (a PatchVolume) Needs() Need {
	switch a.Change {
	case SweepVolume, KeepVolume:
		// The volume is Released, which says that its PVC' is gone.
		return NoClaim
	case MarkVolume, UnmarkVolume, HoldVolume, UnbindVolume, GiveBackVolume:
		return CachedClaim
	default:
		// The write is conditional on the volume alone, which never learns that the
		// claim was deleted, or has gained a gate.
		return LiveClaim
	}
}
