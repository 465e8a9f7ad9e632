package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/internal/lifecycle"
)

// TargetVolume is the name under which PVC' is among a worker's or a hook's volumes.
const TargetVolume = "target"

// Filler has either Pod and its paths, or Fill and perhaps Cleanup.
type Filler struct {
	Pod                   func(context.Context, Request) (*corev1.Pod, error)
	MountPath, DevicePath string

	Fill    func(context.Context, Request) (Status, error)
	Cleanup func(context.Context, Request) error
}

// Request is what a filler works from. Package populator documents it.
type Request struct {
	Claim, Prime *corev1.PersistentVolumeClaim
	Volume       *corev1.PersistentVolume
	StorageClass *storagev1.StorageClass
	Source       *unstructured.Unstructured
	SourceGone   bool
	// Plan is the source as this claim is filled from it. It may be nil.
	Plan *lifecycle.Source

	Own    func(metav1.Object)
	Report func(done, total int64)
	Wake   func()
}

// Status is what a fill function has achieved.
type Status struct {
	Done      bool
	PollAfter time.Duration
	Bytes     int64
	Revision  string
}

// PermanentError is a filler's error that a retry cannot mend.
type PermanentError struct{ Err error }

func (e PermanentError) Error() string { return e.Err.Error() }
func (e PermanentError) Unwrap() error { return e.Err }

func isPermanent(err error) bool { return errors.As(err, &PermanentError{}) }

// rescue, when deferred, turns a panic into an error and logs its stack. Users'
// objects reach a filler's code, and one of them must not be able to keep the
// controller down for everybody.
func rescue(logger klog.Logger, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
		logger.Error(*err, "Recovered from a panic", "stack", string(debug.Stack()))
	}
}
