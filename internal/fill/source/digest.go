package source

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Digest is the checksum that a file's bytes must have, before any unpacking.
type Digest struct {
	// Algorithm is a name for messages, such as "sha256".
	Algorithm string
	New       func() hash.Hash
	Sum       []byte
	// Incidental marks a digest that says nothing of the content which the file's Version does not. It is verified,
	// but is no part of a revision or of the resume data, so a store may begin or cease to offer it.
	Incidental bool
	// Review, unless nil, is given the error for a mismatch and returns the one to report, or nil to accept the file.
	Review func(mismatch error) error
	// Also is a further digest of the same bytes, or nil.
	Also *Digest
}

// SHA256 parses hexadecimal digits of either case. It returns nil for an empty string.
func SHA256(digits string) (*Digest, error) { return parseDigest("sha256", sha256.New, digits) }

// SHA512 is like SHA256.
func SHA512(digits string) (*Digest, error) { return parseDigest("sha512", sha512.New, digits) }

// Digests parses an item's fields sha256 and sha512. It returns nil if both are empty.
func Digests(sha256Digits, sha512Digits string) (*Digest, error) {
	short, err := SHA256(sha256Digits)
	if err != nil {
		return nil, err
	}
	long, err := SHA512(sha512Digits)
	return short.And(long), err
}

func parseDigest(algorithm string, newHash func() hash.Hash, digits string) (*Digest, error) {
	if digits == "" {
		return nil, nil
	}
	sum, err := hex.DecodeString(digits)
	if size := newHash().Size(); err != nil || len(sum) != size {
		return nil, failure.Permanentf("%s %q is not %d hexadecimal digits", algorithm, digits, 2*size)
	}
	return &Digest{Algorithm: algorithm, New: newHash, Sum: sum}, nil
}

// And returns a digest that demands both d and other. Either may be nil, and neither is changed.
func (d *Digest) And(other *Digest) *Digest {
	if d == nil {
		return other
	}
	both := *d
	both.Also = d.Also.And(other)
	return &both
}

// String returns "algorithm:digits" for the first digest that is not incidental, or "" if there is none. It is part
// of revisions and of the resume data.
func (d *Digest) String() string {
	switch {
	case d == nil:
		return ""
	case d.Incidental:
		return d.Also.String()
	}
	return d.Algorithm + ":" + hex.EncodeToString(d.Sum)
}
