package unpack

import (
	"archive/zip"
	"bytes"
	"io"
	"runtime"

	"github.com/klauspost/compress/flate"
)

const (
	// maxAheadBytes, packed and inflated, and maxAheadEntries wait for their turn at most.
	maxAheadBytes   = 12 << 20
	maxAheadEntries = 256
	maxInflaters    = 4
)

// zipAhead inflates entries on other cores before their turn. It takes those that are small enough to hold in memory.
type zipAhead struct {
	waiting []*aheadEntry
	// ring holds the waiting entries in order, each packed and inflated. Room of its own for each would cost a tenth
	// more CPU, in the garbage collector.
	ring []byte
	// packed is what of that was read from the archive. maxPacked keeps what is lost when a fill stops to a small part
	// of the archive.
	packed, maxPacked int64
	// work is nil until the inflaters run.
	work chan *aheadEntry
}

// aheadEntry is an entry of the index, by its number. data and err are set before done is closed.
type aheadEntry struct {
	number int
	// from and to are its place in the ring.
	from, to     int
	packed, data []byte
	done         chan struct{}
	err          error
}

func newZipAhead(archiveSize int64) *zipAhead { return &zipAhead{maxPacked: archiveSize / 32} }

func (a *zipAhead) close() {
	if a.work != nil {
		close(a.work)
	}
}

func (a *zipAhead) takes(f *zip.File) bool {
	if f.Method == zip.Deflate {
		return f.CompressedSize64+f.UncompressedSize64 <= maxAheadBytes/2
	}
	// Small files and folders lie between the others, and would hold them up.
	return f.Method == zip.Store && f.CompressedSize64 <= minCheckpointGap
}

// roomFor has one byte more than an entry should need, which shows one that is larger than the index says.
func roomFor(f *zip.File) int {
	if f.Method == zip.Store {
		return int(f.CompressedSize64) + 1
	}
	return int(f.CompressedSize64+f.UncompressedSize64) + 1
}

// place returns where the ring has so many bytes free.
func (a *zipAhead) place(size int) (at int, free bool) {
	if len(a.waiting) == 0 {
		return 0, true
	}
	switch first, end := a.waiting[0].from, a.waiting[len(a.waiting)-1].to; {
	case end <= first:
		return end, end+size <= first
	case end+size <= maxAheadBytes:
		return end, true
	default:
		return 0, size <= first
	}
}

// hasRoom reports whether an entry that it takes can be started now.
func (a *zipAhead) hasRoom(f *zip.File) bool {
	_, free := a.place(roomFor(f))
	return len(a.waiting) == 0 || free && len(a.waiting) < maxAheadEntries && a.packed+int64(f.CompressedSize64) <= a.maxPacked
}

// start reads an entry for which it has room, and has it decoded.
func (a *zipAhead) start(number int, f *zip.File, packed io.Reader) error {
	if a.work == nil {
		a.ring, a.work = make([]byte, maxAheadBytes), make(chan *aheadEntry, maxAheadEntries)
		for range min(runtime.GOMAXPROCS(0), maxInflaters) {
			go inflateAll(a.work)
		}
	}
	at, _ := a.place(roomFor(f))
	e := &aheadEntry{number: number, from: at, to: at + roomFor(f), done: make(chan struct{})}
	room := a.ring[e.from:e.to:e.to]
	e.packed, e.data = room[:f.CompressedSize64], room[f.CompressedSize64:]
	if _, err := io.ReadFull(packed, e.packed); err != nil {
		return err
	}
	if f.Method == zip.Store || len(e.packed) == 0 {
		e.data = e.packed
		close(e.done)
	} else {
		a.work <- e
	}
	a.waiting, a.packed = append(a.waiting, e), a.packed+int64(len(e.packed))
	return nil
}

func inflateAll(work <-chan *aheadEntry) {
	var in bytes.Reader
	inflater := flate.NewReader(&in)
	for e := range work {
		in.Reset(e.packed)
		filled, err := 0, inflater.(flate.Resetter).Reset(&in, nil)
		for filled < len(e.data) && err == nil {
			var n int
			n, err = inflater.Read(e.data[filled:])
			filled += n
		}
		if e.data = e.data[:filled]; err != io.EOF { //nolint:errorlint // A failure that wraps io.EOF is not the end.
			e.err = err
		}
		close(e.done)
	}
}

// next waits for the oldest entry, whose data is good until the next start.
func (a *zipAhead) next() *aheadEntry {
	e := a.waiting[0]
	a.waiting, a.packed = a.waiting[1:], a.packed-int64(len(e.packed))
	<-e.done
	return e
}
