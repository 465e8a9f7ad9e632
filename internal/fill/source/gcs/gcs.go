// Package gcs is the gcs source: Google Cloud Storage, through its JSON API. Google's OAuth library gets the tokens.
package gcs

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/bucket"
	"github.com/volprime/volprime/internal/fill/source/remote"
	"github.com/volprime/volprime/internal/fill/source/web"
)

// New returns the source for an object or a prefix. With identity, an item that has no Secret uses the pod's own.
func New(env *source.Env, spec *v1alpha1.GCSSource, identity bool) (source.Source, error) {
	name, key, _ := strings.Cut(strings.TrimPrefix(spec.URL, "gs://"), "/")
	// Google's own clients are given an endpoint with the API's path on it.
	endpoint := strings.TrimSuffix(strings.TrimRight(cmp.Or(spec.Endpoint, "https://storage.googleapis.com"), "/"), "/storage/v1")
	objects, err := url.Parse(endpoint + "/storage/v1/b/" + name + "/o")
	if err != nil {
		return nil, failure.Permanentf("the endpoint is not a valid URL")
	}
	return bucket.New(env, bucket.Options{
		URL: spec.URL, Key: key, SHA256: spec.SHA256, SHA512: spec.SHA512, Filter: spec.Filter,
		Connect: func(ctx context.Context) (bucket.Store, error) {
			tokens, whose, err := findTokens(ctx, env, spec.SecretRef, identity)
			if err != nil {
				return nil, err
			}
			s := &store{client: env.Client, objects: objects.String(), whose: whose, redactor: env.Redactor}
			if tokens != nil {
				s.client = remote.Authorized(env.Client, objects, remote.Bearer(tokens, whose, env.Redactor))
			}
			return s, nil
		},
	})
}

type store struct {
	client *http.Client
	// objects is the URL of the bucket's objects.
	objects  string
	whose    string
	redactor *source.Redactor
}

func (s *store) explain(resp *http.Response) error {
	var reply struct{ Error struct{ Message string } }
	_ = json.Unmarshal(remote.ErrorBody(resp), &reply)
	hint := ""
	if remote.Denied(resp.StatusCode) {
		hint = bucket.Hint(s.whose)
	}
	return bucket.NotFound(resp, remote.Failure(resp, remote.Excerpt(s.redactor, reply.Error.Message), hint))
}

// resource is the API's description of an object.
type resource struct {
	Name            string
	Size            int64 `json:",string"`
	Generation      json.Number
	Updated         time.Time
	CRC32C          []byte
	ContentEncoding string
}

const fields = "name,size,generation,updated,crc32c,contentEncoding"

func (r resource) object() bucket.Object {
	object := bucket.Object{Key: r.Name, Size: r.Size, Version: r.Generation.String(), ModTime: r.Updated, Gzipped: r.ContentEncoding == "gzip" && r.Size > 0}
	switch {
	case object.Gzipped && !strings.HasSuffix(strings.ToLower(r.Name), "gz"):
		// This is what `gcloud storage cp --gzip-local` makes of a file, and what that tool undoes.
		object.Size = source.UnknownSize
	case len(r.CRC32C) == crc32.Size:
		object.Digest = &source.Digest{Algorithm: "crc32c", New: newCRC32C, Sum: r.CRC32C}
	}
	return object
}

func newCRC32C() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

func (s *store) Stat(ctx context.Context, key string) (bucket.Object, error) {
	var reply resource
	address := s.objects + "/" + remote.Escape(key) + "?fields=" + fields
	_, err := remote.Decode(ctx, remote.Request{Client: s.client, URL: address, Explain: s.explain}, json.Unmarshal, &reply)
	if err == nil && reply.Name != key {
		err = failure.Refusedf("%s did not describe the object %q; is it the wrong endpoint?", s.objects, key)
	}
	return reply.object(), err
}

func (s *store) List(ctx context.Context, prefix, token string) ([]bucket.Object, string, error) {
	query := url.Values{"prefix": {prefix}, "fields": {"nextPageToken,items(" + fields + ")"}, "maxResults": {"1000"}, "prettyPrint": {"false"}}
	if token != "" {
		query.Set("pageToken", token)
	}
	var page struct {
		NextPageToken string
		Items         []resource
		// A gateway's message would pass for the last page.
		Error, Message json.RawMessage
	}
	if _, err := remote.Decode(ctx, remote.Request{Client: s.client, URL: s.objects + "?" + query.Encode(), Explain: s.explain}, json.Unmarshal, &page); err != nil {
		return nil, "", err
	}
	if page.Error != nil || page.Message != nil {
		return nil, "", fmt.Errorf("%s answered with an error message in the place of a listing", s.objects)
	}
	objects := make([]bucket.Object, len(page.Items))
	for i, item := range page.Items {
		objects[i] = item.object()
	}
	return objects, page.NextPageToken, nil
}

func (s *store) Open(ctx context.Context, object bucket.Object, r source.Range) (*source.Body, error) {
	// Unless the request accepts gzip, Google decompresses an object with that encoding, and ignores the range.
	media := web.Object{Client: s.client, URL: s.objects + "/" + remote.Escape(object.Key) + "?alt=media", Explain: s.explain, AcceptGzip: object.Gzipped}
	if object.Version != "" {
		media.URL += "&generation=" + object.Version
	}
	media.Describe = func(reply *source.Reply, header http.Header) {
		reply.Version, reply.Digest = header.Get("X-Goog-Generation"), source.Offered(header, reply.Partial)
	}
	body, err := media.Open(ctx, r)
	if err != nil || object.Size != source.UnknownSize {
		return body, err
	}
	decoded, err := gzip.NewReader(body)
	if err != nil {
		_ = body.Close()
		return nil, fmt.Errorf("%q has the Content-Encoding gzip: %w", object.Key, err)
	}
	return &source.Body{ReadCloser: struct {
		io.Reader
		io.Closer
	}{decoded, body}, Reply: &source.Reply{Size: source.UnknownSize, Version: body.Reply.Version}}, nil
}
