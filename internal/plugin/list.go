package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// stepDeleted is the last that a watch shows of a claim.
const stepDeleted state.Reason = "Deleted"

type lister struct {
	*session
	output                          output
	allNamespaces, watch, noHeaders bool
	selector                        string

	// printer is nil for the formats that list prints by itself.
	printer printers.ResourcePrinter
	table   table
}

func (s *session) listCommand() *cobra.Command {
	l := &lister{session: s}
	cmd := &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls", "get"},
		Short:             "List populations, with their step and progress",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return l.run(cmd.Context()) },
	}
	l.output = addOutput(cmd, "wide", "name")
	cmd.Flags().BoolVarP(&l.allNamespaces, "all-namespaces", "A", false, "list in every namespace")
	cmd.Flags().BoolVarP(&l.watch, "watch", "w", false, "then print each change")
	cmd.Flags().BoolVar(&l.noHeaders, "no-headers", false, "leave out the table's header")
	cmd.Flags().StringVarP(&l.selector, "selector", "l", "", "list only the claims with these `LABELS`")
	return cmd
}

func (l *lister) run(ctx context.Context) (err error) {
	if l.printer, err = l.output.printer(); err != nil {
		return err
	}
	selector, err := labels.Parse(l.selector)
	if err != nil {
		return fmt.Errorf("reading --selector: %w", err)
	}
	if err := l.connect(); err != nil {
		return err
	}
	namespace := l.namespace
	if l.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	claims, err := l.claims(ctx, namespace)
	if err != nil {
		return fmt.Errorf("listing claims%s: %w", where(namespace), err)
	}
	populations := l.populations(ctx, claims, selector)
	l.checkStale(ctx, namespace, populations)
	if len(populations) == 0 && l.printer == nil {
		paragraph(l.ErrOut, "", "", "No populations of "+string(l.prefix)+" found"+where(namespace)+".")
	}
	if l.printer != nil && !l.watch {
		return printValue(l.session, l.printer, listOf(populations))
	}
	l.table = table{out: l.Out, noHeaders: l.noHeaders}
	if err := l.show(populations...); err != nil || !l.watch {
		return err
	}
	return l.follow(ctx, namespace, selector, populations)
}

func (l *lister) checkStale(ctx context.Context, namespace string, populations []*population) {
	if slices.ContainsFunc(populations, func(p *population) bool { return p.Step == state.Filling }) {
		namespace = cmp.Or(l.temporariesNamespace, namespace)
		pods, err := listAll[*corev1.Pod](ctx, l.prefix.ClaimUID(), l.client.CoreV1().Pods(namespace).List)
		seen, byClaim := l.saw("pods"+where(namespace), err), map[types.UID][]*corev1.Pod{}
		for _, pod := range pods {
			uid := state.ClaimOfWorker(pod.Name)
			byClaim[uid] = append(byClaim[uid], pod)
		}
		for _, p := range populations {
			l.checkWorker(p, byClaim[p.claim.UID], seen)
		}
	}
	if l.checkController(ctx, populations...) {
		paragraph(l.ErrOut, "", "  ", noController)
	}
}

// follow prints each change of what is shown of a claim, until ctx ends.
func (l *lister) follow(ctx context.Context, namespace string, selector labels.Selector, listed []*population) error {
	shown := map[types.UID]*population{}
	for _, p := range listed {
		shown[p.claim.UID] = p
	}
	l.sayUnseen()
	for event := range l.watchClaims(ctx, namespace, "") {
		claim, ok := event.Object.(*corev1.PersistentVolumeClaim)
		if !ok {
			continue
		}
		last := shown[claim.UID]
		var changed []*population
		switch {
		case event.Type == watch.Deleted && last != nil:
			last.Step, last.Message, last.Progress, last.Stale = stepDeleted, "", nil, false
			changed = append(changed, last)
			delete(shown, claim.UID)
		case event.Type != watch.Deleted && (last == nil || newer(claim, last.claim)):
			for _, p := range l.populations(ctx, []*corev1.PersistentVolumeClaim{claim}, selector) {
				if last != nil {
					// A finished claim keeps no count, and an attempt whose pod is refused is taken back.
					p.Attempts = max(p.Attempts, last.Attempts)
				}
				if shown[claim.UID] = p; last == nil || l.gist(p) != l.gist(last) {
					changed = append(changed, p)
				}
			}
		}
		if err := l.show(changed...); err != nil {
			return err
		}
		l.sayUnseen()
	}
	return ctx.Err()
}

