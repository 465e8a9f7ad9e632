// Command volprime is a Kubernetes volume populator: the controller, and the worker that it runs in pods.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/volprime/volprime/internal/version"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "volprime:", err)
		exit := exitError{status: 1}
		errors.As(err, &exit)
		os.Exit(exit.status)
	}
}

// exitError ends the program with a status other than 1.
type exitError struct {
	error
	status int
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "volprime",
		Short:         "Fill Kubernetes volumes before their claims are bound",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newControllerCommand(), newFillCommand(), newSendCommand(), newResolveCommand(), newSurveyCommand(), newPlaceCommand())

	// Left to itself cobra would take -v, which is the log level.
	root.PersistentFlags().Bool("version", false, "print the version")
	root.SetVersionTemplate("volprime {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, cmd := range root.Commands() {
		cmd.Version = root.Version
	}
	return root
}
