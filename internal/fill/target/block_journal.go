//go:build unix

package target

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"math/bits"
	"sync"

	"github.com/volprime/volprime/internal/fill/span"
)

// blockJournal lets another attempt go on with a device, which has no room beside its data. It is one page, in a slot
// that the data has not reached yet: slot n is 2^n pages before the device's end. It moves out of the way of a write,
// and gives up when no slot is left.
type blockJournal struct {
	file *File

	mu sync.Mutex
	// stored is what the page says, and latest the checkpoint that it will say after the next sync.
	stored blockRecord
	latest []byte
	// slot is where the page is, or noSlot.
	slot int
}

const (
	noSlot = -1
	// blockMagic starts the page. After it come the record's CRC-32 and its length, in 4 bytes each, and the record.
	blockMagic  = "volprime-resume-block 1\n"
	blockHeader = len(blockMagic) + 8
	// maxBlockRanges fit a page. Any after them are fetched again.
	maxBlockRanges = 48
)

// blockRecord is stored as JSON.
type blockRecord struct {
	Key string `json:"key"`
	// Number counts the records, so that the latest of several is known.
	Number int64 `json:"number"`
	// Taken has the bit of each slot that holds data.
	Taken  uint64   `json:"taken"`
	Ranges span.Set `json:"ranges,omitempty"`
	State  []byte   `json:"state,omitempty"`
}

// Resume takes over what an earlier attempt stored under this key, and keeps such a journal for the next. It returns
// the parts of a file that is copied as it is. What an attempt with another key left is wiped, and with used also a
// device that has no journal. No write may come before.
func (b *Block) Resume(key Key, used bool) (have span.Set, err error) {
	if !b.fixed {
		return nil, nil
	}
	j := &blockJournal{file: &b.File, slot: noSlot}
	if err := j.load(); err != nil {
		return nil, err
	}
	if j.stored.Key != key.String() {
		if j.slot != noSlot || used {
			// The journal goes first, or a wipe that is cut short would leave it lying.
			if err := j.forget(); err != nil {
				return nil, err
			}
			if err := b.zero(0, b.limit); err != nil {
				return nil, pathError("zeroing", b.name, err)
			}
		}
		j.stored = blockRecord{Key: key.String(), Number: j.stored.Number}
	}
	j.latest, b.saved, b.save, b.reach = j.stored.State, j.stored.State, j.save, j.makeWay
	b.journal.Store(j)
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stored.Ranges.Clone(), j.write()
}

// LastPage is where the journal stays for as long as nothing is written there.
func (b *Block) LastPage() span.Span {
	end := b.limit / pageSize * pageSize
	return span.Span{Start: max(end-pageSize, 0), End: end}
}

// Forget makes the next attempt start over. No write may be under way.
func (b *Block) Forget() error {
	_ = b.flusher.close()
	if j := b.journal.Swap(nil); j != nil {
		return j.forget()
	}
	return nil
}

func (j *blockJournal) slots() int { return bits.Len64(uint64(j.file.limit / pageSize)) }

func (j *blockJournal) offset(slot int) int64 { return (j.file.limit/pageSize - 1<<slot) * pageSize }

// load finds the latest record. A crash during a move leaves two, of which it erases the earlier.
func (j *blockJournal) load() error {
	page := make([]byte, pageSize)
	for slot := range j.slots() {
		if _, err := j.file.ReadAt(page, j.offset(slot)); err != nil {
			return err
		}
		record, ok := parseBlockRecord(page, j.file.limit)
		if !ok {
			continue
		}
		older := slot
		if j.slot == noSlot || record.Number > j.stored.Number {
			older, j.slot, j.stored = j.slot, slot, record
		}
		if err := j.erase(older); err != nil {
			return err
		}
	}
	return nil
}

func parseBlockRecord(page []byte, limit int64) (record blockRecord, ok bool) {
	sum, length := binary.BigEndian.Uint32(page[len(blockMagic):]), binary.BigEndian.Uint32(page[len(blockMagic)+4:])
	if string(page[:len(blockMagic)]) != blockMagic || length > uint32(pageSize-blockHeader) {
		return record, false
	}
	text := page[blockHeader:][:length]
	if crc32.ChecksumIEEE(text) != sum || json.Unmarshal(text, &record) != nil {
		return record, false
	}
	end := int64(-1)
	for _, s := range record.Ranges {
		if s.Start <= end || s.End <= s.Start || s.End > limit {
			return record, false
		}
		end = s.End
	}
	return record, true
}

// write puts the record in the first slot that is free, if any is.
func (j *blockJournal) write() error {
	before := j.slot
	if j.slot = bits.TrailingZeros64(^j.stored.Taken); j.slot >= j.slots() {
		j.slot = noSlot
		return j.erase(before)
	}
	j.stored.Number++
	record := j.stored
	record.Ranges = record.Ranges[:min(len(record.Ranges), maxBlockRanges)]
	// A record holds nothing that JSON cannot.
	text, _ := json.Marshal(record)
	if len(text) > pageSize-blockHeader {
		record.State = nil
		text, _ = json.Marshal(record)
	}
	page := binary.BigEndian.AppendUint32(append(make([]byte, 0, pageSize), blockMagic...), crc32.ChecksumIEEE(text))
	page = append(binary.BigEndian.AppendUint32(page, uint32(len(text))), text...)
	if _, err := j.file.f.WriteAt(page[:pageSize], j.offset(j.slot)); err != nil || before == j.slot {
		return pathError("writing", j.file.name, err)
	}
	return j.erase(before)
}

func (j *blockJournal) erase(slot int) error {
	if slot == noSlot {
		return nil
	}
	_, err := j.file.f.WriteAt(zeroPage[:], j.offset(slot))
	return pathError("writing", j.file.name, err)
}

// makeWay frees the slots between two offsets for data.
func (j *blockJournal) makeWay(start, end int64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for slot := range j.slots() {
		if at := j.offset(slot); at < end && start < at+pageSize {
			j.stored.Taken |= 1 << slot
		}
	}
	if j.slot == noSlot || j.stored.Taken&(1<<j.slot) == 0 {
		return nil
	}
	return j.write()
}

func (j *blockJournal) save(state []byte) {
	j.mu.Lock()
	j.latest = state
	j.mu.Unlock()
	j.file.flusher.hurry()
}

// checkpoint syncs what was written, and only then says so.
func (j *blockJournal) checkpoint() error {
	j.mu.Lock()
	state := j.latest
	j.mu.Unlock()
	fresh := j.file.takeFresh()
	if err := j.file.sync(); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stored.State = state
	for _, s := range fresh {
		j.stored.Ranges = j.stored.Ranges.Add(s)
	}
	return j.write()
}

// forget stores a record that vouches for nothing, and fits no key.
func (j *blockJournal) forget() error {
	j.stored = blockRecord{Number: j.stored.Number}
	if err := j.write(); err != nil {
		return err
	}
	return j.file.sync()
}
