package plugin

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

const (
	// logInterval is how often a worker's log is read.
	logInterval = 2 * time.Second
	// rateSpan is the time that the rate covers.
	rateSpan = 10 * time.Second
	// lineInterval is the least time between two lines of progress where there is no terminal.
	lineInterval = 10 * time.Second
)

// gauge reads progress from the worker's log. That is fresher than the claim, and there even without a condition.
type gauge struct {
	*session
	attempt  int
	worker   *corev1.Pod
	nextRead time.Time
	refused  bool
	samples  []sample
	latest   *state.Progress
}

type sample struct {
	at   time.Time
	done int64
}

// read returns the best progress that is known, or nil.
func (g *gauge) read(ctx context.Context, p *population) *state.Progress {
	if p.Step != state.Filling {
		return nil
	}
	if g.attempt != p.Attempts {
		*g = gauge{session: g.session, attempt: p.Attempts, refused: g.refused}
	}
	if !g.refused && !p.fromCatalog() && time.Now().After(g.nextRead) {
		g.sample(ctx, p)
	}
	if g.latest != nil {
		return g.latest
	}
	return p.Progress
}

func (g *gauge) sample(ctx context.Context, p *population) {
	ctx, cancel := context.WithTimeout(ctx, logInterval)
	defer cancel()
	g.nextRead = time.Now().Add(logInterval)
	if g.worker == nil {
		// The claim's own progress stands in for whatever cannot be seen.
		name := state.WorkerName(p.claim.UID, p.Attempts)
		if g.worker = g.quietly().temporariesOf(ctx, p).newest(func(pod *corev1.Pod) bool { return pod.Name == name }); g.worker == nil {
			g.nextRead = time.Now().Add(max(logInterval, min(time.Since(p.claim.CreationTimestamp.Time), time.Minute)))
			return
		}
	}
	log, err := g.client.CoreV1().Pods(g.worker.Namespace).GetLogs(g.worker.Name, &corev1.PodLogOptions{
		Container: g.worker.Spec.Containers[0].Name, TailLines: ptr.To[int64](50), LimitBytes: ptr.To[int64](256 << 10),
	}).DoRaw(ctx)
	progress, found := report.LastProgress(log)
	if g.refused = apierrors.IsForbidden(err); err != nil || !found {
		g.latest = nil
		return
	}
	var rate float64
	if g.samples, rate = addSample(g.samples, progress.Done); len(g.samples) > 1 {
		g.latest = state.ParseProgress(state.ProgressText(progress.Done, progress.Total, rate))
	}
}

// addSample returns the samples that a rate covers, and that rate. It takes two of them.
func addSample(samples []sample, done int64) (_ []sample, rate float64) {
	now := sample{time.Now(), done}
	for len(samples) > 1 && now.at.Sub(samples[1].at) >= rateSpan {
		samples = samples[1:]
	}
	samples = append(samples, now)
	return samples, float64(max(done-samples[0].done, 0)) / max(now.at.Sub(samples[0].at), time.Millisecond).Seconds()
}

// display prints a line for each step. Progress is a bar that is drawn over on a terminal, and lines elsewhere.
type display struct {
	out io.Writer
	// step is the last that was printed, and figures the last progress, at printed.
	step, figures string
	printed       time.Time
	drawn         bool
}

func (d *display) showStep(step string) {
	if step != d.step {
		d.clear()
		paragraph(d.out, "", "  ", step)
		d.step, d.printed = step, time.Time{}
	}
}

func (d *display) show(p *population, progress *state.Progress) {
	switch {
	case p.Step != state.Filling:
		d.showStep(join(": ", string(p.Step), p.Message))
	case p.Attempts > 0:
		d.showStep(fmt.Sprintf("%s: attempt %d", p.Step, p.Attempts))
	default:
		// The attempts of a claim of the catalog are counted on its temporary claim.
		d.showStep(string(p.Step))
	}
	switch width := columns(d.out); {
	case progress == nil:
	case width > 0:
		fmt.Fprint(d.out, "\r", bar(*progress, width), "\x1b[K")
		d.drawn = true
	case figures(*progress) != d.figures && time.Since(d.printed) >= lineInterval:
		d.figures, d.printed = figures(*progress), time.Now()
		fmt.Fprintln(d.out, d.figures)
	}
}

func (d *display) clear() {
	if d.drawn {
		fmt.Fprint(d.out, "\r\x1b[K")
		d.drawn = false
	}
}

func figures(p state.Progress) string {
	text := p.Done
	if p.Percent != nil {
		text = fmt.Sprintf("%3d%% %s of %s", *p.Percent, p.Done, p.Total)
	}
	if p.Rate == "" {
		return text + " (stale)"
	}
	if text += ", " + p.Rate; p.Left != "" {
		text += ", " + p.Left + " left"
	}
	return text
}

// amount is how far a fill has come.
func amount(p state.Progress) string {
	if p.Percent == nil {
		return p.Done
	}
	return fmt.Sprintf("%d%% of %s", *p.Percent, p.Total)
}

// bar is narrower than width, as a line that wraps cannot be drawn over.
func bar(p state.Progress, width int) string {
	// The bar keeps its length while the figures change theirs.
	const figuresWidth, shortest, longest = 60, 8, 50
	line := figures(p)
	if length := min(width-figuresWidth-4, longest); p.Percent != nil && length >= shortest {
		full := length * *p.Percent / 100
		line = "[" + strings.Repeat("#", full) + strings.Repeat("-", length-full) + "] " + line
	}
	return line[:min(len(line), width-1)]
}
