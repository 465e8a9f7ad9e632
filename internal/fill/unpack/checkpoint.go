package unpack

import (
	"encoding/json"
	"time"

	"github.com/volprime/volprime/internal/fill/target"
)

// A checkpoint costs a sync, so a file gets one for each 64th of its size, within these bounds.
const (
	minCheckpointGap = 32 << 10
	maxCheckpointGap = 16 << 20
)

// pace spaces the checkpoints of a file.
type pace struct{ gap, last int64 }

func newPace(size, from int64) pace {
	return pace{min(max(size/64, minCheckpointGap), maxCheckpointGap), from}
}

// due reports whether a checkpoint should be made at this offset, and takes it as made.
func (p *pace) due(offset int64) bool {
	if offset-p.last < p.gap {
		return false
	}
	p.last = offset
	return true
}

// checkpoint is a place in an archive or a compressed file, before which all is written. It is stored in resume
// journals, as JSON.
type checkpoint struct {
	Bookmark []byte `json:"bookmark"`
	// Offset is in the content, where the bookmark leads.
	Offset int64 `json:"offset"`
	// From bytes of a file are written, if the place lies within one.
	From int64 `json:"from,omitempty"`

	// File is the entry of a tar archive that the place lies within. Its header will not pass again.
	File *savedFile `json:"file,omitempty"`

	// Index is the hash of a zip archive's index, Entry counts the entries that are written, and CRC covers From bytes.
	Index []byte `json:"index,omitempty"`
	Entry int    `json:"entry,omitempty"`
	CRC   uint32 `json:"crc,omitempty"`
	// In a deflated entry, a block starts after Packed bytes and Bit bits.
	Packed int64 `json:"packed,omitempty"`
	Bit    uint8 `json:"bit,omitempty"`
}

// savedFile is the entry of a regular file in a form that JSON keeps: a name need not be UTF-8, nor a year have four digits.
type savedFile struct {
	Name        []byte            `json:"name"`
	Size        int64             `json:"size"`
	Mode        uint32            `json:"mode"`
	UID         int               `json:"uid"`
	GID         int               `json:"gid"`
	Seconds     int64             `json:"seconds"`
	Nanoseconds int               `json:"nanoseconds"`
	Attributes  target.Attributes `json:"attributes,omitempty"`
}

func saveFile(e *target.Entry) *savedFile {
	return &savedFile{[]byte(e.Name), e.Size, e.Mode, e.UID, e.GID, e.ModTime.Unix(), e.ModTime.Nanosecond(), e.Attributes}
}

func (f *savedFile) entry(from int64) *target.Entry {
	meta := target.Meta{Mode: f.Mode, ModTime: time.Unix(f.Seconds, int64(f.Nanoseconds)), UID: f.UID, GID: f.GID, Attributes: f.Attributes}
	return &target.Entry{Name: string(f.Name), Size: f.Size, From: from, Meta: meta}
}

// checkpoints lets another attempt go on from the middle of a file. The zero value makes none.
type checkpoints struct {
	// saved is the last one of an earlier attempt, and save takes a new one.
	saved []byte
	save  func(state []byte)

	in   Input
	pace pace
}

// resume returns the saved checkpoint, or the zero one, and has in go on from there.
func (c *checkpoints) resume(in Input) (from checkpoint, _ error) {
	if c.save == nil {
		return from, nil
	}
	if len(c.saved) > 0 && (json.Unmarshal(c.saved, &from) != nil || from.Bookmark == nil || from.From < 0 || from.Entry < 0) {
		return from, target.ErrStale
	}
	// A stream that has bookmarks spaces them itself.
	if c.in = in; in.Size() > 0 {
		c.pace = newPace(in.Size(), from.Offset)
	}
	return from, in.Resume(from.Bookmark)
}

// offer makes a checkpoint of the place, if it is time for one and the input can go on from there.
func (c *checkpoints) offer(place checkpoint) {
	if c.save == nil || !c.pace.due(place.Offset) {
		return
	}
	if place.Bookmark = c.in.Bookmark(place.Offset); place.Bookmark != nil {
		// A checkpoint holds nothing that JSON cannot.
		state, _ := json.Marshal(place)
		c.save(state)
	}
}
