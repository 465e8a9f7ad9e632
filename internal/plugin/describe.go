package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/state"
)

// shownEvents is how many of a claim's latest Events describe shows.
const shownEvents = 8

// description is all that describe says. Its JSON is what -o prints.
type description struct {
	population
	Tree      node       `json:"tree"`
	Blockers  []advice   `json:"blockers,omitempty"`
	Next      []advice   `json:"next,omitempty"`
	Deadlines []deadline `json:"deadlines,omitempty"`
	Events    []event    `json:"events,omitempty"`
	Unseen    []string   `json:"unseen,omitempty"`
}

type deadline struct {
	What string      `json:"what"`
	At   metav1.Time `json:"at"`
}

type event struct {
	Time    metav1.Time `json:"time"`
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
}

// inspection is a population with the objects around it.
type inspection struct {
	*reader
	*population
	temporaries
	full bool
}

func (s *session) describeCommand() *cobra.Command {
	var full bool
	cmd := &cobra.Command{
		Use: "describe CLAIM|SOURCE", Short: "Show a claim or a source, what blocks it, and what would help",
		Example: "  kubectl volprime describe data\n  kubectl volprime describe vsrc/model\n  kubectl volprime describe cvsrc/shop",
		Args:    oneClaim,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if namesSource(typed) {
				return s.completeSources(cmd, args, typed)
			}
			return s.completeClaims(cmd, args, typed)
		},
	}
	output := addOutput(cmd, "wide")
	cmd.Flags().BoolVar(&full, "full", false, "add every hook's result, every deadline, Events, or all of a source's claims")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		printer, err := output.printer()
		if err != nil {
			return err
		}
		ctx, full := cmd.Context(), full || printer != nil || output.format() == "wide"
		claim, stored, err := s.openEither(ctx, args[0])
		switch {
		case err != nil:
			return err
		case stored != nil && printer != nil:
			return printValue(s, printer, s.describeSource(ctx, stored, full))
		case stored != nil:
			s.describeSource(ctx, stored, full).print(s.Out)
		case printer != nil:
			return printValue(s, printer, s.describe(ctx, claim, full))
		default:
			s.describe(ctx, claim, full).print(s.Out)
		}
		return nil
	}
	return cmd
}

// openEither returns a claim or a source. A bare name is a source's only if no claim has it.
func (s *session) openEither(ctx context.Context, argument string) (*corev1.PersistentVolumeClaim, *storedSource, error) {
	if namesSource(argument) {
		stored, err := s.openSource(ctx, argument)
		return nil, stored, err
	}
	claim, err := s.openClaim(ctx, argument)
	if errors.Is(err, errNoClaim) {
		if stored, err := s.openSource(ctx, argument); err == nil {
			return nil, stored, nil
		}
	}
	return claim, nil, err
}

func (s *session) describe(ctx context.Context, claim *corev1.PersistentVolumeClaim, full bool) *description {
	r := s.newReader()
	p := r.population(ctx, claim)
	i := &inspection{reader: r, population: p, temporaries: s.temporariesOf(ctx, p), full: full}
	s.checkWorker(p, i.pods, i.seenPods)
	down := s.checkController(ctx, p)
	d := &description{population: *p, Tree: i.tree(ctx), Blockers: i.blockers(ctx)}
	switch {
	case down:
		d.Blockers = slices.Insert(d.Blockers, 0, advice{noController + " See why:", s.kubectl(claim.Namespace, "volprime", "doctor")})
	case len(d.Blockers) == 0 || p.Step != state.CleanupBlocked:
		d.Next = r.nextSteps(ctx, p, i.temporaries)
	}
	if full {
		d.Deadlines = i.deadlines()
	}
	// Without a condition, Events are all that the populator says.
	if full || p.inferred {
		d.Events = i.events(ctx)
	}
	s.saw("volumes", r.volumeErr)
	d.Unseen = s.unseen
	return d
}

