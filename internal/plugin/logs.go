package plugin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/state"
)

type logReader struct {
	*session
	hook    string
	tail    int64
	options corev1.PodLogOptions
}

func (s *session) logsCommand() *cobra.Command {
	l := &logReader{session: s}
	cmd := &cobra.Command{
		Use:   "logs CLAIM",
		Short: "Print the log of a claim's worker, or of a hook",
		Long: `Print the log of a claim's worker, or of the hook that is running or has failed.
The pods, and so their logs, go when the claim is finished.`,
		Args: oneClaim, ValidArgsFunction: s.completeClaims,
		RunE: func(cmd *cobra.Command, args []string) error { return l.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&l.options.Follow, "follow", "f", false, "wait for the pod to start, and print until it ends")
	flags.StringVar(&l.hook, "hook", "", "the hook with this `NAME`, or EVENT/NAME")
	flags.StringVarP(&l.options.Container, "container", "c", "", "the container with this `NAME`, and not the first")
	flags.Int64Var(&l.tail, "tail", -1, "only the last `N` lines")
	flags.BoolVar(&l.options.Timestamps, "timestamps", false, "begin each line with its time")
	return cmd
}

func (l *logReader) run(ctx context.Context, name string) error {
	claim, err := l.openClaim(ctx, name)
	if err != nil {
		return err
	}
	for told := false; ; told = true {
		p := l.newReader().population(ctx, claim)
		found := l.temporariesOf(ctx, p)
		if found.hidden {
			return fmt.Errorf("the pods of claim %s run in the catalog namespace, whose logs you may not read; it is at %s", claim.Name, join(": ", string(p.Step), p.Message))
		}
		pod := l.choose(p, found)
		if pod != nil {
			if container, started := containerToRead(pod, l.options.Container); started {
				return l.print(ctx, pod, container)
			}
		}
		why, mayCome := l.whyNone(p, pod)
		if !l.options.Follow || !mayCome || pod == nil && len(l.unseen) > 0 {
			return errors.New(why)
		}
		if !told {
			paragraph(l.ErrOut, "", "  ", "Waiting, as "+why)
		}
		time.Sleep(tick)
		if claim, err = l.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("reading the claim again: %w", err)
		}
	}
}

func (l *logReader) named(hook string) bool {
	_, name, _ := strings.Cut(hook, "/")
	return l.hook == hook || l.hook == name
}

func (l *logReader) choose(p *population, t temporaries) *corev1.Pod {
	hookOf := func(pod *corev1.Pod) string { return pod.Annotations[l.prefix.Hook()] }
	if l.hook != "" {
		return t.newest(func(pod *corev1.Pod) bool { return hookOf(pod) != "" && l.named(hookOf(pod)) })
	}
	if p.Step == state.RunningHook || p.Step == state.HookFailed {
		return t.newest(func(pod *corev1.Pod) bool { return hookOf(pod) != "" && pod.Status.Phase != corev1.PodSucceeded })
	}
	return t.newest(isWorker)
}

// containerToRead returns the container that was asked for, or else an init container that failed, or else the first.
// Whether that has started shows in its own state: the pod of one that ends at once is still Pending for a while.
func containerToRead(pod *corev1.Pod, asked string) (name string, started bool) {
	name = cmp.Or(asked, pod.Spec.Containers[0].Name)
	if !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Name == name }) {
		return name, true // The API server says best that there is none.
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	if slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool {
		return c.Name == name && (c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil)
	}) {
		return name, true
	}
	for _, c := range pod.Status.InitContainerStatuses {
		if asked == "" && c.State.Terminated != nil && c.State.Terminated.ExitCode != 0 {
			return c.Name, true
		}
	}
	return name, false
}

// whyNone explains why there is no log, and reports whether there may yet be one.
func (l *logReader) whyNone(p *population, pod *corev1.Pod) (why string, mayCome bool) {
	var hooks []string
	for _, hook := range p.state.Work.Hooks {
		hooks = append(hooks, hookName(hook))
	}
	name, step := p.claim.Name, join(": ", string(p.Step), p.Message)
	switch {
	case pod != nil && ended(pod):
		return join(": ", "pod "+pod.Name+" ended before its container started, so it has no log", pod.Status.Reason, pod.Status.Message), !p.state.GaveUp
	case pod != nil:
		return join(": ", "pod "+pod.Name+" has not started", podTrouble(pod)), true
	case !p.ours:
		return fmt.Sprintf("claim %s is no population of %s", name, l.prefix), false
	case p.claim.Spec.VolumeName != "" && !l.held(p.claim):
		return fmt.Sprintf("claim %s is finished, and its pods and their logs are gone", name), false
	case l.hook != "" && p.state.Work.Content != "" && !slices.ContainsFunc(hooks, l.named):
		return fmt.Sprintf("claim %s has no hook %q; it has %v", name, l.hook, hooks), false
	case (p.Step == state.WaitingForCache || p.Step == state.CacheFailing) && p.Source != nil:
		return fmt.Sprintf("claim %s has no pod while it waits for a golden claim, which has the log, and which `%s` names; it is at %s",
			name, l.kubectl(p.Source.Namespace, "volprime", "describe", p.Source.argument()), step), p.Step == state.WaitingForCache
	default:
		return fmt.Sprintf("claim %s has no such pod now; it is at %s", name, step), !p.state.GaveUp
	}
}

func (l *logReader) print(ctx context.Context, pod *corev1.Pod, container string) error {
	l.options.Container = container
	if l.tail >= 0 {
		l.options.TailLines = &l.tail
	}
	log, err := l.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &l.options).Stream(ctx)
	if err == nil {
		defer log.Close()
		if columns(l.Out) > 0 {
			err = copyAsText(l.Out, log)
		} else {
			_, err = io.Copy(l.Out, log)
		}
	}
	if err != nil {
		return fmt.Errorf("reading the log of pod %s: %w", pod.Name, err)
	}
	return nil
}

// copyAsText keeps lines and tabs, and escapes all else that a terminal would act on.
func copyAsText(out io.Writer, in io.Reader) error {
	from, to := bufio.NewReader(in), bufio.NewWriter(out)
	for previous := rune(0); ; {
		c, _, err := from.ReadRune()
		if errors.Is(err, io.EOF) {
			return to.Flush()
		} else if err != nil {
			return errors.Join(err, to.Flush())
		}
		switch {
		case c == '\n' && previous == '\r':
		case c == '\n' || c == '\r':
			fmt.Fprintln(to)
		case c == '\t':
			fmt.Fprint(to, "\t")
		default:
			fmt.Fprint(to, plain(string(c)))
		}
		if previous = c; from.Buffered() == 0 {
			if err := to.Flush(); err != nil {
				return err
			}
		}
	}
}
