package plugin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// measurement is all that inspect says. Its JSON is what -o prints.
type measurement struct {
	metav1.TypeMeta `json:",inline"`
	Source          source `json:"source"`
	Revision        string `json:"revision,omitempty"`
	v1alpha1.Size   `json:",inline"`
	// Measured says that the origin answered just now. Otherwise the figures are from the source's status.
	Measured bool `json:"measured"`

	hasSecret bool
}

func (s *session) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect SOURCE",
		Short: "Measure a source, and try its credentials",
		Long: `Measure a source, and try its credentials, in a pod that has no volume. An
archive with no index is read through. If you may not edit the source, this shows
what its status has.`,
		Args: oneSource, ValidArgsFunction: s.completeSources,
	}
	output, limit := addOutput(cmd), addTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		printer, err := output.printer()
		if err != nil {
			return err
		}
		return limit.run(cmd.Context(), func(ctx context.Context) error {
			stored, err := s.openSource(ctx, args[0])
			if err != nil {
				return err
			}
			m, err := s.measure(ctx, stored)
			if err != nil {
				return err
			}
			if printer != nil {
				return printValue(s, printer, m)
			}
			m.print(s.Out)
			return nil
		})
	}
	return cmd
}

// recorded returns what a source's status says of its present spec, or nil if that has no size.
func recorded(of *storedSource) *measurement {
	if of.Status.ObservedGeneration != of.Generation || of.Status.SuggestedSize == nil {
		return nil
	}
	return &measurement{TypeMeta: outputKind("Measurement"), Source: of.ref(), Revision: of.Status.Revision, Size: of.Status.Size}
}

// measure has a source inspected. A user who may not ask for that gets what is recorded.
func (s *session) measure(ctx context.Context, of *storedSource) (*measurement, error) {
	ref := of.ref()
	switch err := s.put(ctx, of, inspecting); {
	case apierrors.IsForbidden(err) && recorded(of) != nil:
		return recorded(of), nil
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%s has not been measured, and you may not ask for that. Somebody who may edit it can run:\n%s",
			ref, s.kubectl(ref.Namespace, "volprime", "inspect", ref.argument()))
	case err != nil:
		return nil, err
	}
	of, err := s.awaitAnswer(ctx, of, inspecting)
	if err != nil {
		return nil, err
	}
	answer := of.Status.LastInspection
	if answer.Failure != "" {
		return nil, fmt.Errorf("%s cannot be read: %s", ref, plain(answer.Failure))
	}
	return &measurement{
		TypeMeta: outputKind("Measurement"), Source: ref, Revision: answer.Revision, Size: answer.Size, Measured: true,
		hasSecret: slices.ContainsFunc(of.Spec.Items, func(item v1alpha1.Item) bool { return item.SecretRef() != nil }),
	}, nil
}

func (m *measurement) print(out io.Writer) {
	line := func(heading, text string) {
		if text != "" {
			paragraph(out, fmt.Sprintf("%-16s", heading+":"), "                ", text)
		}
	}
	exact := func(bytes *int64) string {
		if bytes == nil {
			return ""
		}
		return fmt.Sprintf("%d (%s)", *bytes, state.Size(*bytes))
	}
	line("Source", m.Source.String())
	switch {
	case !m.Measured:
		line("Access", "not tried, as you may not edit the source. These figures are from its status")
	case m.hasSecret:
		line("Access", "the credentials work")
	default:
		line("Access", "the origin answers, with no Secret")
	}
	line("Revision", revisionText(m.Revision))
	if m.Files != nil {
		line("Files", strconv.FormatInt(*m.Files, 10))
	}
	line("Bytes", exact(m.Bytes))
	line("Disk", exact(m.DiskBytes))
	if m.SuggestedSize != nil {
		line("Suggested size", m.SuggestedSize.String())
	}
}
