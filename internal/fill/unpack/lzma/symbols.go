package lzma

// literalModelSize covers a tree of eight bits, and two more for a literal that follows a match.
const literalModelSize = 0x300

// rangeDecoder is passed by value, and its methods are small enough to be inlined, so that it stays in registers.
type rangeDecoder struct {
	width, code uint32
	at          int
}

// refill must come before each bit.
func (r rangeDecoder) refill(in *input) rangeDecoder {
	if r.width < 1<<24 {
		return rangeDecoder{r.width << 8, r.code<<8 | uint32(in[uint16(r.at)]), r.at + 1}
	}
	return r
}

// bound is the code below which the next bit is 0.
func (r rangeDecoder) bound(p *probability) uint32 { return r.width >> 11 * uint32(*p) }

func (r rangeDecoder) zero(p *probability, bound uint32) rangeDecoder {
	*p += (2048 - *p) >> 5
	return rangeDecoder{bound, r.code, r.at}
}

func (r rangeDecoder) one(p *probability, bound uint32) rangeDecoder {
	*p -= *p >> 5
	return rangeDecoder{r.width - bound, r.code - bound, r.at}
}

// bit decodes without a branch, since the bits of a tree cannot be predicted. isZero has all bits set, or none.
func (r rangeDecoder) bit(p *probability) (_ rangeDecoder, isZero uint32) {
	bound := r.width >> 11 * uint32(*p)
	isZero = uint32((uint64(r.code) - uint64(bound)) >> 32)
	*p -= probability(int32(uint32(*p)-isZero&2017) >> 5)
	return rangeDecoder{r.width - bound + isZero&(2*bound-r.width), r.code - bound&^isZero, r.at}, isZero
}

// tree decodes as many bits as it takes to index all of model, from the highest.
func (r rangeDecoder) tree(in *input, model []probability) (_ rangeDecoder, symbol uint32) {
	var isZero uint32
	for symbol = 1; uint(symbol) < uint(len(model)); symbol = 2*symbol + 1 + isZero {
		r, isZero = r.refill(in).bit(&model[symbol])
	}
	return r, symbol - uint32(len(model))
}

// reverseTree decodes bits from the lowest. Its model starts at index 1 past base.
func (r rangeDecoder) reverseTree(in *input, model []probability, base, bits uint32) (_ rangeDecoder, symbol uint32) {
	var isZero uint32
	for node, i := uint32(1), uint32(0); i < bits; node, i = 2*node+1+isZero, i+1 {
		r, isZero = r.refill(in).bit(&model[base+node])
		symbol |= (1 + isZero) << (i & 31)
	}
	return r, symbol
}

// matchedLiteral decodes a literal whose odds depend on the byte that the last match would have given next, for as long
// as the two agree.
func (r rangeDecoder) matchedLiteral(in *input, model *[literalModelSize]probability, match uint32) (_ rangeDecoder, symbol uint32) {
	var isZero uint32
	agree := uint32(0x100)
	for symbol = 1; symbol < 0x100; symbol = 2*symbol + 1 + isZero {
		match <<= 1
		r, isZero = r.refill(in).bit(&model[agree+match&agree+symbol])
		agree &= match ^ isZero
	}
	return r, symbol
}

// length returns a match's length, less two.
func (r rangeDecoder) length(in *input, m *lengthModel, position uint32) (rangeDecoder, uint32) {
	model, base := m.low[position&15][:], uint32(0)
	r = r.refill(in)
	if bound := r.bound(&m.choice[0]); r.code < bound {
		r = r.zero(&m.choice[0], bound)
	} else {
		r = r.one(&m.choice[0], bound).refill(in)
		if bound := r.bound(&m.choice[1]); r.code < bound {
			r, model, base = r.zero(&m.choice[1], bound), m.mid[position&15][:], 8
		} else {
			r, model, base = r.one(&m.choice[1], bound), m.high[:], 16
		}
	}
	r, symbol := r.tree(in, model)
	return r, base + symbol
}

// distance returns a new match's distance, less one.
func (r rangeDecoder) distance(in *input, m *model, length uint32) (rangeDecoder, uint32) {
	r, slot := r.tree(in, m.slot[min(length, 3)][:])
	if slot < 4 {
		return r, slot
	}
	bits, high := slot>>1-1, 2|slot&1
	if slot < 14 {
		r, low := r.reverseTree(in, m.nearDistance[:], high<<bits-slot, bits)
		return r, high<<bits + low
	}
	// The middle bits have even odds.
	for ; bits > 4; bits-- {
		r = r.refill(in)
		r.width >>= 1
		isZero := uint32(int32(r.code-r.width) >> 31)
		r.code -= r.width &^ isZero
		high = 2*high + 1 + isZero
	}
	r, low := r.reverseTree(in, m.align[:], 0, 4)
	return r, high<<4 + low
}

