package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/volprime/volprime/internal/fill"
	"github.com/volprime/volprime/internal/fill/survey"
	"github.com/volprime/volprime/internal/report"
)

func newSurveyCommand() *cobra.Command {
	var (
		target, expect, terminationLog string
		length                         int64
	)
	cmd := &cobra.Command{
		Use:   "survey --target PATH",
		Short: "Show the size and the fingerprint of what a volume holds",
		Long: `Sync a volume, and show the size and the fingerprint of what it holds. A clone
has the same fingerprint. With --expect, exit status 66 means that a directory is
empty, and 67 that the volume holds something else.`,
		Example: "  volprime survey --target ./data",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runToResult(cmd, terminationLog, func(ctx context.Context) (report.Result, error) {
				return runSurvey(ctx, target, length, expect)
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&target, "target", "", "`PATH` of a directory, a device or a disk file")
	flags.Int64Var(&length, "length", 0, "how many `BYTES` of a device hold data (default all)")
	flags.StringVar(&expect, "expect", "", "fail unless the volume has this `FINGERPRINT`")
	addTerminationLog(cmd, &terminationLog)
	cobra.CheckErr(cmd.MarkFlagRequired("target"))
	return cmd
}

func runSurvey(ctx context.Context, target string, length int64, expect string) (report.Result, error) {
	if err := survey.Sync(target); err != nil {
		return report.Result{}, err
	}
	found, err := survey.Look(ctx, target, length)
	result := report.Result{Size: found.Size, Fingerprint: found.Fingerprint, Message: fill.Describe(found.Size) + "; fingerprint " + found.Fingerprint}
	switch {
	case expect != "" && errors.Is(err, survey.ErrShort):
		return report.Result{}, exitError{err, report.ExitDiffers}
	case err != nil:
		return report.Result{}, err
	case expect == "" || expect == found.Fingerprint:
		return result, nil
	case found.Empty:
		return result, exitError{errors.New("the volume is empty"), report.ExitEmpty}
	}
	return result, otherData(found.Fingerprint, expect)
}

func otherData(fingerprint, expect string) error {
	return exitError{fmt.Errorf("the volume holds other data: its fingerprint is %s, not %s", fingerprint, printable(expect)), report.ExitDiffers}
}
