package sourcecache

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zones, which a schedule may name.

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// This file holds the two ways in which the origin is asked: an inspection and a refresh.

const (
	// refreshRetry is the longest that a refresh which failed waits for the next.
	refreshRetry = 15 * time.Minute
	// firstRetry is the same while a golden volume waits to be given a size.
	firstRetry = 30 * time.Second
	maxRequest = 256
)

type refreshResult string

const (
	unchanged refreshResult = "unchanged"
	changed   refreshResult = "changed"
	failed    refreshResult = "failed"
)

// inspect measures the origin when that is asked for. The size of another claim cannot be told in any other way.
func (p *plan) inspect() {
	request, last := p.request(v1alpha1.InspectAnnotation), p.status.LastInspection
	if p.asked(request, last) || p.outdated(last) || p.copiesClaims() && p.needsSize(last) {
		p.status.LastInspection = p.newCheck(request)
	}
	if check := p.status.LastInspection; open(check) && p.askOrigin(check, "inspect", volumesource.Look{Measure: true}) {
		p.end(check, "")
	}
}

// refresh asks the origin when that is due.
func (p *plan) refresh() {
	request, last := p.request(v1alpha1.RefreshAnnotation), p.status.LastRefresh
	scheduled := p.scheduled(last)
	// A fill that is getting on is not given up for a newer request, which is answered after it.
	if busy := open(last) && last.Revision != "" && !p.refreshStalled(); !busy && p.asked(request, last) || p.outdated(last) || scheduled || !p.copiesClaims() && p.needsSize(last) {
		p.status.LastRefresh, p.status.NextRefresh = p.newCheck(request), nil
		p.status.Filling = slices.DeleteFunc(p.status.Filling, p.refreshes)
	}
	check := p.status.LastRefresh
	onlyBlock := p.serving(corev1.PersistentVolumeBlock) != nil && p.serving(corev1.PersistentVolumeFilesystem) == nil
	if open(check) && check.Revision == "" && !p.askOrigin(check, "resolve", volumesource.Look{Block: onlyBlock}) && check.Failure != "" {
		p.refreshed = failed
	}
}

// followOrigin begins a golden volume for each volume mode whose revision is older than the origin's last answer, and differs from it.
func (p *plan) followOrigin() {
	check := p.status.LastRefresh
	if check == nil || check.Revision == "" || check.Failure != "" || check.Content != p.source.Content() {
		return
	}
	for i, mode := range modes {
		current := p.serving(mode)
		if current == nil || p.fills(mode) || !current.AsOf.Before(&check.StartTime) || volumesource.SameData(current.Revision, check.Revision) {
			continue
		}
		if other := p.serving(modes[1-i]); !current.Demanded && other != nil && other.Demanded {
			current.Retired = "claims ask only for the other volume mode"
			continue
		}
		golden := current.GoldenVolume
		golden.StorageClassName = cmp.Or(p.fixedClass(), golden.StorageClassName)
		if mode == corev1.PersistentVolumeFilesystem && check.SuggestedSize != nil && golden.Capacity.CmpInt64(ptr.Deref(check.Bytes, 0)) < 0 {
			golden.Capacity = p.sizeIn(golden.StorageClassName, check.SuggestedSize.Value())
		}
		p.begin(golden, 0)
	}
}

// refreshes reports a golden volume that is to replace one which is served.
func (p *plan) refreshes(filling v1alpha1.Filling) bool { return p.serving(filling.VolumeMode) != nil }

func (p *plan) refreshStalled() bool {
	return slices.ContainsFunc(p.status.Filling, func(filling v1alpha1.Filling) bool { return p.refreshes(filling) && filling.FailingSince != nil })
}

// endRefresh ends a refresh whose golden volumes are revisions, or which needed none.
func (p *plan) endRefresh() {
	check := p.status.LastRefresh
	// A first fill that began before the request may bring older data, and is then followed by another.
	awaited := func(filling v1alpha1.Filling) bool {
		return p.refreshes(filling) || filling.FailingSince == nil && filling.AsOf.Before(&check.StartTime)
	}
	if open(check) && check.Revision != "" && !slices.ContainsFunc(p.status.Filling, awaited) {
		p.end(check, "")
		p.refreshed = unchanged
		if latest := p.latest(); latest != nil && !slices.Contains(listedRevisions(&p.source.Status), latest.ClaimName) ||
			!p.source.Cached() && p.source.Status.Revision != "" && !volumesource.SameData(p.source.Status.Revision, check.Revision) {
			p.refreshed = changed
		}
	}
	if !open(check) {
		p.scheduled(check)
	}
}

func listedRevisions(status *v1alpha1.VolumeSourceStatus) []string {
	return listedClaims(status)[:len(status.Revisions)]
}

func (p *plan) failRefresh(cause string) {
	if check := p.status.LastRefresh; check != nil && check.Failure == "" {
		p.end(check, cause)
		p.refreshed = failed
	}
}

