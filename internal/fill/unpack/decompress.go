package unpack

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/unpack/bzip2"
	"github.com/volprime/volprime/internal/fill/unpack/lzma"
)

// MaxWindow is the most history that a compressed file may ask its decoder to keep.
const MaxWindow = 512 << 20

const (
	decodedSize    = 512 << 10
	decodedBuffers = 6
)

// decoder decompresses in a goroutine of its own, a little ahead of its reader.
type decoder struct {
	format format
	stop   context.CancelFunc
	// err is set before full is closed.
	full, free      chan []byte
	err             error
	current, unread []byte
}

func startDecoder(ctx context.Context, f format, in *bufio.Reader) *decoder {
	d := &decoder{format: f, full: make(chan []byte, decodedBuffers), free: make(chan []byte, decodedBuffers)}
	for range decodedBuffers {
		d.free <- make([]byte, decodedSize)
	}
	ctx, d.stop = context.WithCancel(ctx)
	go func() {
		defer close(d.full)
		d.err = d.run(ctx, in)
	}()
	return d
}

func (d *decoder) run(ctx context.Context, in *bufio.Reader) error {
	r, err := newDecompressor(ctx, d.format, in)
	if err == nil {
		defer r.Close()
	}
	for err == nil {
		var buffer []byte
		select {
		case buffer = <-d.free:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		filled := 0
		for filled < len(buffer) && err == nil {
			var n int
			n, err = r.Read(buffer[filled:])
			filled += n
		}
		d.full <- buffer[:filled]
	}
	switch {
	case err == io.EOF && r != nil: //nolint:errorlint // A failure that wraps io.EOF is not the end.
		return io.EOF
	case errors.Is(err, zstd.ErrMagicMismatch), errors.Is(err, lz4.ErrInvalidFrame):
		// These two have read the start of what follows their last stream.
		err = skipPadding(in)
		if errors.Is(err, io.EOF) {
			return io.EOF
		}
		return corrupt(ctx, d.format, errors.Join(err, errTrailing))
	}
	return decodingError(ctx, d.format, err)
}

// decodingError is corrupt for a decoder that has a limit.
func decodingError(ctx context.Context, f format, err error) error {
	if !failure.IsPermanent(err) && (errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, lzma.ErrWindow)) {
		return failure.Permanentf("the file is %s whose decoder window is larger than the limit of %d MiB; compress it with a smaller one", f, MaxWindow>>20)
	}
	return corrupt(ctx, f, err)
}

func (d *decoder) Close() error {
	d.stop()
	return nil
}

func (d *decoder) Read(p []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.current != nil {
			d.free <- d.current[:decodedSize]
		}
		if d.current = <-d.full; d.current == nil {
			return 0, d.err
		}
		d.unread = d.current
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func newDecompressor(ctx context.Context, f format, in *bufio.Reader) (io.ReadCloser, error) {
	switch f {
	case formatGzip:
		r, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		r.Multistream(false)
		return gzipMembers{r, in}, nil
	case formatZstd:
		// The decoder is faster with twice its window, which only a small one is worth.
		var header zstd.Header
		head, _ := in.Peek(zstd.HeaderMaxSize)
		small := header.Decode(head) == nil && !header.Skippable && !header.SingleSegment && header.WindowSize <= 16<<20
		r, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(MaxWindow), zstd.WithDecoderMaxMemory(MaxWindow), zstd.WithDecoderLowmem(!small))
		if err != nil {
			return nil, err
		}
		return r.IOReadCloser(), nil
	case formatXZ:
		return lzma.NewXZReader(ctx, in, lzma.Position{}, MaxWindow), nil
	case formatLZMA:
		r, err := lzma.NewReader(in, MaxWindow)
		if err != nil {
			return nil, err
		}
		return io.NopCloser(r), nil
	case formatLZ4, formatLegacyLZ4:
		return io.NopCloser(lz4.NewReader(in)), nil
	default:
		return io.NopCloser(bzip2.NewReader(in)), nil
	}
}

var errTrailing = errors.New("other data follows its end")

// gzipMembers reads one member after another, and allows for padding.
type gzipMembers struct {
	*gzip.Reader
	in *bufio.Reader
}

func (g gzipMembers) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != io.EOF { //nolint:errorlint // A failure that wraps io.EOF is not the end.
		return n, err
	}
	if err := skipPadding(g.in); err != nil {
		return n, err
	}
	if err = g.Reset(g.in); errors.Is(err, gzip.ErrHeader) {
		err = errTrailing
	} else if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	g.Multistream(false)
	return n, err
}

// skipPadding reads past zeros, with which bsdtar fills up what it writes to a pipe. It returns io.EOF if nothing
// else follows.
func skipPadding(in *bufio.Reader) error {
	for {
		b, err := in.ReadByte()
		if err != nil {
			return err
		}
		if b != 0 {
			return in.UnreadByte()
		}
	}
}
