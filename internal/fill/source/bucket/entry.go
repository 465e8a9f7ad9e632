package bucket

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/web"
)

// entry is an object as a file of a listing.
type entry struct {
	store  Store
	object Object
	// witnesses is nil for an object that is no part of a prefix.
	witnesses *witnesses
}

func (e *entry) file(name string) source.File {
	o := &e.object
	return source.File{
		Path: name, Size: o.Size, Ranges: o.Size > 0, Trailer: o.Gzipped, ModTime: o.ModTime, Version: o.Version, Digest: o.Digest,
		Open: e.open, Object: e,
	}
}

func (e *entry) open(ctx context.Context, r source.Range) (*source.Body, error) {
	if e.object.Size == 0 {
		return &source.Body{ReadCloser: http.NoBody}, nil
	}
	body, err := e.store.Open(ctx, e.object, r)
	if err != nil {
		return nil, e.explainGone(err)
	}
	e.witnesses.review(body.Reply.Digest)
	return body, nil
}

func (e *entry) explainGone(err error) error {
	if isNotFound(err) {
		return fmt.Errorf("%w: %q is gone", failure.ErrChanged, e.object.Key)
	}
	return err
}

func (e *entry) Digest(ctx context.Context) (*source.Digest, error) {
	store, ok := e.store.(Digester)
	if !ok {
		return nil, nil
	}
	digest, err := store.Digest(ctx, e.object)
	e.witnesses.review(digest)
	return digest, e.explainGone(err)
}

// maxSnapshot is the size up to which an object that has changed is read by the same request that gives its version.
const maxSnapshot = 256 << 10

func (e *entry) Latest(ctx context.Context) (source.File, error) {
	object, err := e.store.Stat(ctx, e.object.Key)
	if err != nil {
		return source.File{}, e.explainGone(err)
	}
	latest := &entry{store: e.store, object: object, witnesses: e.witnesses}
	file := latest.file("")
	if object.Size <= 0 || object.Size > maxSnapshot {
		return file, nil
	}
	object.Version = ""
	body, err := e.store.Open(ctx, object, source.Range{})
	if err != nil {
		return file, e.explainGone(err)
	}
	defer body.Close()
	reply := body.Reply
	if reply.Partial || reply.Version == "" || reply.Size < 0 || reply.Size > maxSnapshot {
		return file, nil
	}
	content, err := io.ReadAll(body)
	if !source.SameVersion(reply.Version, file.Version) {
		file.Version, file.Digest = reply.Version, nil
	}
	e.witnesses.review(reply.Digest)
	file.Size, file.Digest, file.Open = reply.Size, cmp.Or(file.Digest, reply.Digest), web.InMemory(content, reply.MediaType)
	return file, err
}
