package sender

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/internal/transfer"
)

// ErrUnreachable is wrapped by the error for a worker that did not answer within the Sender's Patience.
var ErrUnreachable = errors.New("the worker cannot be reached")

// Sender serves one item to a worker, and to any that takes its place.
type Sender struct {
	Dial transfer.Dial
	Item int
	// Patience is how long it dials again after it last heard from a worker. With 0, it never gives up.
	Patience time.Duration
	// Upload keeps a failure to read from the worker, which then waits for another upload with what it has.
	Upload bool
	// Progress is told how many bytes the worker has, and Lost why a session ended or did not begin. Both may be nil.
	Progress func(done int64)
	Lost     func(err error)

	id    string
	heard time.Time
	sent  atomic.Int64
}

// final marks an error that another session would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Final marks an error of Dial as one to give up after.
func Final(err error) error { return final{err} }

// Sent returns how many bytes were written in reply to requests.
func (s *Sender) Sent() int64 { return s.sent.Load() }

// Serve returns nil once a worker has stored all of data. A worker's refusal or failure is a *transfer.PeerError.
func (s *Sender) Serve(ctx context.Context, data *Data) error {
	return s.run(ctx, transfer.Hello{Offer: &data.Offer}, data)
}

// Report tells the worker why there is nothing to serve, and returns that failure.
func (s *Sender) Report(ctx context.Context, failure error) error {
	_ = s.run(ctx, transfer.Hello{Failure: transfer.FailureOf(failure)}, nil)
	return failure
}

func (s *Sender) run(ctx context.Context, hello transfer.Hello, data *Data) error {
	s.id, s.heard = rand.Text(), time.Now()
	for {
		err := s.session(ctx, hello, data)
		var last final
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, &last):
			return last.error
		case s.Patience > 0 && time.Since(s.heard) > s.Patience:
			return fmt.Errorf("%w for %s: %w", ErrUnreachable, s.Patience, err)
		case s.Lost != nil:
			s.Lost(err)
		}
		select {
		case <-time.After(min(max(time.Since(s.heard)/32, 50*time.Millisecond), 2*time.Second)):
		case <-ctx.Done():
		}
	}
}

// connect returns a connection that is closed when ctx ends.
func (s *Sender) connect(ctx context.Context, hello transfer.Hello) (io.Writer, *bufio.Reader, error) {
	conn, err := s.Dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	hello.Protocol, hello.Item, hello.Sender = transfer.Protocol, s.Item, s.id
	return conn, transfer.NewInput(conn), transfer.Send(conn, hello)
}

// session obeys a worker until that ends the session, or is lost.
func (s *Sender) session(ctx context.Context, hello transfer.Hello, data *Data) error {
	var servers sync.WaitGroup
	defer servers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A worker may take one Silence to see that an earlier sender is gone.
	watchdog := time.AfterFunc(transfer.Silence*3/2, func() { cancel(errors.New("the worker does not answer")) })
	defer watchdog.Stop()

	var failed atomic.Pointer[error]
	out, in, err := s.connect(ctx, hello)
	for err == nil {
		var order transfer.Order
		if order, err = transfer.Receive[transfer.Order](in); err != nil {
			break
		}
		s.heard = time.Now()
		watchdog.Reset(transfer.Silence)
		if order.Failure != nil {
			err = final{order.Failure.Err()}
			break
		}
		if s.Progress != nil {
			s.Progress(order.Done)
		}
		if order.Complete {
			return nil
		}
		if order.Dial && data != nil {
			servers.Go(func() {
				if err := s.serve(ctx, data, &failed); err != nil {
					cancel(err)
				}
			})
		}
		err = transfer.Send(out, transfer.Answer{Number: order.Number})
	}
	switch own := failed.Load(); {
	case own != nil:
		return final{*own}
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}

// serve answers requests on one more connection. Its error ends the session, which the loss of that connection does not.
// A failure of the data is put in failed.
func (s *Sender) serve(ctx context.Context, data *Data, failed *atomic.Pointer[error]) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out, in, err := s.connect(ctx, transfer.Hello{})
	if err != nil {
		return err
	}
	w, buffer := transfer.NewWriter(counted{out, &s.sent}), make([]byte, transfer.MaxFrame)
	for w.Err() == nil {
		request, lost := transfer.Receive[transfer.Request](in)
		if lost != nil {
			break
		}
		err := data.reply(request, w, buffer)
		switch {
		case err == nil, w.Err() != nil:
			_ = w.End(nil)
		case s.Upload:
			return final{err}
		default:
			// The worker ends the session when it has read this.
			err = explain(err)
			failed.CompareAndSwap(nil, &err)
			_ = w.End(transfer.FailureOf(err))
		}
	}
	return nil
}

type counted struct {
	io.Writer
	count *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.count.Add(int64(n))
	return n, err
}
