package unpack

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"math"
	"slices"

	"github.com/volprime/volprime/internal/fill/failure"
)

const (
	zipHeaderMagic = "PK\x03\x04"
	zipHeaderSize  = 30
)

var errNoZipIndex = failure.Permanentf("the file is truncated or corrupt: it starts as a zip archive, but has no valid index at its end")

// zipIndex lists the entries of a zip archive in the order of the file.
type zipIndex struct {
	files []zipFile
	// hash tells a later attempt that it has the same list.
	hash []byte
	// from is what the entries are read from.
	from *switchable
}

// zipFile is an entry, whose header lies at offset.
type zipFile struct {
	*zip.File
	offset int64
}

// switchable lets archive/zip read its index one way, and its entries another.
type switchable struct{ io.ReaderAt }

// readZipIndex reads by range. It finds an archive behind a prefix too.
func readZipIndex(ctx context.Context, c *content) (*zipIndex, error) {
	hashed := hashingReader{c, sha256.New()}
	index := &zipIndex{from: &switchable{hashed}}
	archive, err := zip.NewReader(index.from, c.Size())
	if errors.Is(err, zip.ErrFormat) {
		return nil, errNoZipIndex
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, corrupt(ctx, formatZip, err)
	}
	index.hash = hashed.hash.Sum(nil)

	// archive/zip keeps a header's offset to itself, but shows it by trying to read there.
	probe := &offsetProbe{}
	index.from.ReaderAt = probe
	for _, f := range archive.File {
		if err := checkZipMethod(f); err != nil {
			return nil, err
		}
		_, _ = f.DataOffset()
		if probe.offset < 0 || probe.offset > c.Size() || f.UncompressedSize64 > math.MaxInt64 || f.CompressedSize64 > uint64(c.Size()) {
			return nil, failure.Permanentf("the file is truncated or corrupt: the zip entry %.200q has an impossible size or place", f.Name)
		}
		index.files = append(index.files, zipFile{f, probe.offset})
	}
	if err := index.sort(); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(c.head, []byte(zipHeaderMagic)) && (len(index.files) == 0 || index.files[0].offset > 0 && isInnerIndex(c)) {
		return nil, errNoZipIndex
	}
	return index, nil
}

func (x *zipIndex) sort() error {
	byOffset := func(a, b zipFile) int { return cmp.Compare(a.offset, b.offset) }
	if !slices.IsSortedFunc(x.files, byOffset) {
		// Of entries with one name, the last in the index wins, wherever it lies.
		last := make(map[string]*zip.File, len(x.files))
		for _, f := range x.files {
			last[f.Name] = f.File
		}
		x.files = slices.DeleteFunc(x.files, func(f zipFile) bool { return last[f.Name] != f.File })
		slices.SortStableFunc(x.files, byOffset)
	}
	var end int64
	for _, f := range x.files {
		if f.CompressedSize64 == 0 {
			continue
		}
		// Entries that share their bytes would have those fetched again and again.
		if f.offset < end {
			return failure.Permanentf("the file is corrupt: the zip entry %.200q overlaps another", f.Name)
		}
		end = f.offset + zipHeaderSize + int64(f.CompressedSize64)
	}
	return nil
}

// isInnerIndex reports whether the last index in the file counts its offsets from elsewhere than the file's start. In
// an archive that was cut short, it is that of another archive which was stored in it.
func isInnerIndex(in Input) bool {
	const endSize, indexOffsetAt, searched = 22, 16, 65 << 10
	tail := make([]byte, min(searched, in.Size()))
	n, _ := in.ReadAt(tail, in.Size()-int64(len(tail)))
	end := bytes.LastIndex(tail[:max(n-endSize+4, 0)], []byte("PK\x05\x06"))
	if end < 0 {
		return true
	}
	offset, magic := binary.LittleEndian.Uint32(tail[end+indexOffsetAt:]), make([]byte, 4)
	_, _ = in.ReadAt(magic, int64(offset))
	return offset != math.MaxUint32 && string(magic) != "PK\x01\x02"
}

type hashingReader struct {
	r    io.ReaderAt
	hash hash.Hash
}

func (h hashingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := h.r.ReadAt(p, offset)
	h.hash.Write(p[:n])
	return n, err
}

// offsetProbe notes where it is read, and has nothing to give.
type offsetProbe struct{ offset int64 }

func (o *offsetProbe) ReadAt(_ []byte, offset int64) (int, error) {
	o.offset = offset
	return 0, io.EOF
}
