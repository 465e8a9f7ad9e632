// Package web is the http source. Its Object also serves other sources whose files are plain URLs.
package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/glob"
)

// site is where an item's files are, and how to be let in.
type site struct {
	env    *source.Env
	client *http.Client
	url    *url.URL
	header http.Header
}

type webSource struct {
	site
	// checksums is nil without a list of digests.
	checksums *url.URL
	digest    *source.Digest
	filter    *glob.Filter
	// file is nil for a folder.
	file *link
	// members holds the links of a folder, by name.
	members sync.Map
}

// New returns the source for an http item: one file, or a folder that has a list of digests.
func New(env *source.Env, item *v1alpha1.Item) (source.Source, error) {
	spec, secretName := item.HTTP, ""
	if spec.SecretRef != nil {
		secretName = spec.SecretRef.Name
	}
	secret, err := env.Secret(secretName)
	if err != nil {
		return nil, err
	}
	s := &webSource{site: site{env: env, client: env.Client}}
	if s.url, err = address(env, spec.URL, secret, secretName); err != nil {
		return nil, err
	}
	if secretName != "" {
		if s.header, err = credentials(secret, env.Redactor); err == nil {
			s.client, err = source.WithCertificate(env.Client, secret, s.url)
		}
		if err != nil {
			return nil, failure.Refusedf("the Secret %q: %w", secretName, err)
		}
	}
	s.header = takeLogin(s.url, s.header, env.Redactor)
	if s.digest, err = source.Digests(spec.SHA256, spec.SHA512); err != nil {
		return nil, err
	}
	if spec.Checksums != "" {
		if s.checksums = parseURL(spec.Checksums); s.checksums == nil {
			return nil, failure.Permanentf("checksums is not a valid http or https URL")
		}
	}
	// The API's rules cannot see a url that is in the Secret.
	filter, folder := spec.Filter(), s.checksums != nil && strings.HasSuffix(s.url.Path, "/")
	switch {
	case folder && s.digest != nil:
		return nil, failure.Permanentf("sha256 and sha512 are only for one file, and the url is a folder's")
	case folder:
		s.filter, err = glob.New(filter)
		return s, err
	case len(filter.Include)+len(filter.Exclude) > 0:
		return nil, failure.Permanentf("include and exclude are only for a folder: end the url with /")
	}
	s.file = &link{site: s.site, savedAs: item.Path, unpacked: item.Unpack != "" && item.Unpack != v1alpha1.UnpackNone, hidden: secret["url"] != ""}
	return s, nil
}

// address returns the URL in the Secret, or else the item's.
func address(env *source.Env, inItem string, secret source.Secret, secretName string) (*url.URL, error) {
	text := strings.TrimSpace(cmp.Or(secret["url"], inItem))
	u := parseURL(text)
	switch {
	case text == "":
		return nil, failure.Refusedf("the item has no url, and the Secret %q has no key \"url\"", secretName)
	case u == nil && secret["url"] != "":
		return nil, failure.Refusedf("the key \"url\" of the Secret %q is not an http or https URL", secretName)
	case u == nil:
		return nil, failure.Permanentf("the url is not a valid http or https URL")
	case secret["url"] != "":
		env.Redactor.Add(u.EscapedPath(), path.Base(u.Path))
	}
	return u, nil
}

func parseURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	// A space in a query would break the request line.
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u
}

func (s *webSource) Resolve(ctx context.Context) (*source.Listing, error) {
	if s.file == nil {
		return s.folder(ctx)
	}
	digest := s.digest
	if s.checksums != nil {
		listed, err := s.listedDigest(ctx)
		if err != nil {
			return nil, err
		}
		digest = digest.And(listed)
	}
	file, revision, err := s.file.resolve(ctx, digest)
	if err != nil {
		return nil, err
	}
	return &source.Listing{Revision: cmp.Or(digest.String(), revision), Single: true, Files: []source.File{file}}, nil
}
