package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/plugin/forward"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/sender"
)

// The steps that only an upload's own plugin knows of.
const (
	stepConnecting state.Reason = "Connecting"
	stepUploading  state.Reason = "Uploading"
)

// patience is how long a worker that runs may be out of reach before the user is told why.
const patience = 10 * time.Second

var errNoWorker = errors.New("no worker is running")

// upload is the sending of data to one claim, through as many workers as that has.
type upload struct {
	*uploader
	to     *corev1.PersistentVolumeClaim
	access *rest.Config

	mu sync.Mutex
	// worker is the pod that is dialled, if it is known. finished is one that has all.
	worker   *corev1.Pod
	finished types.UID
	// connected says that the worker is heard from. Otherwise lost says why not, since lostAt.
	connected bool
	lost      error
	lostAt    time.Time
	done      int64
	samples   []sample
}

// send serves the claim's workers until it is Bound to a volume that holds the data.
func (u *uploader) send(ctx context.Context, claim *corev1.PersistentVolumeClaim) (err error) {
	if u.newReader().population(ctx, claim).state.GaveUp {
		if claim, err = u.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType,
			stamp(claim, u.prefix.Retry()), metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
			return fmt.Errorf("asking for another attempt, as the last one failed: %w", err)
		}
	}
	up := &upload{uploader: u, to: claim}
	if up.access, err = u.config.ToRESTConfig(); err != nil {
		return err
	}
	if claim.Spec.VolumeName != "" {
		if err := up.holdsOurs(claim); err != nil {
			return err
		}
		paragraph(u.Out, "", "  ", fmt.Sprintf("Claim %s already has this data, so nothing is sent.", claim.Name))
		defer up.showWarnings(ctx)
		return u.wait(ctx, claim)
	}
	s := &sender.Sender{Dial: up.dial, Upload: true, Progress: up.heard, Lost: up.lose}
	serving, stop := context.WithCancelCause(ctx)
	served := make(chan error)
	go func() {
		err := up.serve(serving, s)
		stop(err)
		served <- err
	}()
	err = u.follow(serving, claim, up.show, up.holdsOurs)
	stop(nil)
	if failed := <-served; err != nil && ctx.Err() == nil && !errors.Is(failed, context.Canceled) {
		return up.explain(failed)
	} else if err == nil {
		paragraph(u.Out, "", "  ", fmt.Sprintf("Sent %s for %s.", progress.Size(s.Sent()), progress.Size(u.data.Offer.Size)))
		up.showWarnings(ctx)
	}
	return err
}

// showWarnings prints those of the claim's worker. The upload needs no right to list Events, so a failure is not one.
func (up *upload) showWarnings(ctx context.Context) {
	list, err := up.client.CoreV1().Events(up.to.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "involvedObject.uid=" + string(up.to.UID) + ",reason=" + lifecycle.EventWorkerWarning,
	})
	if err != nil {
		return
	}
	for _, event := range list.Items {
		paragraph(up.ErrOut, "", "  ", "Warning: "+event.Message)
	}
}

// serve returns only with an error: a volume that is lost before the handover needs the data again.
func (up *upload) serve(ctx context.Context, s *sender.Sender) error {
	for {
		if err := s.Serve(ctx, up.data); err != nil {
			return err
		}
		up.mu.Lock()
		up.finished, up.worker, up.connected, up.lost = up.worker.UID, nil, false, nil
		up.mu.Unlock()
	}
}

func (up *upload) explain(err error) error {
	switch {
	case errors.Is(err, sender.ErrChanged):
		return fmt.Errorf("%w. Run the command again once nothing writes to it", err)
	case errors.As(err, new(*transfer.PeerError)):
		return fmt.Errorf("claim %s did not take the upload: %w", up.to.Name, err)
	}
	return err
}

