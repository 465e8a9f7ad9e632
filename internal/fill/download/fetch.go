package download

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// File is one file of a source, ready to be downloaded.
type File struct {
	// Screen, unless nil, sees the start of the file before it is passed on, and may refuse it.
	Screen func(head []byte, mediaType string) error
	// Hash, unless nil, is given all of a file that is not seekable, in order.
	Hash hash.Hash

	group *Group
	src   *source.File
	moved atomic.Int64
	// fastest is the best rate that a range has had, in bytes a second.
	fastest atomic.Int64
	// read is how far a file that is not seekable has been read.
	read atomic.Pointer[reading]
}

// File prepares the download of src.
func (g *Group) File(src *source.File) *File { return &File{group: g, src: src} }

// Seekable reports whether parts of the file may be fetched apart. That takes a way to know that they belong together.
func (f *File) Seekable() bool {
	return f.src.Ranges && f.src.Size > 0 && (f.src.Version != "" || f.src.Digest != nil)
}

const bufferSize = 256 << 10

// buffer is a piece of a file on its way. Whoever holds it last releases it.
type buffer struct {
	data   []byte
	offset int64
}

var buffers = sync.Pool{New: func() any { return &buffer{data: make([]byte, bufferSize)} }}

func newBuffer(offset, size int64) *buffer {
	b := buffers.Get().(*buffer)
	b.data, b.offset = b.data[:min(size, bufferSize)], offset
	return b
}

func (b *buffer) release() { buffers.Put(b) }

// transfer is one range of a file, fetched over as many connections, one after another, as it takes.
type transfer struct {
	*File
	// to is source.UnknownSize for all that there is.
	at, to int64
	// quiet keeps bytes that will be fetched again out of the progress.
	quiet bool
	emit  func(*buffer) error
	// seen sums up what has been emitted of a file that is not seekable.
	seen uint32
	// reply is the latest, and offered the first digest that a reply had.
	reply   source.Reply
	offered *source.Digest
	// wrong counts the replies that were not the file.
	wrong int
	pace  pace
}

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func (t *transfer) run(ctx context.Context) error {
	return t.group.retry(ctx, &t.moved, func() error {
		return t.group.connected(ctx, func() error { return t.try(ctx) })
	})
}

func (t *transfer) try(ctx context.Context) error {
	body, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	t.pace = pace{}
	if !t.Seekable() && t.at > 0 {
		if err := t.catchUp(body); err != nil {
			return err
		}
	}
	for t.at != t.to {
		err := t.pass(body)
		if errors.Is(err, io.EOF) {
			if t.to < 0 {
				return nil
			}
			err = io.ErrUnexpectedEOF
		}
		if errors.As(err, new(ownError)) {
			return err
		} else if err != nil && t.at != t.to {
			return fmt.Errorf("the download broke off at byte %d: %w", t.at, err)
		}
	}
	t.notePace()
	// Reading the end also frees the connection for the next request.
	if n, _ := body.Read(make([]byte, 1)); n > 0 && t.to == t.src.Size {
		return fmt.Errorf("%w: it is longer than the %d bytes that were listed", failure.ErrChanged, t.src.Size)
	}
	return nil
}

// pass fills one buffer and emits it, even if it is only partly full when the body fails.
func (t *transfer) pass(body io.Reader) (err error) {
	size := bufferSize - t.at%bufferSize
	if t.to >= 0 {
		size = min(size, t.to-t.at)
	}
	b, filled := newBuffer(t.at, size), 0
	for filled < len(b.data) && err == nil {
		var n int
		n, err = t.timedRead(body, b.data[filled:])
		filled += n
		t.moved.Add(int64(n))
		t.group.moved.Add(int64(n))
		if !t.quiet {
			t.group.opts.Progress(int64(n))
		}
	}
	if filled == 0 {
		b.release()
		return err
	}
	b.data = b.data[:filled]
	if t.at == 0 && t.Screen != nil {
		if refusal := t.Screen(b.data, t.reply.MediaType); refusal != nil {
			b.release()
			return ownError{refusal}
		}
	}
	t.at += int64(filled)
	if !t.Seekable() {
		t.seen = crc32.Update(t.seen, castagnoli(), b.data)
		t.read.Store(&reading{t.reply, t.at, t.seen})
		if t.Hash != nil {
			t.Hash.Write(b.data)
		}
	}
	if err := t.emit(b); err != nil {
		return ownError{err}
	}
	return err
}

// catchUp reads a new body up to where the last one broke off, and makes sure that it is the same file.
func (t *transfer) catchUp(body io.Reader) error {
	sum := crc32.New(castagnoli())
	if _, err := io.CopyN(sum, body, t.at); err != nil {
		return fmt.Errorf("the download, which cannot continue by range, broke off before byte %d again: %w", t.at, err)
	}
	if sum.Sum32() != t.seen {
		return fmt.Errorf("%w: its first %d bytes are no longer the same", failure.ErrChanged, t.at)
	}
	return nil
}
