package git

import (
	"context"
	"crypto/sha1"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/git/attributes"
	"github.com/volprime/volprime/internal/fill/source/git/pack"
)

const (
	// A few trees that name each other many times can stand for billions of entries.
	maxEntries = 4 << 20
	maxDepth   = 1024
	// maxLink is the longest target of a symbolic link that Linux takes.
	maxLink = 4095
)

// checkout is the listing of a commit and its submodules, while it is made.
type checkout struct {
	source  *gitSource
	files   []source.File
	entries int
	// strays are the paths of links to commits that .gitmodules gives no URL for.
	strays []string
	// unapplied holds, for each attribute by which git would convert a file, the first such file.
	unapplied map[string]string
}

// walk lists one repository's commit.
type walk struct {
	*checkout
	repo *repository
	// prefix is the repository's folder in the item's tree, with a slash at its end unless it is empty.
	prefix string
	// nesting counts the submodules that lead to the repository.
	nesting  int
	rules    attributes.Rules
	pointers []pointer
	links    []object.TreeEntry
}

// add lists the files of repo below prefix.
func (c *checkout) add(ctx context.Context, repo *repository, prefix string, nesting int) error {
	w := &walk{checkout: c, repo: repo, prefix: prefix, nesting: nesting}
	if err := w.addTree(ctx, repo.commit.TreeHash, "", 0); err != nil {
		return err
	}
	if len(w.pointers) > 0 {
		large, err := c.source.largeFiles(ctx, repo, w.pointers)
		if err != nil {
			return fmt.Errorf("%w; %s", err, withoutLFS)
		}
		c.files = append(c.files, large...)
	}
	return w.addSubmodules(ctx)
}

// warn says where the volume differs from what the repository's authors may expect.
func (c *checkout) warn() {
	if len(c.unapplied) > 0 {
		var rules []string
		for _, attribute := range slices.Sorted(maps.Keys(c.unapplied)) {
			rules = append(rules, fmt.Sprintf("%.60s (as for %.100q)", attribute, c.unapplied[attribute]))
		}
		c.source.env.Warn("files are written as git stores them, and these rules of .gitattributes are not applied: %s", strings.Join(rules[:min(len(rules), 5)], ", "))
	}
	if len(c.strays) > 0 {
		c.source.env.Warn("submodules that .gitmodules has no URL for are left as empty folders: %.100q (%d in all)", c.strays[0], len(c.strays))
	}
}

func (w *walk) addTree(ctx context.Context, id plumbing.Hash, dir string, depth int) error {
	var tree object.Tree
	if err := w.repo.decode(ctx, id, &tree); err != nil {
		return fmt.Errorf("reading the folder %q: %w", dir, err)
	}
	if w.entries += len(tree.Entries); w.entries > maxEntries || depth > maxDepth {
		return failure.Permanentf("it has more than %d entries, or folders more than %d deep", maxEntries, maxDepth)
	}
	if i := slices.IndexFunc(tree.Entries, isAttributesFile); i >= 0 {
		text, err := w.repo.text(ctx, tree.Entries[i].Hash)
		if err != nil {
			return fmt.Errorf("reading %q: %w", dir+tree.Entries[i].Name, err)
		}
		defer w.rules.Enter(dir, string(text))()
	}
	for _, entry := range tree.Entries {
		name := dir + entry.Name
		// git refuses these too. A .git folder from a repository could run code on whoever uses git there.
		if strings.EqualFold(entry.Name, ".git") || entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return failure.Permanentf("it has an entry named %q, which is unsafe to write", name)
		}
		switch {
		case entry.Mode == filemode.Dir:
			if err := w.addTree(ctx, entry.Hash, name+"/", depth+1); err != nil {
				return err
			}
		case entry.Mode != filemode.Submodule:
			if err := w.addBlob(ctx, name, entry); err != nil {
				return fmt.Errorf("reading %q: %w", name, err)
			}
		case w.source.submodules:
			w.links = append(w.links, object.TreeEntry{Name: name, Hash: entry.Hash})
		default:
			w.addFolder(name)
		}
	}
	return context.Cause(ctx)
}

func isAttributesFile(entry object.TreeEntry) bool {
	return entry.Name == ".gitattributes" && (entry.Mode.IsRegular() || entry.Mode == filemode.Executable)
}

// addFolder stands in for a submodule that is not fetched, as git does.
func (w *walk) addFolder(name string) {
	w.files = append(w.files, source.File{Path: w.prefix + name, Kind: source.Directory})
}

func (w *walk) addBlob(ctx context.Context, name string, entry object.TreeEntry) error {
	blob, err := w.repo.find(entry.Hash, plumbing.BlobObject)
	if err != nil {
		return err
	}
	isLink := entry.Mode == filemode.Symlink
	if isLink && blob.Size > maxLink {
		return failure.Permanentf("it is a symbolic link to a name of %d bytes, and the limit is %d", blob.Size, maxLink)
	}
	var content []byte
	if isLink || w.source.lfs && mayBePointer(blob) {
		if content, err = w.repo.read(ctx, blob); err != nil {
			return err
		}
	}
	file := source.File{Path: w.prefix + name, ModTime: w.repo.commit.Committer.When}
	if entry.Mode == filemode.Executable {
		file.Mode = 0o755
	}
	switch {
	case isLink:
		file.Kind, file.Link = source.Symlink, string(content)
	case pointerLike.Match(content):
		p, err := parsePointer(file, content)
		w.pointers = append(w.pointers, p)
		return err
	default:
		stored := storedBlob{w.repo.objects, blob}
		file.Size, file.Open, file.Local = blob.Size, stored.open, true
		file.Digest = &source.Digest{Algorithm: "git blob", Sum: blob.ID[:], New: stored.newHash}
		for _, attribute := range w.rules.Conversions(name) {
			if w.unapplied[attribute] == "" {
				w.unapplied[attribute] = file.Path
			}
		}
	}
	w.files = append(w.files, file)
	return nil
}

// storedBlob is a file whose content is in a packfile.
type storedBlob struct {
	objects *pack.Pack
	blob    *pack.Object
}

func (s storedBlob) open(ctx context.Context, _ source.Range) (*source.Body, error) {
	content, err := s.objects.Open(ctx, s.blob)
	if err != nil {
		return nil, scratchError(err)
	}
	return &source.Body{ReadCloser: content}, nil
}

// newHash is plain SHA-1, since indexing the packfile has already looked for crafted collisions.
func (s storedBlob) newHash() hash.Hash {
	h := sha1.New()
	h.Write(append(strconv.AppendInt([]byte("blob "), s.blob.Size, 10), 0))
	return h
}
