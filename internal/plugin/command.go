// Package plugin is the commands of `kubectl volprime`. They work from what a populator leaves in the cluster, with
// the user's own rights, and never talk to the populator.
package plugin

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/api/v1alpha1"
)

// completer is the name under which kubectl asks a plugin for completions.
const completer = "kubectl_complete-volprime"

// exitTimeout is the exit status of a wait that timed out. Every other failure has 1.
const exitTimeout = 2

var errTimeout = errors.New("timed out")

// Main runs a command line, whose first word is the program, and returns the exit status.
func Main(version string, args []string, streams genericiooptions.IOStreams) int {
	s := &session{IOStreams: streams, version: version, config: genericclioptions.NewConfigFlags(true)}
	root := s.rootCommand()
	if root.SetArgs(args[1:]); strings.TrimSuffix(filepath.Base(args[0]), ".exe") == completer {
		root.SetArgs(slices.Concat([]string{cobra.ShellCompRequestCmd}, args[1:]))
	}
	err := root.ExecuteContext(context.Background())
	s.sayUnseen()
	if err == nil {
		return 0
	}
	for line := range strings.Lines("error: " + err.Error()) {
		paragraph(s.ErrOut, "", "  ", strings.TrimSpace(line))
	}
	if errors.Is(err, errTimeout) {
		return exitTimeout
	}
	return 1
}

func (s *session) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-volprime",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl volprime"},
		Short:         "Show and steer the filling of volumes",
		Version:       s.version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if problems := validation.IsDNS1123Subdomain(string(s.prefix)); len(problems) > 0 {
				return fmt.Errorf("--prefix must be a populator's domain, such as %s, but is %q", v1alpha1.GroupName, s.prefix)
			}
			return nil
		},
	}
	root.SetOut(s.Out)
	root.SetErr(s.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	s.config.AddFlags(flags)
	flags.StringVar((*string)(&s.prefix), "prefix", v1alpha1.GroupName, "the populator's `DOMAIN`")
	flags.StringVar(&s.temporariesNamespace, "temporaries-namespace", "", "fixed `NAMESPACE` of the populator's temporaries")
	// Left to itself cobra would take -v, which is kubectl's log level.
	root.Flags().Bool("version", false, "print the version")
	// Unless cobra knows of --help by now, it takes the word after it for its value.
	root.InitDefaultHelpFlag()
	addVerbosity(flags)
	root.AddCommand(s.listCommand(), s.describeCommand(), s.waitCommand(), s.logsCommand(), s.createCommand(), s.retryCommand(), s.doctorCommand())
	root.AddCommand(s.inspectCommand(), s.refreshCommand(), s.uploadCommand())

	// As in kubectl, the flags that every command has are listed apart.
	root.AddCommand(&cobra.Command{
		Use: "options", Short: "List the flags that every command takes", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprint(s.Out, flags.FlagUsagesWrapped(helpWidth)) },
	})
	root.SetUsageFunc(usage)
	complete(root, "namespace", s.completeNamespaces)
	complete(root, "temporaries-namespace", s.completeNamespaces)
	complete(root, "context", s.completeContexts)
	return root
}

// oneClaim is the Args of a command that takes a claim.
func oneClaim(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the name of one claim, but got %d; see `%s --help`", cmd.Name(), len(args), cmd.CommandPath())
	}
	return nil
}

func addVerbosity(flags *pflag.FlagSet) {
	var logging flag.FlagSet
	klog.InitFlags(&logging)
	flags.AddGoFlag(logging.Lookup("v"))
}

const helpWidth = 80

func usage(cmd *cobra.Command) error {
	out := cmd.OutOrStderr()
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(out, "Usage:\n  %s COMMAND\n\nCommands:\n", cmd.CommandPath())
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(out, "  %-11s %s\n", sub.Name(), sub.Short)
			}
		}
	} else {
		fmt.Fprintf(out, "Usage:\n  %s\n", cmd.UseLine())
	}
	if cmd.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", cmd.Example)
	}
	fmt.Fprintf(out, "\nFlags:\n%s\nEvery command takes --prefix and kubectl's flags: see `kubectl volprime options`\n",
		cmd.LocalNonPersistentFlags().FlagUsagesWrapped(helpWidth))
	return nil
}
