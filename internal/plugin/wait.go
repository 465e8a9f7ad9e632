package plugin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/volprime/volprime/internal/emptyclaim"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

const (
	// tick is how often the bar is drawn again.
	tick = time.Second
	// answerTime is how long a populator gets to answer a change that has just been made, before its last word counts.
	answerTime = 5 * time.Second
)

func (s *session) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait CLAIM",
		Short: "Show progress until a claim has its filled volume",
		Long: `Show progress until a claim has its filled volume. The exit status is then 0.
It is 1 if the population gives up, or the claim is deleted or bound to a volume
that was not filled, and 2 at the timeout.`,
		Args: oneClaim, ValidArgsFunction: s.completeClaims,
	}
	limit := addTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return limit.run(cmd.Context(), func(ctx context.Context) error {
			claim, err := s.openClaim(ctx, args[0])
			if err != nil {
				return err
			}
			return s.wait(ctx, claim)
		})
	}
	return cmd
}

func (s *session) wait(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	gauge, watchdog := &gauge{session: s}, &watchdog{session: s}
	show := func(d *display, p *population) {
		if why := watchdog.explain(ctx, p); why != "" {
			d.showStep(string(p.Step) + " (stale): " + why)
		} else {
			d.show(p, gauge.read(ctx, p))
		}
	}
	return s.follow(ctx, claim, show, func(*corev1.PersistentVolumeClaim) error { return nil })
}

// follow shows a claim until it has its filled volume, on which accept has the last word.
func (s *session) follow(ctx context.Context, claim *corev1.PersistentVolumeClaim, show func(*display, *population), accept func(*corev1.PersistentVolumeClaim) error) error {
	events := s.watchClaims(ctx, claim.Namespace, "metadata.name="+claim.Name)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	display := &display{out: s.Out}
	defer display.clear()
	deleted := fmt.Errorf("claim %s was deleted", claim.Name)
	r := s.newReader()
	p, changed, heard := r.population(ctx, claim), time.Now(), false
	for {
		if over, err := r.outcome(ctx, p, time.Since(changed) > answerTime); err != nil {
			return err
		} else if over {
			if err := accept(p.claim); err != nil {
				return err
			}
			display.clear()
			paragraph(s.Out, "", "  ", fmt.Sprintf("Claim %s is Bound to volume %s.", claim.Name, p.Volume))
			return nil
		}
		show(display, p)
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: claim %s is at %s", context.Cause(ctx), claim.Name, join(": ", string(p.Step), p.Message))
		case <-ticker.C:
			// What the claim says grows stale with time.
			p = r.population(ctx, p.claim)
			// A claim that went before the watch began is never mentioned by it.
			if !heard {
				if _, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
					return deleted
				}
			}
		case event := <-events:
			now, ok := event.Object.(*corev1.PersistentVolumeClaim)
			if !ok {
				continue
			}
			if event.Type == watch.Deleted || now.UID != claim.UID {
				return deleted
			}
			r = s.newReader()
			p, changed, heard = r.population(ctx, now), time.Now(), true
		}
	}
}

// outcome reports whether the claim has its filled volume, or why it never will. settled says that the populator has
// had time to answer the latest change.
func (r *reader) outcome(ctx context.Context, p *population, settled bool) (bool, error) {
	claim := p.claim
	if claim.DeletionTimestamp != nil {
		return false, fmt.Errorf("claim %s is being deleted", claim.Name)
	}
	if why := emptyclaim.Dropped(claim).Explain(); why != "" {
		return false, fmt.Errorf("nothing fills claim %s: %s", claim.Name, why)
	}
	volume := r.volume(ctx, claim.Spec.VolumeName)
	switch {
	case p.Step == state.BoundElsewhere || p.ours && p.Step != state.Populated && r.boundElsewhere(p, volume):
		return false, fmt.Errorf("claim %s is bound to volume %s, which was NOT filled from its source", claim.Name, p.Volume)
	case claim.Status.Phase == corev1.ClaimLost:
		return false, fmt.Errorf("claim %s has lost its volume", claim.Name)
	case claim.Status.Phase == corev1.ClaimBound:
		if !p.ours || p.Step == state.Populated || volume != nil || claim.Spec.VolumeName == p.state.Work.Volume {
			return true, nil
		}
		if settled {
			r.saw("the volume, to confirm that it was filled", r.volumeErr)
		}
		return settled, nil
	}
	switch p.Step {
	case state.Failed, state.HookFailed:
		retry, asked := claim.Annotations[r.prefix.Retry()]
		if asked && p.state.GaveUp && state.Hash(retry) != p.state.Retry {
			return false, nil
		}
		if !settled && p.Source != nil {
			if now := r.spec(ctx, *p.Source).hash; now != "" && now != p.state.Spec {
				return false, nil
			}
		}
	case state.UnsupportedClass, state.NoSource, stepUnknownKind:
	case state.InvalidSource, state.ClaimTooSmall, state.RevisionNotFound:
		if !settled {
			return false, nil
		}
	case state.CacheFailing:
		if !settled || !lifecycle.SaysGaveUp(p.Message) {
			return false, nil
		}
	default:
		return false, nil
	}
	return false, fmt.Errorf("claim %s will not be filled as it is: %s", claim.Name, strings.TrimSuffix(join(": ", string(p.Step), p.Message), "."))
}
