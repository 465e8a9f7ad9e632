package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// Config is the part of a populator's options that decisions depend on.
type Config struct {
	owned.Identity
	// Policy says that there is an abort policy.
	Policy bool
	// IgnoreEdits keeps an edit of the source from restarting anything.
	IgnoreEdits bool
	// MutatesPrime says that PVC' may differ from what the lifecycle asks for.
	MutatesPrime bool
	// KeyedByClaim says that the fill function may not be able to tell one PVC' from the next.
	KeyedByClaim bool
	// EveryEvent asks for the Events of steps that pass at once too.
	EveryEvent bool
	// CopyLabels are the keys of the claim's labels that temporaries get.
	CopyLabels []string
	// ReclaimUnfinished, if set, is the populator's own word that a volume's storage is its alone.
	ReclaimUnfinished func(*corev1.PersistentVolume) bool
	// RetryStart and RetryMax bound the backoff between attempts.
	RetryStart, RetryMax time.Duration
	// ProvisionWait is how long a Pending PVC' is kept for a volume that may be on its way.
	ProvisionWait time.Duration
}

// Snapshot is everything that [Next] decides from.
//
// A pass is one run of observing, deciding and acting, repeated until there is
// nothing to do but wait. What was read live counts for that pass only.
type Snapshot struct {
	Config
	owned.Observed
	Now   time.Time
	Crowd announce.Crowd

	// ClaimLive says that the claim was read or written in this pass.
	ClaimLive bool
	// Live says which of Objects were read in this pass.
	Live map[cleanup.Key]bool
	// NamespacePhase is empty until a request of this pass has told it.
	NamespacePhase corev1.NamespacePhase
	// TenantLeaves says that the claim stands in for a tenant's, whose namespace is being deleted.
	TenantLeaves bool

	// Method is how this claim's volume gets its data.
	Method Method
	// Served says that a claim which has no owner yet may become ours.
	Served bool
	// Excluded says that the claim is outside the populator's scope, whoever began it.
	Excluded bool
	// NoCondition says that we may not write to a claim's status.
	NoCondition bool

	// Warnings holds the latest Warning Event of each temporary.
	Warnings map[types.UID]string
	// SeesNodes says that we may read nodes.
	SeesNodes bool
	// Stranded names the volumes that no node but the selected one can reach. It
	// need only be filled in once that node is missing, or a pod has no node while
	// there are others to choose from.
	Stranded map[string]bool

	// Classes holds, by name, the StorageClass of the claim, the one that it
	// delegates to, and those of the volumes in Objects, as far as they exist.
	Classes map[string]*storagev1.StorageClass
	// Source is nil if it cannot be used, and SourceProblem then says why.
	Source        *Source
	SourceProblem announce.Status

	// Inputs holds, by name, the claims that were read in this pass because an item copies them.
	Inputs map[string]Input

	// CopySlot is like Slot, for the limit on copies of one golden volume.
	Slot, CopySlot Slot
	// Call is the latest call to the filler's functions.
	Call Call
	// Progress is the running attempt's progress in words, if it reports any.
	Progress string
	Memory   Memory
}

// Method is how a claim's volume gets its data.
type Method int

const (
	// ByPod runs a worker on the volume.
	ByPod Method = iota
	// ByFunction calls the filler's fill function.
	ByFunction
	// ByFunctionWithCleanup also calls its cleanup function afterwards.
	ByFunctionWithCleanup
	// ByProvisioner leaves it to the provisioner of PVC', which is given [Source.DataSource].
	ByProvisioner
	// ByCatalog has PVC' populated in turn, in the catalog namespace.
	ByCatalog
)

// Calls reports whether the method is one of the filler's functions.
func (m Method) Calls() bool { return m == ByFunction || m == ByFunctionWithCleanup }

// Slot says whether the limits on concurrent populations let this one work.
type Slot int

// The answers to [TakeSlot].
const (
	SlotUnknown Slot = iota
	SlotHeld
	// SlotContended is held, while another claim waits for it.
	SlotContended
	SlotDenied
)

// Call is a call to one of the filler's functions. Calls run beside the
// lifecycle, one at a time for a claim.
type Call struct {
	// Cleanup tells the cleanup function from the fill function.
	Cleanup bool
	// Prime and Attempt say what the call was for. Its result counts for nothing else.
	Prime   types.UID
	Attempt int
	// Source is what a fill was called with.
	Source *Source

	Running, Cancelled bool
	// Ended is when the call returned.
	Ended time.Time
	// Done says that it returned with its work complete.
	Done   bool
	Result state.Result
	// Again is when to call a fill that is not done.
	Again time.Time
	// Failure is the error that it returned, and Failures how many did so in a row.
	Failure   string
	Failures  int
	Permanent bool
}

// ClassName returns the name of a claim's StorageClass, or nil while it has none.
func ClassName(claim *corev1.PersistentVolumeClaim) *string {
	if name, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return &name
	}
	return claim.Spec.StorageClassName
}

// ClaimClass returns the claim's StorageClass, or nil.
func (s *Snapshot) ClaimClass() *storagev1.StorageClass {
	if s.Claim == nil || ClassName(s.Claim) == nil {
		return nil
	}
	return s.Classes[*ClassName(s.Claim)]
}

// Delegates reports whether the claim's StorageClass stands for another.
func (s *Snapshot) Delegates() bool {
	class := s.ClaimClass()
	return class != nil && class.Provisioner == s.Prefix.Delegate()
}

// PrimeClass returns the StorageClass in which the claim's volume is provisioned, or nil.
func (s *Snapshot) PrimeClass() *storagev1.StorageClass {
	if s.Delegates() {
		return s.Classes[s.ClaimClass().Parameters[state.DelegateParameter]]
	}
	return s.ClaimClass()
}

// SourceNamespace returns the namespace of the source that a claim names.
func SourceNamespace(claim *corev1.PersistentVolumeClaim) string {
	if ref := claim.Spec.DataSourceRef; ref != nil && ref.Namespace != nil && *ref.Namespace != "" {
		return *ref.Namespace
	}
	return claim.Namespace
}

// NamesCustomSource reports a claim whose dataSourceRef is for some populator to serve, and not for a provisioner.
func NamesCustomSource(claim *corev1.PersistentVolumeClaim) bool {
	ref := claim.Spec.DataSourceRef
	return ref != nil && ref.APIGroup != nil && *ref.APIGroup != "" && *ref.APIGroup != snapshotGroup
}

// IsBlock reports a claim for a raw block device.
func IsBlock(claim *corev1.PersistentVolumeClaim) bool {
	return ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock
}
