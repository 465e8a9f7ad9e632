package download

import (
	"bytes"
	"context"

	"github.com/volprime/volprime/internal/fill/source"
)

// ReadLocal reads all of a small file that is Local into an empty buffer, and verifies it.
func (f *File) ReadLocal(ctx context.Context, into *bytes.Buffer) error {
	body, err := f.src.Open(ctx, source.Range{})
	if err != nil {
		return err
	}
	defer body.Close()
	n, err := into.ReadFrom(body)
	if err != nil {
		return err
	}
	f.group.opts.Progress(n)
	v := newVerifier(f.src.Digest)
	v.add(into.Bytes())
	return v.check()
}
