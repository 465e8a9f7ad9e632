package unpack

import (
	"archive/zip"
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/unpack/bzip2"
	"github.com/volprime/volprime/internal/fill/unpack/lzma"
)

// Compression methods beside zip.Store and zip.Deflate.
const (
	methodDeflate64 = 9
	methodBzip2     = 12
	methodLZMA      = 14
	methodZstd      = 93
	methodXZ        = 95
	methodPPMd      = 98
)

func checkZipMethod(f *zip.File) error {
	const encrypted = 1
	if f.Flags&encrypted != 0 {
		return failure.Permanentf("the zip entry %.200q is encrypted%s", f.Name, unsupported)
	}
	if slices.Contains([]uint16{zip.Store, zip.Deflate, methodDeflate64, methodBzip2, methodLZMA, methodZstd, methodXZ}, f.Method) {
		return nil
	}
	method := fmt.Sprint("method ", f.Method)
	if f.Method == methodPPMd {
		method = "PPMd"
	}
	return failure.Permanentf("the zip entry %.200q is compressed with %s%s; pack it again with Deflate", f.Name, method, unsupported)
}

// zipDecoders shares buffers between entries, which are read one at a time.
type zipDecoders struct {
	buffered *bufio.Reader
	bzip2    *bzip2.Reader
}

// open decodes an entry whose method checkZipMethod has passed, and is not Deflate.
func (d *zipDecoders) open(ctx context.Context, f *zip.File, packed io.Reader) (io.ReadCloser, error) {
	if f.Method == zip.Store || f.CompressedSize64 == 0 {
		return io.NopCloser(packed), nil
	}
	if d.buffered == nil {
		d.buffered = bufio.NewReaderSize(nil, 64<<10)
		d.bzip2 = bzip2.NewReader(d.buffered)
	}
	// The decoders of zstd and xz read ahead in goroutines that may outlast them, so they share nothing.
	switch d.buffered.Reset(packed); f.Method {
	case methodDeflate64:
		return &inflater64{in: d.buffered}, nil
	case methodBzip2:
		d.bzip2.Reset(packed)
		return io.NopCloser(d.bzip2), nil
	case methodLZMA:
		// The properties follow the encoder's version and their own length.
		var header [4 + lzma.PropertiesSize]byte
		if _, err := io.ReadFull(packed, header[:]); err != nil {
			return nil, err
		}
		r, err := lzma.NewRawReader(packed, header[4:], int64(f.UncompressedSize64), MaxWindow)
		return io.NopCloser(r), err
	case methodZstd:
		return newDecompressor(ctx, formatZstd, bufio.NewReader(packed))
	default:
		return newDecompressor(ctx, formatXZ, bufio.NewReader(packed))
	}
}