func (i *inspection) deadlines() (deadlines []deadline) {
	work := i.state.Work
	deadlines = []deadline{
		{"the wait for a volume that may be on its way ends", metav1.NewTime(work.ProvisionBy)},
		{"the wait for the claim to bind ends", metav1.NewTime(work.BindBy)},
		{"the wait for the volume's deletion ends", metav1.NewTime(work.ReclaimBy)},
	}
	if work.Attempt != nil {
		deadlines = append(deadlines, deadline{"the attempt times out", metav1.NewTime(work.Attempt.Deadline)})
	} else if !i.state.GaveUp && work.Filled == nil && i.claim.DeletionTimestamp == nil {
		deadlines = append(deadlines, deadline{"the next attempt is due", metav1.NewTime(i.state.RetryAt)})
	}
	for _, hook := range work.Hooks {
		if record := work.Progress.Hooks[i.jobName(hook)]; record.Result == "" {
			deadlines = append(deadlines, deadline{"hook " + hookName(hook) + " times out", metav1.NewTime(record.Deadline)})
		}
	}
	for uid, stop := range work.Progress.Stops {
		deadlines = append(deadlines, deadline{"the abort policy of object " + plain(string(uid)) + " times out", metav1.NewTime(stop.Deadline)})
	}
	for _, pod := range i.pods {
		if pod.DeletionTimestamp != nil {
			deadlines = append(deadlines, deadline{"the grace period of pod " + pod.Name + " ends", *pod.DeletionTimestamp})
		}
	}
	deadlines = append(deadlines, deadline{"the claim is reclaimed from its StatefulSet", metav1.NewTime(reclaimAt(i.claim))})
	deadlines = slices.DeleteFunc(deadlines, func(d deadline) bool { return d.At.IsZero() })
	slices.SortStableFunc(deadlines, func(a, b deadline) int { return a.At.Compare(b.At.Time) })
	return deadlines
}

func (i *inspection) events(ctx context.Context) (events []event) {
	list, err := i.client.CoreV1().Events(i.claim.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(i.claim.UID)})
	if !i.saw("Events", err) {
		return nil
	}
	for _, e := range list.Items {
		// Kubernetes repeats these for as long as any claim waits.
		if e.Reason == "ExternalProvisioning" || e.Reason == "Provisioning" {
			continue
		}
		if e.LastTimestamp.IsZero() {
			e.LastTimestamp = e.CreationTimestamp
		}
		events = append(events, event{Time: e.LastTimestamp, Reason: plain(e.Reason), Message: plain(e.Message)})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time.Time) })
	return events[max(0, len(events)-shownEvents):]
}

func (d *description) print(out io.Writer) {
	p := d.population
	step := string(p.Step)
	if p.Stale {
		step += " (stale)"
	}
	if p.Since != nil {
		step += ", for " + age(p.Since.Time)
	}
	if p.Attempts > 0 {
		step += fmt.Sprintf(", attempt %d", p.Attempts)
	}
	paragraph(out, "Step: ", "  ", step)
	if p.Message != "" {
		paragraph(out, "  ", "  ", p.Message)
	}
	fmt.Fprintln(out)
	d.Tree.print(out, "", "")
	if len(d.Deadlines) > 0 {
		fmt.Fprintln(out, "\nDeadlines:")
	}
	for _, deadline := range d.Deadlines {
		paragraph(out, "  ", "    ", moment(deadline.At.Time)+": "+deadline.What)
	}
	if len(d.Events) > 0 {
		fmt.Fprintln(out, "\nEvents:")
	}
	for _, event := range d.Events {
		paragraph(out, "  ", "    ", age(event.Time.Time)+" ago, "+event.Reason+": "+event.Message)
	}
	printAdvice(out, "Blocked by:", d.Blockers)
	printAdvice(out, "What would help:", d.Next)
}

func printAdvice(out io.Writer, heading string, list []advice) {
	if len(list) > 0 {
		fmt.Fprintln(out, "\n"+heading)
	}
	for _, a := range list {
		a.print(out, "  ", "  ")
	}
}
