package download

import (
	"fmt"
	"io"
	"time"
)

// laggard is how many times slower than the file's fastest a connection may be. A new one rarely shares its trouble.
const laggard = 50

// pace is what a connection has brought, in the time that was spent waiting for it.
type pace struct {
	bytes  int64
	waited time.Duration
}

func (p pace) rate() int64 {
	return int64(float64(p.bytes) / max(p.waited, time.Millisecond).Seconds())
}

// timedRead gives up a connection that lags far behind the file's others.
func (t *transfer) timedRead(body io.Reader, p []byte) (int, error) {
	began := time.Now()
	n, err := body.Read(p)
	t.pace.bytes, t.pace.waited = t.pace.bytes+int64(n), t.pace.waited+time.Since(began)
	if err != nil || t.pace.waited < t.group.opts.Lag || t.group.opts.Lag == 0 || !t.Seekable() || t.src.Queued {
		return n, err
	}
	if rate, fastest := t.pace.rate(), t.fastest.Load(); rate < fastest/laggard {
		// It may be the whole link that has become slow.
		t.fastest.Store(fastest / 2)
		return n, fmt.Errorf("the connection has slowed to %d bytes a second", rate)
	}
	t.notePace()
	t.pace = pace{}
	return n, nil
}

func (t *transfer) notePace() {
	if rate := t.pace.rate(); t.pace.bytes >= bufferSize && rate > t.fastest.Load() {
		t.fastest.Store(rate)
	}
}
