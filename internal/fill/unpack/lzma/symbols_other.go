//go:build !amd64 || purego

package lzma

// advance decodes a symbol. It leaves a match in pending.
func (d *decoder) advance(origin int64, _, _ int) { d.symbol(origin + int64(d.at)) }
