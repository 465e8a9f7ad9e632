// Package huggingface is the huggingFace source: a model or a data set on the Hugging Face Hub, or on a mirror of it.
package huggingface

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/glob"
	"github.com/volprime/volprime/internal/fill/source/remote"
	"github.com/volprime/volprime/internal/fill/source/web"
)

type hub struct {
	env      *source.Env
	client   *http.Client
	filter   *glob.Filter
	repo     string
	revision string
	// api is the repository's URL in the API, and page the one that people see, below which its files are.
	api, page string
	// secret is the name of the Secret with the token, or empty.
	secret string
}

// New returns the source for a repository.
func New(env *source.Env, spec *v1alpha1.HuggingFaceSource) (source.Source, error) {
	filter, err := glob.New(spec.Filter)
	if err != nil {
		return nil, err
	}
	endpoint := strings.TrimRight(cmp.Or(spec.Endpoint, "https://huggingface.co"), "/")
	origin, err := url.Parse(endpoint)
	if err != nil {
		return nil, failure.Permanentf("the endpoint is not a valid URL")
	}
	h := &hub{
		env: env, client: env.Client, filter: filter, repo: spec.Repo, revision: cmp.Or(spec.Revision, "main"),
		api: endpoint + "/api/models/" + spec.Repo, page: endpoint + "/" + spec.Repo,
	}
	if spec.Type == v1alpha1.HuggingFaceDataset {
		h.api, h.page = endpoint+"/api/datasets/"+spec.Repo, endpoint+"/datasets/"+spec.Repo
	}
	if spec.SecretRef != nil {
		h.secret = spec.SecretRef.Name
		secret, err := env.Secret(h.secret)
		if err != nil {
			return nil, err
		}
		token := strings.TrimSpace(secret["HF_TOKEN"])
		if token == "" {
			return nil, failure.Refusedf("the Secret %q needs the key HF_TOKEN", h.secret)
		}
		h.client = remote.Authorized(env.Client, origin, func(req *http.Request) error {
			req.Header.Set("Authorization", "Bearer "+token)
			return nil
		})
	}
	return h, nil
}

var (
	commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)
	nextLink = regexp.MustCompile(`<([^>]+)>[^,]*\brel="?next\b`)
	// rateLimitWait finds the seconds in a header such as `RateLimit: "resolvers";r=0;t=55`.
	rateLimitWait = regexp.MustCompile(`;\s*t=(\d{1,6})`)
)

// ask makes one call to the API, with retries.
func ask[T any](ctx context.Context, h *hub, address string, into *T) (header http.Header, err error) {
	err = h.env.Retry(ctx, func() (err error) {
		header, err = remote.Decode(ctx, remote.Request{Client: h.client, URL: address, Explain: h.explain}, json.Unmarshal, into)
		return err
	})
	return header, err
}

func (h *hub) Resolve(ctx context.Context) (*source.Listing, error) {
	var info struct{ SHA string }
	if _, err := ask(ctx, h, h.api+"/revision/"+remote.Escape(h.revision)+"?expand=sha", &info); err != nil {
		return nil, err
	}
	if !commitID.MatchString(info.SHA) {
		return nil, failure.Refusedf("%s names no commit for the revision %q", h.api, h.revision)
	}
	files, err := h.list(ctx, info.SHA)
	if err != nil {
		return nil, err
	}
	ranges, err := remote.HonoursRanges(ctx, h.env, files)
	if err != nil {
		return nil, err
	}
	for i := range files {
		files[i].Ranges = ranges && files[i].Size > 0
	}
	return &source.Listing{Revision: info.SHA, Files: files}, nil
}

type entry struct {
	Type, Path, OID, XetHash string
	Size                     int64
	LFS                      *struct {
		OID  string
		Size int64
	}
}

func (h *hub) list(ctx context.Context, commit string) ([]source.File, error) {
	var files []source.File
	var example string
	found, seen := 0, map[string]bool{}
	for address := h.api + "/tree/" + commit + "?recursive=true"; address != ""; {
		var page []entry
		header, err := ask(ctx, h, address, &page)
		if err != nil {
			return nil, err
		}
		for _, e := range page {
			if e.Type != "file" {
				continue
			}
			found, example = found+1, cmp.Or(example, e.Path)
			if h.filter.Keeps(e.Path) {
				files = append(files, h.file(commit, e))
			}
		}
		seen[address] = true
		if address, err = nextPage(address, header); err != nil || seen[address] {
			return nil, failure.Refusedf("a page of the repository's listing has a broken link to the next")
		}
	}
	if len(files) == 0 {
		return nil, h.filter.NothingLeft("the repository "+h.repo, found, example)
	}
	return files, nil
}

