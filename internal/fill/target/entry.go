package target

import (
	"fmt"
	"net/url"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Type says what an Entry is.
type Type uint8

// The types of entry. A Device is left out, with a warning.
const (
	Regular Type = iota
	Directory
	Symlink
	HardLink
	FIFO
	Device
)

// Entry is one entry of an archive.
type Entry struct {
	// Name is slash-separated, and as the archive has it: the Tree checks it.
	Name string
	Type Type
	Meta
	// Link is a symbolic link's content, or the name of the entry that a hard link is the same as.
	Link string
	Size int64
	// Sparse says that the archive leaves out the file's holes, so that it may be larger than the volume.
	Sparse bool
	// From is where in the file the content begins. It is 0 but after a checkpoint that Between made.
	From int64
	// Before is filled with the file's bytes before From, before content is read.
	Before []byte
	// Between, unless nil, is called whenever all of a large file that was read is written, with where that ends. It may
	// call Checkpoint.
	Between func(offset int64)
}

// Meta is what is kept of a file besides its content.
type Meta struct {
	// Mode holds the low twelve bits of a Unix mode.
	Mode uint32
	// ModTime may be zero.
	ModTime time.Time
	// UID and GID are NoOwner if the source has none. They are kept only by root.
	UID, GID   int
	Attributes Attributes
}

// NoOwner leaves a file to the worker's own user or group.
const NoOwner = -1

// Attributes are a file's extended attributes. They are held as a URL's query, which can be compared and journalled.
type Attributes string

// AttributesOf encodes attributes that are given by name.
func AttributesOf(byName map[string]string) Attributes {
	values := url.Values{}
	for name, value := range byName {
		values.Set(name, value)
	}
	return Attributes(values.Encode())
}

// ErrStale says that what an earlier attempt stored is of no use. The fill discards that, and starts over.
var ErrStale = fmt.Errorf("%w, or what an earlier attempt stored of it cannot be used", failure.ErrChanged)
