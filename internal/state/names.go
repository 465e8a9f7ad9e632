// Package state defines what a populator stores in a cluster: its names, the
// state annotation on a claim and the marks on a volume.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Prefix is a populator's domain, from which all its keys derive.
type Prefix string

// Finalizer is the finalizer on a claim.
func (p Prefix) Finalizer() string { return p.key("populate-target-protection") }

// ClaimUID is the label on every temporary.
func (p Prefix) ClaimUID() string { return p.key("claim-uid") }

// Claim is the annotation on every temporary that holds its claim's namespace/name.
func (p Prefix) Claim() string { return p.key("claim") }

// Owner is the annotation that names the provisioner whose sidecar made a temporary.
func (p Prefix) Owner() string { return p.key("owner") }

// PrimeUID is the annotation on a worker that names the PVC' it was made for.
func (p Prefix) PrimeUID() string { return p.key("prime-uid") }

// Spec is the annotation on a placeholder that holds the hash of the source it was made from.
func (p Prefix) Spec() string { return p.key("spec") }

// Content is the annotation on a worker, or on the PVC' of a function, that holds the hash of what is written.
func (p Prefix) Content() string { return p.key("content") }

// Job is the annotation on a hook's PodTemplate that holds the rest of its Job.
func (p Prefix) Job() string { return p.key("job") }

// Unfinished is the label on a Released volume that we kept, as its storage may be shared.
func (p Prefix) Unfinished() string { return p.key("unfinished") }

// NoExistingVolume is the label in the selector that keeps a claim from binding an Available volume.
func (p Prefix) NoExistingVolume() string { return p.key("no-existing-volume") }

// Node is the annotation on a PVC' of a WaitForFirstConsumer class. It keeps the
// node that we asked for, and is empty if a placeholder picks one.
func (p Prefix) Node() string { return p.key("node") }

// Hook is the annotation on a hook's Job and pods that holds "<event>/<name>".
func (p Prefix) Hook() string { return p.key("hook") }

// State is the annotation that holds a [State].
func (p Prefix) State() string { return p.key("state") }

// Condition is the type of the condition on a claim.
func (p Prefix) Condition() string { return p.key("Populated") }

// Mark is the annotation that holds a [Mark].
func (p Prefix) Mark() string { return p.key("populating") }

// Hold is the annotation that holds a [Hold].
func (p Prefix) Hold() string { return p.key("held") }

// PopulatedFrom is the annotation on a volume that holds its source's namespace/name.
func (p Prefix) PopulatedFrom() string { return p.key("populated-from") }

// PopulatedRevision is the annotation on a volume, and on its claim, that holds a [Revision].
func (p Prefix) PopulatedRevision() string { return p.key("populated-revision") }

// Revision is the annotation by which a claim asks for a revision that its source keeps.
func (p Prefix) Revision() string { return p.key("revision") }

// DiskBytes is the annotation on a golden Block volume that holds the length of what was written to it.
func (p Prefix) DiskBytes() string { return p.key("disk-bytes") }

// CopyKey is the annotation on a worker and its senders that holds the key by which they know each other.
func (p Prefix) CopyKey() string { return p.key("copy-key") }

// Reads is the label on a sender that holds the hash of the name of the claim which it reads.
func (p Prefix) Reads() string { return p.key("reads") }

// Retry is the annotation whose every new value asks for a fresh attempt.
func (p Prefix) Retry() string { return p.key("retry") }

// FillImmediately is the annotation that asks for a fill before there is a consumer.
func (p Prefix) FillImmediately() string { return p.key("fill-immediately") }

// ForceCleanup is the annotation that skips gates, hooks and provider cleanup.
func (p Prefix) ForceCleanup() string { return p.key("force-cleanup") }

// Delegate is the provisioner of a class that stands for another.
func (p Prefix) Delegate() string { return p.key("delegate") }

// Gate is the annotation prefix of the gates at a point.
func (p Prefix) Gate(point GatePoint) string { return string(point) + ".gate." + string(p) }

// PrimePrefix starts the name of each PVC', unless the populator chose another.
func (p Prefix) PrimePrefix() string {
	label, _, _ := strings.Cut(string(p), ".")
	return label + "-prime-"
}

func (p Prefix) key(name string) string { return string(p) + "/" + name }

// GatePoint is a place in the lifecycle that gates can hold.
type GatePoint string

// The places that gates can hold.
const (
	PreBind    GatePoint = "pre-bind"
	PreStop    GatePoint = "pre-stop"
	PreRelease GatePoint = "pre-release"
)