// scheduled reports whether the schedule has a refresh due, and otherwise notes when it will.
func (p *plan) scheduled(last *v1alpha1.Check) bool {
	p.status.NextRefresh = nil
	refresh, latest := p.source.Spec.Refresh, p.latest()
	// With nothing in the cache, the next claim fetches what is there then.
	if refresh == nil || p.source.DeletionTimestamp != nil || open(last) || p.source.Cached() && latest == nil && (p.fixedClass() == "" || last == nil) {
		return false
	}
	var since time.Time
	if last != nil && last.Content == p.source.Content() {
		since = last.StartTime.Time
	}
	if latest != nil && latest.FillTime.After(since) {
		since = latest.FillTime.Time
	}
	at, err := nextTime(refresh, cmp.Or(since, p.now))
	switch {
	case err != nil:
		return false
	case since.IsZero():
		return true
	case last != nil && last.Failure != "" && last.Revision == "" && last.EndTime.Add(refreshRetry).Before(at):
		at = last.EndTime.Add(refreshRetry)
	}
	p.status.NextRefresh = ptr.To(metav1.NewTime(at.Truncate(time.Second)))
	return p.due(at)
}

func nextTime(refresh *v1alpha1.Refresh, after time.Time) (time.Time, error) {
	if refresh.Every != nil {
		return after.Add(max(refresh.Every.Duration, time.Second)), nil
	}
	fields := strings.Fields(refresh.Schedule)
	if word := &fields[len(fields)-1]; strings.HasPrefix(*word, "@") {
		*word = strings.ToLower(*word)
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return time.Time{}, fmt.Errorf("refresh.schedule cannot be read: %w", err)
	}
	if at := schedule.Next(after.UTC()); !at.IsZero() {
		return at, nil
	}
	return time.Time{}, errors.New("refresh.schedule names a day that never comes")
}

// request returns the value of an annotation, or its hash if that is too long to keep.
func (p *plan) request(annotation string) string {
	value := p.source.Annotations[annotation]
	if len(value) > maxRequest {
		return state.Hash(value)
	}
	return value
}

func (p *plan) asked(request string, last *v1alpha1.Check) bool {
	return request != "" && (last == nil || last.Request != request)
}

// outdated reports a check that is running for a spec which has been edited since.
func (p *plan) outdated(check *v1alpha1.Check) bool {
	return open(check) && check.Content != p.source.Content()
}

// needsSize reports whether a check must be begun to learn a size: for a golden volume that no
// claim waits for, or for the tenants of an entry with an empty cache, who cannot ask for that.
func (p *plan) needsSize(last *v1alpha1.Check) bool {
	retry, forTenants := firstRetry, p.source.Tenants != nil && p.source.Cached() && p.latest() == nil && len(p.status.Filling) == 0
	if !p.fillsUnasked() {
		retry = refreshRetry
	}
	if !p.fillsUnasked() && !forTenants || p.measured() != nil || open(last) || slices.ContainsFunc(p.users, func(u user) bool { return u.state.AwaitsCache }) {
		return false
	}
	return last == nil || last.Content != p.source.Content() ||
		last.Failure != "" && (p.source.Status.ObservedGeneration != p.source.Generation || p.due(last.EndTime.Add(retry)))
}

// lookedInVain reports that the origin has answered for the present spec, but told no size.
func (p *plan) lookedInVain() bool {
	return slices.ContainsFunc(p.checks(), func(check *v1alpha1.Check) bool { return check.Revision != "" })
}

// checks returns those that were made for the present spec, the latest first.
func (p *plan) checks() []*v1alpha1.Check {
	checks := slices.DeleteFunc([]*v1alpha1.Check{p.status.LastRefresh, p.status.LastInspection}, func(check *v1alpha1.Check) bool {
		return check == nil || check.Content != p.source.Content()
	})
	slices.SortFunc(checks, func(a, b *v1alpha1.Check) int { return b.StartTime.Compare(a.StartTime.Time) })
	return checks
}

func (p *plan) measured() *v1alpha1.Check {
	source := *p.source
	source.Status = p.status
	return source.Measured()
}

func (p *plan) copiesClaims() bool {
	return slices.ContainsFunc(p.source.Spec.Items, func(item v1alpha1.Item) bool { return item.PersistentVolumeClaim != nil })
}

func open(check *v1alpha1.Check) bool { return check != nil && check.EndTime == nil }

func (p *plan) newCheck(request string) *v1alpha1.Check {
	return &v1alpha1.Check{Request: request, Content: p.source.Content(), StartTime: metav1.NewMicroTime(p.now.Truncate(time.Microsecond))}
}

func (p *plan) end(check *v1alpha1.Check, failure string) {
	check.EndTime, check.Failure = ptr.To(metav1.NewTime(p.now.Truncate(time.Second))), announce.Tidy(failure, state.MaxCause)
}

// askOrigin runs a check's pod. It reports true once, as it records the origin's answer. A failure ends the check.
func (p *plan) askOrigin(check *v1alpha1.Check, purpose string, look volumesource.Look) bool {
	switch {
	case p.source.DeletionTimestamp != nil:
		p.end(check, "the source was deleted")
		return false
	case p.source.Spec.Uploads():
		p.end(check, "an upload has no origin to ask")
		return false
	}
	result := p.run(creation{object: p.podFor(purpose, check.StartTime.UTC().String()), look: &look})
	if result.failure != "" {
		p.end(check, result.failure)
	}
	if !result.over || result.failure != "" {
		return false
	}
	check.Revision, check.Size = state.Revision(p.source.SpecHash, state.Result{Revisions: result.Revisions}.Bounded().Revisions), sizeOf(result.Size)
	return true
}
