package source

import (
	"encoding"
	"encoding/json"
	"errors"
	"hash"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Composite is the checksum that S3 keeps of an object that was uploaded in parts: that of the parts' checksums.
type Composite struct {
	Algorithm string
	// Parts is 0 if the store did not say how many there are.
	Parts int
	part  *Digest
}

// OfferedComposite returns the composite checksum in a reply's header, or nil.
func OfferedComposite(header http.Header) *Composite {
	for _, a := range offeredAlgorithms {
		sum, count, counted := strings.Cut(header.Get("X-Amz-Checksum-"+a.name), "-")
		parts, _ := strconv.Atoi(count)
		d := Incidental(a.name, a.new, sum)
		if d != nil && (counted || strings.EqualFold(header.Get("X-Amz-Checksum-Type"), "COMPOSITE")) {
			return &Composite{Algorithm: a.name, Parts: max(parts, 0), part: d}
		}
	}
	return nil
}

// Over returns the digest of a file whose parts end at these offsets. The last part ends with the file, and is left out.
func (c *Composite) Over(ends []int64) *Digest {
	return &Digest{Algorithm: "composite " + c.Algorithm, Sum: c.part.Sum, Incidental: true, New: func() hash.Hash {
		return &compositeHash{Hash: c.part.New(), whole: c.part.New(), new: c.part.New, ends: ends}
	}}
}

// Contradicts reports whether the checksums that a store gives for all parts do not make up this one.
func (c *Composite) Contradicts(partSums []string) bool {
	h := c.part.New()
	for _, text := range partSums {
		d := Incidental(c.Algorithm, c.part.New, text)
		if d == nil {
			return false
		}
		h.Write(d.Sum)
	}
	return !slices.Equal(h.Sum(nil), c.part.Sum)
}

// compositeHash embeds the hash of the current part.
type compositeHash struct {
	hash.Hash
	new  func() hash.Hash
	ends []int64
	// whole has taken the sums of as many parts as done.
	whole  hash.Hash
	done   int
	offset int64
}

func (h *compositeHash) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := int64(len(rest))
		if h.done < len(h.ends) {
			n = min(n, h.ends[h.done]-h.offset)
		}
		h.Hash.Write(rest[:n])
		if rest, h.offset = rest[n:], h.offset+n; h.done < len(h.ends) && h.offset == h.ends[h.done] {
			h.whole.Write(h.Hash.Sum(nil))
			h.Hash.Reset()
			h.done++
		}
	}
	return len(p), nil
}

func (h *compositeHash) Sum(b []byte) []byte {
	whole := h.new()
	// The hashes of the standard library always give their state, and take it back.
	state, _ := marshal(h.whole)
	_ = unmarshal(whole, state)
	whole.Write(h.Hash.Sum(nil))
	return whole.Sum(b)
}

func (h *compositeHash) Reset() {
	h.Hash.Reset()
	h.whole.Reset()
	h.done, h.offset = 0, 0
}

// compositeState is part of a bookmark, and so is stored in resume journals.
type compositeState struct {
	Offset int64  `json:"offset"`
	Part   []byte `json:"part"`
	Whole  []byte `json:"whole"`
}

func (h *compositeHash) MarshalBinary() ([]byte, error) {
	part, partErr := marshal(h.Hash)
	whole, err := marshal(h.whole)
	if err := errors.Join(partErr, err); err != nil {
		return nil, err
	}
	return json.Marshal(compositeState{h.offset, part, whole})
}

func (h *compositeHash) UnmarshalBinary(data []byte) error {
	var state compositeState
	if err := json.Unmarshal(data, &state); err != nil {
		return err
	}
	h.offset = state.Offset
	h.done, _ = slices.BinarySearch(h.ends, state.Offset+1)
	return errors.Join(unmarshal(h.Hash, state.Part), unmarshal(h.whole, state.Whole))
}

func marshal(h hash.Hash) ([]byte, error) { return h.(encoding.BinaryMarshaler).MarshalBinary() }

func unmarshal(h hash.Hash, state []byte) error {
	return h.(encoding.BinaryUnmarshaler).UnmarshalBinary(state)
}
