package populator

import "github.com/volprime/volprime/internal/state"

// Reason names the step that a claim is at. It is the reason of the claim's
// condition "<prefix>/Populated", and of the Event that announces the step.
type Reason string

const (
	// ReasonWaitingForClass says that the claim's StorageClass, or the one that it delegates to, does not exist yet.
	ReasonWaitingForClass = Reason(state.WaitingForClass)
	// ReasonUnsupportedClass says that the claim, or its StorageClass, cannot be populated.
	ReasonUnsupportedClass = Reason(state.UnsupportedClass)
	// ReasonNoSource says that the claim is in a delegate class, but names no source.
	ReasonNoSource = Reason(state.NoSource)
	// ReasonSourceNotFound says that the source does not exist yet.
	ReasonSourceNotFound = Reason(state.SourceNotFound)
	// ReasonSourceNotPermitted says that the source is in another namespace, and nothing grants its use.
	ReasonSourceNotPermitted = Reason(state.SourceNotPermitted)
	// ReasonInvalidSource says that the source cannot be used for this claim.
	ReasonInvalidSource = Reason(state.InvalidSource)
	// ReasonWaitingForConsumer says that the StorageClass waits for a pod to use the claim.
	ReasonWaitingForConsumer = Reason(state.WaitingForConsumer)
	// ReasonWaitingForCache says that the source's golden volume, or its snapshot, is on its way.
	ReasonWaitingForCache = Reason(state.WaitingForCache)
	// ReasonCacheFailing says that the source's golden volume cannot be made or filled.
	ReasonCacheFailing = Reason(state.CacheFailing)
	// ReasonRevisionNotFound says that the claim asks for a revision which its source does not keep.
	ReasonRevisionNotFound = Reason(state.RevisionNotFound)
	// ReasonClaimTooSmall says that the source is known to hold more than the claim requests.
	ReasonClaimTooSmall = Reason(state.ClaimTooSmall)
	// ReasonWaitingForClaim says that a claim which is to be copied is not Bound, or a pod may write to it.
	ReasonWaitingForClaim = Reason(state.WaitingForClaim)
	// ReasonWaitingForUpload says that the worker waits for the data to be sent.
	ReasonWaitingForUpload = Reason(state.WaitingForUpload)
	// ReasonQueued says that a limit on concurrent populations is reached.
	ReasonQueued = Reason(state.Queued)
	// ReasonPrimeRefused says that PVC' cannot be created.
	ReasonPrimeRefused = Reason(state.PrimeRefused)
	// ReasonProvisioning says that PVC' waits for its volume.
	ReasonProvisioning = Reason(state.Provisioning)
	// ReasonProvisioningFailed says that the provisioner has reported a failure, and tries again.
	ReasonProvisioningFailed = Reason(state.ProvisioningFailed)
	// ReasonRunningHook says that a hook's Job is running.
	ReasonRunningHook = Reason(state.RunningHook)
	// ReasonWorkerRefused says that a pod or a Job cannot be created.
	ReasonWorkerRefused = Reason(state.WorkerRefused)
	// ReasonWorkerBlocked says that the worker or the placeholder cannot start, or its node is not ready.
	ReasonWorkerBlocked = Reason(state.WorkerBlocked)
	// ReasonFilling says that an attempt is running.
	ReasonFilling = Reason(state.Filling)
	// ReasonRetrying says that an attempt has failed, and the next is not yet due.
	ReasonRetrying = Reason(state.Retrying)
	// ReasonReplacingVolume says that the volume is of no more use, and makes way for a new one.
	ReasonReplacingVolume = Reason(state.ReplacingVolume)
	// ReasonFailed says that the populator has given up until the source is edited or a retry is asked for.
	ReasonFailed = Reason(state.Failed)
	// ReasonHookFailed says that a hook whose failure policy is Fail has failed.
	ReasonHookFailed = Reason(state.HookFailed)
	// ReasonWaitingForGate says that gate annotations are on the claim.
	ReasonWaitingForGate = Reason(state.WaitingForGate)
	// ReasonHandingOver says that the filled volume is being bound to the claim.
	ReasonHandingOver = Reason(state.HandingOver)
	// ReasonCleaningUp says that the claim has its volume, and the temporaries are being removed.
	ReasonCleaningUp = Reason(state.CleaningUp)
	// ReasonStopping says that an abort waits for the work to stop.
	ReasonStopping = Reason(state.Stopping)
	// ReasonReleasingVolume says that an abort waits for PVC' and its volume to go.
	ReasonReleasingVolume = Reason(state.ReleasingVolume)
	// ReasonCleanupBlocked says that something keeps a temporary from going.
	ReasonCleanupBlocked = Reason(state.CleanupBlocked)
	// ReasonRequestFailed says that the API server refuses a request, which is tried again.
	ReasonRequestFailed = Reason(state.RequestFailed)
	// ReasonNewerState says that a later release has begun on the claim, which is left to it.
	ReasonNewerState = Reason(state.NewerState)
	// ReasonPopulated says that the claim has its filled volume, and nothing of the population is left.
	ReasonPopulated = Reason(state.Populated)
	// ReasonAborted says that the claim was deleted before it had its volume, and nothing is left.
	ReasonAborted = Reason(state.Aborted)
	// ReasonBoundElsewhere says that the claim is bound to a volume that was not filled from its source.
	ReasonBoundElsewhere = Reason(state.BoundElsewhere)
)

// Reasons lists every reason, in the order of the lifecycle. Later releases may add to it.
func Reasons() []Reason {
	var reasons []Reason
	for _, reason := range state.Reasons() {
		reasons = append(reasons, Reason(reason))
	}
	return reasons
}
