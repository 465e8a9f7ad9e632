// Package remote holds what the sources that talk to an HTTP API share: credentials that stay with their server,
// single requests, and OAuth tokens.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// Transport is a function that is an http.RoundTripper.
type Transport func(*http.Request) (*http.Response, error)

func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) { return t(req) }

// Authorized returns a client that passes a copy of each request for origin's scheme and host through authorize.
// Requests for any other place, as after a redirect, go as they are. Replies and errors show the original request,
// so nothing that authorize adds can reach a message.
func Authorized(client *http.Client, origin *url.URL, authorize func(*http.Request) error) *http.Client {
	authorized := *client
	authorized.Transport = Transport(func(req *http.Request) (*http.Response, error) {
		if req.URL.Scheme != origin.Scheme || !strings.EqualFold(req.URL.Host, origin.Host) {
			return client.Transport.RoundTrip(req)
		}
		sent := req.Clone(req.Context())
		if err := authorize(sent); err != nil {
			return nil, err
		}
		resp, err := client.Transport.RoundTrip(sent)
		if err == nil {
			resp.Request = req
		}
		return resp, err
	})
	return &authorized
}

// Request is one call to an API.
type Request struct {
	Client *http.Client
	// Method is GET by default.
	Method string
	URL    string
	Header http.Header
	Body   io.Reader
	// Explain turns a reply that is not a success into an error.
	Explain func(*http.Response) error
}

// Do returns a successful reply, whose body the caller closes.
func (r Request) Do(ctx context.Context) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL, r.Body)
	if err != nil {
		return nil, failure.Refusedf("a malformed URL: %w", withoutURL(err))
	}
	if r.Header != nil {
		req.Header = r.Header
	}
	resp, err := r.Client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", req.Method, source.SafeURL(req.URL), withoutURL(err))
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, r.Explain(resp)
	}
	return resp, nil
}

// maxReply bounds a page of a listing. Real ones stay below a few MiB.
const maxReply = 32 << 20

// Decode empties into, fills it from the reply, with json.Unmarshal or xml.Unmarshal, and returns the reply's header.
func Decode[T any](ctx context.Context, r Request, unmarshal func([]byte, any) error, into *T) (http.Header, error) {
	resp, err := r.Do(ctx)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	from := source.SafeURL(resp.Request.URL)
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, fmt.Errorf("reading the reply of %s: %w", from, err)
	}
	*into = *new(T)
	if err := unmarshal(body, into); err != nil {
		// A gateway's page may pass.
		return nil, fmt.Errorf("%s did not answer as its API does, but with %q; is it a login page, or the wrong endpoint? %w", from, resp.Header.Get("Content-Type"), err)
	}
	return resp.Header, nil
}

// ErrorBody returns the start of a refusal's body.
func ErrorBody(resp *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10))
	return body
}

// Failure describes a refusal, with the class of its status. detail is the server's reason and hint the remedy, and
// either may be empty.
func Failure(resp *http.Response, detail, hint string) error {
	text := fmt.Sprintf("%s %s: %d %s", resp.Request.Method, source.SafeURL(resp.Request.URL), resp.StatusCode, http.StatusText(resp.StatusCode))
	if detail != "" {
		text += " (" + detail + ")"
	}
	if hint != "" {
		text += "; " + hint
	}
	return source.ForStatus(errors.New(text), resp.StatusCode, resp.Header)
}

// Denied reports whether status says that credentials are missing or wrong.
func Denied(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// HonoursRanges finds out whether the server of files sends a part of one when asked, by trying the largest. Trying
// is needless, and the answer no, when all are small or none is to be read.
func HonoursRanges(ctx context.Context, env *source.Env, files []source.File) (honoured bool, err error) {
	largest := source.File{Size: 1 << 20}
	for _, file := range files {
		if file.Size > largest.Size {
			largest = file
		}
	}
	if largest.Open == nil || env.OnlyLists {
		return false, nil
	}
	err = env.Retry(ctx, func() (err error) {
		honoured, err = probeRange(ctx, &largest)
		return err
	})
	return honoured, err
}

func probeRange(ctx context.Context, largest *source.File) (bool, error) {
	probe := source.Range{Offset: 1, Length: 1}
	body, err := largest.Open(ctx, probe)
	if errors.Is(err, failure.ErrChanged) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", largest.Path, err)
	}
	defer body.Close()
	// Reading the one byte keeps the connection for the download.
	_, _ = io.CopyN(io.Discard, body, 2)
	return largest.Check(probe, body.Reply) == nil, nil
}

// Escape percent-encodes all but letters, digits and "-._~". Services disagree on what the rest means in a URL.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// EscapePath is Escape for each part of a slash-separated path.
func EscapePath(path string) string { return strings.ReplaceAll(Escape(path), "%2F", "/") }

// withoutURL drops the URL, query included, that net/http puts in front of its errors.
func withoutURL(err error) error {
	var failed *url.Error
	if errors.As(err, &failed) {
		return failed.Err
	}
	return err
}
