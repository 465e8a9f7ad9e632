package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Reply is what a server says of the bytes that it sends.
type Reply struct {
	// Offset is where they start in the file, and negative if the server's answer to that makes no sense.
	Offset int64
	// Size is that of the whole file, or UnknownSize.
	Size int64
	// Partial says that the server answered with a range.
	Partial bool
	// Version is empty if the reply names none that can be compared with the File's.
	Version string
	// Digest is an incidental digest of the whole file, or nil.
	Digest    *Digest
	MediaType string
}

// ErrWrongReply says that a reply is not the part of the file that was asked for. A gateway may have answered in the
// server's place, or the file may have changed.
var ErrWrongReply = errors.New("the reply is not the file that was listed")

// Check compares a reply to the request for r with the listing. Every source's replies pass through it.
func (f *File) Check(r Range, reply *Reply) error {
	switch {
	case reply == nil:
		return nil
	case reply.Size >= 0 && f.Size >= 0 && reply.Size != f.Size:
		return fmt.Errorf("%w: it has %d bytes of the type %.60q, not %d", ErrWrongReply, reply.Size, reply.MediaType, f.Size)
	case reply.Offset != r.Offset:
		return fmt.Errorf("%w: the server no longer answers with the range that was asked for", ErrWrongReply)
	case reply.Version != "" && f.Version != "" && !SameVersion(reply.Version, f.Version) && (f.Ranges || !f.Mutable):
		// A mutable file without ranges may get a new version for each request, so its bytes are compared instead.
		return fmt.Errorf("%w: its version was %s, and is now %s", failure.ErrChanged, f.Version, reply.Version)
	}
	return nil
}

// Vouched reports whether a reply that passed Check has shown anything that ties it to the file.
func (f *File) Vouched(reply *Reply) bool {
	return reply == nil || reply.Partial || reply.Size >= 0 || reply.Version != "" && f.Version != ""
}

// SameVersion ignores the quotes and the mark of weakness, which stores put on an ETag in one place and not in another.
func SameVersion(a, b string) bool {
	bare := func(version string) string { return strings.Trim(strings.TrimPrefix(version, "W/"), `"`) }
	return bare(a) == bare(b)
}
