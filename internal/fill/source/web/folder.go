package web

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/checksums"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

const maxList = 32 << 20

// list fetches the list of digests, and returns it with its own hash.
func (s *webSource) list(ctx context.Context) (list checksums.List, revision string, err error) {
	at := *s.checksums
	header := takeLogin(&at, nil, s.env.Redactor)
	if header == nil && source.SameService(s.url, &at) {
		header = s.header
	}
	object := &Object{Client: s.client, URL: at.String(), Header: header}
	var text []byte
	err = s.env.Retry(ctx, func() error {
		resp, err := object.get(ctx, source.Range{}) //nolint:bodyclose // The body is handed on, and closed by its reader.
		if err != nil {
			return err
		}
		body, err := decode(resp.Body, codings(resp))
		if err != nil {
			return err
		}
		defer body.Close()
		if resp.StatusCode != http.StatusOK {
			return source.StatusError(resp)
		}
		text, err = io.ReadAll(io.LimitReader(body, maxList+1))
		return err
	})
	if err == nil && len(text) > maxList {
		err = failure.Permanentf("it is larger than the limit of %d MiB", maxList>>20)
	}
	if err == nil {
		list, err = checksums.Parse(text)
	}
	if err != nil {
		return nil, "", fmt.Errorf("the checksums at %s: %w", source.SafeURL(&at), err)
	}
	return list, fmt.Sprintf("sha256:%x", sha256.Sum256(text)), nil
}

// listedDigest returns what the list says of the item's one file.
func (s *webSource) listedDigest(ctx context.Context) (*source.Digest, error) {
	list, _, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	folder, _ := path.Split(s.checksums.Path)
	digest, err := list.Find(strings.TrimPrefix(s.url.Path, folder))
	if err != nil {
		return nil, fmt.Errorf("the checksums at %s: %w", source.SafeURL(s.checksums), err)
	}
	return digest, nil
}

// folder lists the files that the list of digests names. Each costs a request, for its size and its ranges.
func (s *webSource) folder(ctx context.Context) (*source.Listing, error) {
	list, revision, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	var kept checksums.List
	for _, entry := range list {
		switch {
		case entry.Name == "" || entry.Name == ".." || strings.HasPrefix(entry.Name, "../") || path.IsAbs(entry.Name):
			return nil, failure.Permanentf("the checksums name %.200q, which is no file inside the folder", entry.Name)
		// `sha256sum * > SHA256SUMS` can list its own output, with a digest that cannot be right.
		case !s.filter.Keeps(entry.Name), s.url.Path+entry.Name == s.checksums.Path:
		case entry.Digest == nil:
			return nil, failure.Permanentf("the checksums have no SHA-256 or SHA-512 for %.200q", entry.Name)
		default:
			kept = append(kept, entry)
		}
	}
	if len(kept) == 0 {
		return nil, s.filter.NothingLeft("the list of checksums", len(list), list[0].Name)
	}
	files := make([]source.File, len(kept))
	all, failed := errgroup.WithContext(ctx)
	all.SetLimit(16)
	for i := 0; i < len(kept) && failed.Err() == nil; i++ {
		all.Go(func() error {
			return s.env.Retry(failed, func() (err error) {
				files[i], _, err = s.member(kept[i].Name).resolve(failed, kept[i].Digest)
				files[i].Path = kept[i].Name
				return err
			})
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return &source.Listing{Revision: revision, Files: files}, context.Cause(ctx)
}

// member returns the link of a file in the folder. It lasts from one listing to the next.
func (s *webSource) member(name string) *link {
	at := *s.url
	at.Path, at.RawPath = at.Path+name, at.EscapedPath()+remote.EscapePath(name)
	l := &link{site: s.site, listed: true}
	l.url = &at
	known, _ := s.members.LoadOrStore(name, l)
	return known.(*link)
}
