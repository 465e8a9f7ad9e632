package sourcecache

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// This file follows a golden volume until it is a revision, or is given up.

const (
	// refreshAttempts is how often the fill of a refresh may fail before the refresh has, and refreshWait how long it may be held up.
	refreshAttempts = 5
	refreshWait     = 10 * time.Minute
	// quotaWait is that time if its temporary claim is refused, as the golden claim then holds room that copies may need.
	quotaWait = 15 * time.Second
	// provisionWait is how long a provisioner may say nothing before that is told as a failure.
	provisionWait = 5 * time.Minute

	provisioning = "being provisioned"
	unreadable   = "it is filled, but cannot be read: "
)

// tendFilling follows each golden volume that is on its way.
func (p *plan) tendFilling() {
	listed := p.status.Filling
	p.status.Filling = nil
	for _, filling := range listed {
		claim := p.goldens[filling.ClaimName]
		switch {
		case !p.source.Cached() || filling.Content != p.source.Content() || claim != nil && claim.DeletionTimestamp != nil:
			continue
		case claim != nil && claim.Spec.VolumeName != "":
			if !p.followFilled(&filling, claim) {
				continue
			}
		case !p.followUnfilled(&filling, claim):
			continue
		}
		if claim != nil && p.holdsUpRefresh(&filling, claim) {
			p.failRefresh("golden volume " + filling.ClaimName + " is held up: " + filling.Message)
			continue
		}
		p.status.Filling = append(p.status.Filling, filling)
	}
}

// holdsUpRefresh reports the golden volume of a refresh that has been failing for too long. No later refresh could begin.
func (p *plan) holdsUpRefresh(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) bool {
	wait := refreshWait
	if reasonOf(claim) == state.PrimeRefused {
		wait = quotaWait
	}
	return p.refreshes(*filling) && filling.FailingSince != nil && p.due(filling.FailingSince.Add(wait))
}

func (p *plan) say(filling *v1alpha1.Filling, message string, failing bool) {
	if filling.Message = message; !failing {
		filling.FailingSince = nil
	} else if filling.FailingSince == nil {
		filling.FailingSince = ptr.To(metav1.NewTime(p.now.Truncate(time.Second)))
	}
}

// followUnfilled reports whether a golden volume that is not filled yet is still wanted. claim may be nil.
func (p *plan) followUnfilled(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) bool {
	var stored state.State
	refusal := p.refusals[object{claimObject, filling.ClaimName}]
	if claim != nil {
		stored = lifecycle.StateOf(prefix, claim)
		p.describe(filling, claim)
	} else if refusal != "" {
		p.say(filling, "its claim cannot be created: "+refusal, true)
	}
	refreshes, waiting := p.refreshes(*filling), p.waiting(filling.VolumeMode)
	stalled := stored.GaveUp || stored.Work.Attempt == nil && stored.Work.Filled == nil && (stored.Attempts == 0 || stored.Setbacks > 0)
	if larger := p.largerSize(filling, stored); larger != nil {
		again := filling.GoldenVolume
		again.Capacity = *larger
		p.begin(again, filling.Tries)
		return false
	}
	switch fixed := p.fixedClass(); {
	case refreshes && (stored.GaveUp || stored.Failures >= refreshAttempts):
		p.failRefresh(stored.Cause)
		return false
	case refreshes && claim == nil && refusal != "":
		p.failRefresh("its golden volume cannot be created: " + refusal)
		return false
	case refreshes:
	case stalled && fixed != "" && fixed != filling.StorageClassName:
		return false
	case stalled && fixed == "" && !slices.ContainsFunc(waiting, func(u user) bool { return u.class() == filling.StorageClassName }):
		// One that is getting on is finished for the next claim, whoever has left.
		return false
	case p.tryAnother(filling, claim):
		return false
	}
	if claim == nil {
		p.createGolden(filling.GoldenVolume)
	} else if token := p.retryToken(filling.VolumeMode); stalled && stored.Attempts > 0 && claim.Annotations[prefix.Retry()] != token {
		if p.retry == nil {
			p.retry = map[string]string{}
		}
		p.retry[claim.Name] = token
	}
	return true
}