// DelegateParameter names the class that a delegate class stands for.
const DelegateParameter = "storageClassName"

// Annotations that Kubernetes keeps on claims and volumes.
const (
	SelectedNode       = "volume.kubernetes.io/selected-node"
	StorageProvisioner = "volume.kubernetes.io/storage-provisioner"
	ProvisionedBy      = "pv.kubernetes.io/provisioned-by"
	BoundByController  = "pv.kubernetes.io/bound-by-controller"
)

const (
	workerPrefix      = "populate-"
	placeholderPrefix = "placeholder-"
	senderPrefix      = "sender-"
	stagePrefix       = "volprime-stage-"
	uidPattern        = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`
)

var (
	wholeUID    = regexp.MustCompile(`^` + uidPattern + `$`)
	workerName  = regexp.MustCompile(`^` + workerPrefix + `(` + uidPattern + `)(?:-[0-9]+)?$`)
	senderName  = regexp.MustCompile(`^` + senderPrefix + `(` + uidPattern + `)-[0-9]+-[0-9]+$`)
	hookJobName = regexp.MustCompile(`-[0-9a-f]{6}-(` + uidPattern + `)$`)
	notInName   = regexp.MustCompile(`[^a-z0-9]+`)
)

// WorkerName names the pod of an attempt, counted from 1.
func WorkerName(claim types.UID, attempt int) string {
	if attempt <= 1 {
		return workerPrefix + string(claim)
	}
	return workerPrefix + string(claim) + "-" + strconv.Itoa(attempt)
}

// PlaceholderName names the pod that stands in for a first consumer.
func PlaceholderName(claim types.UID) string { return placeholderPrefix + string(claim) }

// SenderName names one of the pods that send to an attempt's worker.
func SenderName(claim types.UID, attempt, index int) string {
	return senderPrefix + string(claim) + "-" + strconv.Itoa(attempt) + "-" + strconv.Itoa(index)
}

// ClaimOfSender returns the UID in a sender's name, or "" for any other name.
func ClaimOfSender(name string) types.UID { return capturedUID(senderName, name) }

// StageName names the claim of which a ReadOnlyMany PVC' is a clone.
func StageName(claim types.UID) string { return stagePrefix + string(claim) }

// ClaimOfStage returns the UID in a stage's name, or "" for any other name.
func ClaimOfStage(name string) types.UID { return ClaimOfPrime(stagePrefix, name) }

// HookJobName names a hook's Job. It differs for each PVC', so that a Job never
// vouches for a later volume, and fits the 63 characters of a label.
func HookJobName(claim, prime types.UID, event HookEvent, hook string) string {
	short := notInName.ReplaceAllString(strings.ToLower(hook), "-")
	if short = strings.Trim(short[:min(len(short), 19)], "-"); short == "" {
		short = "hook"
	}
	return short + "-" + Hash(string(prime) + "/" + string(event) + "/" + hook)[:6] + "-" + string(claim)
}

// ClaimOfPrime returns the UID in the name of a PVC', or "" for any other name.
func ClaimOfPrime(primePrefix, name string) types.UID {
	if uid, ok := strings.CutPrefix(name, primePrefix); ok && wholeUID.MatchString(uid) {
		return types.UID(uid)
	}
	return ""
}

// ClaimOfWorker returns the UID in a worker's name, or "" for any other name.
func ClaimOfWorker(name string) types.UID { return capturedUID(workerName, name) }

// AttemptOfWorker undoes [WorkerName]. It returns 0 for a name that no attempt of the claim has.
func AttemptOfWorker(claim types.UID, name string) int {
	attempt, _ := strconv.Atoi(strings.TrimPrefix(name, WorkerName(claim, 1)+"-"))
	if attempt = max(attempt, 1); WorkerName(claim, attempt) != name {
		return 0
	}
	return attempt
}

// ClaimOfPlaceholder returns the UID in a placeholder's name, or "" for any other name.
func ClaimOfPlaceholder(name string) types.UID { return ClaimOfPrime(placeholderPrefix, name) }

// ClaimOfHookJob returns the UID in the name of a hook's Job, or "" for any other name.
func ClaimOfHookJob(name string) types.UID { return capturedUID(hookJobName, name) }

func capturedUID(pattern *regexp.Regexp, name string) types.UID {
	if match := pattern.FindStringSubmatch(name); match != nil {
		return types.UID(match[1])
	}
	return ""
}

// Hash returns 16 hexadecimal digits that stand for text.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
