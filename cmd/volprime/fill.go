package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/volprime/volprime/internal/fill"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/version"
)

func newFillCommand() *cobra.Command {
	var (
		opts                     fill.Options
		manifest, terminationLog string
	)
	cmd := &cobra.Command{
		Use:   "fill --source FILE --target PATH",
		Short: "Write the items of a VolumeSource to a directory or a block device",
		Long: `Write the items of a VolumeSource to a directory or a block device. This is what
a worker pod runs, and it needs no cluster.

Exit status 0 means that every byte is written, verified and synced, and 65 that
a retry cannot help. After any other, run it again: it resumes where it can.`,
		Example: "  volprime fill --source source.yaml --target ./data",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runToResult(cmd, terminationLog, func(ctx context.Context) (report.Result, error) {
				if opts.Target == "" {
					return report.Result{}, failure.Permanentf("--target is empty")
				}
				if err := prepareWorker(ctx, manifest, &opts); err != nil {
					return report.Result{}, err
				}
				opts.CopyKey = os.Getenv(transfer.KeyVariable)
				return fill.Run(ctx, opts)
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.Target, "target", "", "`PATH` of a directory, a device or a disk file")
	flags.BoolVar(&opts.Clear, "clear", false, "first remove all that a directory, or the device of an upload, holds")
	addSourceFlags(cmd, &manifest, &opts)
	flags.StringVar(&opts.Listen, "listen", "", "`ADDRESS` at which a claim's sender or an upload is awaited")
	addTerminationLog(cmd, &terminationLog)
	cobra.CheckErr(cmd.MarkFlagRequired("target"))
	return cmd
}

// addSourceFlags adds the flags that say what a source is, and how to reach it.
func addSourceFlags(cmd *cobra.Command, manifest *string, opts *fill.Options) {
	flags := cmd.Flags()
	flags.StringVar(manifest, "source", "", "VolumeSource manifest `FILE`, YAML or JSON; - is stdin")
	flags.StringVar(&opts.Secrets, "secrets", "", "`DIR` with each Secret's keys as DIR/NAME/KEY")
	flags.StringVar(&opts.ConfigMaps, "config-maps", "", "`DIR` with caBundle's keys as DIR/NAME/KEY")
	flags.StringVar(&opts.CAFile, "ca-file", "", "PEM `FILE` of more certificate authorities to trust")
	flags.StringVar(&opts.Scratch, "scratch", "", "`DIR` for temporary files (default $TMPDIR or /tmp)")
	cobra.CheckErr(cmd.MarkFlagRequired("source"))
}

// prepareWorker reads the manifest into opts, and sets up the process's output and memory.
func prepareWorker(ctx context.Context, manifest string, opts *fill.Options) error {
	in := os.Stdin
	if manifest != "-" {
		var err error
		if in, err = os.Open(manifest); err != nil {
			return failure.Permanentf("reading --source: %w", err)
		}
		defer in.Close()
	}
	volumeSource, err := fill.ReadManifest(in)
	if err != nil {
		// A parser may quote the text that it stumbled over.
		return failure.Permanentf("reading %s: %s", in.Name(), new(source.Redactor).Redact(err.Error()))
	}
	opts.Spec = &volumeSource.Spec
	opts.UserAgent = "volprime/" + version.String()
	opts.Meter = progress.New(os.Stderr, terminalColumns(os.Stderr))
	go fill.PaceCollector(ctx)
	return nil
}

// terminalColumns returns nil unless f is a terminal that can be drawn on.
func terminalColumns(f *os.File) func() int {
	if !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return func() int {
		if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			return columns
		}
		return 80
	}
}
