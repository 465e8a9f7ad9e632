package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/bucket"
	"github.com/volprime/volprime/internal/fill/source/remote"
	"github.com/volprime/volprime/internal/fill/source/web"
)

// Stat asks for the first byte, because the refusal of a HEAD has no body to give its reason in.
func (s *store) Stat(ctx context.Context, key string) (bucket.Object, error) {
	object := bucket.Object{Key: key, Size: source.UnknownSize}
	var body *source.Body
	var header http.Header
	err := s.inRegion(func() (err error) {
		body, header, err = s.get(ctx, object, source.Range{Length: 1})
		return err
	})
	if errors.Is(err, failure.ErrChanged) {
		// An empty object has no first byte.
		body, header, err = s.get(ctx, object, source.Range{})
	}
	if err != nil {
		return object, err
	}
	defer body.Close()
	_, _ = io.CopyN(io.Discard, body, 2)
	object.Size, object.Version = body.Reply.Size, body.Reply.Version
	object.ModTime, _ = http.ParseTime(header.Get("Last-Modified"))
	if object.Size < 0 || object.Version == "" && object.Size > 0 {
		return object, failure.Refusedf("%s/%s gave no size or no ETag, so it is not an S3 API; is it a login page, or the wrong endpoint?", s.base, key)
	}
	return object, nil
}

func (s *store) Open(ctx context.Context, object bucket.Object, r source.Range) (*source.Body, error) {
	body, _, err := s.get(ctx, object, r)
	return body, err
}

// pin returns the header that asks for just this version of an object.
func (s *store) pin(object bucket.Object) http.Header {
	// A version cannot change, and SeaweedFS would compare the ETag with the latest one's.
	if object.Version == "" || s.spec.VersionID != "" {
		return http.Header{}
	}
	return http.Header{"If-Match": {object.Version}}
}

const checksumMode = "X-Amz-Checksum-Mode"

// get reads an object as it is stored. R2 and Google decode one that has the Content-Encoding gzip, unless the request
// accepts that. R2 compresses other objects if it does, so only a reply that looks decoded is asked for in that way.
func (s *store) get(ctx context.Context, object bucket.Object, r source.Range) (*source.Body, http.Header, error) {
	var header http.Header
	request := web.Object{Client: s.client, URL: s.objectURL(object.Key), Header: s.pin(object), Explain: s.explain}
	request.Describe = func(reply *source.Reply, h http.Header) {
		header, reply.Version, reply.Digest = h, h.Get("ETag"), digestOf(h, reply.Partial)
	}
	if r.Whole() {
		request.Header.Set(checksumMode, "ENABLED")
	}
	body, err := request.Open(ctx, r)
	if err != nil || !looksDecoded(object, r, body.Reply) {
		return body, header, err
	}
	first := header
	request.AcceptGzip = true
	stored, err := request.Open(ctx, r)
	if err == nil && strings.Contains(header.Get("Content-Encoding"), "gzip") && stored.Reply.Size >= 0 && !isWeak(stored.Reply.Version) {
		_ = body.Close()
		return stored, header, nil
	}
	if err == nil {
		_ = stored.Close()
	} else if !failure.IsRefused(err) {
		_ = body.Close()
		return nil, nil, err
	}
	return body, first, nil
}

func looksDecoded(object bucket.Object, r source.Range, reply *source.Reply) bool {
	if object.Version == "" {
		return isWeak(reply.Version) || reply.Size < 0 || !r.Whole() && !reply.Partial && reply.Size > 1
	}
	return reply.Size != object.Size
}

func isWeak(etag string) bool { return strings.HasPrefix(etag, "W/") }

func digestOf(header http.Header, partial bool) *source.Digest {
	return cmp.Or(source.Offered(header, partial), source.ETagDigest(header))
}

// head asks about an object, or with a query about one of its parts. It closes the reply's body.
func (s *store) head(ctx context.Context, object bucket.Object, query string) (*http.Response, error) {
	address := s.objectURL(object.Key)
	if query != "" && s.spec.VersionID != "" {
		address += "&" + query
	} else if query != "" {
		address += "?" + query
	}
	header := s.pin(object)
	header.Set(checksumMode, "ENABLED")
	explain := func(resp *http.Response) error {
		if resp.StatusCode == http.StatusNotImplemented || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return failure.Refusedf("the store does not answer HEAD, or not for a part: %d", resp.StatusCode)
		}
		return s.explain(resp)
	}
	resp, err := remote.Request{Client: s.client, Method: http.MethodHead, URL: address, Header: header, Explain: explain}.Do(ctx)
	if err == nil {
		_ = resp.Body.Close()
	}
	return resp, err
}

// Digest asks with HEAD, since S3 sends no checksum with a range.
func (s *store) Digest(ctx context.Context, object bucket.Object) (*source.Digest, error) {
	switch resp, err := s.head(ctx, object, ""); { //nolint:bodyclose // head has closed it.
	case err == nil && resp.ContentLength == object.Size && source.SameVersion(resp.Header.Get("ETag"), object.Version):
		if digest := digestOf(resp.Header, false); digest != nil {
			return digest, nil
		}
		return s.compositeDigest(ctx, object, resp.Header)
	case unlessRefused(err) != nil:
		return nil, err
	}
	// A range still shows whether the ETag is an MD5.
	body, err := s.Open(ctx, object, source.Range{Length: 1})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if !source.SameVersion(body.Reply.Version, object.Version) {
		return nil, nil
	}
	_, _ = io.CopyN(io.Discard, body, 2)
	return body.Reply.Digest, nil
}
