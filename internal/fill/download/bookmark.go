package download

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/volprime/volprime/internal/fill/failure"
)

// ErrBookmark says that a file cannot be read on from a bookmark.
var ErrBookmark = fmt.Errorf("%w: it cannot be read on from where an earlier attempt stopped", failure.ErrChanged)

// bookmark is a place from which another attempt can read on, and still verify the whole file. It is stored as JSON.
type bookmark struct {
	Offset int64 `json:"offset"`
	// From is where the download begins again, at or before Offset.
	From hashState `json:"from"`
	// Seen covers all that was read so far. What was made of those bytes is kept, so a second reading must match it.
	Seen hashState `json:"seen"`
}

// hashState is the digest's hash after the bytes before an offset. Without a digest, it is only that offset.
type hashState struct {
	Offset int64  `json:"offset"`
	State  []byte `json:"state,omitempty"`
}

// Resume makes Read and Forward start at a bookmark, or at 0 if that is nil, and lets Bookmark make new ones. It is
// called once, before either of them.
func (r *Reader) Resume(saved []byte) error {
	if r.Size() == 0 || r.stream != nil {
		if saved != nil {
			return r.fail(ErrBookmark)
		}
		return nil
	}
	var mark bookmark
	if saved != nil {
		err := json.Unmarshal(saved, &mark)
		if from := mark.From.Offset; err != nil || from < 0 || from%blockSize != 0 || from > mark.Offset || mark.Offset > r.Size() {
			return r.fail(ErrBookmark)
		}
		if r.Verified() && r.route.verifier.restore(mark.From) != nil {
			return r.fail(ErrBookmark)
		}
	}
	r.route.from, r.passed, r.skip = mark.From.Offset, mark.From.Offset/blockSize, mark.Offset-mark.From.Offset
	r.route.ahead, r.route.chunk = shortReadAhead(r.Size())
	if state, err := r.route.verifier.save(); err == nil {
		r.route.trail = &trail{states: []hashState{{r.route.from, state}}, seen: mark.Seen}
	}
	if r.Kept != nil {
		r.Kept(r.route.from)
	}
	return nil
}

// shortReadAhead keeps what is on its way, and so is lost when a fill stops, to a sixteenth of the file.
func shortReadAhead(size int64) (chunks int, chunk int64) {
	const share = 16
	if size < share<<20 {
		// One chunk is decoded while it arrives, and so few requests are worth more.
		return 1, ChunkSize
	}
	chunk = min(max(size/share/streamConnections/bufferSize, 1)*bufferSize, ChunkSize)
	return int(min(size/share/chunk, streamConnections)), chunk
}

// Bookmark returns what Resume needs to go on at offset, which Read or Forward must have reached, or nil if there is no
// way to do so just now. Offsets must not fall from one call to the next.
func (r *Reader) Bookmark(offset int64) []byte {
	switch {
	case r.route.trail == nil:
		return nil
	case !r.Verified():
		return bookmark{Offset: offset, From: hashState{Offset: offset &^ (blockSize - 1)}}.encode()
	}
	return r.route.trail.bookmark(offset)
}

func (b bookmark) encode() []byte {
	// A bookmark holds nothing that JSON cannot.
	text, _ := json.Marshal(b)
	return text
}

// maxStates bounds a trail's memory. Past it, bookmarks begin further before their offsets.
const maxStates = 4096

// trail holds the states that a stream's hash went through since the last bookmark.
type trail struct {
	// seen is what an earlier attempt read.
	seen hashState

	mu     sync.Mutex
	states []hashState
	latest hashState
}

// add hashes the next bytes of the stream.
func (t *trail) add(v *verifier, b *buffer) error {
	if v.want == nil {
		return nil
	}
	rest, end := b.data, b.offset+int64(len(b.data))
	if b.offset < t.seen.Offset && t.seen.Offset <= end {
		v.add(rest[:t.seen.Offset-b.offset])
		if state, err := v.save(); err != nil || !bytes.Equal(state, t.seen.State) {
			return ErrBookmark
		}
		rest = rest[t.seen.Offset-b.offset:]
	}
	v.add(rest)
	state, err := v.save()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.states) == maxStates {
		for i := range maxStates / 2 {
			t.states[i] = t.states[2*i]
		}
		t.states = t.states[:maxStates/2]
	}
	if t.latest = (hashState{end, state}); end%blockSize == 0 {
		t.states = append(t.states, t.latest)
	}
	return nil
}

func (t *trail) bookmark(offset int64) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	after := slices.IndexFunc(t.states, func(s hashState) bool { return s.Offset > offset })
	if after < 0 {
		after = len(t.states)
	}
	if after == 0 {
		return nil
	}
	t.states = t.states[after-1:]
	mark := bookmark{Offset: offset, From: t.states[0], Seen: t.latest}
	if t.seen.Offset > t.latest.Offset {
		mark.Seen = t.seen
	}
	return mark.encode()
}

// save returns the states of the hashes. It fails for a hash that cannot give one, whose file then has no bookmarks.
func (v *verifier) save() ([]byte, error) {
	var states [][]byte
	for _, h := range v.hashes {
		m, ok := h.(encoding.BinaryMarshaler)
		if !ok {
			return nil, errors.ErrUnsupported
		}
		state, err := m.MarshalBinary()
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	return json.Marshal(states)
}

func (v *verifier) restore(s hashState) error {
	var states [][]byte
	if err := json.Unmarshal(s.State, &states); err != nil || len(states) != len(v.hashes) {
		return ErrBookmark
	}
	for i, h := range v.hashes {
		if u, ok := h.(encoding.BinaryUnmarshaler); !ok || u.UnmarshalBinary(states[i]) != nil {
			return ErrBookmark
		}
	}
	v.size = s.Offset
	return nil
}
