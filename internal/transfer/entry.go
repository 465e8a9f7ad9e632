package transfer

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// Type says what an Entry is.
type Type int64

// The types of entry. Special is a device file.
const (
	Regular Type = iota
	Directory
	Symlink
	HardLink
	FIFO
	Special
)

// NoOwner stands for an owner that is not to be kept.
const NoOwner = -1

// Entry is one name in a folder. In a reply, the content of a Regular one follows it.
type Entry struct {
	Type Type
	// Mode holds the low twelve bits of a Unix mode.
	Mode, UID, GID int64
	ModTime        Time
	// Stored is Size without the holes.
	Size, Stored int64
	// Name is slash-separated, and "." for the folder itself. Link is a symbolic link's content, or the name of the
	// earlier entry that a hard link is the same as.
	Name, Link string
	// Attributes are the extended ones, as a URL's query.
	Attributes string
}

// maxEntry is the longest encoding of an entry. Only its attributes could come near it.
const maxEntry = 1 << 20

// ErrEntry says that bytes are not an Entry, or that one is too long.
var ErrEntry = errors.New("the entry is malformed, or has more than 1 MiB of extended attributes")

func (e *Entry) numbers() [8]*int64 {
	return [...]*int64{(*int64)(&e.Type), &e.Mode, &e.UID, &e.GID, &e.ModTime.Seconds, &e.ModTime.Nanoseconds, &e.Size, &e.Stored}
}

func (e *Entry) texts() [3]*string { return [...]*string{&e.Name, &e.Link, &e.Attributes} }

// Append appends the entry's encoding: its numbers as varints, and its texts after their lengths.
func (e *Entry) Append(to []byte) []byte {
	for _, n := range e.numbers() {
		to = binary.AppendVarint(to, *n)
	}
	for _, text := range e.texts() {
		to = append(binary.AppendUvarint(to, uint64(len(*text))), *text...)
	}
	return to
}

// Entry adds an entry to the reply, after the length of its encoding. It fails only with ErrEntry.
func (w *Writer) Entry(e *Entry) error {
	encoded := e.Append(make([]byte, 4, 256))
	if len(encoded)-4 > maxEntry {
		return ErrEntry
	}
	binary.BigEndian.PutUint32(encoded, uint32(len(encoded)-4))
	w.data(encoded)
	return nil
}

// Entry reads the reply's next entry. It returns io.EOF only after the last.
func (r *Reader) Entry() (*Entry, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > maxEntry {
		return nil, ErrEntry
	}
	encoded := make([]byte, size)
	if _, err := io.ReadFull(r, encoded); errors.Is(err, io.EOF) {
		return nil, ErrEntry
	} else if err != nil {
		return nil, err
	}
	return parseEntry(encoded)
}

func parseEntry(rest []byte) (*Entry, error) {
	e := &Entry{}
	for _, n := range e.numbers() {
		var used int
		if *n, used = binary.Varint(rest); used <= 0 {
			return nil, ErrEntry
		}
		rest = rest[used:]
	}
	for _, text := range e.texts() {
		length, used := binary.Uvarint(rest)
		if used <= 0 || length > uint64(len(rest)-used) {
			return nil, ErrEntry
		}
		rest = rest[used:]
		*text, rest = string(rest[:length]), rest[length:]
	}
	if len(rest) > 0 || !e.sound() {
		return nil, ErrEntry
	}
	return e, nil
}

func (e *Entry) sound() bool {
	return e.Type >= Regular && e.Type <= Special && e.Mode&^0o7777 == 0 && min(e.UID, e.GID) >= NoOwner && max(e.UID, e.GID) < math.MaxUint32 &&
		e.Stored >= 0 && e.Stored <= e.Size && (e.Type == Regular || e.Size == 0)
}
