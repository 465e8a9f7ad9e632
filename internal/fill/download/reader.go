package download

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"sync/atomic"

	"github.com/volprime/volprime/internal/fill/failure"
)

const (
	blockSize    = 64 << 10
	cachedBlocks = 64
	maxReadAhead = 16
	// maxHeld blocks of an index are kept for the stream, which then need not fetch them again.
	maxHeld = 512
)

// Reader gives a decoder a file without storing it. A format that is read from start to end uses Read. One that has an
// index reads that with ReadAt, and then its data with Forward, so the file still passes only once, at full speed.
//
// Every block that is read by range is compared with the same block of the stream. The digest, which only the stream
// can check, thus vouches for the index too.
//
// Only Err, ReadRange, Bookmark and Close may be called while another method runs.
type Reader struct {
	// Kept, unless nil, is told how many bytes Resume spares.
	Kept func(n int64)

	file   *File
	ctx    context.Context
	cancel context.CancelFunc
	failed atomic.Pointer[error]
	stream *stream
	route  route
	// skip bytes of the stream lie before the offset at which Read was resumed.
	skip int64
	// held are the blocks that were read by range before the stream began.
	held map[int64][]byte

	cache [cachedBlocks]block
	// A run of reads by range, one after another, asks for more blocks each time.
	runEnd, readAhead int64

	seed     maphash.Seed
	ranged   map[int64]uint64
	streamed []uint64
	// passed is the first block that Forward has not taken from the stream.
	passed  int64
	forward bool
}

type block struct {
	index int64
	data  []byte
}

// Open returns a Reader, which fetches nothing until it is read.
func (f *File) Open(ctx context.Context) *Reader {
	r := &Reader{file: f, seed: maphash.MakeSeed(), ranged: map[int64]uint64{}, held: map[int64][]byte{}}
	r.route = route{ahead: streamConnections, chunk: ChunkSize, verifier: newVerifier(f.src.Digest)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

// Close stops the download.
func (r *Reader) Close() { r.cancel() }

// Err returns the first failure that a read has met, whatever a decoder may have made of it.
func (r *Reader) Err() error {
	if err := r.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (r *Reader) fail(err error) error {
	if err != nil && err != io.EOF { //nolint:errorlint // A failure that wraps io.EOF is not the file's end.
		r.failed.CompareAndSwap(nil, &err)
	}
	return err
}

// Size returns the file's size if ReadAt and Forward may be used, and otherwise 0.
func (r *Reader) Size() int64 {
	if !r.file.Seekable() {
		return 0
	}
	return r.file.src.Size
}

// Verified reports whether a digest will show the file to be whole.
func (r *Reader) Verified() bool { return r.file.src.Digest != nil }

// Read reads the file from its start, or from where it was resumed. It cannot be mixed with Forward.
func (r *Reader) Read(p []byte) (int, error) {
	if r.stream == nil {
		r.startStream()
	}
	if skip := r.skip; skip > 0 && !r.forward {
		r.skip = 0
		if _, err := io.CopyN(io.Discard, r.stream, skip); err != nil {
			return 0, r.fail(err)
		}
	}
	n, err := r.stream.Read(p)
	return n, r.fail(err)
}

func (r *Reader) startStream() {
	first := r.route.from / blockSize
	for ; r.held[first] != nil; first++ {
		r.route.head = append(r.route.head, r.held[first])
	}
	for last := (r.Size() - 1) / blockSize; last >= first && r.held[last] != nil; last-- {
		r.route.tail = append(r.route.tail, r.held[last])
	}
	slices.Reverse(r.route.tail)
	r.stream = r.file.stream(r.ctx, r.route)
	r.held, r.route.head, r.route.tail = nil, nil, nil
}

// ReadRange fetches exactly the bytes asked for, and keeps none. The digest does not vouch for them.
func (r *Reader) ReadRange(p []byte, offset int64) error {
	if offset < 0 || offset > r.Size()-int64(len(p)) {
		return io.ErrUnexpectedEOF
	}
	if len(p) == 0 {
		return nil
	}
	t := &transfer{File: r.file, at: offset, to: offset + int64(len(p)), quiet: true, emit: func(b *buffer) error {
		defer b.release()
		copy(p[b.offset-offset:], b.data)
		return nil
	}}
	return r.fail(t.run(r.ctx))
}

// ReadAt reads by range.
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) { return r.readAt(p, offset, false) }

// Forward returns a ReaderAt that is fast for as long as its offsets rise. What lies behind it is read by range.
func (r *Reader) Forward() io.ReaderAt {
	r.forward = true
	return forwardReader{r}
}

type forwardReader struct{ r *Reader }

func (f forwardReader) ReadAt(p []byte, offset int64) (int, error) {
	return f.r.readAt(p, offset, true)
}

// Finish reads what the decoder left, if there is a digest to check or a hash to complete.
func (r *Reader) Finish() error {
	switch {
	case r.file.src.Digest == nil && r.file.Hash == nil:
		return nil
	case r.forward:
		if err := r.advance((r.Size() - 1) / blockSize); err != nil {
			return r.fail(err)
		}
	}
	_, err := io.Copy(io.Discard, r)
	return err
}

func (r *Reader) readAt(p []byte, offset int64, forward bool) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at < 0 || at >= r.Size() {
			return n, io.EOF
		}
		index := at / blockSize
		b := &r.cache[index%cachedBlocks]
		if b.index != index || len(b.data) == 0 {
			if held := r.held[index]; held != nil && !forward {
				copy(r.slot(index), held)
				b.index = index
			} else if forward && index >= r.passed {
				err = r.advance(index)
			} else {
				err = r.fetchBlocks(index)
			}
			if err != nil {
				return n, r.fail(err)
			}
		}
		n += copy(p[n:], b.data[at%blockSize:])
	}
	return n, nil
}

