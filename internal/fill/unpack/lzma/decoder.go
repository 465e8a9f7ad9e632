// Package lzma decodes LZMA and LZMA2, and the .lzma and .xz files that hold them. The libraries for Go take half as
// long again as the xz tool, use one core, and cannot begin in the middle of a file.
package lzma

import (
	"errors"
	"math"
)

var (
	// ErrCorrupt is wrapped by the errors for data that breaks the format's rules.
	ErrCorrupt = errors.New("invalid LZMA data")
	// ErrWindow is for a file that needs more history than the caller allows.
	ErrWindow = errors.New("the dictionary is too large")
)

const (
	// inputSize is the most that an LZMA2 chunk holds. An input is indexed by a uint16, which needs no bounds check.
	inputSize = 1 << 16
	// maxSymbolInput is more than one symbol can take of the input.
	maxSymbolInput = 32
	// overshoot bytes past a match may be overwritten, so a window has that many more than its dictionary.
	overshoot     = 32
	minDictionary = 4096

	// States below firstMatchState follow a literal.
	firstMatchState = 7
	endMarker       = math.MaxUint32
)

type input = [inputSize]byte

// probability is the chance, out of 2048, that the next bit is 0.
type probability = uint16

type lengthModel struct {
	choice   [2]probability
	low, mid [16][8]probability
	high     [256]probability
}

// model holds all probabilities but those of literals. Sizes are rounded up to powers of two.
type model struct {
	isMatch, isLongRep0           [16][16]probability
	isRep, isRep0, isRep1, isRep2 [16]probability
	slot                          [4][64]probability
	nearDistance                  [128]probability
	align                         [16]probability
	matchLength, repLength        lengthModel
}

var freshModel = func() (m model) {
	rows := [][]probability{m.isRep[:], m.isRep0[:], m.isRep1[:], m.isRep2[:], m.nearDistance[:], m.align[:]}
	for i := range 16 {
		rows = append(rows, m.isMatch[i][:], m.isLongRep0[i][:], m.slot[i%4][:])
		for _, l := range []*lengthModel{&m.matchLength, &m.repLength} {
			rows = append(rows, l.choice[:], l.low[i][:], l.mid[i][:], l.high[:])
		}
	}
	for _, row := range rows {
		evenOdds(row)
	}
	return m
}()

func evenOdds(row []probability) {
	for i := range row {
		row[i] = 1024
	}
}

// decoder turns symbols into bytes of a window, which is a ring.
type decoder struct {
	model
	literals []probability
	// The format calls these lc, lp and pb.
	contextBits, literalPositionMask, positionMask uint32

	state uint32
	// distances are those of the last four matches, less one. pending bytes of the last are still to be copied.
	distances [4]uint32
	pending   int
	ended     bool
	// portable keeps to the decoder in Go, which the tests compare with the one in assembly.
	portable bool

	rc rangeDecoder
	in *input

	window []byte
	at     int
	// history counts the bytes since the dictionary was reset, and dictionary is how far a match may reach.
	history    int64
	dictionary int64
}

// configure takes the byte that holds lc, lp and pb.
func (d *decoder) configure(properties byte, maxLiteralBits uint32) error {
	lc, lp, pb := uint32(properties%9), uint32(properties/9%5), uint32(properties/45)
	if pb > 4 || lc+lp > maxLiteralBits {
		return ErrCorrupt
	}
	d.contextBits, d.literalPositionMask, d.positionMask = lc, 1<<lp-1, 1<<pb-1
	if size := literalModelSize << (lc + lp); len(d.literals) != size {
		d.literals = make([]probability, size)
	}
	return nil
}

func (d *decoder) resetState() {
	d.model, d.state, d.distances = freshModel, 0, [4]uint32{}
	evenOdds(d.literals)
}

// begin starts the range decoder on the first five bytes of in.
func (d *decoder) begin(in *input) error {
	d.in, d.rc = in, rangeDecoder{width: math.MaxUint32, code: uint32(in[1])<<24 | uint32(in[2])<<16 | uint32(in[3])<<8 | uint32(in[4]), at: 5}
	if in[0] != 0 {
		return ErrCorrupt
	}
	return nil
}

// room returns how many bytes can be written in one piece, and turns the ring around if it is at its end.
func (d *decoder) room() int {
	if d.at == len(d.window) {
		d.at = 0
	}
	return len(d.window) - d.at
}

// decode writes up to n bytes, for which there must be room, and returns them. It stops sooner at an end marker, or once
// it has read past the offset inputEnd.
func (d *decoder) decode(n, inputEnd int) ([]byte, error) {
	start := d.at
	err := d.symbols(start+n, inputEnd)
	d.history += int64(d.at - start)
	return d.window[start:d.at], err
}

// behind returns the byte that lies distance+1 bytes before the window's offset at.
func behind(window []byte, at int, distance uint32) byte {
	if at -= int(distance) + 1; at < 0 {
		at += len(window)
	}
	return window[at]
}

// copyMatch copies n bytes to the offset at, which must not take it past the window's end.
func copyMatch(window []byte, at, n int, distance uint32) {
	from := at - int(distance) - 1
	if from >= 0 && distance >= 15 && at+n+16 <= len(window) {
		for end := at + n; at < end; at, from = at+16, from+16 {
			*(*[16]byte)(window[at : at+16]) = *(*[16]byte)(window[from : from+16])
		}
		return
	}
	if from < 0 {
		wrapped := copy(window[at:at+n], window[from+len(window):])
		at, n, from = at+wrapped, n-wrapped, 0
	}
	// A match that overlaps itself repeats, so each copy can take twice as much as the last.
	for end := at + n; at < end; {
		at += copy(window[at:end], window[from:at])
	}
}
