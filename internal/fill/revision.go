package fill

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/volprime/volprime/internal/fill/download"
	"github.com/volprime/volprime/internal/fill/source"
)

// listedRevision returns "" for a file of which only the bytes can tell whether it has changed. Such a file has no
// version and no digest, so it comes in order, over one connection.
func (w *worker) listedRevision(listing *source.Listing) string {
	revision := listing.Revision
	switch {
	case revision != "":
	case len(listing.Files) != 1:
		revision = source.HashFiles(listing.Files)
	case listing.Files[0].Digest != nil:
		revision = fmt.Sprintf("%s:%x", listing.Files[0].Digest.Algorithm, listing.Files[0].Digest.Sum)
	case strings.Trim(listing.Files[0].Version, `"`) == "":
		listing.Files[0].Version = ""
	default:
		revision = listing.Files[0].Version
	}
	revision = w.redactor.Redact(revision)
	return strings.ToValidUTF8(revision[:min(len(revision), source.MaxRevision)], "?")
}

// download prepares the download of one of the item's files.
func (w *worker) download(it *item, src *source.File) *download.File {
	file := w.group.File(src)
	if it.revision == "" && !w.unpacker.SizesOnly {
		it.hash = sha256.New()
		file.Hash = it.hash
	}
	return file
}

// takeRevision gives an item that had no revision that of the bytes which it has just written. It reports whether it did.
func (it *item) takeRevision() bool {
	if it.hash == nil {
		return false
	}
	it.revision, it.hash = fmt.Sprintf("sha256:%x", it.hash.Sum(nil)), nil
	return true
}

// keepRevision is takeRevision for a job that an earlier attempt finished. If that left no note, the revision is one
// that equals no other.
func (j *job) keepRevision() {
	if j.item.revision != "" {
		return
	}
	if j.item.revision = j.Note(); j.item.revision == "" {
		j.item.revision = "unknown:" + strings.ToLower(rand.Text())
	}
}