// slot empties the cache's place for a block, and gives it the block's length.
func (r *Reader) slot(index int64) []byte {
	b := &r.cache[index%cachedBlocks]
	if b.data == nil {
		b.data = make([]byte, blockSize)
	}
	b.index, b.data = -1, b.data[:min(blockSize, r.Size()-index*blockSize)]
	return b.data
}

// advance takes blocks from the stream, up to and including last.
func (r *Reader) advance(last int64) error {
	for ; r.passed <= last; r.passed++ {
		if _, err := io.ReadFull(r, r.slot(r.passed)); err != nil {
			return err
		}
		if err := r.admit(r.passed, true); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) fetchBlocks(first int64) error {
	if first != r.runEnd {
		r.readAhead = 0
	}
	r.readAhead = min(max(2*r.readAhead, 1), maxReadAhead)
	r.runEnd = min(first+r.readAhead, (r.Size()-1)/blockSize+1)
	for index := first; index < r.runEnd; index++ {
		if index > first && r.held[index] != nil {
			r.runEnd = index
			break
		}
		r.slot(index)
	}
	t := &transfer{File: r.file, at: first * blockSize, to: min(r.runEnd*blockSize, r.Size()), quiet: true, emit: func(b *buffer) error {
		defer b.release()
		for n := 0; n < len(b.data); {
			at := b.offset + int64(n)
			n += copy(r.cache[at/blockSize%cachedBlocks].data[at%blockSize:], b.data[n:])
		}
		return nil
	}}
	err := t.run(r.ctx)
	for index := first; index < r.runEnd && err == nil; index++ {
		err = r.admit(index, false)
	}
	return err
}

// admit makes a block that was just read part of the cache, unless it differs from an earlier reading.
func (r *Reader) admit(index int64, streamed bool) error {
	b := &r.cache[index%cachedBlocks]
	if r.file.src.Digest != nil {
		sum := maphash.Bytes(r.seed, b.data)
		earlier, seen := r.ranged[index]
		if i := index - r.route.from/blockSize; i >= 0 && i < int64(len(r.streamed)) {
			earlier, seen = r.streamed[i], true
		}
		if seen && earlier != sum {
			return fmt.Errorf("%w: two readings of byte %d and those after it differ", failure.ErrChanged, index*blockSize)
		}
		if streamed {
			r.streamed = append(r.streamed, sum)
		} else {
			r.ranged[index] = sum
		}
	}
	if r.held != nil && !r.forward && len(r.held) < maxHeld {
		r.held[index] = slices.Clone(b.data)
	}
	b.index = index
	return nil
}
