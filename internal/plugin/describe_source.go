package plugin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// shownClaims is how many of a source's claims describe shows without --full.
const shownClaims = 20

// sourceDescription is all that describe says of a source. Its JSON is what -o prints.
type sourceDescription struct {
	metav1.TypeMeta `json:",inline"`
	Source          source                      `json:"source"`
	Status          v1alpha1.VolumeSourceStatus `json:"status"`
	Tree            node                        `json:"tree"`
	Next            []advice                    `json:"next,omitempty"`
	Unseen          []string                    `json:"unseen,omitempty"`

	stored *storedSource
}

func (s *session) describeSource(ctx context.Context, of *storedSource, full bool) *sourceDescription {
	d := &sourceDescription{TypeMeta: outputKind("SourceDescription"), Source: of.ref(), Status: of.Status, stored: of}
	d.Tree = node{Kind: of.Kind, Name: of.Name, Namespace: of.Namespace, Status: count(len(of.Spec.Items), "item") + ", " + age(of.CreationTimestamp.Time) + " old"}
	if of.DeletionTimestamp != nil {
		d.Tree.Status = "Terminating, " + d.Tree.Status
	}
	for _, filling := range of.Status.Filling {
		d.Tree.Children = append(d.Tree.Children, goldenNode(filling.GoldenVolume, join(": ", "being filled", filling.Message)))
	}
	for _, revision := range of.Status.Revisions {
		d.Tree.Children = append(d.Tree.Children, revisionNode(revision))
	}
	d.Tree.Children = append(d.Tree.Children, s.claimNodes(ctx, of, full)...)
	d.Next = s.sourceSteps(ctx, of)
	d.Unseen = s.unseen
	return d
}

func goldenNode(golden v1alpha1.GoldenVolume, status string) node {
	return node{
		Kind: "Golden claim", Name: plain(golden.ClaimName),
		Status: plain(join(", ", golden.Capacity.String(), string(golden.VolumeMode), prefixed("class ", golden.StorageClassName), status)),
	}
}

func revisionNode(revision v1alpha1.Revision) node {
	standing := "kept"
	switch {
	case revision.Retired != "":
		standing = "being removed (" + revision.Retired + ")"
	case revision.Current:
		standing = "current"
	}
	n := node{
		Kind: "Revision", Name: cmp.Or(revisionText(revision.Revision), plain(revision.Revision)),
		Status:   plain(join(", ", standing, "filled "+age(revision.FillTime.Time)+" ago", "last asked for "+age(revision.UseTime.Time)+" ago")),
		Children: []node{goldenNode(revision.GoldenVolume, "")},
	}
	if snapshot := revision.Snapshot; snapshot != nil {
		status := cmp.Or(plain(snapshot.Failure), "being made")
		if snapshot.Failure == "" && snapshot.RestoreSize != nil {
			status = "ready"
		}
		n.Children = append(n.Children, node{Kind: "Snapshot", Name: plain(revision.ClaimName), Status: status})
	}
	return n
}

