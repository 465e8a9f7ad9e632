// Package unpack decodes compressed files, archives and disk images. It knows a format by its bytes, never by its
// name, and writes only through what it is given.
package unpack

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
)

// Input is a file to decode. Either Read or Forward is used, never both.
type Input interface {
	io.Reader
	// Size is 0 unless ReadAt and Forward work.
	Size() int64
	io.ReaderAt
	// Forward returns a reader for the bulk of the file, which is fast while its offsets rise.
	Forward() io.ReaderAt
	// ReadRange fetches exactly these bytes, from any goroutine. A digest does not vouch for them.
	ReadRange(p []byte, offset int64) error
	// Verified reports whether a digest will show the file to be whole.
	Verified() bool
	// Resume makes Read and Forward start at a bookmark, or at 0 if that is nil. It is called once, before them.
	Resume(bookmark []byte) error
	// Bookmark returns what Resume needs to go on at an offset that was reached, or nil if there is no way just now.
	// Without a call to Resume there never is.
	Bookmark(offset int64) []byte
}

// Tree takes an archive's entries. target.Tree says how.
type Tree interface {
	Add(e *target.Entry, content io.Reader) error
	BeginLayer()
	Hide(dir, base string) error
	Checkpoint(state []byte)
}

// Disk takes one file's bytes. target.File says how.
type Disk interface {
	io.WriterAt
	FillFrom(r io.Reader, offset int64, between func(offset int64)) (int64, error)
	Blank(ctx context.Context, size int64) error
	Checkpoint(state []byte)
	Saved() []byte
}

// Unpacker decodes. It calls every failure to read a corrupt file, so the caller must ask its Input first.
type Unpacker struct {
	// Scratch is where a format with an index is put if it can only be had as a stream.
	Scratch string
	// Warn is told what an archive has that is not kept. It may be told the same many times.
	Warn func(text string)
	// SizesOnly stops at an index or at a disk's header or tables, where a file has them. Entries may then come without content,
	// and a disk may be left unwritten.
	SizesOnly bool
}

// Archive extracts a tar, zip or 7z file, compressed or not. saved, unless empty, is the state that an earlier attempt
// gave to the tree's Checkpoint.
func (u *Unpacker) Archive(ctx context.Context, in Input, tree Tree, saved []byte) error {
	c, err := open(ctx, in, maxCompressions)
	if err != nil {
		return err
	}
	defer c.close()
	return u.extract(ctx, c, tree.Add, &checkpoints{saved: saved, save: tree.Checkpoint})
}

// Decompress writes what a compressed file holds, and returns its size.
func (u *Unpacker) Decompress(ctx context.Context, in Input, out Disk) (int64, error) {
	c, err := open(ctx, in, 1)
	if err != nil {
		return 0, err
	}
	defer c.close()
	if len(c.compressions) == 0 {
		return 0, c.unexpected("compressed with gzip, zstd, xz, bzip2, lz4 or lzma")
	}
	checkpoints := &checkpoints{saved: out.Saved(), save: out.Checkpoint}
	from, err := checkpoints.resume(c.Input)
	if err != nil {
		return 0, err
	}
	return out.FillFrom(c, from.Offset, func(offset int64) { checkpoints.offer(checkpoint{Offset: offset}) })
}

// visitor is given an archive's entries in order.
type visitor func(e *target.Entry, content io.Reader) error

// walk is one pass over an archive of any format.
type walk struct {
	visit       visitor
	checkpoints *checkpoints
	warn        func(text string)
	sizesOnly   bool
}

func (u *Unpacker) extract(ctx context.Context, c *content, visit visitor, checkpoints *checkpoints) error {
	w := walk{checkpoints: checkpoints, warn: u.Warn, sizesOnly: u.SizesOnly, visit: func(e *target.Entry, content io.Reader) error {
		// As tar does, take an absolute name to start at the tree.
		if e.Name = strings.TrimLeft(e.Name, "/"); e.Type == target.HardLink {
			e.Link = strings.TrimLeft(e.Link, "/")
		}
		return visit(e, content)
	}}
	switch c.format {
	case formatTar:
		return w.tar(ctx, c)
	case formatZeros:
		// An empty tar archive is nothing but zeros. A disk image only starts with them.
		if err := skipPadding(bufio.NewReader(c)); isEnd(err) {
			return nil
		} else if err != nil {
			return err
		}
	case formatZip:
		if err := c.spool(u.Scratch); err != nil {
			return err
		}
		index, err := readZipIndex(ctx, c)
		if err != nil {
			return err
		}
		return w.zip(ctx, c, index)
	case format7z:
		if err := c.spool(u.Scratch); err != nil {
			return err
		}
		return w.sevenZip(ctx, c)
	case formatUnknown:
		if index, err := u.prefixedZip(ctx, c); err != nil {
			return err
		} else if index != nil {
			return w.zip(ctx, c, index)
		}
	}
	return c.unexpected("a tar, zip or 7z archive")
}

// corrupt says that data in the format f could not be decoded. An outer format's verdict stands.
func corrupt(ctx context.Context, f format, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case failure.IsPermanent(err):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return failure.Permanentf("the file is truncated: it is %s that ends too early (unexpected EOF)", f)
	}
	return failure.Permanentf("the file is corrupt: it is %s that cannot be read: %w", f, err)
}

// checked is a decoder's output, whose failures are those of its format.
type checked struct {
	ctx    context.Context
	format format
	r      io.Reader
}

func (c checked) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	n, err := c.r.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // A failure that wraps io.EOF is not the end.
		err = decodingError(c.ctx, c.format, err)
	}
	return n, err
}
