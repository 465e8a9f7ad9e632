package unpack

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/volprime/volprime/internal/fill/target"
)

// zipWalk extracts a zip archive in the order of the file, which thus passes once.
type zipWalk struct {
	walk
	ctx   context.Context
	index *zipIndex
	names zipNames
	ahead *zipAhead
	zipDecoders
}

func (w walk) zip(ctx context.Context, c *content, index *zipIndex) error {
	if w.sizesOnly {
		return w.listZip(index)
	}
	from, err := w.checkpoints.resume(c.Input)
	if err != nil {
		return err
	}
	if from.Bookmark != nil && (!bytes.Equal(from.Index, index.hash) || from.Entry >= len(index.files)) {
		return target.ErrStale
	}
	z := &zipWalk{walk: w, ctx: ctx, index: index, names: detectZipNames(index.files, w.warn), ahead: newZipAhead(c.Size())}
	defer z.ahead.close()
	index.from.ReaderAt = c.Forward()
	for i := from.Entry; i < len(index.files); i, from = i+1, (checkpoint{}) {
		f := index.files[i].File
		ahead := from.From == 0 && z.ahead.takes(f)
		if err := z.catchUp(func() bool { return ahead && z.ahead.hasRoom(f) }); err != nil {
			return err
		}
		if ahead {
			err = z.readAhead(i)
		} else {
			err = z.stream(i, from)
		}
		if err != nil {
			break
		}
	}
	// What was read before a connection failed is still worth writing.
	return cmp.Or(z.catchUp(func() bool { return false }), err)
}

func (w walk) listZip(index *zipIndex) error {
	names := detectZipNames(index.files, w.warn)
	for _, f := range index.files {
		if err := w.visit(zipEntry(f.File, names.of(f.File)), nil); err != nil {
			return err
		}
	}
	return nil
}

// catchUp adds the entries that were read ahead, until there are none or enough reports true.
func (z *zipWalk) catchUp(enough func() bool) error {
	for len(z.ahead.waiting) > 0 && !enough() {
		next := z.ahead.next()
		if next.err != nil {
			return corrupt(z.ctx, formatZip, next.err)
		}
		z.reached(next.number)
		e, content := z.entry(next.number, bytes.NewReader(next.data), checkpoint{})
		if err := z.visitWithLink(e, checked{z.ctx, formatZip, content}); err != nil {
			return err
		}
	}
	return nil
}

func (z *zipWalk) readAhead(i int) error {
	f := z.index.files[i]
	start, err := f.DataOffset()
	if err == nil {
		err = z.ahead.start(i, f.File, io.NewSectionReader(z.index.from, start, int64(f.CompressedSize64)))
	}
	if err != nil {
		return corrupt(z.ctx, formatZip, err)
	}
	return nil
}

// reached says that all before an entry is added, and that the input has got to its header.
func (z *zipWalk) reached(i int) {
	z.checkpoints.offer(checkpoint{Offset: z.index.files[i].offset, Index: z.index.hash, Entry: i})
}

// stream adds an entry while it is read, from its middle if the checkpoint lies there.
func (z *zipWalk) stream(i int, from checkpoint) error {
	f, skipped := z.index.files[i], from.From
	if f.Method == zip.Deflate {
		skipped = from.Packed
	}
	start := from.Offset - skipped
	if from.From == 0 {
		var err error
		if start, err = f.DataOffset(); err != nil {
			return corrupt(z.ctx, formatZip, err)
		}
		z.reached(i)
	}
	packed := io.NewSectionReader(z.index.from, start+skipped, int64(f.CompressedSize64)-skipped)
	if f.Method == zip.Deflate && f.CompressedSize64 > 0 {
		return z.streamDeflated(i, start, packed, from)
	}
	decoder, err := z.open(z.ctx, f.File, packed)
	if err != nil {
		return decodingError(z.ctx, formatZip, err)
	}
	defer decoder.Close()
	e, content := z.entry(i, decoder, from)
	if f.Method == zip.Store {
		e.Between = func(from int64) {
			z.checkpoints.offer(checkpoint{Offset: start + from, From: from, Index: z.index.hash, Entry: i, CRC: content.sum})
		}
	}
	return z.visitWithLink(e, checked{z.ctx, formatZip, content})
}

