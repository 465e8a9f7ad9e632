package download

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// reading sums up the bytes of a file that came without ranges.
type reading struct {
	reply  source.Reply
	length int64
	sum    uint32
}

// Confirm fails with failure.ErrChanged if the file was overwritten while it was read. A reply shows only the version
// that the file had when the reply began, so that takes one more request.
func (f *File) Confirm(ctx context.Context) error {
	if !f.src.Mutable || f.src.Digest != nil {
		return nil
	}
	var err error
	// What has no length was made for its request, and was not read from a file that could be overwritten.
	if read := f.read.Load(); read != nil && read.reply.Version != "" && f.src.Size >= 0 {
		err = f.group.Retry(ctx, func() error { return f.compare(ctx, read) })
	} else if f.Seekable() {
		err = (&transfer{File: f, to: 1, quiet: true, emit: func(b *buffer) error { b.release(); return nil }}).run(ctx)
	}
	if failure.IsRefused(err) && !errors.As(err, new(exhaustedError)) {
		// The link is used up.
		return nil
	}
	return err
}

// compare reads the file a second time if its version is another. Mirrors may each have their own for the same bytes.
func (f *File) compare(ctx context.Context, read *reading) error {
	for _, r := range []source.Range{{Length: 1}, {}} {
		body, err := f.src.Open(ctx, r)
		if err != nil {
			return err
		}
		switch reply := body.Reply; {
		case reply == nil, reply.Version == "", source.SameVersion(reply.Version, read.reply.Version) && (reply.Size < 0 || reply.Size == f.src.Size):
		case reply.MediaType == "text/html" && read.reply.MediaType != reply.MediaType:
			// A page says that the link is used up.
		case reply.Size >= 0 && reply.Size != f.src.Size:
			err = fmt.Errorf("%w: it had %d bytes, and now has %d", failure.ErrChanged, f.src.Size, reply.Size)
		case reply.Partial:
			_, _ = io.CopyN(io.Discard, body, 2)
			_ = body.Close()
			continue
		default:
			err = (&transfer{at: read.length, seen: read.sum}).catchUp(body)
		}
		_ = body.Close()
		return err
	}
	return errors.New("the server sends a range that was not asked for")
}
