package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/report"
)

func addTerminationLog(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "termination-log", "", "`FILE` to write the result or the failure to")
}

// runToResult runs the work of a pod. It prints the result's message, writes the termination log, and returns an error
// with the exit status.
func runToResult(cmd *cobra.Command, terminationLog string, work func(context.Context) (report.Result, error)) error {
	result, err := untilSignal(cmd.Context(), work)
	if err != nil {
		result.Message = err.Error()
	}
	message := result.Encode()
	if err != nil && result.Size == (report.Size{}) {
		message = report.EncodeFailure(result.Message)
	}
	// The exit status alone says whether the work is done.
	if terminationLog != "" {
		if err := os.WriteFile(terminationLog, message, 0o644); err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "volprime: writing --termination-log:", err)
		}
	}
	if failure.IsPermanent(err) && !errors.As(err, new(exitError)) {
		return exitError{err, report.ExitPermanent}
	} else if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), result.Message)
	}
	return err
}

// stopGrace is how long a fill that is told to stop may take to save its progress.
const stopGrace = 1200 * time.Millisecond

// untilSignal runs work. After SIGTERM or SIGINT it returns a failure within stopGrace, whatever becomes of work.
func untilSignal(ctx context.Context, work func(context.Context) (report.Result, error)) (report.Result, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var result report.Result
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case received := <-signals:
		cancel()
		select {
		case <-done:
		case <-signals:
		case <-time.After(stopGrace):
		}
		stopped := fmt.Errorf("stopped by a signal (%s) before the work was complete", received)
		return report.Result{}, exitError{stopped, 128 + int(received.(syscall.Signal))}
	}
}
