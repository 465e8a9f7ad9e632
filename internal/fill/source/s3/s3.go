// Package s3 is the s3 source: Amazon S3, and the stores that speak its API. The AWS SDK signs the requests and gets
// the credentials.
package s3

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/bucket"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// New returns the source for an object or a prefix. With identity, an item that has no Secret uses the pod's own.
func New(env *source.Env, spec *v1alpha1.S3Source, identity bool) (source.Source, error) {
	credentials, err := findCredentials(env, spec.SecretRef, identity)
	if err != nil {
		return nil, err
	}
	name, key, _ := strings.Cut(strings.TrimPrefix(spec.URL, "s3://"), "/")
	region := spec.Region
	if spec.Endpoint == "" {
		region = cmp.Or(region, podRegion())
	}
	partEnds := &sync.Map{}
	return bucket.New(env, bucket.Options{
		URL: spec.URL, Key: key, SHA256: spec.SHA256, SHA512: spec.SHA512, Filter: spec.Filter,
		Connect: func(context.Context) (bucket.Store, error) {
			s := &store{env: env, spec: spec, bucket: name, credentials: credentials, partEnds: partEnds}
			return s, s.moveTo(cmp.Or(region, defaultRegion))
		},
	})
}

const defaultRegion = "us-east-1"

// podRegion is the region that EKS tells a pod with an identity.
func podRegion() string { return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")) }

type store struct {
	env         *source.Env
	spec        *v1alpha1.S3Source
	bucket      string
	credentials credentials
	// partEnds holds, by objectVersion, where the parts end of an object that only seemed to have even ones.
	partEnds *sync.Map

	// These change only until a request has succeeded, and so before any object is opened.
	settled atomic.Bool
	region  string
	// base is the bucket's URL, without a slash at its end.
	base   string
	client *http.Client
}

func (s *store) moveTo(region string) error {
	base, err := bucketURL(s.spec, s.bucket, region)
	if err != nil {
		return failure.Permanentf("the endpoint or the region %q does not make a URL", region)
	}
	s.region, s.base, s.client = region, base.String(), s.env.Client
	if s.credentials.provider != nil {
		s.client = remote.Authorized(s.env.Client, base, s.credentials.signer(region))
	}
	return nil
}

func bucketURL(spec *v1alpha1.S3Source, name, region string) (*url.URL, error) {
	endpoint, inHost := spec.Endpoint, spec.VirtualHosted
	if endpoint == "" {
		// Amazon's certificate covers one label, and old buckets have names that are no host names.
		inHost = !strings.ContainsAny(name, "._") && name == strings.ToLower(name)
		endpoint = "https://s3." + region + ".amazonaws.com"
		if strings.HasPrefix(region, "cn-") {
			endpoint += ".cn"
		}
	}
	base, err := url.Parse(strings.TrimRight(endpoint, "/"))
	if err != nil {
		return nil, err
	}
	if inHost {
		base.Host = name + "." + base.Host
	} else {
		base.Path += "/" + name
	}
	return base, nil
}

// elsewhereError is a refusal that names the bucket's real region.
type elsewhereError struct {
	error
	region string
}

func (e elsewhereError) Unwrap() error { return e.error }

var plainWord = regexp.MustCompile(`^[\w.-]{1,64}$`)

// explain keeps only the code of S3's error, because the rest repeats the access key.
func (s *store) explain(resp *http.Response) error {
	var reply struct{ Code, Region string }
	_ = xml.Unmarshal(remote.ErrorBody(resp), &reply)
	hint := ""
	switch {
	case reply.Code == "InvalidObjectState":
		hint = "the object is archived: restore it, or exclude it"
	case reply.Code == "RequestTimeTooSkewed":
		hint = "the node's clock is wrong"
	case remote.Denied(resp.StatusCode):
		hint = bucket.Hint(s.credentials.whose)
	}
	err := remote.Failure(resp, plainWord.FindString(reply.Code), hint)
	if reply.Code == "RequestTimeout" {
		// S3 gives this the status 400.
		return errors.New(err.Error())
	}
	if region := cmp.Or(resp.Header.Get("X-Amz-Bucket-Region"), reply.Region); region != s.region && plainWord.MatchString(region) {
		err = elsewhereError{err, region}
	}
	return bucket.NotFound(resp, err)
}

// inRegion makes the call, and once more if the store says that the bucket is in another region.
func (s *store) inRegion(call func() error) error {
	err := call()
	var elsewhere elsewhereError
	if err == nil {
		s.settled.Store(true)
	}
	if s.settled.Load() || !errors.As(err, &elsewhere) {
		return err
	}
	if err := s.moveTo(elsewhere.region); err != nil {
		return err
	}
	err = call()
	s.settled.Store(err == nil)
	return err
}

func (s *store) objectURL(key string) string {
	address := s.base + "/" + remote.EscapePath(key)
	if s.spec.VersionID != "" {
		address += "?versionId=" + remote.Escape(s.spec.VersionID)
	}
	return address
}

func (s *store) List(ctx context.Context, prefix, token string) ([]bucket.Object, string, error) {
	query := "?encoding-type=url&list-type=2&prefix=" + remote.Escape(prefix)
	if token != "" {
		query += "&continuation-token=" + remote.Escape(token)
	}
	var page struct {
		XMLName                             xml.Name `xml:"ListBucketResult"`
		IsTruncated                         bool
		NextContinuationToken, EncodingType string
		Contents                            []struct {
			Key, ETag, LastModified string
			Size                    int64
		}
	}
	err := s.inRegion(func() error {
		_, err := remote.Decode(ctx, remote.Request{Client: s.client, URL: s.base + query, Explain: s.explain}, xml.Unmarshal, &page)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	objects := make([]bucket.Object, len(page.Contents))
	for i, entry := range page.Contents {
		objects[i] = bucket.Object{Key: entry.Key, Size: entry.Size, Version: entry.ETag}
		objects[i].ModTime, _ = time.Parse(time.RFC3339, entry.LastModified)
		if page.EncodingType == "url" {
			if objects[i].Key, err = url.QueryUnescape(entry.Key); err != nil {
				return nil, "", failure.Refusedf("the listing of %s has a malformed key: %w", s.spec.URL, err)
			}
		}
	}
	if !page.IsTruncated {
		return objects, "", nil
	}
	if page.NextContinuationToken == "" {
		return nil, "", failure.Refusedf("the store cut the listing of %s short and gave no token for the rest: it must support ListObjectsV2", s.spec.URL)
	}
	return objects, page.NextContinuationToken, nil
}
