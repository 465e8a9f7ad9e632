package vmdisk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
)

// Hyper-V writes each change of a VHDX image's tables to a ring of entries first. An image that was copied while its VM
// ran, or after a crash, has changes that are only there. They are laid over what is read of the file.

const (
	logSector = 4096
	// maxLogSize is 16 times what Hyper-V and QEMU use.
	maxLogSize    = 16 << 20
	maxLogChanges = 1 << 14

	logHeaderSize     = 64
	logDescriptorSize = 32
)

// vhdxLog is what replaying the log would do to the file.
type vhdxLog struct {
	changes []logChange
	// fileSize is what the file would be extended to, with zeros.
	fileSize int64
}

// logChange writes a sector of data, or zeros if data is nil.
type logChange struct {
	offset, length int64
	data           []byte
}

// apply changes b, of which the file had n bytes at offset, and returns how many bytes it has then.
func (l *vhdxLog) apply(b []byte, n int, offset int64) int {
	clear(b[n:])
	for _, c := range l.changes {
		from, to := max(c.offset, offset), min(c.offset+c.length, offset+int64(len(b)))
		if from >= to {
			continue
		}
		if c.data == nil {
			clear(b[from-offset : to-offset])
		} else {
			copy(b[from-offset:to-offset], c.data[from-c.offset:])
		}
	}
	return max(n, int(min(int64(len(b)), l.fileSize-offset)))
}

// logHeader starts an entry.
type logHeader struct {
	_ [8]byte
	// Tail is where the oldest entry starts that had not reached the file when this one was written.
	Length, Tail uint32
	Sequence     uint64
	Descriptors  uint32
	_            uint32
	LogID        [16]byte
	// FlushedSize is a size that the file was known to have, and LastSize one that all its structures fit in.
	FlushedSize, LastSize uint64
}

type logEntry struct {
	logHeader
	offset uint32
	// bytes holds the header, the descriptors, and then a sector for each descriptor of data.
	bytes []byte
}

func replayVHDXLog(p *plan, h *vhdxHeader) error {
	switch {
	case h.LogLength == 0:
		return nil
	case h.LogVersion != 0 || h.LogLength > maxLogSize:
		return p.unsupported(fmt.Sprintf(" with a log of an unknown version or of more than %d MiB", maxLogSize>>20), replayLog)
	case h.LogLength%logSector != 0 || h.LogOffset < vhdxAlignment:
		return p.corrupt("its log is misplaced")
	}
	ring, err := p.read(int64(h.LogOffset), int64(h.LogLength))
	if err != nil {
		return err
	}
	// The header names a new log before its first entry is written.
	entries := wholeLogEntries(ring, h.LogID)
	if len(entries) == 0 {
		return nil
	}
	active := activeLogEntries(entries, h.LogLength)
	if active == nil {
		return p.corrupt("entries of its log are missing")
	}
	head := active[len(active)-1]
	if head.FlushedSize > maxDiskSize || head.LastSize > maxDiskSize {
		return p.corrupt("its log states an impossible size")
	}
	if !p.headerOnly() {
		if n, err := p.peek(make([]byte, 1), max(int64(head.FlushedSize)-1, 0)); err != nil || n == 0 {
			return cmp.Or(err, p.truncated())
		}
	}
	log := &vhdxLog{fileSize: int64(head.LastSize)}
	for _, e := range active {
		changes, whole := e.changes()
		if log.changes = append(log.changes, changes...); !whole {
			return p.corrupt("an entry of its log contradicts itself")
		} else if len(log.changes) > maxLogChanges {
			return p.unsupported(fmt.Sprintf(" with more than %d changes in its log", maxLogChanges), replayLog)
		}
	}
	// What was read so far is compared with the stream as the file has it, and all from here on as the log leaves it.
	if slices.ContainsFunc(log.changes, func(c logChange) bool {
		return c.offset < 3*vhdxSlot || c.offset < int64(h.LogOffset)+int64(h.LogLength) && c.offset+c.length > int64(h.LogOffset)
	}) {
		return p.corrupt("its log would overwrite itself or a header")
	}
	p.log = log
	return nil
}

const replayLog = "attach it once in Hyper-V, or run `qemu-img check -r all`"

// wholeLogEntries returns the entries of the given log whose checksums are right, by their offsets.
func wholeLogEntries(ring []byte, id [16]byte) map[uint32]*logEntry {
	var starts []int
	for at := 0; at < len(ring); at += logSector {
		if bytes.HasPrefix(ring[at:], []byte("loge")) {
			starts = append(starts, at)
		}
	}
	entries := map[uint32]*logEntry{}
	for i, at := range starts {
		// No sector within an entry starts like one. That bounds an entry's length, and so the work of all checksums.
		room := (starts[(i+1)%len(starts)]-at+len(ring)-1)%len(ring) + 1
		e := &logEntry{offset: uint32(at)}
		_, err := binary.Decode(ring[at:], binary.LittleEndian, &e.logHeader)
		if err != nil || e.LogID != id || e.Length == 0 || e.Length%logSector != 0 || int64(e.Length) > int64(room) {
			continue
		}
		end := at + int(e.Length)
		if e.bytes = ring[at:min(end, len(ring))]; end > len(ring) {
			e.bytes = slices.Concat(e.bytes, ring[:end-len(ring)])
		}
		if vhdxWhole(e.bytes, "loge") {
			entries[e.offset] = e
		}
	}
	return entries
}

// activeLogEntries returns the latest run of entries that is unbroken from its last one's tail on, or nil.
func activeLogEntries(entries map[uint32]*logEntry, ringSize uint32) (active []*logEntry) {
	for offset := uint32(0); offset < ringSize; offset += logSector {
		head := entries[offset]
		if head == nil || active != nil && head.Sequence <= active[len(active)-1].Sequence {
			continue
		}
		var run []*logEntry
		for e := entries[head.Tail]; e != nil && (run == nil || e.Sequence == run[len(run)-1].Sequence+1); e = entries[(e.offset+e.Length)%ringSize] {
			if run = append(run, e); e == head {
				active = run
				break
			}
		}
	}
	return active
}

// changes returns what the entry does, and whether it is well formed. It uses up the entry's bytes.
func (e *logEntry) changes() (changes []logChange, whole bool) {
	order := binary.LittleEndian
	end := logHeaderSize + int64(e.Descriptors)*logDescriptorSize
	if end > int64(len(e.bytes)) {
		return nil, false
	}
	sectors := e.bytes[roundUp(end, logSector):]
	for d := range slices.Chunk(e.bytes[logHeaderSize:end], logDescriptorSize) {
		offset, length := order.Uint64(d[16:]), order.Uint64(d[8:])
		switch kind := string(d[:4]); {
		case order.Uint64(d[24:]) != e.Sequence || offset%logSector != 0 || offset >= maxDiskSize:
			return nil, false
		case kind == "zero" && length%logSector == 0 && length < maxDiskSize:
			changes = append(changes, logChange{offset: int64(offset), length: int64(length)})
		case kind == "desc" && len(sectors) > 0:
			// A sector of data has a signature and the entry's number in the place of its first 8 and last 4 bytes.
			data := sectors[:logSector]
			if string(data[:4]) != "data" || uint64(order.Uint32(data[4:]))<<32|uint64(order.Uint32(data[logSector-4:])) != e.Sequence {
				return nil, false
			}
			copy(data, d[8:16])
			copy(data[logSector-4:], d[4:8])
			changes, sectors = append(changes, logChange{int64(offset), logSector, data}), sectors[logSector:]
		default:
			return nil, false
		}
	}
	return changes, true
}
