// Package progress shows how far a fill has come: as a bar on a terminal, and elsewhere as the plain lines that the
// controller reads from the worker's log.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/internal/report"
)

const (
	lineEvery = 2 * time.Second
	barEvery  = 200 * time.Millisecond
	// rateWindow is how far back the rate looks.
	rateWindow = 10 * time.Second
)

// Meter counts bytes, and is the only writer of its output while it runs.
type Meter struct {
	out io.Writer
	// columns is nil unless out is a terminal.
	columns     func() int
	done, total atomic.Int64
	// kept is the part of done that an earlier attempt fetched, which says nothing of the rate.
	kept atomic.Int64

	mu      sync.Mutex
	samples []sample
	drawn   bool
	paused  bool
	stop    func()
}

type sample struct {
	at      time.Time
	fetched int64
}

// New returns a Meter that writes to out. columns gives the width of a terminal, and is nil for any other output.
func New(out io.Writer, columns func() int) *Meter { return &Meter{out: out, columns: columns} }

// Start counts from zero and reports until Stop. total is 0 if it is unknown.
func (m *Meter) Start(total int64) {
	m.done.Store(0)
	m.kept.Store(0)
	m.total.Store(total)
	m.samples = []sample{{at: time.Now()}}
	every := lineEvery
	if m.columns != nil {
		every = barEvery
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	m.stop = func() {
		close(stop)
		<-stopped
	}
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case now := <-ticker.C:
				m.show(now)
			case <-stop:
				return
			}
		}
	}()
}

// Add counts bytes that have just arrived.
func (m *Meter) Add(n int64) { m.done.Add(n) }

// Keep counts bytes that need not be fetched.
func (m *Meter) Keep(n int64) {
	m.kept.Add(n)
	m.done.Add(n)
}

// Done returns the bytes counted so far.
func (m *Meter) Done() int64 { return m.done.Load() }

// Stop ends the reports, after a success with a last one.
func (m *Meter) Stop(success bool) {
	m.stop()
	if success {
		// An unpacker may have had no use for a file's end.
		m.Keep(max(m.total.Load()-m.done.Load(), 0))
		m.total.Store(m.done.Load())
		m.Resume()
		m.show(time.Now())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drawn {
		fmt.Fprintln(m.out)
		m.drawn = false
	}
}

const clearLine = "\r\x1b[K"

// Note prints a line of text, clear of the bar.
func (m *Meter) Note(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.print("volprime: " + text)
}

// Pause prints a line, after which no progress is shown until Resume.
func (m *Meter) Pause(line string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paused = true
	m.print(line)
}

// Resume ends a Pause.
func (m *Meter) Resume() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paused = false
}

func (m *Meter) print(line string) {
	if m.drawn {
		fmt.Fprint(m.out, clearLine)
		m.drawn = false
	}
	fmt.Fprintln(m.out, line)
}

func (m *Meter) show(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused {
		return
	}
	p := report.Progress{Done: m.done.Load(), Total: m.total.Load()}
	if p.Total < p.Done {
		p.Total = 0
	}
	for len(m.samples) > 1 && now.Sub(m.samples[1].at) >= rateWindow {
		m.samples = m.samples[1:]
	}
	first, last := m.samples[0], sample{now, p.Done - m.kept.Load()}
	m.samples = append(m.samples, last)
	rate := float64(max(last.fetched-first.fetched, 0)) / max(now.Sub(first.at).Seconds(), 0.001)
	if m.columns == nil {
		fmt.Fprintf(m.out, "%s, %s\n", p.Line(), describe(p, rate))
		return
	}
	fmt.Fprint(m.out, clearLine+bar(p, rate, m.columns()))
	m.drawn = true
}

func describe(p report.Progress, rate float64) string {
	speed := Size(int64(rate)) + "/s"
	if p.Total == 0 {
		return Size(p.Done) + ", " + speed
	}
	text := fmt.Sprintf("%d%% of %s, %s", int(100*float64(p.Done)/float64(p.Total)), Size(p.Total), speed)
	if left := float64(p.Total-p.Done) / rate; p.Done < p.Total && left < 1e6 {
		text += fmt.Sprintf(", %s left", time.Duration(left+1)*time.Second)
	}
	return text
}

// bar returns a line that is narrower than the terminal, since one that wraps cannot be drawn over.
func bar(p report.Progress, rate float64, columns int) string {
	text := describe(p, rate)
	// The text gets the room of its longest form, so that the bar keeps its length.
	if width := min(columns-52, 60); p.Total > 0 && width >= 10 {
		filled := int(float64(width) * float64(p.Done) / float64(p.Total))
		text = "[" + strings.Repeat("=", filled) + strings.Repeat(" ", width-filled) + "] " + text
	}
	return text[:min(len(text), max(columns-1, 0))]
}

// Size returns a number of bytes as people read it.
func Size(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := float64(n)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
