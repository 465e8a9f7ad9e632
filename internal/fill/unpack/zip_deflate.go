package unpack

import (
	"bufio"
	"hash/crc32"

	"github.com/klauspost/compress/flate"
)

// deflateWindow is how far back a match may reach.
const deflateWindow = 32 << 10

// blockStart is a place in a deflated entry from which it can be inflated, given the window before it.
type blockStart struct {
	// The block starts at this bit of the entry's packed bytes.
	packed int64
	bit    uint8
	// crc covers the inflated bytes before it.
	inflated int64
	crc      uint32
}

// deflated reads a large entry from the start of any block, and notes where later ones start.
type deflated struct {
	*summedReader
	packed *bufio.Reader
	// window must hold the bytes before last by the first Read.
	window []byte
	read   int64
	// last is the latest start that Read has got to. next, unless nil, is one that the inflater has found beyond.
	last blockStart
	next *blockStart
}

func (d *deflated) Read(p []byte) (int, error) {
	if d.r == nil {
		d.read = d.last.inflated
		d.r = flate.NewReaderOpts(d.packed, flate.WithEobCallback(d.found), flate.WithResumeFrom(flate.InflateCheckpoint{
			CompressedOffset: d.last.packed, BitOffset: d.last.bit, UncompressedOffset: d.last.inflated, Window: d.window,
		}))
	}
	before := d.sum
	n, err := d.summedReader.Read(p)
	if next := d.next; next != nil && next.inflated <= d.read+int64(n) {
		next.crc = crc32.Update(before, crc32.IEEETable, p[:next.inflated-d.read])
		d.last, d.next = *next, nil
	}
	d.read += int64(n)
	return n, err
}

func (d *deflated) found(at flate.InflateCheckpoint) {
	if d.next == nil && !at.Final && at.UncompressedOffset >= d.read {
		d.next = &blockStart{packed: at.CompressedOffset, bit: at.BitOffset, inflated: at.UncompressedOffset}
	}
}
