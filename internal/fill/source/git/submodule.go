package git

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/volprime/volprime/internal/fill/failure"
)

const maxNesting = 8

// addSubmodules adds the files of the commits that the walk's links name.
func (w *walk) addSubmodules(ctx context.Context) error {
	if len(w.links) == 0 {
		return nil
	}
	listed, err := w.repo.config(ctx, ".gitmodules")
	if err != nil {
		return err
	}
	modules := map[string]*config.Subsection{}
	for _, module := range listed.Section("submodule").Subsections {
		if module.Option("url") != "" {
			modules[path.Clean(module.Option("path"))] = module
		}
	}
	for _, link := range w.links {
		switch module := modules[link.Name]; {
		case module == nil:
			w.strays = append(w.strays, w.prefix+link.Name)
			w.addFolder(link.Name)
		case module.Option("update") == "none":
			w.addFolder(link.Name)
		default:
			if err := w.addSubmodule(ctx, link, module.Option("url")); err != nil {
				return fmt.Errorf("the submodule %q: %w", link.Name, err)
			}
		}
	}
	return nil
}

func (w *walk) addSubmodule(ctx context.Context, link object.TreeEntry, at string) error {
	if w.nesting >= maxNesting {
		return failure.Permanentf("submodules are nested more than %d deep", maxNesting)
	}
	var repo *repository
	address, err := submoduleURL(w.repo.url, at)
	if err == nil {
		repo, err = w.source.fetch(ctx, address, link.Hash.String())
	}
	if err != nil {
		return fmt.Errorf("%w; `submodules: false` leaves all submodules out", err)
	}
	return w.add(ctx, repo, w.prefix+link.Name+"/", w.nesting+1)
}

// sshURL matches user@host:path and ssh://user@host:port/path.
var sshURL = regexp.MustCompile(`^(?:ssh://(?:[^@/]+@)?([^:/]+)(?::\d+)?/|[^@/:]+@([^:/]+):/?)(.+)$`)

// submoduleURL takes a relative URL from its parent, and reaches an SSH URL on the parent's host as it does the parent.
func submoduleURL(parent *url.URL, address string) (*url.URL, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		return &url.URL{Scheme: parent.Scheme, Host: parent.Host, Path: path.Join("/", parent.Path, address)}, nil
	}
	if ssh := sshURL.FindStringSubmatch(address); ssh != nil && strings.EqualFold(ssh[1]+ssh[2], parent.Hostname()) {
		return &url.URL{Scheme: parent.Scheme, Host: parent.Host, Path: path.Join("/", ssh[3])}, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, failure.Permanentf("it is at %q, and only http and https can be fetched", address)
	}
	return bare(parsed), nil
}
