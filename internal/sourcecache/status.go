package sourcecache

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle/announce"
)

const maxMessage = 2048

// summarize writes what people read. Tenants read it too, so it names no claim of theirs.
func (p *plan) summarize() {
	p.status.Revision, p.status.Size = "", v1alpha1.Size{}
	if measured := p.measured(); measured != nil {
		p.status.Size = measured.Size
	}
	switch {
	case p.source.Cached():
		p.summarizeCache()
	case p.finalizer:
		p.setReady(false, v1alpha1.ReasonRemoving, "removing the cache; "+p.remains())
	default:
		p.summarizeOrigin()
	}
	if refresh := p.source.Spec.Refresh; refresh != nil && p.source.DeletionTimestamp == nil {
		if _, err := nextTime(refresh, p.now); err != nil && p.latest() != nil {
			p.setReady(true, v1alpha1.ReasonRefreshFailed, err.Error())
		} else if err != nil && len(p.status.Filling) == 0 {
			p.setReady(false, v1alpha1.ReasonFailing, err.Error())
		}
	}
	p.keepTransitionTime()
}

// remains names the first thing that keeps the cache from being gone.
func (p *plan) remains() string {
	held := func(what string, object metav1.Object) string {
		return fmt.Sprintf("waiting for %s %s to be gone, whose finalizers are: %s", what, object.GetName(), strings.Join(object.GetFinalizers(), ", "))
	}
	switch {
	case len(p.status.Revisions) > 0:
		return "golden volume " + p.status.Revisions[0].ClaimName + " goes when the copies that have begun are done"
	case len(p.snapshots) > 0:
		return held("snapshot", p.snapshots[slices.Min(slices.Collect(maps.Keys(p.snapshots)))])
	case len(p.goldens) > 0:
		return held("golden volume", p.goldens[slices.Min(slices.Collect(maps.Keys(p.goldens)))])
	default:
		return "waiting for its pods to be gone"
	}
}

func (p *plan) summarizeCache() {
	latest, refresh := p.latest(), p.status.LastRefresh
	var filling *v1alpha1.Filling
	if len(p.status.Filling) > 0 {
		filling = &p.status.Filling[0]
	}
	if latest != nil {
		p.status.Revision, p.status.Size = latest.Revision, latest.Size
	}
	const served = "the last good revision is served"
	checks := p.checks()
	switch {
	case latest != nil && filling != nil && filling.FailingSince != nil && p.refreshes(*filling):
		p.setReady(true, v1alpha1.ReasonRefreshFailed, served+"; the next is held up: "+filling.Message)
	case latest != nil && filling != nil && p.refreshes(*filling):
		p.setReady(true, v1alpha1.ReasonRefreshing, "the origin has changed; golden volume "+filling.ClaimName+" is "+filling.Message)
	case latest != nil && open(refresh):
		p.setReady(true, v1alpha1.ReasonRefreshing, "asking the origin whether it has changed")
	case latest != nil && refresh != nil && refresh.Failure != "" && refresh.Content == latest.Content && !refresh.EndTime.Before(&latest.FillTime):
		p.setReady(true, v1alpha1.ReasonRefreshFailed, served+"; the refresh failed: "+refresh.Failure)
	case latest != nil:
		p.setReady(true, v1alpha1.ReasonCached, "claims get copies of golden volume "+latest.ClaimName)
	case filling != nil && filling.FailingSince != nil:
		p.setReady(false, v1alpha1.ReasonFailing, "golden volume "+filling.ClaimName+" is held up: "+filling.Message)
	case filling != nil:
		p.setReady(false, v1alpha1.ReasonFilling, "golden volume "+filling.ClaimName+" is "+filling.Message)
	case p.trouble != "":
		p.setReady(false, v1alpha1.ReasonFailing, p.trouble)
	case len(checks) > 0 && checks[0].Failure != "":
		p.setReady(false, v1alpha1.ReasonFailing, checks[0].Failure)
	case p.fixedClass() != "":
		p.setReady(false, v1alpha1.ReasonFilling, "asking the origin how large the golden volume must be")
	default:
		p.setReady(false, v1alpha1.ReasonWaitingForClaim, "the first claim that needs the data has it downloaded")
	}
}

func (p *plan) summarizeOrigin() {
	checks := p.checks()
	if i := slices.IndexFunc(checks, func(check *v1alpha1.Check) bool { return check.Revision != "" }); i >= 0 {
		p.status.Revision = checks[i].Revision
	}
	switch {
	case len(checks) == 0:
		p.status.Conditions, p.status.ObservedGeneration = nil, 0
	case checks[0].Revision == "" && p.source.Status.ObservedGeneration == p.source.Generation && p.status.Revision == "":
		// What was known stands until the origin tells more.
		p.status.Revision, p.status.Size = p.source.Status.Revision, p.source.Status.Size
	}
	switch {
	case len(checks) == 0:
	case open(checks[0]):
		p.status.ObservedGeneration = p.source.Generation
	case checks[0].Failure != "":
		p.setReady(false, v1alpha1.ReasonFailing, checks[0].Failure)
	default:
		p.setReady(true, v1alpha1.ReasonResolved, "the origin answered; each claim downloads from it")
	}
}

func (p *plan) setReady(ready bool, reason, message string) {
	status := metav1.ConditionFalse
	if ready {
		status = metav1.ConditionTrue
	}
	p.status.ObservedGeneration = p.source.Generation
	meta.SetStatusCondition(&p.status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: status, Reason: reason, Message: announce.Tidy(message, maxMessage),
		ObservedGeneration: p.source.Generation, LastTransitionTime: metav1.NewTime(p.now.Truncate(time.Second)),
	})
}

// keepTransitionTime undoes a transition that only the order of summarize has made.
func (p *plan) keepTransitionTime() {
	was, now := meta.FindStatusCondition(p.source.Status.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(p.status.Conditions, v1alpha1.ConditionReady)
	if was != nil && now != nil && was.Status == now.Status {
		now.LastTransitionTime = was.LastTransitionTime
	}
}
