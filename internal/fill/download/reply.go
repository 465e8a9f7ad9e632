package download

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// maxWrongReplies are put down to a gateway. After that, the file is taken to have changed.
const maxWrongReplies = 2

// open returns the transfer's remaining bytes, from a reply that agrees with the listing.
func (t *transfer) open(ctx context.Context) (io.ReadCloser, error) {
	var r source.Range
	if t.Seekable() && (t.at > 0 || t.to < t.src.Size) {
		r = source.Range{Offset: t.at, Length: t.to - t.at}
	}
	body, err := t.ask(ctx, r)
	if err == nil && t.Seekable() && !t.src.Vouched(body.Reply) {
		err = t.vouchFor(ctx, r, body)
	}
	if errors.Is(err, source.ErrWrongReply) {
		if t.wrong++; t.wrong > maxWrongReplies {
			err = fmt.Errorf("%w: %w", failure.ErrChanged, err)
		}
	}
	if err != nil {
		return nil, err
	}
	if body.Reply != nil {
		t.reply, t.offered = *body.Reply, cmp.Or(t.offered, body.Reply.Digest)
	}
	return body, nil
}

func (f *File) ask(ctx context.Context, r source.Range) (*source.Body, error) {
	body, err := f.src.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := f.src.Check(r, body.Reply); err != nil {
		_ = body.Close()
		return nil, err
	}
	return body, nil
}

// vouchFor replaces a body that names no size, range or version. It could be any page, and if it ended early, a range
// of the file would be joined to it.
func (t *transfer) vouchFor(ctx context.Context, r source.Range, body *source.Body) error {
	if t.to == t.src.Size && t.to <= ChunkSize {
		content, err := io.ReadAll(io.LimitReader(body, t.to+1))
		_ = body.Close()
		if err == nil && int64(len(content)) != t.to {
			return fmt.Errorf("%w: it is of the type %.60q, and does not have %d bytes", source.ErrWrongReply, body.Reply.MediaType, t.to)
		} else if err == nil {
			*body = source.Body{ReadCloser: io.NopCloser(bytes.NewReader(content)), Reply: body.Reply}
			return nil
		}
	}
	_ = body.Close()
	if r.Whole() {
		ranged, err := t.ask(ctx, source.Range{Length: t.to})
		if err != nil {
			return err
		}
		if t.src.Vouched(ranged.Reply) {
			*body = *ranged
			return nil
		}
		_ = ranged.Close()
	}
	return fmt.Errorf("%w: it is of the type %.60q, and names no size, range or version", source.ErrWrongReply, body.Reply.MediaType)
}
