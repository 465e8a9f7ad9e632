// Package sent is the source of a persistentVolumeClaim or an upload item, whose data a sender brings to the worker.
package sent

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/transfer"
)

// Options says whom a Listener admits.
type Options struct {
	Address string
	// Items are the indexes of the items that have a sender.
	Items []int
	// Upload admits one sender at a time, on loopback. Otherwise each must have Key, and the latest takes over.
	Upload bool
	Key    string
	// Done returns the bytes that the worker has.
	Done func() int64
	// Attended is told when an item gets a sender, and when it has none.
	Attended func(item int, present bool)
	Note     func(text string)
}

// Listener takes the connections of all senders of a fill.
type Listener struct {
	Options
	listener net.Listener
	tls      *tls.Config
	sources  map[int]*Source
	ctx      context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen starts to wait for senders.
func Listen(opts Options) (_ *Listener, err error) {
	l := &Listener{Options: opts, sources: map[int]*Source{}}
	address, _ := netip.ParseAddrPort(opts.Address)
	switch {
	case opts.Address == "":
		return nil, failure.Permanentf("a persistentVolumeClaim or an upload item waits for its sender: pass --listen")
	case !opts.Upload:
		if l.tls, err = transfer.WorkerTLS(opts.Key); err != nil {
			return nil, failure.Permanent(err)
		}
	case !address.Addr().IsLoopback():
		return nil, failure.Permanentf("an upload has no key, so --listen must be on loopback, such as 127.0.0.1:%d", transfer.Port)
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	if l.listener, err = new(net.ListenConfig).Listen(l.ctx, "tcp", opts.Address); err != nil {
		l.stop()
		return nil, fmt.Errorf("--listen: %w", err)
	}
	for _, item := range opts.Items {
		l.sources[item] = &Source{listener: l, item: item, news: make(chan struct{})}
		l.Attended(item, false)
	}
	l.running.Go(l.accept)
	return l, nil
}

// Source returns the source of an item, or nil if that has no sender.
func (l *Listener) Source(item int) *Source { return l.sources[item] }

func (l *Listener) accept() {
	for l.ctx.Err() == nil {
		plain, err := l.listener.Accept()
		if err != nil {
			pause(l.ctx)
			continue
		}
		l.running.Go(func() {
			c := l.newConn(plain)
			if !l.greet(c) {
				c.close()
			}
		})
	}
}

// pause keeps a failure that repeats from taking a whole core.
func pause(ctx context.Context) {
	select {
	case <-time.After(50 * time.Millisecond):
	case <-ctx.Done():
	}
}

// greet reports whether a session has taken the connection for its requests.
func (l *Listener) greet(c *conn) bool {
	hello, err := transfer.Receive[transfer.Hello](c.in)
	if err != nil {
		if errors.Is(err, transfer.ErrWrongKey) {
			l.Note(fmt.Sprintf("refused %s: %v", c.plain.RemoteAddr(), err))
		}
		return false
	}
	s := l.sources[hello.Item]
	switch {
	case hello.Protocol != transfer.Protocol:
		err = failure.Permanentf("the worker speaks version %d of the protocol, and the sender %d: use the same release of volprime for both", transfer.Protocol, hello.Protocol)
	case s == nil:
		err = failure.Permanentf("the worker expects no sender for items[%d]", hello.Item)
	case hello.Offer == nil && hello.Failure == nil:
		return s.join(hello.Sender, c)
	case hello.Offer != nil:
		err = hello.Offer.Check()
	}
	if err == nil {
		err = s.attend(newSession(l.ctx, hello, c))
	}
	if err != nil {
		_ = transfer.Send(c, transfer.Order{Failure: transfer.FailureOf(err)})
	}
	return false
}

// Close ends all sessions. With a verdict, their senders stop. Without one, they wait for the next worker.
func (l *Listener) Close(verdict *transfer.Order) {
	var told sync.WaitGroup
	for _, s := range l.sources {
		if session := s.retire(); session != nil && verdict != nil {
			told.Go(func() { session.dismiss(*verdict) })
		}
	}
	told.Wait()
	l.stop()
	_ = l.listener.Close()
	l.running.Wait()
}

// conn is a sender's connection. A read fails once its session has been silent for too long.
type conn struct {
	net.Conn
	plain net.Conn
	// ahead is nil without TLS.
	ahead *readAhead
	in    *bufio.Reader
	// heard is when bytes last came, in Unix nanoseconds. The connections of a session share it.
	heard *atomic.Int64
	// patient says that silence is judged by heard alone.
	patient bool
	replies *transfer.Reader
	forget  func() bool
}

func (l *Listener) newConn(plain net.Conn) *conn {
	c := &conn{plain: plain, heard: &atomic.Int64{}}
	if c.Conn = (watched{plain, c}); l.tls != nil {
		c.ahead = &readAhead{Conn: c.Conn, from: c.Conn}
		c.Conn = tls.Server(c.ahead, l.tls)
	}
	c.in = transfer.NewInput(c.Conn)
	c.closeWith(l.ctx)
	return c
}

// closeWith has the connection closed when ctx ends.
func (c *conn) closeWith(ctx context.Context) {
	if c.forget != nil {
		c.forget()
	}
	c.forget = context.AfterFunc(ctx, func() { _ = c.plain.Close() })
}

func (c *conn) close() {
	c.forget()
	_ = c.plain.Close()
}

// carryReplies readies the connection for bulk. Until then a stranger's costs little memory.
func (c *conn) carryReplies() {
	if c.replies = transfer.NewReader(c.in); c.ahead != nil {
		c.ahead.from = bufio.NewReaderSize(c.ahead.Conn, transfer.MaxFrame)
	}
}

// readAhead lies under TLS, which would make a system call for each 16 KiB.
type readAhead struct {
	net.Conn
	from io.Reader
}

func (r *readAhead) Read(p []byte) (int, error) { return r.from.Read(p) }

// watched is the network's side of a conn.
type watched struct {
	net.Conn
	c *conn
}

func (w watched) Read(p []byte) (int, error) {
	var deadline time.Time
	if !w.c.patient {
		deadline = time.Now().Add(transfer.Silence)
	}
	_ = w.SetReadDeadline(deadline)
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.c.heard.Store(time.Now().UnixNano())
	}
	return n, err
}

func (w watched) Write(p []byte) (int, error) {
	_ = w.SetWriteDeadline(time.Now().Add(transfer.Silence))
	return w.Conn.Write(p)
}
