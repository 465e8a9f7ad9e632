package state

// Reason names the step that a claim is at. It is the reason of the claim's
// condition, and of the Event that announces it.
type Reason string

// The reasons are documented where package populator exports them.
const (
	WaitingForClass    Reason = "WaitingForClass"
	UnsupportedClass   Reason = "UnsupportedClass"
	NoSource           Reason = "NoSource"
	SourceNotFound     Reason = "SourceNotFound"
	SourceNotPermitted Reason = "SourceNotPermitted"
	InvalidSource      Reason = "InvalidSource"
	WaitingForConsumer Reason = "WaitingForConsumer"
	WaitingForCache    Reason = "WaitingForCache"
	CacheFailing       Reason = "CacheFailing"
	RevisionNotFound   Reason = "RevisionNotFound"
	ClaimTooSmall      Reason = "ClaimTooSmall"
	WaitingForClaim    Reason = "WaitingForClaim"
	WaitingForUpload   Reason = "WaitingForUpload"
	Queued             Reason = "Queued"
	PrimeRefused       Reason = "PrimeRefused"
	Provisioning       Reason = "Provisioning"
	ProvisioningFailed Reason = "ProvisioningFailed"
	RunningHook        Reason = "RunningHook"
	WorkerRefused      Reason = "WorkerRefused"
	WorkerBlocked      Reason = "WorkerBlocked"
	Filling            Reason = "Filling"
	Retrying           Reason = "Retrying"
	ReplacingVolume    Reason = "ReplacingVolume"
	Failed             Reason = "Failed"
	HookFailed         Reason = "HookFailed"
	WaitingForGate     Reason = "WaitingForGate"
	HandingOver        Reason = "HandingOver"
	CleaningUp         Reason = "CleaningUp"
	Stopping           Reason = "Stopping"
	ReleasingVolume    Reason = "ReleasingVolume"
	CleanupBlocked     Reason = "CleanupBlocked"
	RequestFailed      Reason = "RequestFailed"
	NewerState         Reason = "NewerState"
	Populated          Reason = "Populated"
	Aborted            Reason = "Aborted"
	BoundElsewhere     Reason = "BoundElsewhere"
)

// Reasons lists every reason, in the order of the lifecycle.
func Reasons() []Reason {
	return []Reason{
		WaitingForClass, UnsupportedClass, NoSource, SourceNotFound, SourceNotPermitted, InvalidSource,
		WaitingForConsumer, WaitingForCache, CacheFailing, RevisionNotFound, ClaimTooSmall, WaitingForClaim, WaitingForUpload,
		Queued, PrimeRefused, Provisioning, ProvisioningFailed, RunningHook,
		WorkerRefused, WorkerBlocked, Filling, Retrying, ReplacingVolume, Failed, HookFailed,
		WaitingForGate, HandingOver, CleaningUp, Stopping, ReleasingVolume, CleanupBlocked,
		RequestFailed, NewerState, Populated, Aborted, BoundElsewhere,
	}
}

// Trouble reports whether something is wrong that a person may have to mend.
func (r Reason) Trouble() bool {
	switch r {
	case WaitingForClass, UnsupportedClass, NoSource, SourceNotFound, SourceNotPermitted, InvalidSource,
		CacheFailing, RevisionNotFound, ClaimTooSmall, PrimeRefused, ProvisioningFailed, WorkerRefused, WorkerBlocked, Retrying, ReplacingVolume,
		Failed, HookFailed, CleanupBlocked, RequestFailed, NewerState, BoundElsewhere:
		return true
	default:
		return false
	}
}
