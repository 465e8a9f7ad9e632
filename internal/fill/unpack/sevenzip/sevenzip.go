// Package sevenzip reads 7z archives from start to end. The library for Go checks no file's sum, allocates whatever an
// index asks for, and would force newer versions of gRPC and protobuf on all who import this module.
package sevenzip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

const (
	startSize = 32
	// maxIndexSize allows for about a million files.
	maxIndexSize = 256 << 20
	maxEntries   = 4 << 20
)

var errIndex = errors.New("its index is damaged")

// UnsupportedError is for an archive that is well formed. It follows the words "an archive".
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

// File is an entry of an archive.
type File struct {
	Name      string
	Directory bool
	Size      int64
	// Sum is for the caller to check.
	Sum     Sum
	ModTime time.Time
	// Attributes are those of Windows. If they have the bit 0x8000, their upper half is a Unix mode.
	Attributes uint32

	hasData bool
	// deleted says that the entry is a note to remove a file, in an archive that updates another.
	deleted bool
}

// Archive is the index of a 7z file.
type Archive struct {
	in              io.ReaderAt
	size, maxWindow int64
	blocks          []block
	files           []File
}

// Open reads the index, and fails if any block is coded in a way that Walk cannot decode.
func Open(in io.ReaderAt, size, maxWindow int64) (*Archive, error) {
	a := &Archive{in: in, size: size, maxWindow: maxWindow}
	start, order := make([]byte, startSize), binary.LittleEndian
	if _, err := io.ReadFull(io.NewSectionReader(in, 0, size), start); err != nil {
		return nil, err
	}
	offset, length, room := order.Uint64(start[12:]), order.Uint64(start[20:]), uint64(size-startSize)
	switch {
	case crc32.ChecksumIEEE(start[12:]) != order.Uint32(start[8:]):
		return nil, errIndex
	case offset > room || length > room-offset:
		return nil, io.ErrUnexpectedEOF
	case length == 0:
		return a, nil
	}
	index, err := readIndex(io.NewSectionReader(in, startSize+int64(offset), int64(length)), part{int64(length), Sum{order.Uint32(start[28:]), true}})
	if err == nil && index.next(tagPackedIndex) {
		index, err = a.unpackIndex(index)
	}
	if err != nil {
		return nil, err
	}
	index.expect(tagHeader)
	if index.header(a); index.bad {
		return nil, errIndex
	}
	return a, checkMethods(a.blocks)
}

func readIndex(r io.Reader, p part) (*fields, error) {
	if p.size > maxIndexSize {
		return nil, UnsupportedError(fmt.Sprintf("whose index is larger than the limit of %d MiB", maxIndexSize>>20))
	}
	data, err := io.ReadAll(io.LimitReader(r, p.size))
	if err == nil && (int64(len(data)) < p.size || p.sum.Known && crc32.ChecksumIEEE(data) != p.sum.Value) {
		err = errIndex
	}
	return &fields{data: data}, err
}

func (a *Archive) unpackIndex(f *fields) (*fields, error) {
	blocks := f.streams(a.size)
	if f.bad || len(blocks) != 1 || len(blocks[0].parts) != 1 {
		return nil, errIndex
	}
	if err := checkMethods(blocks); err != nil {
		return nil, err
	}
	r, err := a.decode(&blocks[0], a.in)
	if err != nil {
		return nil, err
	}
	return readIndex(r, blocks[0].parts[0])
}

// List calls visit for each entry, and reads nothing.
func (a *Archive) List(visit func(*File) error) error {
	for i := range a.files {
		if a.files[i].deleted {
			continue
		}
		if err := visit(&a.files[i]); err != nil {
			return err
		}
	}
	return nil
}

// Walk calls visit for each entry. It reads the bulk of the archive from forward, at offsets that rise. failed is given
// the archive's own faults, and returns the error that Walk is to return.
func (a *Archive) Walk(forward io.ReaderAt, failed func(error) error, visit func(*File, io.Reader) error) (err error) {
	var data io.Reader
	blocks, partsLeft := a.blocks, 0
	for i := range a.files {
		f := &a.files[i]
		if f.deleted {
			continue
		}
		if f.hasData {
			for ; partsLeft == 0; blocks = blocks[1:] {
				if data, err = a.decode(&blocks[0], forward); err != nil {
					return failed(err)
				}
				partsLeft = len(blocks[0].parts)
			}
			partsLeft--
		}
		content := io.LimitReader(data, f.Size)
		if err := visit(f, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return failed(err)
		}
	}
	return nil
}
