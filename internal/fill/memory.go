package fill

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// heapBudget leaves room, under 128 MiB, for the program's own pages.
	heapBudget = 64 << 20
	// headroom is the garbage that may gather beside data that takes up the budget, such as a decoder's window.
	headroom = 16 << 20
)

// PaceCollector sets the process's garbage collector for a fill, until ctx ends. By default it would run often while
// the heap is small, and let a large one double. GOGC and GOMEMLIMIT overrule this.
func PaceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(400)
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	for tick := time.Tick(100 * time.Millisecond); ; {
		metrics.Read(heap)
		// A long listing is full of pointers, which make each collection dear, so it gets fewer of them.
		size, pointers := int64(heap[0].Value.Uint64()), int64(heap[1].Value.Uint64())
		debug.SetMemoryLimit(max(heapBudget, size+size/16+min(pointers, size)/3+headroom))
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
