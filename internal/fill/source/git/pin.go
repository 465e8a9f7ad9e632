package git

import (
	"context"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// Pin implements source.Pinner, from the list of branches and tags alone.
func (s *gitSource) Pin(ctx context.Context) (string, error) {
	from, err := connect(ctx, s.login, s.url)
	if err != nil {
		return "", err
	}
	want, named, err := from.find(s.url, s.ref)
	switch {
	case err != nil:
		return "", err
	case plumbing.IsHash(s.ref):
		want = plumbing.NewHash(s.ref)
	case !named:
		return from.tipStartingWith(strings.ToLower(s.ref)), nil
	}
	return from.peel(want).String(), nil
}

// peel returns the commit that an annotated tag leads to, and any other ID as it is.
func (s *server) peel(id plumbing.Hash) plumbing.Hash {
	for name, commit := range s.refs.Peeled {
		if s.refs.References[name] == id {
			return commit
		}
	}
	return id
}

// tipStartingWith returns "" for a commit that only the history has.
func (s *server) tipStartingWith(prefix string) string {
	for _, tip := range tipsOf(s.refs) {
		if id := tip.String(); strings.HasPrefix(id, prefix) && s.peel(tip) == tip {
			return id
		}
	}
	return ""
}
