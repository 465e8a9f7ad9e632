package sourcecache

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

const (
	// startPoll is how often the Events of a pod that has not started are read, and startWait how long it has to start.
	startPoll = 5 * time.Second
	startWait = 10 * time.Minute
	// surveyRetry is how long a survey that has failed stays, with its log, before the next.
	surveyRetry = 30 * time.Second
)

// podResult is how one of a source's own pods stands.
type podResult struct {
	report.Result
	over    bool
	failure string
}

// podFor names the pod of one purpose and occasion, so that it runs once however often it is decided on.
func (p *plan) podFor(purpose, occasion string) object {
	return object{podObject, "volprime-" + purpose + "-" + state.Hash(string(p.source.UID)+"/"+occasion)}
}

// run has a pod made, and keeps it until it is over.
func (p *plan) run(wish creation) podResult {
	pod := p.pods[wish.name]
	switch {
	case pod == nil && p.refusals[wish.object] != "":
		return podResult{over: true, failure: "its pod cannot be created: " + p.refusals[wish.object]}
	case pod == nil:
		p.create = append(p.create, wish)
		return podResult{}
	case pod.DeletionTimestamp != nil:
		return podResult{} // It is made again once it is gone.
	}
	if message, failure, over := lifecycle.PodResult(pod); over {
		return podResult{Result: report.ParseResult(message), over: true, failure: failure}
	}
	if pod.Status.Phase == corev1.PodPending {
		p.due(p.now.Add(startPoll))
		// A node may be on its way, but a Secret or an image that is missing will not come by itself.
		stuck := lifecycle.Stuck(pod, p.warnings[pod.UID])
		if hopeless := strings.Contains(stuck, "not found") || strings.Contains(stuck, "BackOff"); hopeless || p.due(pod.CreationTimestamp.Add(startWait)) {
			return podResult{over: true, failure: strings.TrimSpace("pod " + pod.Name + " did not start. " + stuck)}
		}
	}
	p.wanted[wish.object] = true
	return podResult{}
}

// survey runs the pod that measures a golden volume and takes its fingerprint. After a failure it runs another.
func (p *plan) survey(golden v1alpha1.GoldenVolume, length int64, occasion string) podResult {
	wish := creation{object: p.podFor("survey", string(p.goldens[golden.ClaimName].UID)+"/"+occasion), survey: golden, length: length}
	result := p.run(wish)
	if result.over && result.failure == "" && result.Fingerprint == "" {
		result.failure = "pod " + wish.name + " told no fingerprint"
	}
	switch pod := p.pods[wish.name]; {
	case result.failure == "":
	case pod == nil:
		p.create = append(p.create, wish)
	case !p.due(pod.CreationTimestamp.Add(surveyRetry)):
		p.wanted[wish.object] = true
	}
	return result
}

func sizeOf(size report.Size) (known v1alpha1.Size) {
	if size.Suggested <= 0 {
		return known
	}
	known.SuggestedSize = ptr.To(capacity.Quantity(size.Suggested))
	if !size.Guessed {
		known.Bytes, known.Files = &size.Bytes, &size.Files
	}
	if size.Disk > 0 {
		known.DiskBytes = &size.Disk
	}
	return known
}
