package sourcecache

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// metrics is a prometheus.Collector. Every label has a fixed set of values.
type metrics struct {
	controller                  *Controller
	requests, copies, refreshes *prometheus.CounterVec
	saved                       prometheus.Counter
	revisions, bytes            *prometheus.Desc
}

func newMetrics(c *Controller) *metrics {
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		// A series that starts at 0 lets rate() see its first event.
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	return &metrics{
		controller: c,
		requests:   counters("volprime_cache_requests_total", "Claims filled from a cache. A miss is the one claim for which a revision was downloaded.", "result", "hit", "miss"),
		copies:     counters("volprime_cache_copies_total", "Volumes made from a golden volume, by method.", "method", string(state.ByClone), string(state.BySnapshot), string(state.ByCopy)),
		refreshes:  counters("volprime_cache_refreshes_total", "Refreshes that have ended, by result.", "result", string(unchanged), string(changed), string(failed)),
		saved:      prometheus.NewCounter(prometheus.CounterOpts{Name: "volprime_cache_saved_bytes_total", Help: "Bytes that hits got without a download."}),
		revisions:  prometheus.NewDesc("volprime_cache_revisions", "Revisions in all caches.", nil, nil),
		bytes:      prometheus.NewDesc("volprime_cache_bytes", "Bytes that those revisions hold.", nil, nil),
	}
}

// Metrics returns the controller's metrics.
func (c *Controller) Metrics() prometheus.Collector { return c.metrics }

// CountCopy counts a volume that was made from a golden one.
func (c *Controller) CountCopy(made state.Copy) {
	result := "hit"
	c.mu.Lock()
	for _, m := range c.memories {
		if m.demanded[made.Golden] {
			result = "miss"
			delete(m.demanded, made.Golden)
		}
	}
	c.mu.Unlock()
	c.metrics.requests.WithLabelValues(result).Inc()
	if result == "hit" {
		c.metrics.saved.Add(float64(max(made.Bytes, 0)))
	}
	// The way comes from the claim's state, which must not be able to add a series.
	if slices.Contains([]state.Way{state.ByClone, state.BySnapshot, state.ByCopy}, made.Way) {
		c.metrics.copies.WithLabelValues(string(made.Way)).Inc()
	}
}

func (m *metrics) counters() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.copies, m.refreshes, m.saved}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, counter := range m.counters() {
		counter.Describe(out)
	}
	out <- m.revisions
	out <- m.bytes
}

// Collect counts revisions only on the leader, whose caches alone are filled. So a sum over replicas is right.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, counter := range m.counters() {
		counter.Collect(out)
	}
	var revisions, bytes float64
	for _, stored := range slices.Concat(m.controller.sources.List(), m.controller.entries.List()) {
		// A source with a wrong spec still has its revisions.
		source, _ := volumesource.Read(stored)
		for i := range source.Status.Revisions {
			revisions, bytes = revisions+1, bytes+float64(ptr.Deref(source.Status.Revisions[i].Bytes, 0))
		}
	}
	out <- prometheus.MustNewConstMetric(m.revisions, prometheus.GaugeValue, revisions)
	out <- prometheus.MustNewConstMetric(m.bytes, prometheus.GaugeValue, bytes)
}
