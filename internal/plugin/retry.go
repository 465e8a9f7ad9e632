package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (s *session) retryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retry CLAIM",
		Short: "Start a fresh attempt now",
		Long: `Start a fresh attempt now, also after the population has given up. An attempt
that is running is stopped first.`,
		Args: oneClaim, ValidArgsFunction: s.completeClaims,
		RunE: func(cmd *cobra.Command, args []string) error { return s.retry(cmd.Context(), args[0]) },
	}
}

func (s *session) retry(ctx context.Context, name string) error {
	claim, err := s.openClaim(ctx, name)
	if err != nil {
		return err
	}
	switch p := s.newReader().population(ctx, claim); {
	case !p.ours:
		return fmt.Errorf("claim %s is no population of %s; for another populator's, pass its --prefix", claim.Name, s.prefix)
	case claim.DeletionTimestamp != nil:
		return fmt.Errorf("claim %s is being deleted", claim.Name)
	case claim.Spec.VolumeName != "":
		return fmt.Errorf("claim %s already has its volume, which is never filled again; for a fresh one, delete the claim and create it again", claim.Name)
	case !s.held(claim) || p.state.Work.Filled != nil && !p.state.GaveUp:
		return fmt.Errorf("claim %s has no attempt to repeat; it is at %s", claim.Name, join(": ", string(p.Step), p.Message))
	}
	patch := stamp(claim, s.prefix.Retry())
	if _, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("annotating claim %s: %w", claim.Name, err)
	}
	fmt.Fprintf(s.Out, "persistentvolumeclaim/%s will be tried again\n", claim.Name)
	return nil
}
