package source

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
)

type transport struct {
	next      *http.Transport
	stall     time.Duration
	userAgent string
	// asked holds the hosts that have asked for a client certificate.
	asked *sync.Map
	// cookies and certificate may be nil.
	cookies     *cookies
	certificate *certificate
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	next, shake := t.next, &handshake{host: req.URL.Host, asked: t.asked}
	if c := t.certificate; c != nil && SameService(c.origin, req.URL) {
		next, shake.certificate = c.transport, &c.pair
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(req.Context(), handshakeKey{}, shake))
	sent := req.WithContext(ctx)
	if req.Header != nil {
		sent.Header = req.Header.Clone()
		if req.Header.Get("User-Agent") == "" {
			sent.Header.Set("User-Agent", t.userAgent)
		}
		t.cookies.addTo(sent)
	}
	resp, err := next.RoundTrip(sent)
	if err != nil {
		cancel(nil)
		return nil, shake.explain(err)
	}
	resp.Request = req
	if err := shake.refusedByStatus(resp); err != nil {
		_ = resp.Body.Close()
		cancel(nil)
		return nil, err
	}
	t.cookies.takeFrom(resp)

	window := t.stall
	if req.Method == http.MethodPost {
		// A git server sends only keep-alives while it packs, which takes minutes for a large repository.
		window *= 20
	}
	timer := time.AfterFunc(window, func() { cancel(fmt.Errorf("%s %w: it sends next to nothing", req.URL.Host, failure.ErrStalled)) })
	timer.Stop()
	resp.Body = &watchedBody{body: resp.Body, silence: t.stall, window: window, timer: timer, cancel: cancel}
	return resp, nil
}

func (t *transport) CloseIdleConnections() { t.next.CloseIdleConnections() }

// Trickle is the least that a server must send in the time for which it may be silent.
const Trickle = 16 << 10

// watchedBody ends a reply that is silent for too long, or brings less than Trickle in a window. It counts only the
// time spent waiting in Read, so a slow volume is never taken for a stalled server.
type watchedBody struct {
	body            io.ReadCloser
	silence, window time.Duration
	timer           *time.Timer
	cancel          context.CancelCauseFunc

	waited time.Duration
	got    int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(min(b.silence, b.window-b.waited))
	began := time.Now()
	n, err := b.body.Read(p)
	b.timer.Stop()
	if b.waited, b.got = b.waited+time.Since(began), b.got+n; b.got >= Trickle {
		b.waited, b.got = 0, 0
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