// repeat decodes which of the last four distances a match has, and moves that to the front. It reports whether the
// match is of one byte only.
func (d *decoder) repeat(r rangeDecoder, state, position uint32) (_ rangeDecoder, short bool) {
	r, isZero := r.refill(d.in).bit(&d.isRep0[state&15])
	if isZero != 0 {
		r, isZero = r.refill(d.in).bit(&d.isLongRep0[state&15][position&15])
		return r, isZero != 0
	}
	old := &d.distances
	if r, isZero = r.refill(d.in).bit(&d.isRep1[state&15]); isZero != 0 {
		old[0], old[1] = old[1], old[0]
	} else if r, isZero = r.refill(d.in).bit(&d.isRep2[state&15]); isZero != 0 {
		old[0], old[1], old[2] = old[2], old[0], old[1]
	} else {
		old[0], old[1], old[2], old[3] = old[3], old[0], old[1], old[2]
	}
	return r, false
}

// The next state after each kind of symbol.
var (
	afterLiteral  = [16]uint8{0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 4, 5}
	afterMatch    = [16]uint8{7, 7, 7, 7, 7, 7, 7, 10, 10, 10, 10, 10}
	afterRep      = [16]uint8{8, 8, 8, 8, 8, 8, 8, 11, 11, 11, 11, 11}
	afterShortRep = [16]uint8{9, 9, 9, 9, 9, 9, 9, 11, 11, 11, 11, 11}
)

// symbols decodes until the window's offset is end, the input's is past inputEnd, or an end marker comes.
func (d *decoder) symbols(end, inputEnd int) error {
	// origin makes an offset in the window a position in the dictionary.
	origin := d.history - int64(d.at)
	for {
		if d.pending > 0 {
			n := min(d.pending, end-d.at)
			copyMatch(d.window, d.at, n, d.distances[0])
			d.at, d.pending = d.at+n, d.pending-n
		}
		if d.at >= end || d.rc.at > inputEnd {
			return nil
		}
		if d.advance(origin, end, inputEnd); d.pending > 0 && int64(d.distances[0]) >= min(origin+int64(d.at), d.dictionary) {
			if d.pending, d.ended = 0, d.distances[0] == endMarker; d.ended {
				return nil
			}
			return ErrCorrupt
		}
	}
}

// symbol decodes a literal into the window, or a match into pending and distances.
func (d *decoder) symbol(history int64) {
	r, in, state, position := d.rc.refill(d.in), d.in, d.state&15, uint32(history)&d.positionMask
	var symbol uint32
	p := &d.isMatch[state][position&15]
	bound := r.bound(p)
	if r.code < bound {
		context := uint32(history) & d.literalPositionMask << (d.contextBits & 15)
		if history > 0 {
			context += uint32(behind(d.window, d.at, 0)) >> ((8 - d.contextBits) & 15)
		}
		model := (*[literalModelSize]probability)(d.literals[context*literalModelSize:])
		if r = r.zero(p, bound); state < firstMatchState {
			d.rc, symbol = r.tree(in, model[:0x100])
		} else {
			d.rc, symbol = r.matchedLiteral(in, model, uint32(behind(d.window, d.at, d.distances[0])))
		}
		d.window[d.at], d.state = byte(symbol), uint32(afterLiteral[state])
		d.at++
		return
	}
	r, p = r.one(p, bound).refill(in), &d.isRep[state]
	if bound = r.bound(p); r.code < bound {
		old := &d.distances
		old[1], old[2], old[3] = old[0], old[1], old[2]
		r, symbol = r.zero(p, bound).length(in, &d.matchLength, position)
		d.rc, old[0] = r.distance(in, &d.model, symbol)
		d.pending, d.state = int(symbol)+2, uint32(afterMatch[state])
		return
	}
	r, short := d.repeat(r.one(p, bound), state, position)
	if short {
		d.rc, d.pending, d.state = r, 1, uint32(afterShortRep[state])
		return
	}
	d.rc, symbol = r.length(in, &d.repLength, position)
	d.pending, d.state = int(symbol)+2, uint32(afterRep[state])
}