func reasonOf(claim *corev1.PersistentVolumeClaim) state.Reason {
	if condition := announce.ConditionOf(prefix, claim); condition != nil {
		return state.Reason(condition.Reason)
	}
	return ""
}

// describe repeats what a golden volume's claim says.
func (p *plan) describe(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) {
	stored, reason := lifecycle.StateOf(prefix, claim), reasonOf(claim)
	switch routine := reason == "" || announce.Routine(reason); {
	case routine && stored.Attempts == 0 && stored.Work.Volume == "" && p.due(claim.CreationTimestamp.Add(provisionWait)):
		p.say(filling, "the provisioner of StorageClass "+filling.StorageClassName+" has made no volume for it; check that it runs", true)
	case routine:
		p.say(filling, provisioning, false)
	case reason.Trouble() || reason == state.Filling:
		p.say(filling, announce.ConditionOf(prefix, claim).Message, reason.Trouble())
	default:
		p.say(filling, "at the step "+string(reason)+": "+announce.ConditionOf(prefix, claim).Message, false)
	}
}

// retryToken changes whenever a waiting claim, or a refresh, asks for another try.
func (p *plan) retryToken(mode corev1.PersistentVolumeMode) string {
	var asks []string
	if refresh := p.status.LastRefresh; refresh != nil {
		asks = append(asks, refresh.StartTime.UTC().String())
	}
	for _, u := range p.waiting(mode) {
		if u.state.Retry != "" {
			asks = append(asks, u.state.Retry)
		}
	}
	return state.Hash(strings.Join(asks, ","))
}

// followFilled surveys a golden volume that is Bound, and makes a revision of it. It reports whether that is still to come.
func (p *plan) followFilled(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) bool {
	// A failure stands while the next survey runs.
	if !strings.HasPrefix(filling.Message, unreadable) {
		p.say(filling, "filled, and being measured", false)
	}
	if slices.Contains(claim.Finalizers, prefix.Finalizer()) {
		return true
	}
	// Only an administrator can write to a volume, so its word counts and the claim's does not.
	volume := p.volumes[claim.Spec.VolumeName]
	if p.lost(claim, filling.Node) || volume.Annotations[prefix.PopulatedRevision()] == "" || claim.Annotations[volumesource.ContentAnnotation] != filling.Content {
		return false
	}
	var length int64
	if filling.VolumeMode == corev1.PersistentVolumeBlock {
		if length, _ = strconv.ParseInt(volume.Annotations[prefix.DiskBytes()], 10, 64); length <= 0 || p.source.HooksWrite() {
			length = max(length, filling.Capacity.Value())
		}
	}
	result := p.survey(filling.GoldenVolume, length, "")
	if result.failure != "" {
		p.say(filling, unreadable+result.failure, true)
	}
	if !result.over || result.failure != "" {
		return true
	}
	now := metav1.NewTime(p.now.Truncate(time.Second))
	revision := v1alpha1.Revision{
		Revision: volume.Annotations[prefix.PopulatedRevision()], Current: true, GoldenVolume: filling.GoldenVolume, Size: sizeOf(result.Size),
		ClaimUID: claim.UID, Fingerprint: result.Fingerprint, FillTime: now, CheckTime: now, UseTime: now,
	}
	if length > 0 {
		revision.DiskBytes = &length
	}
	if volume.Spec.CSI != nil {
		revision.Provisioner, revision.FSType = volume.Spec.CSI.Driver, volume.Spec.CSI.FSType
	}
	p.addRevision(revision)
	return false
}

// addRevision makes a revision the current one, unless that has the same data.
func (p *plan) addRevision(revision v1alpha1.Revision) {
	if current := p.serving(revision.VolumeMode); current != nil && volumesource.SameData(current.Revision, revision.Revision) {
		current.AsOf = revision.AsOf
		return
	}
	for i := range p.status.Revisions {
		if older := &p.status.Revisions[i]; older.VolumeMode == revision.VolumeMode {
			if older.Current = false; older.Revision == revision.Revision {
				older.Retired = cmp.Or(older.Retired, "it was filled again")
			}
		}
	}
	p.status.Revisions = slices.Insert(p.status.Revisions, 0, revision)
}
