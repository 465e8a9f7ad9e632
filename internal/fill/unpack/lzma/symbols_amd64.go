//go:build !purego

package lzma

// advance decodes at least one symbol. It leaves a match that it does not copy in pending.
func (d *decoder) advance(origin int64, end, inputEnd int) {
	// The assembly copies 16 bytes at a time, and needs a byte before the first.
	if end = min(end, len(d.window)-16); d.portable || d.at >= end || d.at == 0 || origin+int64(d.at) == 0 {
		d.symbol(origin + int64(d.at))
	} else {
		manySymbols(d, origin, end, inputEnd)
	}
}

// manySymbols repeats symbol, and copies the matches, in two thirds of the time. It returns when the window's offset is
// end, when the input's is past inputEnd, or with a pending match that is invalid, crosses an end or overlaps itself at length.
//
//go:noescape
func manySymbols(d *decoder, origin int64, end, inputEnd int)
