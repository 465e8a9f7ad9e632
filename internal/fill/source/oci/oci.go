// Package oci is the oci source: an artifact's files, or an image's filesystem, from a registry, through oras-go.
package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/cloud"
	"github.com/volprime/volprime/internal/fill/source/remote"
	"github.com/volprime/volprime/internal/fill/source/web"
)

type image struct {
	env  *source.Env
	spec *v1alpha1.OCISource
	repo *orasremote.Repository
	// hint is the remedy for a refusal of access.
	hint string
	// identity says that the pod's cloud identity may be used, and has not been tried.
	identity bool
}

// New returns the source for an artifact or an image. With identity, an item that has no Secret uses the pod's own
// if its cloud's registry asks for a login.
func New(env *source.Env, spec *v1alpha1.OCISource, identity bool) (source.Source, error) {
	ref, err := parseReference(spec.Ref)
	if err != nil {
		return nil, failure.Permanentf("the ref %q: %w", spec.Ref, err)
	}
	credential, hint, err := findCredential(env, spec.SecretRef, ref)
	if err != nil {
		return nil, err
	}
	i := &image{
		env: env, spec: spec, repo: &orasremote.Repository{Reference: ref, PlainHTTP: spec.PlainHTTP}, hint: hint,
		identity: identity && spec.SecretRef == nil && !spec.PlainHTTP,
	}
	i.logIn(auth.StaticCredential(ref.Host(), credential))
	return i, nil
}

// logIn makes all later requests use credential.
func (i *image) logIn(credential auth.CredentialFunc) {
	client := *i.env.Client
	// oras-go's errors leave out a reply's header, and with it the Retry-After.
	client.Transport = remote.Transport(func(req *http.Request) (*http.Response, error) {
		resp, err := i.env.Client.Transport.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
			return resp, err
		}
		defer resp.Body.Close()
		var reply struct{ Errors errcode.Errors }
		_ = json.Unmarshal(remote.ErrorBody(resp), &reply)
		return nil, remote.Failure(resp, i.reason(reply.Errors), "")
	})
	i.repo.Client = &auth.Client{Client: &client, Cache: auth.NewCache(), Credential: credential}
}

const dockerHub = "docker.io"

// parseReference fills in the defaults that a pod's image has.
func parseReference(ref string) (registry.Reference, error) {
	name, digest, pinned := strings.Cut(ref, "@")
	host, repository, found := strings.Cut(name, "/")
	if !found || !strings.ContainsAny(host, ".:") && host != "localhost" {
		host, repository = dockerHub, name
	}
	if host = canonicalHost(host); host == dockerHub && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	if pinned {
		repository += "@" + strings.ToLower(digest)
	}
	parsed, err := registry.ParseReference(host + "/" + repository)
	parsed.Reference = cmp.Or(parsed.Reference, "latest")
	return parsed, err
}

func canonicalHost(host string) string {
	if host = strings.ToLower(host); host == "index.docker.io" || host == "registry-1.docker.io" {
		return dockerHub
	}
	return host
}

func (i *image) Resolve(ctx context.Context) (*source.Listing, error) {
	listing, err := i.resolve(ctx)
	if errors.Is(err, errNoTLS) && isLoopback(i.repo.Reference.Registry) && !i.repo.PlainHTTP {
		i.repo.PlainHTTP = true
		listing, err = i.resolve(ctx)
	}
	// The identity comes second, so that a public repository never depends on it.
	if errors.As(err, new(deniedError)) && i.identity {
		i.identity = false
		if credential, whose := cloud.RegistryLogin(ctx, i.env, i.repo.Reference.Host()); credential != nil {
			i.hint = "check the repository's name, and the right of " + whose + " to pull"
			i.logIn(credential)
			listing, err = i.resolve(ctx)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", i.spec.Ref, err)
	}
	return listing, nil
}

func isLoopback(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	return err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

func (i *image) resolve(ctx context.Context) (*source.Listing, error) {
	manifest, digest, err := i.manifest(ctx)
	if err != nil {
		return nil, err
	}
	listing, err := i.list(ctx, manifest)
	if err != nil {
		return nil, err
	}
	ranges, err := remote.HonoursRanges(ctx, i.env, listing.Files)
	for n := range listing.Files {
		listing.Files[n].Ranges = ranges && listing.Files[n].Size > 0
	}
	listing.Revision = digest
	return listing, err
}

// step makes a request through oras-go, with retries.
func (i *image) step(ctx context.Context, request func() error) error {
	return i.env.Retry(ctx, func() error { return i.classify(request()) })
}

var errNoTLS = failure.Refusedf("the registry does not use TLS: if that is meant, set plainHTTP")

// deniedError says that the registry wants a login, or another one.
type deniedError struct{ error }

func (e deniedError) Unwrap() error { return e.error }

// classify gives oras-go's errors their class and remedy.
func (i *image) classify(err error) error {
	var reply *errcode.ErrorResponse
	switch {
	case errors.As(err, &reply):
		text := fmt.Sprintf("%s: %d %s", source.SafeURL(reply.URL), reply.StatusCode, http.StatusText(reply.StatusCode))
		if len(reply.Errors) > 0 {
			text += " (" + i.reason(reply.Errors) + ")"
		}
		if remote.Denied(reply.StatusCode) {
			return deniedError{failure.Refusedf("%s; %s", text, i.hint)}
		}
		return source.ForStatus(errors.New(text), reply.StatusCode, nil)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return deniedError{failure.Refusedf("401 Unauthorized; %s", i.hint)}
	case errors.Is(err, errdef.ErrNotFound):
		return failure.Refusedf("404 Not Found: the registry has no such repository, tag or digest")
	case errors.Is(err, http.ErrSchemeMismatch):
		return errNoTLS
	}
	return err
}

func (i *image) reason(given errcode.Errors) string {
	if len(given) == 0 {
		return ""
	}
	return remote.Excerpt(i.env.Redactor, given[0].Message)
}

// opener reads a blob by ranges, straight from wherever the registry redirects to.
func (i *image) opener(blob ocispec.Descriptor) source.OpenFunc {
	ref, scheme := i.repo.Reference, "https"
	if i.repo.PlainHTTP {
		scheme = "http"
	}
	client := &http.Client{Transport: remote.Transport(func(req *http.Request) (*http.Response, error) {
		// With the scope, a token from the cache goes on the first try.
		resp, err := i.repo.Client.Do(req.WithContext(auth.AppendRepositoryScope(req.Context(), ref, auth.ActionPull)))
		return resp, i.classify(err)
	})}
	object := &web.Object{Client: client, URL: scheme + "://" + ref.Host() + "/v2/" + ref.Repository + "/blobs/" + blob.Digest.String(), Size: blob.Size}
	return object.Open
}
