// Package announce decides what people are told about a claim, and when: its
// condition and its Events. Nothing here bears on what happens to a volume.
package announce

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/state"
)

const (
	maxMessage = 2048
	// progressInterval is the least time between two writes that only report progress.
	progressInterval = 10 * time.Second
)

// Audience is where and when something is told.
type Audience struct {
	Prefix state.Prefix
	Claim  *corev1.PersistentVolumeClaim
	Now    time.Time
	Crowd  Crowd
	// NoCondition says that we may not write to a claim's status.
	NoCondition bool
	// EveryEvent says that Events go to a program, which also wants those of steps that pass at once.
	EveryEvent bool
}

// Write says whether the claim is written anyway, whatever is told.
type Write int

const (
	// NoWrite says that only the condition could change.
	NoWrite Write = iota
	// DelayableWrite records only a deadline, which may as well start later.
	DelayableWrite
	// CertainWrite records something that a decision depends on.
	CertainWrite
)

// News is what a decision has to tell.
type News struct {
	Status   Status
	Patience Patience
	Events   []Event
	// Acting says that the decision has actions, so that Status is a step and no wait.
	Acting bool
	// Finished says that the claim needs nothing more, so that it must not go on naming a wait.
	Finished bool
	// Filled says that the claim has its volume.
	Filled bool
	Write  Write
}

// Memory is what one process remembers of what it has told.
type Memory struct {
	// Told is the status last announced, for when there is no condition.
	Told Status
	// Withheld is a wait that has not been written yet, as it may pass at once.
	Withheld      state.Reason
	WithheldSince time.Time
	// FillingEventAt is when a fill that still runs gets its Event.
	FillingEventAt time.Time
}

// Result is what is told.
type Result struct {
	Memory Memory
	Events []Event
	// Write says that the claim is written now, with Conditions as its conditions.
	Write      bool
	Conditions []corev1.PersistentVolumeClaimCondition
	// Until is when something that was put off falls due, or zero.
	Until time.Time
}

// Tell decides what of the news reaches the claim now.
func (a Audience) Tell(news News, memory Memory) Result {
	news.Status.Message = Tidy(news.Status.Message, maxMessage)
	shown := a.shown(memory)
	if Final(shown.Reason) && Final(news.Status.Reason) && news.Write == NoWrite {
		news.Status = shown // A claim's last word is said once.
	}
	// A step that passes at once is told only in a write that is made anyway.
	changed := news.Status.Reason != "" && news.Status != shown && (news.Write != NoWrite || !news.Acting)

	result := Result{Memory: memory}
	if result.Memory, result.Until = a.withhold(news, changed, memory); a.Now.Before(result.Until) {
		return result
	}
	for _, event := range news.Events {
		event.Message = Tidy(event.Message, maxMessage)
		result.Events = append(result.Events, event)
	}
	if changed {
		result.Memory.Told = news.Status
	}
	var due bool
	if due, result.Memory.FillingEventAt = a.eventDue(news, changed, shown, memory.FillingEventAt); due {
		result.Events = append(result.Events, Event{Warning: news.Status.Reason.Trouble(), Reason: string(news.Status.Reason), Message: news.Status.Message})
	}
	result.Until = result.Memory.FillingEventAt

	outdated := news.Finished && news.Status.Reason == "" && shown.Reason != "" && !Final(shown.Reason)
	if result.Write = news.Write != NoWrite || !a.NoCondition && (changed || outdated); result.Write {
		result.Conditions = a.conditions(news, outdated)
	}
	return result
}

// shown returns what people were last told.
func (a Audience) shown(memory Memory) Status {
	if a.NoCondition {
		return memory.Told
	}
	if condition := ConditionOf(a.Prefix, a.Claim); condition != nil {
		return Status{Reason: state.Reason(condition.Reason), Message: condition.Message}
	}
	return Status{}
}

// withhold returns until when a wait goes unwritten, because it may pass at once or only reports progress.
func (a Audience) withhold(news News, changed bool, memory Memory) (Memory, time.Time) {
	condition := ConditionOf(a.Prefix, a.Claim)
	switch {
	case news.Acting || len(news.Events) > 0 || news.Finished || news.Write == CertainWrite:
	case news.Patience != AtOnce && (changed || news.Write != NoWrite):
		if memory.Withheld != news.Status.Reason {
			memory.Withheld, memory.WithheldSince = news.Status.Reason, a.Now
		}
		return memory, memory.WithheldSince.Add(news.Patience.length(a.Crowd))
	case changed && showsProgress(news.Status.Reason) && condition != nil && condition.Reason == string(news.Status.Reason):
		// The stored time is cut to the second.
		return memory, condition.LastProbeTime.Add(progressInterval + time.Second)
	}
	memory.Withheld, memory.WithheldSince = "", time.Time{}
	return memory, time.Time{}
}

func showsProgress(reason state.Reason) bool {
	return reason == state.Filling || reason == state.WaitingForCache
}

// eventDue reports whether the status gets an Event now, and returns when that of a fill falls due.
func (a Audience) eventDue(news News, changed bool, shown Status, fillingAt time.Time) (due bool, _ time.Time) {
	reason := news.Status.Reason
	began := changed && reason != shown.Reason
	switch reason {
	case state.WaitingForConsumer:
		return false, time.Time{}
	case state.Stopping, state.Queued, state.WaitingForCache:
		return began, time.Time{}
	case state.Filling:
		// The condition says so at once. A fill that ends within a second is not worth an Event as well.
		switch {
		case a.NoCondition || a.EveryEvent:
			return began, time.Time{}
		case began:
			return false, a.Now.Add(a.Crowd.Stretch(time.Second))
		case fillingAt.IsZero() || a.Now.Before(fillingAt):
			return false, fillingAt
		}
		return true, time.Time{}
	default:
		return changed && !Routine(reason), time.Time{}
	}
}

// conditions returns the claim's conditions as they are to be written.
func (a Audience) conditions(news News, outdated bool) []corev1.PersistentVolumeClaimCondition {
	conditions := slices.Clone(a.Claim.Status.Conditions)
	kind := corev1.PersistentVolumeClaimConditionType(a.Prefix.Condition())
	ours := func(condition corev1.PersistentVolumeClaimCondition) bool { return condition.Type == kind }
	switch {
	case a.NoCondition:
		return conditions
	case outdated:
		return slices.DeleteFunc(conditions, ours)
	case news.Status.Reason == "":
		return conditions
	}
	if !slices.ContainsFunc(conditions, ours) {
		conditions = append(conditions, corev1.PersistentVolumeClaimCondition{Type: kind})
	}
	condition, now := &conditions[slices.IndexFunc(conditions, ours)], metav1.NewTime(a.Now.Truncate(time.Second))
	if condition.Reason != string(news.Status.Reason) {
		condition.LastTransitionTime = now
	}
	condition.Status, condition.LastProbeTime = corev1.ConditionFalse, now
	if news.Filled {
		condition.Status = corev1.ConditionTrue
	}
	condition.Reason, condition.Message = string(news.Status.Reason), news.Status.Message
	return conditions
}
