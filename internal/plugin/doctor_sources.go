package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
)

// namedClaims is how many claims of one revision a finding names.
const namedClaims = 3

func (d *doctor) aboutSource(status verdict, ref source, message string) finding {
	f := say(status, message)
	f.Object, f.Namespace = strings.ToLower(ref.Kind)+"/"+ref.Name, ref.Namespace
	if ref.builtIn() {
		f.Command = d.kubectl(ref.Namespace, "volprime", "describe", ref.argument())
	}
	return f
}

// sources looks at those of the namespace, and at the entries of the catalog that its claims name.
func (d *doctor) sources(ctx context.Context) (findings []finding) {
	local, localErr := d.listSources(ctx, v1alpha1.Kind, d.scope)
	entries, entriesErr := d.listSources(ctx, v1alpha1.ClusterKind, "")
	if !d.saw("VolumeSources"+where(d.scope), localErr) || !d.saw("ClusterVolumeSources", entriesErr) {
		findings = append(findings, say(verdictUnknown, "not every source could be read"))
	}
	named := map[source]bool{}
	for _, p := range d.populations {
		if p.Source != nil {
			named[*sourceOf(p.claim)] = true
		}
	}
	for _, stored := range slices.Concat(local, entries) {
		ref, ready := stored.ref(), stored.ready()
		switch deleted := stored.DeletionTimestamp; {
		case ref.inCatalog() && d.scope != "" && !named[ref]:
		case deleted != nil && time.Since(deleted.Time) > slowCleanup:
			findings = append(findings, d.aboutSource(verdictWarning, ref, "it was deleted "+age(deleted.Time)+" ago, and is still there"))
		case ready == nil || !inTrouble(ready):
		case ready.Reason == v1alpha1.ReasonFailing && stored.Spec.Cache != nil:
			findings = append(findings, d.aboutSource(verdictProblem, ref, join(": ", ready.Reason, ready.Message)))
		default:
			findings = append(findings, d.aboutSource(verdictWarning, ref, join(": ", ready.Reason, ready.Message)))
		}
	}
	return findings
}

// revisions finds the sources whose claims do not all hold the same data.
func (d *doctor) revisions(context.Context) (findings []finding) {
	var sources []source
	claims := map[source]map[string][]string{}
	for _, p := range d.populations {
		revision := shortRevision(p.Revision)
		if revision == "" || p.Role != "" || p.Source == nil || p.claim.DeletionTimestamp != nil {
			continue
		}
		ref, name := *sourceOf(p.claim), p.claim.Name
		if p.claim.Namespace != ref.Namespace {
			name = p.claim.Namespace + "/" + name
		}
		if claims[ref] == nil {
			sources, claims[ref] = append(sources, ref), map[string][]string{}
		}
		claims[ref][revision] = append(claims[ref][revision], name)
	}
	for _, ref := range sources {
		var groups []string
		for _, revision := range slices.Sorted(maps.Keys(claims[ref])) {
			names := claims[ref][revision]
			group := revision + " in " + strings.Join(names[:min(len(names), namedClaims)], ", ")
			if more := len(names) - namedClaims; more > 0 {
				group += fmt.Sprintf(" and %d more", more)
			}
			groups = append(groups, group)
		}
		if len(groups) > 1 {
			findings = append(findings, d.aboutSource(verdictWarning, ref, "its claims hold different revisions: "+strings.Join(groups, "; ")+
				". A bound claim is never filled again, so delete the old ones and create them again"))
		}
	}
	return findings
}