// newer is needed because a watch begins with the claims that exist, as a server's cache has them.
func newer(claim, than *corev1.PersistentVolumeClaim) bool {
	order, err := resourceversion.CompareResourceVersion(claim.ResourceVersion, than.ResourceVersion)
	return err != nil || order > 0
}

// gist changes when a watch has something new to show.
func (l *lister) gist(p *population) string {
	switch {
	case l.printer != nil:
		return fmt.Sprint(p.Step, p.Attempts, p.Message, p.Stale)
	case l.output.format() == "name":
		return string(p.Step)
	default:
		return fmt.Sprint(slices.DeleteFunc(l.row(p), func(c cell) bool { return c.heading == "AGE" }))
	}
}

func (l *lister) populations(ctx context.Context, claims []*corev1.PersistentVolumeClaim, selector labels.Selector) (populations []*population) {
	claims = slices.DeleteFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return !l.touched(claim) && !lifecycle.NamesCustomSource(claim) || !selector.Matches(labels.Set(claim.Labels))
	})
	r := l.newReader()
	if len(claims) > manyClaims {
		_, _ = r.listVolumes(ctx) // Without the right to list, each is read by itself.
	}
	for _, claim := range claims {
		p := r.population(ctx, claim)
		if p.ours {
			populations = append(populations, p)
		}
		if p.Step == stepBound || p.Source != nil && p.Source.SinceFill == sourceUnknown {
			l.saw("volumes, which record what they were filled from", r.volumeErr)
		}
	}
	return populations
}

func (l *lister) show(populations ...*population) error {
	var rows [][]cell
	for _, p := range populations {
		switch {
		case l.printer != nil:
			if err := printValue(l.session, l.printer, p); err != nil {
				return err
			}
		case l.output.format() == "name":
			fmt.Fprintln(l.Out, "persistentvolumeclaim/"+p.claim.Name)
		default:
			rows = append(rows, l.row(p))
		}
	}
	l.table.print(rows...)
	return nil
}

// watchRoom is the width that a watch keeps free in the columns that change.
var watchRoom = map[string]int{"STEP": len(state.ProvisioningFailed), "PROGRESS": len("100% of 100.0 GiB"), "SOURCE": len(roleTemporary), "AGE": len("10m10s")}

func (l *lister) row(p *population) (row []cell) {
	add := func(heading, text string) {
		c := cell{heading: heading, text: cmp.Or(text, "-")}
		if l.watch {
			c.room = watchRoom[heading]
		}
		row = append(row, c)
	}
	progress, from := ptr.Deref(p.Progress, state.Progress{}), ptr.Deref(p.Source, source{})
	done, attempts := amount(progress), ""
	if p.Stale && p.Step == state.Filling {
		done = join(" ", done, "(stale)")
	}
	if p.Attempts > 0 {
		attempts = strconv.Itoa(p.Attempts)
	}
	if l.allNamespaces {
		add("NAMESPACE", p.claim.Namespace)
	}
	add("NAME", p.claim.Name)
	add("STEP", string(p.Step))
	add("PROGRESS", done)
	add("ATTEMPTS", attempts)
	add("SOURCE", cmp.Or(string(p.Role), from.SinceFill.word()))
	add("REVISION", shortRevision(p.Revision))
	add("AGE", age(p.claim.CreationTimestamp.Time))
	if l.output.format() == "wide" {
		add("RATE", progress.Rate)
		add("LEFT", progress.Left)
		add("FROM", join("/", from.Kind, from.Name))
		add("SIZE", p.Size)
		add("CLASS", p.StorageClass)
		add("VOLUME", p.Volume)
		add("MESSAGE", p.Message)
	}
	return row
}
