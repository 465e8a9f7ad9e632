package sent

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/transfer"
)

// maxDamaged replies in a row are put down to bad luck.
const maxDamaged = 8

// reply is the answer to a request, which its reader makes again from where it stands whenever the connection is lost.
type reply struct {
	ctx    context.Context
	source *Source
	offer  *transfer.Offer

	// conn is nil unless a request is under way.
	session *session
	conn    *conn
	unhook  func() bool
	// losses counts the connections that were lost since any data came, and damaged those that brought wrong bytes.
	losses, damaged int
}

// ask makes a request of whichever sender has the data that was offered.
func (r *reply) ask(request transfer.Request) (err error) {
	for r.conn == nil {
		if r.session, err = r.source.await(r.ctx); err != nil {
			return err
		} else if now := r.session.Offer; now.Version != r.offer.Version || now.SHA256 != r.offer.SHA256 {
			return errOtherData
		}
		c, err := r.session.take(r.ctx)
		if errors.Is(err, errLost) {
			continue
		} else if err != nil {
			return err
		}
		r.conn, r.unhook = c, context.AfterFunc(r.ctx, func() { _ = c.plain.Close() })
		c.replies.Next()
		if err := transfer.Send(c, request); err != nil {
			if err := r.lost(err); err != nil {
				return err
			}
		}
	}
	return nil
}

// lost gives up the connection after an error. It returns nil if another request may help.
func (r *reply) lost(err error) error {
	r.release(false)
	var reported *transfer.PeerError
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case errors.As(err, &reported):
		return reported.Err()
	case errors.Is(err, io.EOF), errors.Is(err, transfer.ErrEntry), errors.Is(err, transfer.ErrDamaged):
		if r.damaged++; r.damaged == maxDamaged {
			return failure.Refusedf("%d replies of the sender in a row were wrong: %w", r.damaged, err)
		}
		r.source.listener.Note(fmt.Sprintf("a reply of the sender is wrong (%v); asking again", err))
	}
	if r.losses++; r.losses > 1 {
		pause(r.ctx)
	}
	return nil
}

// read returns 0 and no error if the request must be made again. The reply must have more bytes.
func (r *reply) read(p []byte) (int, error) {
	n, err := r.conn.replies.Read(p)
	if err != nil {
		return 0, r.lost(err)
	}
	r.losses, r.damaged = 0, 0
	return n, nil
}

func (r *reply) release(reusable bool) {
	if r.conn != nil {
		r.session.give(r.conn, r.unhook() && reusable)
		r.conn = nil
	}
}

// part is a range of a file or a device.
type part struct {
	reply
	at, end int64
}

func (p *part) Read(to []byte) (n int, err error) {
	if p.at == p.end {
		return 0, io.EOF
	}
	for n == 0 && err == nil && len(to) > 0 {
		if err = p.ask(transfer.Request{Offset: p.at, Length: p.end - p.at}); err == nil {
			n, err = p.read(to[:min(int64(len(to)), p.end-p.at)])
		}
	}
	if p.at += int64(n); p.at == p.end {
		// Each byte is verified by now, so the end matters only to the next request.
		_, last := p.conn.replies.Read(make([]byte, 1))
		p.release(errors.Is(last, io.EOF))
	}
	return n, err
}

func (p *part) Close() error {
	p.release(false)
	return nil
}
