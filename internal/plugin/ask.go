package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/net"

	"github.com/volprime/volprime/api/v1alpha1"
)

// askInterval is how often a source is read while its answer is awaited.
const askInterval = 250 * time.Millisecond

// A question is put to the controller by an annotation of a source, and answered in its status.
type question struct {
	noun, annotation string
	answer           func(*v1alpha1.VolumeSourceStatus) *v1alpha1.Check
}

var (
	refreshing = question{"refresh", v1alpha1.RefreshAnnotation, func(s *v1alpha1.VolumeSourceStatus) *v1alpha1.Check { return s.LastRefresh }}
	inspecting = question{"inspection", v1alpha1.InspectAnnotation, func(s *v1alpha1.VolumeSourceStatus) *v1alpha1.Check { return s.LastInspection }}
)

// put asks a question, and returns a Forbidden error to a user who may not.
func (s *session) put(ctx context.Context, of *storedSource, q question) error {
	switch {
	case of.Spec.Uploads():
		return fmt.Errorf("%s is an upload, which has no origin to ask", of.ref())
	case of.DeletionTimestamp != nil:
		return fmt.Errorf("%s is being deleted", of.ref())
	}
	if _, err := s.sourcesOf(of.Kind, of.Namespace).Patch(ctx, of.Name, types.MergePatchType, stamp(of, q.annotation), metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("annotating %s: %w", of.ref(), err)
	}
	return nil
}

// stamp is a patch that gives an annotation a new value. With the UID, it cannot reach a successor of the same name.
func stamp(object metav1.Object, annotation string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, object.GetUID(), annotation, time.Now().UTC().Format(time.RFC3339Nano))
}

// awaitAnswer returns the source once it has the answer to the latest such question, which may be a failure. A later
// question of somebody else's takes the place of ours.
func (s *session) awaitAnswer(ctx context.Context, of *storedSource, q question) (*storedSource, error) {
	display := &display{out: s.ErrOut}
	for heard := time.Now(); ; {
		now, err := s.getSource(ctx, of.ref())
		switch {
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w: the %s of %s has not ended", context.Cause(ctx), q.noun, of.ref())
		case apierrors.IsNotFound(err) || err == nil && (now.UID != of.UID || now.DeletionTimestamp != nil):
			return nil, fmt.Errorf("%s was deleted", of.ref())
		case err != nil && (!passing(err) || time.Since(heard) > silence):
			return nil, err
		case err == nil:
			answer, asked := q.answer(&now.Status), now.Annotations[q.annotation]
			running := answer != nil && answer.EndTime == nil
			switch {
			case answer != nil && !running && answer.Request == asked:
				return now, nil
			case running || len(now.Status.Filling) > 0:
				heard = time.Now()
				display.note(activity(now, q))
			case time.Since(heard) > silence:
				return nil, fmt.Errorf("no controller has begun the %s of %s in %s. See why:\n%s", q.noun, of.ref(), silence, s.kubectl("", "volprime", "doctor"))
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(askInterval):
		}
	}
}

// passing reports the errors of an API server that restarts or is busy.
func passing(err error) bool {
	var status apierrors.APIStatus
	return net.IsConnectionRefused(err) || net.IsConnectionReset(err) || net.IsProbableEOF(err) ||
		apierrors.IsTooManyRequests(err) || errors.As(err, &status) && status.Status().Code >= 500
}

func activity(of *storedSource, q question) string {
	if filling := of.Status.Filling; len(filling) > 0 && q.annotation == refreshing.annotation {
		return join(": ", "Filling "+filling[0].ClaimName, filling[0].Message)
	}
	return "Asking the origin of " + of.ref().String()
}

// note prints what is going on, unless that was just said.
func (d *display) note(text string) {
	if text != d.step && time.Since(d.printed) >= tick {
		paragraph(d.out, "", "  ", text)
		d.step, d.printed = text, time.Now()
	}
}
