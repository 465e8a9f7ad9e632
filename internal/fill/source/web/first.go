package web

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/volprime/volprime/internal/fill/source"
)

// This file hands out a link's first reply, whose bytes the server has sent whether or not they are read.

func (a *answer) dropFirst() {
	if a.link.env.Parking.Claim(a.first.Body) {
		_ = a.first.Body.Close()
	}
}

// claimFirst takes the first reply out of the parking if a range begins where that stands, or begins
// again after a look at the file's head. Else it returns nil.
func (a *answer) claimFirst(r source.Range) *http.Response {
	fits := func() bool {
		taken := a.taken.Load()
		return (r.Offset == taken || r.Offset == 0 && taken <= smallFile) && (r.Whole() || a.file.Ranges && !a.labelled)
	}
	if a.first == nil || !fits() || !a.link.env.Parking.Claim(a.first.Body) {
		return nil
	}
	if !fits() {
		// Another range had it in between.
		_ = a.first.Body.Close()
		return nil
	}
	if r.Offset == 0 {
		a.body.Reader, a.head = io.MultiReader(bytes.NewReader(a.head.Bytes()), a.body.Reader), bytes.Buffer{}
		a.taken.Store(0)
	}
	return a.first
}

// partOfFirst serves a range from the first reply. An archive's head is read before the rest.
func (a *answer) partOfFirst(ctx context.Context, r source.Range) *source.Body {
	end, reply := a.file.Size, replyOf(a.first)
	if r.Length >= 0 {
		end = min(end, r.Offset+r.Length)
	}
	reply.Offset, reply.Version = r.Offset, version(a.first)
	stop := context.AfterFunc(ctx, func() { _ = a.first.Body.Close() })
	from := io.Reader(a.body)
	if end <= smallFile {
		from = io.TeeReader(from, &a.head)
	}
	return &source.Body{Reply: reply, ReadCloser: &part{LimitedReader: io.LimitedReader{R: from, N: end - r.Offset}, answer: a, end: end, stop: stop}}
}

type part struct {
	io.LimitedReader
	answer *answer
	end    int64
	// stop keeps the end of the range's context from closing the reply.
	stop func() bool
}

// Close parks the rest of the reply if the range was read to its end.
func (p *part) Close() error {
	a := p.answer
	switch first := p.stop(); {
	case !first:
		return nil
	case p.N > 0 || p.end == a.file.Size:
		return a.first.Body.Close()
	}
	a.taken.Store(p.end)
	a.link.env.Parking.Park(a.link.url.Host, a.first.Body)
	return nil
}
