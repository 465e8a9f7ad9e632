package plugin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func (s *session) refreshCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "refresh SOURCE",
		Short: "Ask a source's origin for new data now",
		Long: `Ask a source's origin whether its data has changed, and if so have the cache
filled with it. Claims that are bound keep what they have. The exit status is 1
if the refresh fails, and 2 at the timeout.`,
		Args: oneSource, ValidArgsFunction: s.completeSources,
	}
	cmd.Flags().BoolVar(&wait, "wait", true, "wait for the result")
	limit := addTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return limit.run(cmd.Context(), func(ctx context.Context) error { return s.refresh(ctx, args[0], wait) })
	}
	return cmd
}

func (s *session) refresh(ctx context.Context, argument string, wait bool) error {
	before, err := s.openSource(ctx, argument)
	if err != nil {
		return err
	}
	ref := before.ref()
	if err := s.put(ctx, before, refreshing); apierrors.IsForbidden(err) {
		return fmt.Errorf("you may not refresh %s. Somebody who may edit it can run:\n%s", ref, s.kubectl(ref.Namespace, "volprime", "refresh", ref.argument()))
	} else if err != nil {
		return err
	}
	if !wait {
		fmt.Fprintf(s.Out, "%s will be refreshed\n", ref)
		return nil
	}
	after, err := s.awaitAnswer(ctx, before, refreshing)
	if err != nil {
		return err
	}
	answer := after.Status.LastRefresh
	was, is := shortRevision(before.Status.Revision), shortRevision(cmp.Or(after.Status.Revision, answer.Revision))
	var result string
	switch {
	case answer.Failure != "" && after.Spec.Cache != nil && after.Status.Revision != "":
		return fmt.Errorf("the refresh of %s failed, and new claims still get revision %s: %s", ref, is, plain(answer.Failure))
	case answer.Failure != "":
		return fmt.Errorf("the refresh of %s failed: %s", ref, plain(answer.Failure))
	case is == "":
		result = "has an origin that answers, but tells no revision without a download."
	case was == "":
		result = "is at revision " + is + "."
	case was == is:
		result = "is unchanged, at revision " + is + "."
	default:
		result = "has changed from revision " + was + " to " + is + ". New claims get it, and bound ones keep what they have."
	}
	paragraph(s.Out, "", "  ", ref.String()+" "+result)
	return nil
}
