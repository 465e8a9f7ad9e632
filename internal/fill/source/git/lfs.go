package git

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/remote"
	"github.com/volprime/volprime/internal/fill/source/web"
)

// The batch API is specified in git-lfs's docs/api/batch.md.
const (
	lfsMediaType = "application/vnd.git-lfs+json"
	batchSize    = 100
)

type lfsServer struct {
	url      string
	login    *login
	redactor *source.Redactor
}

// largeFiles returns the files that the pointers stand for.
func (s *gitSource) largeFiles(ctx context.Context, repo *repository, pointers []pointer) ([]source.File, error) {
	settings, err := repo.config(ctx, ".lfsconfig")
	if err != nil {
		return nil, err
	}
	address := cmp.Or(
		settings.Section("lfs").Option("url"), settings.Section("remote").Subsection("origin").Option("lfsurl"),
		strings.TrimSuffix(repo.url.String(), ".git")+".git/info/lfs",
	)
	if !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
		return nil, failure.Permanentf("%q is in Git LFS, at a server in .lfsconfig that is neither http nor https", pointers[0].file.Path)
	}
	server := &lfsServer{url: strings.TrimRight(address, "/"), login: s.login, redactor: s.env.Redactor}
	var files []source.File
	for batch := range slices.Chunk(pointers, batchSize) {
		var objects []*web.Object
		err := s.env.Retry(ctx, func() (err error) {
			objects, err = server.locate(ctx, batch)
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, p := range batch {
			p.file.Open = server.opener(p, objects[i])
			files = append(files, p.file)
		}
	}
	ranges, err := remote.HonoursRanges(ctx, s.env, files)
	for i := range files {
		files[i].Ranges = ranges && files[i].Size > 0
	}
	return files, err
}

// locate asks where each pointer's content is.
func (l *lfsServer) locate(ctx context.Context, pointers []pointer) ([]*web.Object, error) {
	body, err := json.Marshal(struct {
		Operation string    `json:"operation"`
		Transfers []string  `json:"transfers"`
		Objects   []pointer `json:"objects"`
	}{"download", []string{"basic"}, pointers})
	if err != nil {
		return nil, err
	}
	type answer struct {
		OID     string
		Error   struct{ Message string }
		Actions struct {
			Download struct {
				Href   string
				Header map[string]string
			}
		}
	}
	var reply struct{ Objects []answer }
	_, err = remote.Decode(ctx, remote.Request{
		Client: l.login.client, Method: http.MethodPost, URL: l.url + "/objects/batch", Body: bytes.NewReader(body),
		Header: http.Header{"Accept": {lfsMediaType}, "Content-Type": {lfsMediaType}}, Explain: l.explain,
	}, json.Unmarshal, &reply)
	if err != nil {
		return nil, fmt.Errorf("%q is in Git LFS: %w", pointers[0].file.Path, err)
	}
	answers := map[string]answer{}
	for _, a := range reply.Objects {
		answers[a.OID] = a
	}
	objects := make([]*web.Object, len(pointers))
	for i, p := range pointers {
		download := answers[p.OID].Actions.Download
		if download.Href == "" {
			reason := remote.Excerpt(l.redactor, cmp.Or(answers[p.OID].Error.Message, "it gave no reason"))
			return nil, failure.Refusedf("%q is in Git LFS, whose server does not give it out: %s", p.file.Path, reason)
		}
		objects[i] = &web.Object{Client: l.login.client, URL: download.Href, Header: http.Header{}, Size: p.Size}
		for name, value := range download.Header {
			objects[i].Header.Set(name, value)
		}
	}
	return objects, nil
}

// explain passes on the server's message, which is where a used-up quota shows.
func (l *lfsServer) explain(resp *http.Response) error {
	var reply struct{ Message string }
	if json.Unmarshal(remote.ErrorBody(resp), &reply) != nil || reply.Message == "" {
		return l.login.explain(resp)
	}
	return remote.Failure(resp, remote.Excerpt(l.redactor, reply.Message), "")
}

// opener asks for the object's place again when it is refused there, since such places expire.
func (l *lfsServer) opener(p pointer, first *web.Object) source.OpenFunc {
	var current atomic.Pointer[web.Object]
	current.Store(first)
	return func(ctx context.Context, r source.Range) (*source.Body, error) {
		body, err := current.Load().Open(ctx, r)
		if !failure.IsRefused(err) {
			return body, err
		}
		objects, err := l.locate(ctx, []pointer{p})
		if err != nil {
			return nil, err
		}
		current.Store(objects[0])
		return objects[0].Open(ctx, r)
	}
}
