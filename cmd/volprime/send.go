package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/volprime/volprime/internal/fill"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/survey"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/sender"
)

type sendOptions struct {
	sender.Volume
	item       int
	to, expect string
	patience   time.Duration
}

func newSendCommand() *cobra.Command {
	var (
		opts           sendOptions
		terminationLog string
	)
	cmd := &cobra.Command{
		Use:   "send --from PATH --to IP:PORT",
		Short: "Serve a volume to a worker that copies it",
		Long: `Serve a directory or a device to a "volprime fill --listen" that has a
persistentVolumeClaim item. Both need the same key in $` + transfer.KeyVariable + `.

Exit status 0 means that the worker has stored all of it, 65 that a retry cannot
help, and 67 that the volume does not have the fingerprint of --expect.`,
		Example: "  volprime send --from ./data --to 127.0.0.1:7380",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runToResult(cmd, terminationLog, func(ctx context.Context) (report.Result, error) {
				go fill.PaceCollector(ctx)
				return opts.run(ctx, cmd.ErrOrStderr())
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.From, "from", "", "`PATH` of a directory, a device or a disk file")
	flags.StringVar(&opts.Path, "path", "", "send only the folder or the file `SUB` of the directory")
	flags.IntVar(&opts.item, "item", 0, "the item's index `N` in the worker's source")
	flags.StringVar(&opts.to, "to", "", "the worker's `IP:PORT`")
	flags.Int64Var(&opts.Length, "length", 0, "how many `BYTES` of a device hold data (default all)")
	flags.StringVar(&opts.expect, "expect", "", "fail unless the volume has this `FINGERPRINT`")
	flags.BoolVar(&opts.InUse, "in-use", false, "put up with files that change meanwhile")
	flags.DurationVar(&opts.patience, "patience", 2*time.Minute, "how long to dial a worker that does not answer")
	addTerminationLog(cmd, &terminationLog)
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("from"), cmd.MarkFlagRequired("to")))
	return cmd
}

func (o *sendOptions) run(ctx context.Context, log io.Writer) (report.Result, error) {
	if _, _, err := net.SplitHostPort(o.to); err != nil {
		return report.Result{}, failure.Permanentf("--to: %w", err)
	}
	dial, err := transfer.DialWithKey(o.to, os.Getenv(transfer.KeyVariable))
	if err != nil {
		return report.Result{}, failure.Permanent(err)
	}
	var noted time.Time
	s := &sender.Sender{Dial: dial, Item: o.item, Patience: o.patience, Lost: func(err error) {
		if time.Since(noted) > 10*time.Second {
			noted = time.Now()
			fmt.Fprintf(log, "volprime: no connection to the worker (%v); dialling again\n", err)
		}
	}}
	data, err := o.open(ctx)
	if failure.IsPermanent(err) {
		return report.Result{}, s.Report(ctx, err)
	} else if err != nil {
		return report.Result{}, err
	}
	defer data.Close()
	if err := s.Serve(ctx, data); errors.Is(err, sender.ErrUnreachable) {
		return report.Result{}, fmt.Errorf("%w; if the worker is running, a NetworkPolicy may be in the way: allow TCP from this pod to the worker at %s", err, o.to)
	} else if err != nil {
		return report.Result{}, err
	}
	return report.Result{Message: "the worker has all " + progress.Size(data.Offer.Size), Bytes: s.Sent(), Revisions: []string{data.Offer.Revision}}, nil
}

func (o *sendOptions) open(ctx context.Context) (*sender.Data, error) {
	if o.expect != "" {
		switch found, err := survey.Fingerprint(ctx, o.From, o.Length); {
		case errors.Is(err, survey.ErrShort):
			// Not permanent, since the controller can fill the volume anew.
			return nil, exitError{errors.New(err.Error()), report.ExitDiffers}
		case err != nil:
			return nil, err
		case found != o.expect:
			return nil, otherData(found, o.expect)
		}
		// Only a golden volume has a fingerprint.
		o.Immutable = true
	}
	return sender.OpenVolume(ctx, o.Volume)
}
