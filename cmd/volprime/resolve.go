package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/volprime/volprime/internal/fill"
	"github.com/volprime/volprime/internal/report"
)

func newResolveCommand() *cobra.Command {
	var (
		opts                     fill.Options
		look                     fill.Look
		manifest, terminationLog string
	)
	cmd := &cobra.Command{
		Use:   "resolve --source FILE",
		Short: "Show the revisions and the size of a VolumeSource, without filling",
		Long: `Show the revisions and the size of a VolumeSource, without filling. It reads only
listings, and guesses what an archive holds. With --measure it reads as much as
an exact size takes. It exits as fill does.`,
		Example: "  volprime resolve --source source.yaml --measure",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runToResult(cmd, terminationLog, func(ctx context.Context) (report.Result, error) {
				if err := prepareWorker(ctx, manifest, &opts); err != nil {
					return report.Result{}, err
				}
				result, err := fill.Resolve(ctx, opts, look)
				for i, revision := range result.Revisions {
					fmt.Fprintf(cmd.OutOrStdout(), "items[%d]: %s\n", i, cmp.Or(printable(revision), "no revision without a download"))
				}
				return result, err
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addSourceFlags(cmd, &manifest, &opts)
	flags.BoolVar(&look.Measure, "measure", false, "read indexes, headers and archives for an exact size")
	flags.BoolVar(&look.Block, "block", false, "size a Block claim")
	flags.StringVar(&look.Claims, "claims", "", "`DIR` with the claim of item N mounted at DIR/N")
	addTerminationLog(cmd, &terminationLog)
	return cmd
}

// printable keeps a server's text from steering the terminal.
func printable(text string) string {
	quoted := fmt.Sprintf("%q", text)
	return quoted[1 : len(quoted)-1]
}
