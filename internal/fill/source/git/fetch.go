package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source/git/pack"
)

var commitPrefix = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

// fetch gets the commit that ref names, without its history unless the server leaves no other way.
func (s *gitSource) fetch(ctx context.Context, address *url.URL, ref string) (*repository, error) {
	var from *server
	err := s.env.Retry(ctx, func() (err error) {
		from, err = connect(ctx, s.login, address)
		return err
	})
	if err != nil {
		return nil, err
	}
	repo := &repository{url: from.url}
	want, named, err := from.find(address, ref)
	switch {
	case err != nil:
		return nil, err
	case named:
		repo.objects, err = s.download(ctx, func() (*reply, error) { return from.ask(ctx, true, want) })
	default:
		repo.objects, want, err = s.downloadCommit(ctx, from, strings.ToLower(ref))
	}
	if err == nil {
		err = repo.readCommit(ctx, want)
	}
	if err != nil {
		return nil, fmt.Errorf("fetching %s from %s: %w", cmp.Or(ref, "HEAD"), address, err)
	}
	return repo, nil
}

// find returns what a branch or a tag names. A ref that is neither must look like a commit's ID.
func (s *server) find(address *url.URL, ref string) (want plumbing.Hash, named bool, err error) {
	switch want, named = lookUp(s.refs, ref); {
	case named:
	case ref == "":
		err = failure.Refusedf("%s has no default branch: it is empty, or the item needs a ref", address)
	case !commitPrefix.MatchString(ref):
		err = failure.Refusedf("%s has no branch or tag %q", address, ref)
	}
	return want, named, err
}

// lookUp prefers a branch to a tag of the same name, as `git clone --branch` does, and a whole commit ID to both.
func lookUp(refs *packp.AdvRefs, ref string) (plumbing.Hash, bool) {
	if plumbing.IsHash(ref) {
		return plumbing.ZeroHash, false
	}
	if (ref == "" || ref == "HEAD") && refs.Head != nil {
		return *refs.Head, true
	}
	for _, prefix := range []string{"", "refs/heads/", "refs/tags/", "refs/"} {
		if hash, found := refs.References[prefix+ref]; found {
			return hash, true
		}
	}
	return plumbing.ZeroHash, false
}

// downloadCommit gets the commit whose ID is, or starts with, id.
func (s *gitSource) downloadCommit(ctx context.Context, from *server, id string) (*pack.Pack, plumbing.Hash, error) {
	tips := tipsOf(from.refs)
	if plumbing.IsHash(id) {
		want := plumbing.NewHash(id)
		objects, err := s.download(ctx, func() (*reply, error) { return from.askByID(ctx, want, tips) })
		if !errors.Is(err, errNotByID) {
			return objects, want, err
		}
	}
	errAbsent := failure.Refusedf("no branch or tag has that name, and none leads to such a commit")
	if len(tips) == 0 {
		return nil, plumbing.ZeroHash, errAbsent
	}
	objects, err := s.download(ctx, func() (*reply, error) { return from.ask(ctx, false, tips...) })
	if err != nil {
		return nil, plumbing.ZeroHash, err
	}
	var candidates []plumbing.Hash
	for o := range objects.All() {
		if o.Type == plumbing.CommitObject && strings.HasPrefix(o.ID.String(), id) {
			candidates = append(candidates, o.ID)
		}
	}
	switch len(candidates) {
	case 0:
		return nil, plumbing.ZeroHash, errAbsent
	case 1:
		return objects, candidates[0], nil
	}
	return nil, plumbing.ZeroHash, failure.Permanentf("several commits start like that: give the whole ID")
}

// tipsOf returns what the branches and tags name.
func tipsOf(refs *packp.AdvRefs) []plumbing.Hash {
	tips := map[plumbing.Hash]bool{}
	for name, hash := range refs.References {
		if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
			tips[hash] = true
		}
	}
	return slices.Collect(maps.Keys(tips))
}

// download stores the packfile that ask gets, and asks for the same again if it breaks off.
func (s *gitSource) download(ctx context.Context, ask func() (*reply, error)) (objects *pack.Pack, err error) {
	err = s.env.Retry(ctx, func() error {
		packfile, err := ask()
		if err != nil {
			return err
		}
		defer packfile.Close()
		objects, err = pack.Read(ctx, packfile, s.env.Scratch)
		return scratchError(err)
	})
	if err == nil {
		s.packs = append(s.packs, objects)
	}
	return objects, err
}
