package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source/git/pack"
)

// maxParsed bounds what is read into memory: a commit, a tag, one folder's list, or a file such as .gitmodules.
const maxParsed = 64 << 20

// repository is one fetched commit.
type repository struct {
	// url is where the repository turned out to be, after any redirect.
	url     *url.URL
	objects *pack.Pack
	commit  object.Commit
}

// scratchError keeps a full scratch folder from being taken for a fault of the network.
func scratchError(err error) error {
	if errors.As(err, new(*fs.PathError)) {
		return failure.Refusedf("keeping git's objects in the worker's scratch space: %w", err)
	}
	return err
}

func (r *repository) find(id plumbing.Hash, want plumbing.ObjectType) (*pack.Object, error) {
	switch o := r.objects.Find(id); {
	case o == nil:
		return nil, failure.Refusedf("the server did not send the object %s", id)
	case o.Type != want:
		return nil, failure.Permanentf("%s is a %s and not a %s", id, o.Type, want)
	default:
		return o, nil
	}
}

// read returns all of an object's content.
func (r *repository) read(ctx context.Context, o *pack.Object) ([]byte, error) {
	if o.Size > maxParsed {
		return nil, failure.Permanentf("the %s %s has %d bytes, and the limit is %d", o.Type, o.ID, o.Size, maxParsed)
	}
	from, err := r.objects.Open(ctx, o)
	if err != nil {
		return nil, scratchError(err)
	}
	defer from.Close()
	content := make([]byte, o.Size)
	_, err = io.ReadFull(from, content)
	return content, err
}

// loaded is an object in the form that go-git's decoders take.
type loaded struct {
	plumbing.MemoryObject
	id plumbing.Hash
}

func (l *loaded) Hash() plumbing.Hash { return l.id }

// decode fills into, whose type the object must have.
func (r *repository) decode(ctx context.Context, id plumbing.Hash, into object.Object) error {
	o, err := r.find(id, into.Type())
	if err != nil {
		return err
	}
	content, err := r.read(ctx, o)
	if err != nil {
		return err
	}
	encoded := &loaded{id: id}
	encoded.SetType(o.Type)
	_, _ = encoded.Write(content)
	if err := into.Decode(encoded); err != nil {
		return failure.Permanentf("the %s %s is malformed: %w", o.Type, id, err)
	}
	return nil
}

// readCommit sets the commit to id, or to what the tag id leads to.
func (r *repository) readCommit(ctx context.Context, id plumbing.Hash) error {
	for o := r.objects.Find(id); o != nil && o.Type == plumbing.TagObject; o = r.objects.Find(id) {
		var tag object.Tag
		if err := r.decode(ctx, id, &tag); err != nil {
			return err
		}
		id = tag.Target
	}
	return r.decode(ctx, id, &r.commit)
}

// config reads a file such as .gitmodules from the commit's root. A missing one is empty.
func (r *repository) config(ctx context.Context, name string) (*config.Config, error) {
	var root object.Tree
	if err := r.decode(ctx, r.commit.TreeHash, &root); err != nil {
		return nil, err
	}
	parsed := config.New()
	i := slices.IndexFunc(root.Entries, func(entry object.TreeEntry) bool { return entry.Name == name })
	if i < 0 {
		return parsed, nil
	}
	text, err := r.text(ctx, root.Entries[i].Hash)
	if err == nil {
		if err = config.NewDecoder(bytes.NewReader(text)).Decode(parsed); err == nil {
			return parsed, nil
		}
		err = failure.Permanent(err)
	}
	return nil, fmt.Errorf("reading %s: %w", name, err)
}

// text reads a blob that people edit, without its byte order mark.
func (r *repository) text(ctx context.Context, id plumbing.Hash) ([]byte, error) {
	blob, err := r.find(id, plumbing.BlobObject)
	if err != nil {
		return nil, err
	}
	content, err := r.read(ctx, blob)
	return bytes.TrimPrefix(content, []byte("\uFEFF")), err
}