// holdsOurs fails for a claim that was filled with other data.
func (up *upload) holdsOurs(claim *corev1.PersistentVolumeClaim) error {
	up.mu.Lock()
	defer up.mu.Unlock()
	revisions := state.ItemsOfRevision(claim.Annotations[up.prefix.PopulatedRevision()])
	if filled := lifecycle.StateOf(up.prefix, claim).Work.Filled; filled != nil {
		revisions = filled.Revisions
	}
	if slices.Contains(revisions, up.data.Offer.Revision) || len(revisions) == 0 && up.finished != "" {
		return nil
	}
	return fmt.Errorf("claim %s already has its volume, filled from other data than %s is now, and is never filled again. Choose another name, or delete the claim first:\n%s",
		claim.Name, up.local, up.kubectl(claim.Namespace, "delete", "pvc", claim.Name))
}

func (up *upload) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	pod, err := up.findWorker(ctx)
	if err != nil {
		return nil, err
	}
	address := up.client.CoreV1().RESTClient().Post().Resource("pods").Namespace(pod.Namespace).Name(pod.Name).SubResource("portforward").URL()
	conn, err := forward.Dial(ctx, up.access, address, transfer.Port)
	switch {
	case apierrors.IsForbidden(err):
		return nil, sender.Final(fmt.Errorf("%w. The cluster says: %w", up.missingRights("get pods/portforward", "create pods/portforward"), err))
	case apierrors.IsUnauthorized(err):
		return nil, sender.Final(fmt.Errorf("log in to the cluster again, and repeat the command: %w", err))
	}
	return conn, err
}

// findWorker returns the same pod until a session with it ends.
func (up *upload) findWorker(ctx context.Context) (*corev1.Pod, error) {
	up.mu.Lock()
	worker, finished := up.worker, up.finished
	up.mu.Unlock()
	if worker != nil {
		return worker, nil
	}
	pods, err := listAll[*corev1.Pod](ctx, up.prefix.ClaimUID()+"="+string(up.to.UID), up.client.CoreV1().Pods(up.to.Namespace).List)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return nil, sender.Final(fmt.Errorf("looking for the claim's worker: %w", err))
	} else if err != nil {
		return nil, err
	}
	worker = temporaries{pods: pods}.newest(func(pod *corev1.Pod) bool {
		return isWorker(pod) && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && pod.UID != finished
	})
	if worker == nil {
		return nil, errNoWorker
	}
	up.mu.Lock()
	defer up.mu.Unlock()
	up.worker = worker
	return worker, nil
}

func (up *upload) heard(done int64) {
	up.mu.Lock()
	defer up.mu.Unlock()
	up.connected, up.lost, up.done = true, nil, done
}

func (up *upload) lose(err error) {
	up.mu.Lock()
	defer up.mu.Unlock()
	up.worker, up.connected = nil, false
	if errors.Is(err, errNoWorker) {
		up.lost = nil
	} else if up.lost == nil {
		up.lost, up.lostAt = err, time.Now()
	}
}

// show puts what is known here in the place of what the claim says of its worker, which comes later.
func (up *upload) show(d *display, p *population) {
	up.mu.Lock()
	defer up.mu.Unlock()
	shown := *p
	switch {
	case up.connected:
		shown.Step, shown.Message = stepUploading, ""
		d.show(&shown, up.progress())
		return
	case up.lost != nil && time.Since(up.lostAt) > patience:
		shown.Step, shown.Message = stepConnecting, "the worker is out of reach, and is tried again: "+up.lost.Error()
	case p.Step != state.WaitingForUpload && p.Step != state.Filling:
	case up.finished != "":
		return
	default:
		shown.Step, shown.Message = stepConnecting, "waiting for the claim's worker"
	}
	up.samples = nil
	d.show(&shown, nil)
}

// progress returns nil until there is a rate.
func (up *upload) progress() *state.Progress {
	// What an earlier attempt stored is counted at once, and says nothing of the rate.
	if up.done == 0 {
		return nil
	}
	var rate float64
	if up.samples, rate = addSample(up.samples, up.done); len(up.samples) < 2 {
		return nil
	}
	return state.ParseProgress(state.ProgressText(up.done, max(up.data.Offer.Size, up.done), rate))
}
