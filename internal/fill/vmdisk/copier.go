package vmdisk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/volprime/volprime/internal/fill/failure"
)

var errIndexChanged = fmt.Errorf("%w: two readings of the disk image's tables differ", failure.ErrChanged)

// inflater decodes compressed extents, one at a time.
type inflater interface {
	// inflate fills the start of unit, which is as long as a whole one. At least need bytes of it must be there.
	inflate(unit, stored []byte, need int) error
	close()
}

// copier reads extents in the caller's goroutine, and decodes and writes them in others.
type copier struct {
	*plan
	from io.ReaderAt
	out  Output

	ctx    context.Context
	cancel context.CancelCauseFunc
	// A batch is gathered as current, waits in work, and comes back through free.
	current    *batch
	work, free chan *batch
	workers    sync.WaitGroup
	buffer     []byte

	// unwritten holds the batches that were handed out, oldest first, until they and all before them are written.
	mu        sync.Mutex
	unwritten []*receipt
}

// batch is a number of extents with their bytes from the file, one after another.
type batch struct {
	extents []extent
	data    []byte
	// length is what the extents take on the disk.
	length  int
	receipt *receipt
}

// receipt says whether a batch is written, and holds the checkpoint that is true once all up to it are.
type receipt struct {
	written    bool
	checkpoint []byte
}

const (
	batchSize  = 1 << 20
	maxWorkers = 4
)

func (p *plan) startCopier(out Output) *copier {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	c := &copier{plan: p, out: out, current: &batch{}, work: make(chan *batch, workers+2), free: make(chan *batch, workers+2)}
	if c.from = io.ReaderAt(p.spool); p.spool == nil {
		c.from = p.in.Forward()
	}
	c.ctx, c.cancel = context.WithCancelCause(p.ctx)
	for range workers + 1 {
		c.free <- &batch{}
	}
	for range workers {
		c.workers.Go(func() {
			if err := c.writeBatches(); err != nil {
				c.cancel(err)
			}
		})
	}
	return c
}

// finish returns the first failure. It waits for the batches that were handed out even if the caller has failed, since
// another attempt can go on after them.
func (c *copier) finish(failed error) error {
	if failed == nil {
		failed = c.flush()
	}
	close(c.work)
	c.workers.Wait()
	defer c.cancel(nil)
	return cmp.Or(context.Cause(c.ctx), failed)
}

// readUpTo reads as much of p as the file has.
func (c *copier) readUpTo(p []byte, offset int64) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	n, err := c.from.ReadAt(p, offset)
	if err == io.EOF { // A failure that wraps io.EOF is not the end.
		err = nil
	}
	return n, err
}

// read returns bytes of the file, which are good until it is called again.
func (c *copier) read(offset int64, length int) ([]byte, error) {
	c.buffer = slices.Grow(c.buffer[:0], length)[:length]
	n, err := c.readUpTo(c.buffer, offset)
	if err == nil {
		err = c.whole(c.buffer, n, offset)
	}
	return c.buffer, err
}

// copy reads an extent whose data starts skip bytes after its offset, and has it written.
func (c *copier) copy(e extent, skip int64) error {
	b, size := c.current, int(e.stored)
	if e.stored == storedPlain {
		size = int(e.length)
	}
	b.data = slices.Grow(b.data, size)
	data := b.data[len(b.data):][:size]
	n, err := c.readUpTo(data, e.host+skip)
	switch {
	case err != nil:
		return err
	case e.stored == storedPlain, n == 0:
		if err := c.whole(data, n, e.host); err != nil {
			return err
		}
	default:
		// The file may end within the last sector of compressed data. The decoder tells whether any is missing.
		size, e.stored = n, int32(n)
	}
	b.extents, b.data, b.length = append(b.extents, e), b.data[:len(b.data)+size], b.length+int(e.length)
	if max(b.length, len(b.data)) < batchSize {
		return nil
	}
	return c.flush()
}

// flush hands the current batch to a worker.
func (c *copier) flush() error {
	c.current.receipt = &receipt{}
	c.mu.Lock()
	c.unwritten = append(c.unwritten, c.current.receipt)
	c.mu.Unlock()
	c.work <- c.current
	select {
	case c.current = <-c.free:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// checkpoint gives state to the output once all extents so far are written.
func (c *copier) checkpoint(state []byte) error {
	if len(c.current.extents) > 0 {
		if err := c.flush(); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.unwritten); n > 0 {
		c.unwritten[n-1].checkpoint = state
	} else {
		c.out.Checkpoint(state)
	}
	return nil
}

func (c *copier) wrote(r *receipt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r.written = true; len(c.unwritten) > 0 && c.unwritten[0].written; c.unwritten = c.unwritten[1:] {
		if state := c.unwritten[0].checkpoint; state != nil {
			c.out.Checkpoint(state)
		}
	}
}

func (c *copier) writeBatches() (err error) {
	w := &batchWriter{copier: c}
	if c.newInflater != nil {
		if w.inflater, err = c.newInflater(); err != nil {
			return err
		}
		defer w.inflater.close()
	}
	for b := range c.work {
		if c.ctx.Err() != nil {
			return nil
		}
		if err := w.write(b); err != nil {
			return err
		}
		c.wrote(b.receipt)
		*b = batch{extents: b.extents[:0], data: b.data[:0]}
		c.free <- b
	}
	return nil
}

// batchWriter is one worker. It joins decoded extents that are neighbours on the disk into one write.
type batchWriter struct {
	*copier
	inflater inflater
	// decoded belongs at the offset guest.
	decoded []byte
	guest   int64
}

func (w *batchWriter) write(b *batch) error {
	data := b.data
	for _, e := range b.extents {
		if e.stored == storedPlain {
			if _, err := w.out.WriteAt(data[:e.length], e.guest); err != nil {
				return err
			}
			data = data[e.length:]
			continue
		}
		if e.guest != w.guest+int64(len(w.decoded)) {
			if err := w.writeDecoded(); err != nil {
				return err
			}
			w.guest = e.guest
		}
		have := len(w.decoded)
		w.decoded = slices.Grow(w.decoded, int(w.unit))
		err := w.inflater.inflate(w.decoded[have:][:w.unit], data[:e.stored], int(e.length))
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
			return failure.Permanentf("the file is truncated or corrupt: it is %s whose compressed data at byte %d ends too early", w.fault, e.host)
		} else if err != nil {
			return w.corrupt("its compressed data at byte %d cannot be read: %v", e.host, err)
		}
		w.decoded, data = w.decoded[:have+int(e.length)], data[e.stored:]
	}
	return w.writeDecoded()
}

func (w *batchWriter) writeDecoded() (err error) {
	if len(w.decoded) > 0 {
		_, err = w.out.WriteAt(w.decoded, w.guest)
	}
	w.guest, w.decoded = w.guest+int64(len(w.decoded)), w.decoded[:0]
	return err
}
