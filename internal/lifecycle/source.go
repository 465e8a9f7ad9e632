package lifecycle

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// checkTimeout bounds the pod that checks a clone, which some nodes cannot mount beside its original.
const checkTimeout = 10 * time.Minute

// Source is what a volume is filled from, and the plan that the populator made of it.
type Source struct {
	// Object is nil for [ByProvisioner].
	Object *unstructured.Unstructured
	// Kind, Namespace and Name are for people, and for the volume's provenance.
	Kind, Namespace, Name string
	// Version changes with every write to the source, to its status too.
	Version string
	// Spec is the hash of the whole source, and Content of what is written and as whom.
	Spec, Content  string
	RetryLimit     *int32
	AttemptTimeout time.Duration
	NodeSelector   map[string]string
	Hooks          []state.Hook
	// HookJobs has an entry for each of Hooks, in their order.
	HookJobs []HookJob
	Objects  []cleanup.Key
	// DataSource is that of PVC'. With [ByProvisioner] and none, the volume stays empty.
	DataSource *corev1.TypedObjectReference

	// Only the ready-made populator sets the rest.

	// Cache is set whether or not the source has one.
	Cache *Cache
	// Senders are the claims whose data other pods send to the worker.
	Senders []Sender
	// Upload says that the data is sent to the worker from outside.
	Upload bool
	Size   Size
	// Tenants chooses the namespaces that may use an entry of the catalog.
	Tenants labels.Selector

	// Copy is set once the claim has recorded a golden volume. Golden is that volume, or nil if it is gone.
	Copy   *state.Copy
	Golden *Golden
	// Check says that the worker only compares the volume with Golden.
	Check bool
	// Clear says that the worker first removes what an earlier upload has left.
	Clear bool
	// staged says that PVC' is a clone of a stage.
	staged bool
}

// HookJob is the part of a hook that is never stored on the claim.
type HookJob struct {
	Job       *batchv1.Job
	MountPath string
}

// Size is what is known of the room that data takes. Zero is unknown.
type Size struct {
	// Least is certainly needed, and Suggested is enough.
	Least, Suggested int64
	// Held is the size of a golden volume that holds it.
	Held int64
}

// Cache is a source's golden volumes, as far as they have the claim's volume mode.
type Cache struct {
	// On says that new claims get copies. Without it, Goldens serve only copies that have begun.
	On      bool
	Goldens []Golden
	// Wait is what a claim says while none of them is current.
	Wait announce.Status
}

// Golden is a claim that holds one revision of a source, whole.
type Golden struct {
	Name     string
	UID      types.UID
	Revision string
	// Current is the one that claims get. A Retired one serves only copies that have begun.
	Current, Retired bool
	// Driver is the CSI driver of its volume, if it has one, and FSType what the volume names.
	Driver, FSType string
	Capacity       resource.Quantity
	Size           Size
	// Fingerprint stands for what it holds.
	Fingerprint string
	// RestoreSize is set once its snapshot is ready, and SnapshotFailure if there will be none.
	RestoreSize     *resource.Quantity
	SnapshotFailure string
}

// Sender is a pod that reads a claim for the worker.
type Sender struct {
	Claim string
	// Item is the index of the source's item that it serves.
	Item int
	// InUse lets it read while another pod may write.
	InUse bool
}

// ownSource returns the source as this claim is filled from it. A claim whose volume is
// filled elsewhere, or is a copy, has no hooks and no download of its own.
func (s *Snapshot) ownSource() *Source {
	if s.Source == nil || s.Source.Cache == nil {
		return s.Source
	}
	own := &Source{
		Object: s.Source.Object, Kind: s.Source.Kind, Namespace: s.Source.Namespace, Name: s.Source.Name, Spec: s.Source.Spec,
		RetryLimit: s.Source.RetryLimit, NodeSelector: s.Source.NodeSelector, Cache: s.Source.Cache,
	}
	switch recorded := StateOf(s.Prefix, s.Claim).Work; {
	case s.Method == ByCatalog:
		own.Content, own.Cache, own.Size = "catalog", nil, s.Source.Size
		own.DataSource = &corev1.TypedObjectReference{APIGroup: s.Claim.Spec.DataSourceRef.APIGroup, Kind: own.Kind, Name: own.Name}
	case recorded.Staged || recorded.Content == "" && s.needsStage():
		own.Content, own.Cache, own.staged = "stage", nil, true
		own.DataSource = &corev1.TypedObjectReference{Kind: claimKind, Name: state.StageName(s.UID)}
	case recorded.Copy != nil:
		own.AttemptTimeout = s.Source.AttemptTimeout
		s.planCopy(own, recorded.Copy)
	default:
		return s.Source
	}
	return own
}

const (
	claimKind     = "PersistentVolumeClaim"
	snapshotGroup = "snapshot.storage.k8s.io"
)

func (s *Snapshot) planCopy(own *Source, recorded *state.Copy) {
	own.Copy, own.Content = recorded, state.Hash("copy of "+string(recorded.UID))
	i := slices.IndexFunc(own.Cache.Goldens, func(golden Golden) bool { return golden.UID == recorded.UID })
	if i < 0 {
		return
	}
	own.Golden = &own.Cache.Goldens[i]
	switch recorded.Way {
	case state.ByClone:
		own.DataSource = &corev1.TypedObjectReference{Kind: claimKind, Name: own.Golden.Name}
	case state.BySnapshot:
		own.DataSource = &corev1.TypedObjectReference{APIGroup: ptr.To(snapshotGroup), Kind: "VolumeSnapshot", Name: own.Golden.Name}
	default:
		own.Senders = []Sender{{Claim: own.Golden.Name}}
	}
	if own.Check = own.DataSource != nil && !drivers.Honours(own.Golden.Driver, recorded.Way); own.Check {
		own.AttemptTimeout = checkTimeout
	}
}

// provided reports a volume that has its data once it is provisioned, so that no worker runs on it.
func (s *Snapshot) provided() bool {
	return s.Method == ByProvisioner || s.Method == ByCatalog || s.primeDataSource() != nil && !s.Source.Check
}

func (s *Snapshot) uploads() bool { return s.Source != nil && s.Source.Upload }
