package web

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// Object is a file at a URL. It remembers where the URL redirects to, and asks again once that place stops working.
type Object struct {
	Client *http.Client
	URL    string
	// Header goes to the URL's own host only. Objects may share it.
	Header http.Header
	// Explain turns a reply that is not a success into an error. The default is source.StatusError.
	Explain func(*http.Response) error
	// Size is the listed size, if there is one. An encoded reply of any other size was compressed on its way.
	Size int64
	// AcceptGzip asks for an object that is stored with that encoding as it is stored.
	AcceptGzip bool
	// Describe, unless nil, adds the version and the digest that a reply's header gives.
	Describe func(*source.Reply, http.Header)
	// Signs, unless nil, reports whether a request on the way to the file is one that would get a redirect for its own
	// range alone. Such requests are sent without one.
	Signs func(*url.URL) bool

	// finding is held while the first request finds out where the URL leads, so that the others need not ask.
	finding sync.Mutex
	// redirect is nil until a redirect was followed. direct says that the URL gave the file without one.
	redirect atomic.Pointer[http.Request]
	direct   atomic.Bool
}

// Open is a source.OpenFunc.
func (o *Object) Open(ctx context.Context, r source.Range) (*source.Body, error) {
	resp, err := o.get(ctx, r) //nolint:bodyclose // The body is handed on, and closed by its reader.
	if err != nil {
		return nil, err
	}
	body := &source.Body{ReadCloser: resp.Body, Reply: replyOf(resp)}
	if list := codings(resp); len(list) > 0 && o.compressedOnItsWay(body) {
		body.Reply.Size = source.UnknownSize
		if body.ReadCloser, err = decode(body.ReadCloser, list); err != nil {
			return nil, err
		}
	} else if o.Describe != nil {
		o.Describe(body.Reply, resp.Header)
	}
	return body, nil
}

// compressedOnItsWay tells, by its length, an encoded body from a compressed file that is only labelled as one.
func (o *Object) compressedOnItsWay(body *source.Body) bool {
	switch length := body.Reply.Size; {
	case o.Size <= 0, body.Reply.Partial:
		return false
	case length >= 0:
		return length != o.Size
	case o.Size > oneRequest:
		return false
	}
	buffered := bufio.NewReaderSize(body.ReadCloser, int(o.Size)+1)
	body.ReadCloser = &peeked{buffered, body.ReadCloser}
	head, _ := buffered.Peek(int(o.Size) + 1)
	return int64(len(head)) != o.Size
}

// get returns a reply with status 200 or 206.
func (o *Object) get(ctx context.Context, r source.Range) (*http.Response, error) {
	for {
		redirect := o.redirect.Load()
		if redirect != nil {
			resp, err := o.send(ctx, o.Client, redirect.URL.String(), redirect.Header, r)
			if _, throttled := failure.RetryAfter(err); err == nil || throttled || ctx.Err() != nil {
				return resp, err
			}
		} else if o.direct.Load() {
			return o.find(ctx, r)
		}
		o.finding.Lock()
		if o.redirect.Load() == redirect && (redirect != nil || !o.direct.Load()) {
			defer o.finding.Unlock() // The loop ends here.
			return o.find(ctx, r)
		}
		o.finding.Unlock()
	}
}

// find asks the URL itself.
func (o *Object) find(ctx context.Context, r source.Range) (resp *http.Response, err error) {
	if o.Signs == nil || r.Whole() || o.direct.Load() {
		resp, err = o.send(ctx, o.Client, o.URL, o.Header, r)
	} else {
		resp, err = o.findWithoutRange(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	if resp.Request.Response == nil {
		o.direct.Store(true)
		o.redirect.Store(nil)
	} else {
		// The last request has just the headers that its host may see.
		o.direct.Store(false)
		o.redirect.Store(&http.Request{URL: resp.Request.URL, Header: resp.Request.Header})
	}
	return resp, nil
}

func (o *Object) findWithoutRange(ctx context.Context, r source.Range) (*http.Response, error) {
	client := *o.Client
	client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if !o.Signs(req.URL) {
			req.Header.Set("Range", r.Header())
		}
		return o.Client.CheckRedirect(req, via)
	}
	resp, err := o.send(ctx, &client, o.URL, o.Header, source.Range{})
	if err != nil || resp.Request.Header.Get("Range") != "" || r.Length == o.Size {
		return resp, err
	}
	// A mirror has the file itself.
	_ = resp.Body.Close()
	return o.send(ctx, o.Client, o.URL, o.Header, r)
}

func (o *Object) send(ctx context.Context, client *http.Client, address string, header http.Header, r source.Range) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, failure.Permanentf("the URL is malformed: %w", withoutURL(err))
	}
	if header != nil {
		req.Header = header.Clone()
	}
	req.Host = req.Header.Get("Host")
	req.Header.Set("Accept-Encoding", "identity")
	if o.AcceptGzip {
		req.Header.Set("Accept-Encoding", "gzip")
	}
	req.Header.Del("Range")
	if !r.Whole() {
		req.Header.Set("Range", r.Header())
	}
	resp, err := client.Do(req)
	if err != nil {
		var failed *url.Error
		if errors.As(err, &failed) {
			if at, parseErr := url.Parse(failed.URL); parseErr == nil && at.Host != "" {
				req.URL = at
			}
		}
		if strings.Contains(err.Error(), "failed to parse Location header") {
			// The error quotes the header, query and all.
			err = failure.Refusedf("the server redirects to a malformed URL")
		}
		return nil, fmt.Errorf("GET %s: %w", source.SafeURL(req.URL), withoutURL(err))
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	if o.Explain != nil {
		return nil, o.Explain(resp)
	}
	return nil, source.StatusError(resp)
}

func withoutURL(err error) error {
	var failed *url.Error
	if errors.As(err, &failed) {
		return failed.Err
	}
	return err
}

// replyOf reads where a reply lies in its file.
func replyOf(resp *http.Response) *source.Reply {
	reply := &source.Reply{Size: resp.ContentLength, Partial: resp.StatusCode == http.StatusPartialContent}
	reply.MediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if reply.Partial {
		r, size, ok := parseContentRange(resp.Header.Get("Content-Range"))
		if reply.Offset, reply.Size = r.Offset, size; !ok || resp.ContentLength >= 0 && resp.ContentLength != r.Length {
			reply.Offset, reply.Size = -1, source.UnknownSize
		}
	}
	return reply
}

// parseContentRange reads "bytes FIRST-LAST/SIZE", where SIZE may be "*".
func parseContentRange(value string) (r source.Range, size int64, ok bool) {
	value, isBytes := strings.CutPrefix(value, "bytes ")
	span, total, _ := strings.Cut(value, "/")
	first, last, _ := strings.Cut(span, "-")
	from, fromErr := strconv.ParseUint(first, 10, 63)
	to, toErr := strconv.ParseUint(last, 10, 63)
	if !isBytes || fromErr != nil || toErr != nil || to < from {
		return r, 0, false
	}
	r = source.Range{Offset: int64(from), Length: int64(to-from) + 1}
	if total == "*" {
		return r, source.UnknownSize, true
	}
	length, err := strconv.ParseUint(total, 10, 63)
	return r, int64(length), err == nil && to < length
}
