package transfer

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"time"
)

// A frame is its kind, a length of 8 bytes, a checksum of 4, and any payload. The checksum is the CRC-32C of the whole
// reply up to the frame's end, so nothing is used before it is verified, and no frame can be lost or repeated.
const (
	frameData    = 'D'
	frameZeros   = 'Z'
	frameFailure = 'F'
	frameEnd     = 'E'

	sumAt      = 1 + 8
	headerSize = sumAt + 4
	// MaxFrame is the longest payload.
	MaxFrame = 256 << 10
	// pageSize is the shortest run of zeros that is left out.
	pageSize = 4096
	// direct is the size from which a payload is not worth copying to join others.
	direct = 64 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeroPage   [pageSize]byte

	// ErrDamaged says that a reply is not what was sent.
	ErrDamaged = errors.New("the data was damaged on its way")
)

// Writer writes replies, one after another.
type Writer struct {
	to  io.Writer
	sum uint32
	// out holds what is not written yet. It ends with a data frame that starts at open, unless that is negative.
	out  []byte
	open int
	// zeros follow out.
	zeros int64
	wrote time.Time
	err   error
}

// NewWriter returns a Writer to a connection.
func NewWriter(to io.Writer) *Writer {
	return &Writer{to: to, out: make([]byte, 0, MaxFrame+4*headerSize), open: -1, wrote: time.Now()}
}

// Err returns the connection's failure, after which nothing is written.
func (w *Writer) Err() error { return w.err }

// Content adds bytes of a file, and leaves out its pages of zeros.
func (w *Writer) Content(p []byte) {
	run := 0
	for at := 0; at+pageSize <= len(p); at += pageSize {
		if bytes.Equal(p[at:at+pageSize], zeroPage[:]) {
			w.data(p[run:at])
			w.Zeros(pageSize)
			run = at + pageSize
		}
	}
	w.data(p[run:])
}

// Zeros adds a run of zeros.
func (w *Writer) Zeros(n int64) { w.zeros += n }

func (w *Writer) data(p []byte) {
	for len(p) > 0 {
		part := p[:min(len(p), MaxFrame)]
		p = p[len(part):]
		if w.zeros > 0 || len(part) >= direct || len(w.out)+len(part) > MaxFrame {
			w.seal()
		}
		if len(part) >= direct {
			w.header(frameData, int64(len(part)), part)
			w.flush()
			w.write(part)
			continue
		}
		if len(w.out)+len(part) > MaxFrame {
			w.flush()
		}
		if w.open < 0 {
			w.open, w.out = len(w.out), append(w.out, zeroPage[:headerSize]...)
		}
		w.out = append(w.out, part...)
	}
}

// seal completes the open data frame, and the zeros after it.
func (w *Writer) seal() {
	if w.open >= 0 {
		payload := w.out[w.open+headerSize:]
		w.out, w.open = w.out[:w.open], -1
		w.header(frameData, int64(len(payload)), payload)
		w.out = w.out[:len(w.out)+len(payload)]
	}
	if w.zeros > 0 {
		w.header(frameZeros, w.zeros, nil)
		w.zeros = 0
	}
}

func (w *Writer) header(kind byte, length int64, payload []byte) {
	w.out = binary.BigEndian.AppendUint64(append(w.out, kind), uint64(length))
	w.sum = crc32.Update(crc32.Update(w.sum, castagnoli, w.out[len(w.out)-sumAt:]), castagnoli, payload)
	w.out = binary.BigEndian.AppendUint32(w.out, w.sum)
}

func (w *Writer) flush() {
	w.write(w.out)
	w.out = w.out[:0]
}

func (w *Writer) write(p []byte) {
	if w.err == nil {
		_, w.err = w.to.Write(p)
		w.wrote = time.Now()
	}
}

// Pulse shows the reader that work goes on, if nothing was written for a while. It returns Err.
func (w *Writer) Pulse() error {
	if time.Since(w.wrote) > time.Second {
		w.seal()
		w.header(frameData, 0, nil)
		w.flush()
	}
	return w.err
}

// End ends a reply, with a failure unless that is nil. It returns Err.
func (w *Writer) End(failure *PeerError) error {
	if w.seal(); failure == nil {
		w.header(frameEnd, 0, nil)
	} else {
		// A PeerError holds nothing that JSON cannot.
		text, _ := json.Marshal(failure)
		w.header(frameFailure, int64(len(text)), text)
		w.out = append(w.out, text...)
	}
	w.flush()
	w.sum = 0
	return w.err
}

// Reader reads replies, one after another. Each ends with io.EOF, a *PeerError, or an error of the connection.
type Reader struct {
	from   io.Reader
	sum    uint32
	buffer []byte
	// What is left of the current frame is either unread or zeros.
	unread []byte
	zeros  int64
	err    error
}

// NewReader returns a Reader from a connection.
func NewReader(from io.Reader) *Reader { return &Reader{from: from, buffer: make([]byte, MaxFrame)} }

// Next goes on to the next reply, after one that ended with io.EOF.
func (r *Reader) Next() { r.sum, r.err = 0, nil }

func (r *Reader) Read(p []byte) (n int, err error) {
	for len(r.unread) == 0 && r.zeros == 0 {
		if r.err != nil || len(p) == 0 {
			return 0, r.err
		}
		if n, r.err = r.frame(p); n > 0 {
			return n, nil
		}
	}
	if r.zeros > 0 {
		n = int(min(r.zeros, int64(len(p))))
		clear(p[:n])
		r.zeros -= int64(n)
		return n, nil
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// SkipZeros passes over up to limit of the zeros that have arrived and come next, and returns how many.
func (r *Reader) SkipZeros(limit int64) int64 {
	n := min(r.zeros, limit)
	r.zeros -= n
	return n
}

// frame reads one frame. Data that fits p goes there, and its length is returned.
func (r *Reader) frame(p []byte) (int, error) {
	var header [headerSize]byte
	if err := r.fill(header[:]); err != nil {
		return 0, err
	}
	kind, length := header[0], binary.BigEndian.Uint64(header[1:])
	var payload []byte
	fits := kind == frameData && length <= uint64(len(p))
	switch {
	case kind == frameZeros && length <= math.MaxInt64, kind == frameEnd:
	case kind != frameData && kind != frameFailure, length > MaxFrame:
		return 0, ErrDamaged
	case fits:
		payload = p[:length]
	default:
		payload = r.buffer[:length]
	}
	if err := r.fill(payload); err != nil {
		return 0, err
	}
	r.sum = crc32.Update(crc32.Update(r.sum, castagnoli, header[:sumAt]), castagnoli, payload)
	switch {
	case r.sum != binary.BigEndian.Uint32(header[sumAt:]):
		return 0, ErrDamaged
	case kind == frameEnd:
		return 0, io.EOF
	case kind == frameZeros:
		r.zeros = int64(length)
	case kind == frameFailure:
		failure := &PeerError{}
		if err := json.Unmarshal(payload, failure); err != nil {
			return 0, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		return 0, failure
	case fits:
		return len(payload), nil
	default:
		r.unread = payload
	}
	return 0, nil
}

// fill keeps the connection's end apart from the reply's.
func (r *Reader) fill(p []byte) error {
	_, err := io.ReadFull(r.from, p)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
