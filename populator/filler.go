package populator

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/volprime/volprime/internal/engine"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/report"
)

// ExitPermanent is the exit status with which a worker says that a retry cannot help.
const ExitPermanent = report.ExitPermanent

// The defaults of [PodFiller] and [FuncFiller].
const (
	DefaultMountPath    = "/mnt"
	DefaultDevicePath   = "/dev/block"
	DefaultPollInterval = 2 * time.Second
)

// TargetVolume is the name under which PVC' is among a worker's or a hook's volumes.
const TargetVolume = engine.TargetVolume

// Filler writes a source's data to a volume. It is a [PodFiller] or a [FuncFiller].
type Filler interface {
	validate() error
	// forEngine returns it with its defaults, as the engine calls it.
	forEngine() (engine.Filler, lifecycle.Method)
}

// PodFiller fills a volume by running a pod, the worker.
//
// The worker has succeeded if it exits with 0 while it is not being deleted or
// evicted. After any other end its termination message reaches the claim, and a
// new worker runs on the same volume, unless the status was [ExitPermanent]. It
// can report progress by printing lines such as "progress: 1024/4096 bytes".
type PodFiller struct {
	// Pod returns the worker for one attempt. The populator names it, labels it,
	// keeps it from restarting, and gives its first container the volume. After an
	// error it is called again, unless the error is [Permanent].
	Pod func(ctx context.Context, request Request) (*corev1.Pod, error)
	// MountPath is where a Filesystem volume is mounted.
	MountPath string
	// DevicePath is where a Block volume appears.
	DevicePath string
}

// FuncFiller fills a volume without a pod, typically by asking a storage system
// to do it.
//
// Calls for one claim never overlap. Calls for different claims do, and hold up
// nothing but their own claim.
type FuncFiller struct {
	// Fill starts or continues the work. It may block until that is done, or
	// return and be called again. It must be safe to call any number of times for
	// one [Request.Prime], also after it said Done, and must return soon after ctx
	// ends. An error ends the attempt.
	Fill func(ctx context.Context, request Request) (Status, error)
	// Cleanup, if set, undoes what Fill left outside the volume. It is called
	// until it returns nil, and may be called again: after the handover, on an
	// abort, and before PVC' is replaced. The claim waits for it.
	Cleanup func(ctx context.Context, request Request) error
	// KeyedByClaim says that Fill may know its work by the claim, and so cannot tell
	// one [Request.Prime] from the next. If work was underway on one that is lost,
	// Done then counts for the next only after Fill has said that it is not done.
	KeyedByClaim bool
}

// Status is what [FuncFiller.Fill] has achieved.
type Status struct {
	// Done says that the volume is filled.
	Done bool
	// PollAfter is when to call again if it is not. It defaults to [DefaultPollInterval].
	PollAfter time.Duration
	// Bytes is how much was written, for the metrics.
	Bytes int64
	// Revision says briefly what the source resolved to, for the volume's provenance.
	Revision string
}

func (f PodFiller) validate() error {
	if f.Pod == nil {
		return errors.New("the PodFiller has no Pod function")
	}
	return nil
}

func (f FuncFiller) validate() error {
	if f.Fill == nil {
		return errors.New("the FuncFiller has no Fill function")
	}
	return nil
}

// Request is what a filler works from. Its objects are copies, and never nil
// except where noted. One that is gone is given as it was last seen, or else
// with no more than its name.
type Request struct {
	// Claim is the user's claim.
	Claim *corev1.PersistentVolumeClaim
	// Prime is PVC', whose volume is to be filled.
	Prime *corev1.PersistentVolumeClaim
	// Volume is the volume of PVC', or nil while it has none.
	Volume *corev1.PersistentVolume
	// StorageClass is the one that the volume is provisioned in.
	StorageClass *storagev1.StorageClass
	// Source is the object that the claim names.
	Source *unstructured.Unstructured
	// SourceGone says that Source no longer exists, or may no longer be used.
	SourceGone bool

	own    func(object metav1.Object)
	report func(done, total int64)
	wake   func()
}

// Block reports whether the volume is a raw block device.
func (r Request) Block() bool { return lifecycle.IsBlock(r.Claim) }

// Own marks an object that the filler is about to create as part of this
// population. Only an object that is marked, and listed in [Plan.Objects], is cleaned up.
func (r Request) Own(object metav1.Object) {
	if r.own != nil {
		r.own(object)
	}
}

// Report shows a fill function's progress on the claim. It is cheap, and total
// is 0 if unknown.
func (r Request) Report(done, total int64) {
	if r.report != nil {
		r.report(done, total)
	}
}

// Wake cuts short the wait before the next call to [FuncFiller.Fill]. It can be
// called at any time, such as from a watch on the work that was started.
func (r Request) Wake() {
	if r.wake != nil {
		r.wake()
	}
}

// Literal protects a user's text in a container's command, arguments or
// variables, where the kubelet would expand "$(NAME)" and turn "$$" into "$".
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Permanent marks a filler's error as one that a retry cannot mend. The
// population then waits for an edit of the source, or for the retry annotation.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return engine.PermanentError{Err: err}
}
