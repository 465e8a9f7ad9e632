package sent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/internal/transfer"
)

const (
	// maxConns carry a session's requests. Each may be a port-forward of its own.
	maxConns = 4
	// orderEvery is how often a sender hears of the progress.
	orderEvery = 250 * time.Millisecond
	// lastWords is how long a sender has to take its verdict.
	lastWords = time.Second
)

var errLost = errors.New("the sender is gone")

// session is a sender for as long as its first connection lasts.
type session struct {
	transfer.Hello
	control *conn
	ctx     context.Context
	end     context.CancelFunc

	// busy has a token for each request that is under way, and idle holds the connections that have none.
	busy chan struct{}
	idle chan *conn

	ordering sync.Mutex
	ordered  int64
	answered atomic.Int64
	done     func() int64
}

func newSession(ctx context.Context, hello transfer.Hello, control *conn) *session {
	s := &session{Hello: hello, control: control, busy: make(chan struct{}, maxConns), idle: make(chan *conn, 2*maxConns)}
	s.ctx, s.end = context.WithCancel(ctx)
	return s
}

// run returns when the session has ended.
func (s *session) run() {
	// On a slow link, answers queue up behind the data.
	s.control.patient = true
	s.control.closeWith(s.ctx)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer s.end()
	reader.Go(func() {
		defer s.end()
		for {
			answer, err := transfer.Receive[transfer.Answer](s.control.in)
			if err != nil {
				return
			}
			s.answered.Store(answer.Number)
		}
	})
	for tick := time.Tick(orderEvery); s.ctx.Err() == nil && time.Since(time.Unix(0, s.control.heard.Load())) < transfer.Silence; {
		s.order(transfer.Order{})
		select {
		case <-tick:
		case <-s.ctx.Done():
		}
	}
}

// order returns the number that the sender will answer with.
func (s *session) order(o transfer.Order) int64 {
	s.ordering.Lock()
	defer s.ordering.Unlock()
	s.ordered++
	o.Number, o.Done = s.ordered, s.done()
	if transfer.Send(s.control, o) != nil {
		s.end()
	}
	return s.ordered
}

// alive waits until the sender has answered, or is gone. What it sent before it was killed proves nothing.
func (s *session) alive() bool {
	for number := s.order(transfer.Order{}); s.ctx.Err() == nil; pause(s.ctx) {
		if s.answered.Load() >= number {
			return true
		}
	}
	return false
}

// dismiss gives a last order. The sender closes first, or a reset could overtake that.
func (s *session) dismiss(verdict transfer.Order) {
	defer time.AfterFunc(lastWords, s.end).Stop()
	s.order(verdict)
	<-s.ctx.Done()
}

// take returns a connection for one request. give must follow.
func (s *session) take(ctx context.Context) (*conn, error) {
	select {
	case s.busy <- struct{}{}:
	case <-s.ctx.Done():
		return nil, errLost
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case c := <-s.idle:
		return c, nil
	default:
		s.order(transfer.Order{Dial: true})
	}
	err := errLost
	select {
	case c := <-s.idle:
		return c, nil
	case <-time.After(transfer.Silence):
		s.end()
	case <-s.ctx.Done():
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	<-s.busy
	return nil, err
}

// give takes a connection back. Only one whose reply was read to its end can serve again.
func (s *session) give(c *conn, reusable bool) {
	if !reusable || !s.keep(c) {
		c.close()
	}
	<-s.busy
}

func (s *session) keep(c *conn) bool {
	select {
	case s.idle <- c:
		return true
	default:
		return false
	}
}