// nextPage returns the page in the Link header, or "" on the last. It takes only the query from the link, because a
// mirror may pass on its upstream's.
func nextPage(current string, header http.Header) (string, error) {
	link := nextLink.FindStringSubmatch(strings.Join(header.Values("Link"), ","))
	if link == nil {
		return "", nil
	}
	here, err := url.Parse(current)
	if err != nil {
		return "", err
	}
	next, err := here.Parse(link[1])
	if err != nil {
		return "", err
	}
	if !source.SameService(here, next) || next.RawQuery != here.RawQuery {
		next.Path, next.RawPath = here.Path, here.RawPath
	}
	next.Scheme, next.Host, next.User = here.Scheme, here.Host, here.User
	return next.String(), nil
}

// blobDigest is the ID that git gives a file of this size, or nil if id is none.
func blobDigest(id string, size int64) *source.Digest {
	return source.Incidental("git blob", func() hash.Hash {
		h := sha1.New()
		_, _ = fmt.Fprintf(h, "blob %d\x00", size)
		return h
	}, id)
}

// resolves reports whether the Hub, or a mirror of it, would answer u with a redirect. The Xet bridge signs that for
// the range which the request had.
func resolves(u *url.URL) bool { return strings.Contains(u.Path, "/resolve") }

func (h *hub) file(commit string, e entry) source.File {
	file := source.File{Path: e.Path, Size: e.Size, Version: cmp.Or(e.OID, commit)}
	if e.LFS != nil {
		file.Size = cmp.Or(e.LFS.Size, e.Size)
		// The Hub blanks the digests of a gated repository for those without access. The download then says why.
		file.Digest, _ = source.SHA256(e.LFS.OID)
	} else if e.XetHash == "" {
		file.Digest = blobDigest(e.OID, e.Size)
	}
	// The Object remembers the redirect, so a file costs one of the Hub's rate-limited resolves, whatever its size.
	object := &web.Object{Client: h.client, URL: h.page + "/resolve/" + commit + "/" + remote.EscapePath(e.Path), Explain: h.explain, Size: file.Size}
	size, large := file.Size, e.LFS != nil || e.XetHash != ""
	if large {
		object.Signs = resolves
	}
	file.Open = func(ctx context.Context, r source.Range) (*source.Body, error) {
		if r.Whole() && large {
			// The Hub's CDN refuses a very large file without a range.
			r.Length = size
		}
		return object.Open(ctx, r)
	}
	return file
}

func (h *hub) explain(resp *http.Response) error {
	token := "give the item a secretRef with an HF_TOKEN"
	if h.secret != "" {
		token = fmt.Sprintf("check the HF_TOKEN in the Secret %q", h.secret)
	}
	// The status alone misleads: a 401 may be a missing repository, and a 403 a licence not yet accepted.
	switch code := resp.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		return failure.Refusedf("the repository %s is gated: accept its licence at %s and use a token of the account that accepted it; %s", h.repo, h.page, token)
	case code == "RevisionNotFound":
		return failure.Refusedf("the repository %s has no revision %q", h.repo, h.revision)
	case code == "RepoNotFound", code == "" && resp.StatusCode == http.StatusUnauthorized:
		return failure.Refusedf("the repository %s was not found (%d), or is private: check its name and type, or %s", h.repo, resp.StatusCode, token)
	}
	hint := ""
	if remote.Denied(resp.StatusCode) {
		hint = token
	}
	err := remote.Failure(resp, remote.Excerpt(h.env.Redactor, resp.Header.Get("X-Error-Message")), hint)
	if wait := rateLimitWait.FindStringSubmatch(resp.Header.Get("RateLimit")); wait != nil && resp.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.Atoi(wait[1])
		return failure.Throttled(err, time.Duration(seconds)*time.Second)
	}
	return err
}
