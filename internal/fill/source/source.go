// Package source says what the worker needs from a place that holds data: a listing, and a way to open each file in
// it. A source never verifies, unpacks or writes to the volume, and has no retry loop of its own. It says, with its
// errors, whether another try can help, and gives the steps of a long listing to Env.Retry.
package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"time"
)

// Source is one item of a VolumeSource.
type Source interface {
	// Resolve pins the source to what it holds now, and lists that. It is called again after an error that may pass,
	// and after a file has changed. The files stay readable for as long as ctx lives.
	Resolve(ctx context.Context) (*Listing, error)
}

// Pinner is a Source whose Resolve downloads its data.
type Pinner interface {
	// Pin returns the Revision that Resolve would, or "" if only a download can tell.
	Pin(ctx context.Context) (string, error)
}

// Listing is what a source resolved to.
type Listing struct {
	// Revision is a commit, a digest, an ETag or a hash of the listing. It is cut to MaxRevision bytes. For a single
	// file it may be empty, and the worker then hashes that file.
	Revision string
	// Single says that Files is one file, to be written at the item's path. Otherwise the files form a tree below it.
	Single bool
	// Files are fetched in parallel. Those of kind Archive or Layer are applied in order, and lie under the others.
	Files []File
	// Opaque, unless nil, is the error for an item that does not unpack Files, which is one file of an unknown format.
	Opaque error
}

// MaxRevision is the longest revision that is recorded. Many items leave less room for each, but never under 56 bytes.
const MaxRevision = 128

// Kind says what a File becomes on the volume.
type Kind uint8

const (
	// Regular is a file with content.
	Regular Kind = iota
	// Directory is needed only for a folder that is empty or has a mode of its own.
	Directory
	// Symlink is a symbolic link to File.Link.
	Symlink
	// Archive is a tar or zip file, compressed or not, that is unpacked at the root of the item's tree.
	Archive
	// Layer is an Archive whose whiteouts remove what earlier layers made. When the item asks for a disk image, the
	// layers are searched for a containerDisk's disk instead.
	Layer
)

// UnknownSize is the Size of a file whose length shows only at its end.
const UnknownSize = -1

// File is one entry of a listing. Listings can be long, so it should hold little.
type File struct {
	// Path is slash-separated and relative to the tree. The worker refuses one that leaves the tree. For a single
	// file it is the name to keep, which may be empty, and for an Archive or a Layer only a name for messages.
	Path string
	Kind Kind
	// Ranges says that Open honours an offset. The worker uses that only if there is a Version or a Digest too.
	Ranges bool
	// Queued says that an open range may wait for its turn behind others, so that a slow one is no sign of trouble.
	Queued bool
	// Mutable says that the file may be overwritten under a body that is open, which then yields some of each content.
	Mutable bool
	// Trailer says that a file of unknown size comes in an encoding that shows where it ends.
	Trailer bool
	// Local says that the listing has brought the content too. Such a file has a Size and a Digest.
	Local bool
	// Mode holds permission bits. Zero means 0644, or 0755 for a directory.
	Mode fs.FileMode
	// Size is the exact length, or UnknownSize.
	Size int64
	// ModTime may be zero.
	ModTime time.Time
	// Version changes whenever the content does: an ETag, a generation, a blob ID. What an earlier attempt wrote is
	// kept only if Path, Size, Version and Digest are all the same.
	Version string
	// Digest is nil when none is known.
	Digest *Digest
	Link   string
	// Open is called from many goroutines at once.
	Open OpenFunc
	// Object is nil for a file of which the listing says all that there is to say.
	Object Object
}

// Object is a file that its store can be asked about by itself, at the cost of a request.
type Object interface {
	// Digest returns the incidental digest that the listing left out, or nil. It is for a file that comes in ranges,
	// whose replies do not have it.
	Digest(ctx context.Context) (*Digest, error)
	// Latest describes the file as it is now, after it has changed. Its listing's Revision must be from HashFiles.
	Latest(ctx context.Context) (File, error)
}

// OpenFunc opens a range of a file, with one try. Cancelling ctx must end a blocked Read.
type OpenFunc func(ctx context.Context, r Range) (*Body, error)

// Range is a part of a file. The zero Range is the whole file; any other has a Length, and lies within the file. A
// source that does not know the size yet may ask for a Length of UnknownSize.
type Range struct {
	Offset, Length int64
}

// Whole reports whether r is the zero Range.
func (r Range) Whole() bool { return r == Range{} }

// Header returns r as the value of an HTTP Range header. r must not be whole.
func (r Range) Header() string {
	if r.Length == UnknownSize {
		return fmt.Sprintf("bytes=%d-", r.Offset)
	}
	return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
}

// Body is an open range. It may end early, and the worker then asks for the rest.
type Body struct {
	io.ReadCloser
	// Reply is nil for bytes that do not come straight from a server.
	Reply *Reply
}

// HashFiles returns a revision for a tree that has none of its own. It depends on the files' order.
func HashFiles(files []File) string {
	h := sha256.New()
	for i := range files {
		f := &files[i]
		_, _ = fmt.Fprintf(h, "%q %d %d %q %q %q\n", f.Path, f.Kind, f.Size, f.Version, f.Digest.String(), f.Link)
	}
	return "list:" + hex.EncodeToString(h.Sum(nil)[:16])
}