// claimNodes lists the users' claims that name a source, as far as they can be seen.
func (s *session) claimNodes(ctx context.Context, of *storedSource, full bool) (nodes []node) {
	claims, err := s.claims(ctx, of.Namespace)
	if apierrors.IsForbidden(err) && of.Namespace == metav1.NamespaceAll {
		claims, err = s.claims(ctx, s.namespace)
	}
	s.saw("claims", err)
	claims = slices.DeleteFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return !lifecycle.NamesCustomSource(claim) || *sourceOf(claim) != of.ref() || s.roleOf(claim) != ""
	})
	r := s.newReader()
	for i, claim := range claims {
		if i == shownClaims && !full {
			return append(nodes, node{Kind: "Claims", Name: "that --full lists", Status: fmt.Sprint(len(claims)-i, " more")})
		}
		p := r.population(ctx, claim)
		n := node{Kind: "Claim", Name: claim.Name, Status: join(", ", string(p.Step), prefixed("revision ", shortRevision(p.Revision)))}
		if claim.Namespace != of.Namespace {
			n.Namespace = claim.Namespace
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// sourceSteps says what a person can do about a source.
func (s *session) sourceSteps(ctx context.Context, of *storedSource) []advice {
	ref, ready := of.ref(), of.ready()
	plugin := func(message, verb string) advice {
		return advice{message, s.kubectl(ref.Namespace, "volprime", verb, ref.argument())}
	}
	switch {
	case ready == nil && (of.Spec.Cache != nil || of.Spec.Refresh != nil):
		return []advice{{"If this lasts, see whether the controller is up:", s.kubectl("", "volprime", "doctor")}}
	case ready == nil && !of.Spec.Uploads():
		return []advice{plugin("To learn its size, and whether its credentials work:", "inspect")}
	case ready == nil || !inTrouble(ready):
		return nil
	}
	return append(s.mendSource(ctx, of), plugin("Once the cause is mended, whoever may edit the source can run:", "refresh"))
}

func (s *session) mendSource(ctx context.Context, of *storedSource) (steps []advice) {
	ref, home := of.ref(), of.Namespace
	if ref.inCatalog() {
		if !s.mayEdit(ctx, ref) {
			return []advice{{Message: askTheOwner(ref)}}
		}
		home = s.catalogNamespace(ctx)
	}
	for _, filling := range of.Status.Filling {
		steps = append(steps, advice{"See what holds the golden claim:", s.kubectl(home, "volprime", "describe", filling.ClaimName)})
	}
	return append(steps, advice{"If the source is wrong, mend it:", s.kubectl(ref.Namespace, "edit", ref.argument())})
}

func inTrouble(ready *metav1.Condition) bool {
	return ready.Reason == v1alpha1.ReasonFailing || ready.Reason == v1alpha1.ReasonRefreshFailed
}

func (d *sourceDescription) print(out io.Writer) {
	of := d.stored
	line := func(heading, text string) {
		if text != "" {
			paragraph(out, heading+": ", "  ", text)
		}
	}
	if ready := of.ready(); ready != nil {
		line("Ready", fmt.Sprintf("%s, %s", ready.Status, join(": ", ready.Reason, ready.Message)))
	} else if of.Spec.Cache != nil || of.Spec.Refresh != nil {
		line("Ready", "the controller has said nothing of this spec yet")
	}
	if of.Spec.Cache == nil {
		line("Cache", "none, so each claim downloads for itself")
	}
	if d.Source.inCatalog() {
		line("Namespaces", selectorText(of))
	}
	line("Revision", revisionText(of.Status.Revision))
	if m := recorded(of); m != nil {
		line("Size", join("; ", sizeText(m.Size), "ask for "+m.SuggestedSize.String()))
	}
	line("Last refresh", checkText(of.Status.LastRefresh))
	if next := of.Status.NextRefresh; next != nil {
		line("Next refresh", moment(next.Time))
	}
	line("Last inspection", checkText(of.Status.LastInspection))
	fmt.Fprintln(out)
	d.Tree.print(out, "", "")
	printAdvice(out, "What would help:", d.Next)
}

func checkText(check *v1alpha1.Check) string {
	switch {
	case check == nil:
		return ""
	case check.EndTime == nil:
		return "running for " + age(check.StartTime.Time)
	case check.Failure != "":
		return "failed " + age(check.EndTime.Time) + " ago: " + check.Failure
	default:
		return "succeeded " + age(check.EndTime.Time) + " ago"
	}
}

// cacheSteps is nextSteps for the steps that concern a source's cache and size.
func (r *reader) cacheSteps(ctx context.Context, p *population) []advice {
	claim, ref := p.claim, *p.Source
	describe := func(message string) advice {
		return advice{message, r.kubectl(cmp.Or(ref.Namespace, claim.Namespace), "volprime", "describe", ref.argument())}
	}
	switch stored := r.ours(ctx, p.Source); {
	case p.Step == state.RevisionNotFound:
		return []advice{
			describe("See which revisions are kept:"),
			{"Or take the current one:", r.kubectl(claim.Namespace, "annotate", "pvc", claim.Name, v1alpha1.RevisionAnnotation+"-")},
		}
	case p.Step == state.CacheFailing && stored != nil && stored.ready() != nil && inTrouble(stored.ready()):
		return append(r.mendSource(ctx, stored), advice{"Once the cause is mended:", r.kubectl(claim.Namespace, "volprime", "retry", claim.Name)})
	default:
		return []advice{describe("See how the cache stands:")}
	}
}
