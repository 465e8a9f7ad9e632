package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// timeout is the flag --timeout.
type timeout struct{ time.Duration }

func addTimeout(cmd *cobra.Command) *timeout {
	t := &timeout{}
	cmd.Flags().DurationVar(&t.Duration, "timeout", 0, "longest wait, such as 30m; 0 is no limit")
	return t
}

// run calls work with a context that ends at the timeout. Whatever error that causes is an errTimeout.
func (t *timeout) run(ctx context.Context, work func(context.Context) error) error {
	if t.Duration < 0 {
		return fmt.Errorf("--timeout must not be negative, but is %s", t.Duration)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if t.Duration > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, t.Duration, fmt.Errorf("%w after %s", errTimeout, t.Duration))
		defer cancel()
	}
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}
