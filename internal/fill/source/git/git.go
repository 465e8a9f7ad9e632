// Package git is the git source: the files of one commit, with its submodules and LFS objects. go-git reads the
// protocol's messages, commits and trees. The packfiles are kept in the worker's scratch folder.
package git

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/git/pack"
)

type gitSource struct {
	env   *source.Env
	url   *url.URL
	ref   string
	login *login
	// submodules and lfs say whether those are fetched.
	submodules, lfs bool
	// packs are those of the latest Resolve.
	packs []*pack.Pack
}

// New returns the source for a repository.
func New(env *source.Env, spec *v1alpha1.GitSource) (source.Source, error) {
	address, err := url.Parse(spec.URL)
	if err != nil {
		return nil, failure.Permanentf("the url is not a valid URL")
	}
	login, err := findLogin(env, spec.SecretRef, address)
	if err != nil {
		return nil, err
	}
	return &gitSource{
		env: env, url: bare(address), ref: spec.Ref, login: login,
		submodules: spec.Submodules == nil || *spec.Submodules, lfs: spec.LFS == nil || *spec.LFS,
	}, nil
}

// bare returns a repository's URL without its user, query and final slash.
func bare(u *url.URL) *url.URL {
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}
}

func (s *gitSource) Resolve(ctx context.Context) (*source.Listing, error) {
	// Packfiles go when the next listing starts or ctx ends, whichever is first.
	closeAll(s.packs)
	s.packs = nil
	defer func() {
		packs := s.packs
		context.AfterFunc(ctx, func() { closeAll(packs) })
	}()
	repo, err := s.fetch(ctx, s.url, s.ref)
	if err != nil {
		return nil, err
	}
	revision, all := repo.commit.Hash.String(), &checkout{source: s, unapplied: map[string]string{}}
	if err := all.add(ctx, repo, "", 0); err != nil {
		return nil, fmt.Errorf("%s at %.12s: %w", s.url, revision, err)
	}
	if len(all.files) == 0 {
		return nil, failure.Refusedf("%s is empty at %.12s: it holds no files", s.url, revision)
	}
	all.warn()
	return &source.Listing{Revision: revision, Files: all.files}, nil
}

func closeAll(packs []*pack.Pack) {
	for _, p := range packs {
		_ = p.Close()
	}
}