// streamDeflated is stream for an entry whose packed bytes lie at start.
func (z *zipWalk) streamDeflated(i int, start int64, packed io.Reader, from checkpoint) error {
	e, summed := z.entry(i, nil, from)
	e.Before = make([]byte, min(from.From, deflateWindow))
	content := &deflated{
		summedReader: summed, packed: bufio.NewReaderSize(packed, 64<<10), window: e.Before, last: blockStart{from.Packed, from.Bit, from.From, from.CRC},
	}
	e.Between = func(int64) {
		if at := content.last; at.inflated > 0 {
			z.checkpoints.offer(checkpoint{Offset: start + at.packed, From: at.inflated, Index: z.index.hash, Entry: i, CRC: at.crc, Packed: at.packed, Bit: at.bit})
		}
	}
	return z.visitWithLink(e, checked{z.ctx, formatZip, content})
}

// entry returns an entry of the index, and a reader that checks its decoded content.
func (z *zipWalk) entry(i int, decoded io.Reader, from checkpoint) (*target.Entry, *summedReader) {
	f := z.index.files[i].File
	e := zipEntry(f, z.names.of(f))
	e.From = from.From
	// A writer that sets no data descriptor and a sum of 0 has not computed one.
	const hasDescriptor = 8
	return e, &summedReader{r: decoded, left: e.Size - from.From, sum: from.CRC, want: f.CRC32, known: f.CRC32 != 0 || f.Flags&hasDescriptor != 0}
}

// visitWithLink is visit for a format that stores a symbolic link's target as its content.
func (w walk) visitWithLink(e *target.Entry, content io.Reader) error {
	if e.Type == target.Symlink {
		link, err := io.ReadAll(io.LimitReader(content, target.MaxPathBytes))
		if err != nil {
			return err
		}
		e.Link = string(link)
	}
	return w.visit(e, content)
}

// summedReader holds an entry's content to its size and its CRC-32.
type summedReader struct {
	r         io.Reader
	left      int64
	sum, want uint32
	// known says that there is a sum to compare with.
	known bool
}

func (s *summedReader) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	if s.left -= int64(n); s.left < 0 {
		return 0, errors.New("an entry is larger than the index says")
	}
	s.sum = crc32.Update(s.sum, crc32.IEEETable, p[:n])
	switch {
	case err != io.EOF: //nolint:errorlint // A failure that wraps io.EOF is not the end.
	case s.left > 0:
		err = io.ErrUnexpectedEOF
	case s.known && s.sum != s.want:
		err = errors.New("an entry's checksum does not match")
	}
	return n, err
}

func madeOnUnix(f *zip.File) bool {
	const unix, macOS = 3, 19
	return f.CreatorVersion>>8 == unix || f.CreatorVersion>>8 == macOS
}

func zipEntry(f *zip.File, name string) *target.Entry {
	e := &target.Entry{
		Name: name, Size: int64(f.UncompressedSize64),
		Meta: target.Meta{Mode: 0o644, ModTime: f.Modified, UID: target.NoOwner, GID: target.NoOwner},
	}
	if !madeOnUnix(f) {
		e.Name = trimDrive(e.Name)
	}
	if f.ModifiedDate == 0 && f.Modified.Year() < 1980 {
		e.ModTime = time.Time{}
	}
	setType(e, f.Mode())
	// Python gives a folder that was added by name alone a file's mode, with which nobody could enter it.
	if mode := f.ExternalAttrs >> 16 & 0o7777; madeOnUnix(f) && mode != 0 && (e.Type != target.Directory || mode&0o100 != 0) {
		e.Mode = mode
	}
	return e
}

// setType gives an entry its type, and a folder its default mode.
func setType(e *target.Entry, mode fs.FileMode) {
	switch {
	case mode.IsDir() || strings.HasSuffix(e.Name, "/"):
		e.Type, e.Mode = target.Directory, 0o755
	case mode&fs.ModeSymlink != 0:
		e.Type = target.Symlink
	case mode&fs.ModeDevice != 0:
		e.Type = target.Device
	}
}

// trimDrive makes an absolute name of Windows relative.
func trimDrive(name string) string {
	if len(name) >= 3 && name[1:3] == ":/" {
		return name[3:]
	}
	return name
}
