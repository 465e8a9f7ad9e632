package unpack

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
)

// content is an input with its compression taken off.
type content struct {
	// Input gives the content. It has a size only if it is not compressed.
	Input
	format format
	head   []byte
	// compressions were taken off, the outermost first.
	compressions []format
	// whole says that a digest or a compression's trailer will show it if the content was cut short.
	whole   bool
	closers []io.Closer
}

// maxCompressions allows for a server that compresses a .tar.gz once more.
const maxCompressions = 2

func open(ctx context.Context, in Input, compressions int) (*content, error) {
	c := &content{Input: in, whole: in.Verified()}
	if in.Size() > 0 {
		c.head = make([]byte, min(headSize, in.Size()))
		if _, err := in.ReadAt(c.head, 0); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if c.format = sniff(c.head); !c.format.compressed() || c.format == formatXZ && c.openXZ(ctx) {
			return c, nil
		}
	}
	for {
		buffered := bufio.NewReaderSize(c.Input, 64<<10)
		head, err := buffered.Peek(headSize)
		if err != nil && err != io.EOF {
			c.close()
			return nil, err
		}
		c.format, c.head, c.Input = sniff(head), slices.Clone(head), stream{buffered}
		if !c.format.compressed() || len(c.compressions) == compressions {
			return c, nil
		}
		d := startDecoder(ctx, c.format, buffered)
		c.decodeWith(stream{d}, d)
	}
}

func (c *content) decodeWith(decoded Input, decoder io.Closer) {
	c.Input, c.compressions, c.closers = decoded, append(c.compressions, c.format), append(c.closers, decoder)
	c.whole = c.whole || c.format != formatLegacyLZ4
}

func (c *content) close() {
	for _, closer := range c.closers {
		_ = closer.Close()
	}
}

// unexpected says what the content is, when it is not what was asked for.
func (c *content) unexpected(want string) error {
	is := "is"
	if len(c.compressions) > 0 {
		is = "is " + string(c.compressions[0]) + " that holds"
	}
	what := string(c.format)
	switch c.format {
	case formatHTML:
		what += ", perhaps a login or error page: check the URL and the credentials"
	case formatUnknown:
		what = fmt.Sprintf("data that is corrupt or in no known format, starting with the bytes % x", c.head[:min(len(c.head), 4)])
	}
	return failure.Permanentf("the file is not %s: it %s %s", want, is, what)
}

// spool gives the content a size, by way of a copy in the folder scratch if need be.
func (c *content) spool(scratch string) error {
	if c.Size() > 0 {
		return nil
	}
	spool, err := target.NewSpool(scratch, c.Input)
	if err != nil {
		return err
	}
	c.Input, c.closers = local{r: spool.SectionReader}, append(c.closers, spool)
	return nil
}

// local is an Input that needs no download, and does not outlast the attempt.
type local struct {
	stream
	r *io.SectionReader
}

func (l local) Read(p []byte) (int, error)                 { return l.r.Read(p) }
func (l local) Size() int64                                { return l.r.Size() }
func (l local) ReadAt(p []byte, offset int64) (int, error) { return l.r.ReadAt(p, offset) }
func (l local) Forward() io.ReaderAt                       { return l.r }

func (l local) ReadRange(p []byte, offset int64) error {
	_, err := io.ReadFull(io.NewSectionReader(l.r, offset, int64(len(p))), p)
	return err
}

// stream is an Input that can only be read in order.
type stream struct{ io.Reader }

func (stream) Size() int64                       { return 0 }
func (stream) ReadAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
func (s stream) Forward() io.ReaderAt            { return s }
func (stream) ReadRange([]byte, int64) error     { return errors.ErrUnsupported }
func (stream) Verified() bool                    { return false }
func (stream) Bookmark(int64) []byte             { return nil }

func (stream) Resume(bookmark []byte) error {
	if bookmark != nil {
		return target.ErrStale
	}
	return nil
}
