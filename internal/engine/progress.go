package engine

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

const (
	// sampleInterval is how often progress is taken in, and so the span that the rate covers.
	sampleInterval = 10 * time.Second
	// silentInterval is how often the log of a worker that reports nothing is looked at.
	silentInterval = time.Minute
	// The part of a worker's log that is searched for progress.
	tailLines, tailBytes = 50, 256 << 10
)

// progress is that of one attempt.
type progress struct {
	text string
	// done was reported at sampled, which is zero before the first report.
	done    int64
	sampled time.Time
	// nextRead is when the worker's log is read again.
	nextRead time.Time
	// attempt keeps a slow read from being taken for a later attempt's.
	attempt int
}

func (t *task) resetProgress() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress = progress{attempt: t.progress.attempt + 1}
}

// report takes in a function's progress, and says whether the claim has something new to show.
func (t *task) report(done, total int64, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.progress.sampled.IsZero():
		t.progress.done, t.progress.sampled = done, now
	case now.Sub(t.progress.sampled) >= sampleInterval:
		t.progress.sample(done, total, now)
		return true
	}
	return false
}

// sample takes in a report. The first has no rate, as it may count what an earlier attempt left.
func (p *progress) sample(done, total int64, now time.Time) {
	rate := -1.0
	if !p.sampled.IsZero() {
		rate = float64(max(done-p.done, 0)) / max(now.Sub(p.sampled).Seconds(), 1)
	}
	p.text, p.done, p.sampled = state.ProgressText(done, total, rate), done, now
}

// followLog reads the progress of a worker that has run for a while from its log.
// That needs no token in the pod, and no route to it but the kubelet's.
func (p *pass) followLog(ctx context.Context) {
	worker, started := p.runningWorker()
	if worker == nil || p.noLogs.active(p.now()) {
		return
	}
	e, task, upload := p.Engine, p.task, p.snapshot.Source != nil && p.snapshot.Source.Upload
	task.mu.Lock()
	if task.progress.nextRead.IsZero() {
		task.progress.nextRead = started.Add(sampleInterval / 2)
	}
	wait, attempt := task.progress.nextRead.Sub(e.now()), task.progress.attempt
	if wait <= 0 {
		task.progress.nextRead = e.now().Add(sampleInterval)
		if e.now().Sub(started) < sampleInterval {
			task.progress.nextRead = started.Add(sampleInterval)
		}
	}
	task.mu.Unlock()
	if wait > 0 {
		p.queue.AddAfter(task.key, wait)
		return
	}

	e.background.Go(func() {
		defer e.enqueue(task.key)
		ctx, cancel := context.WithTimeout(ctx, sampleInterval)
		defer cancel()
		log, err := e.world.Client.CoreV1().Pods(worker.Namespace).GetLogs(worker.Name, &corev1.PodLogOptions{
			Container: worker.Spec.Containers[0].Name, TailLines: ptr.To[int64](tailLines), LimitBytes: ptr.To[int64](tailBytes),
		}).DoRaw(ctx)
		if err != nil {
			klog.FromContext(ctx).V(4).Info("Doing without progress", "cause", err.Error())
			right := authorizationv1.ResourceAttributes{Namespace: worker.Namespace, Verb: "get", Resource: "pods", Subresource: "log"}
			if log = nil; apierrors.IsForbidden(err) && e.roleLacks(ctx, right) {
				e.noLogs.set(e.now())
			}
		}
		latest, found := report.LastProgress(log)
		task.mu.Lock()
		defer task.mu.Unlock()
		switch {
		case task.progress.attempt != attempt:
		case found && e.now().Sub(started) < sampleInterval:
			// This early look only gives the first rate its starting point.
			task.progress.done, task.progress.sampled = latest.Done, e.now()
		case found:
			task.progress.sample(latest.Done, latest.Total, e.now())
		case upload:
			// The worker waits for the data, again or still.
			task.progress.text, task.progress.sampled = "", time.Time{}
		case e.now().Sub(started) > silentInterval:
			task.progress.nextRead = e.now().Add(silentInterval)
		}
	})
}

// runningWorker returns the worker whose program runs, and since when.
func (p *pass) runningWorker() (*corev1.Pod, time.Time) {
	for _, pod := range p.pods.ByKey(p.task.key) {
		if state.ClaimOfWorker(pod.Name) == "" || pod.DeletionTimestamp != nil || len(pod.Spec.Containers) == 0 {
			continue
		}
		for _, container := range pod.Status.ContainerStatuses {
			if running := container.State.Running; running != nil {
				return pod, running.StartedAt.Time
			}
		}
	}
	return nil, time.Time{}
}
