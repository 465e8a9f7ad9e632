package git

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/git/pack"
)

// A pointer is specified in git-lfs's docs/spec.md. git-lfs also takes two earlier names of the version, and white space
// around the lines.
const (
	pointerStart = `^\x{FEFF}?\s*version (?:https://(?:git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)`
	maxPointer   = 1023
)

var (
	pointerLike = regexp.MustCompile(pointerStart + `(?s:.*)\noid `)
	pointerForm = regexp.MustCompile(pointerStart + `\s*\noid sha256:([0-9a-fA-F]{64})\s*\nsize (\d{1,18})\s*$`)
)

// pointer is a file whose content is on the LFS server.
type pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
	file source.File
}

// mayBePointer spares most small files from being read twice.
func mayBePointer(blob *pack.Object) bool {
	head := bytes.TrimSpace(bytes.TrimPrefix(blob.Head[:], []byte("\uFEFF")))
	return blob.Size <= maxPointer && bytes.HasPrefix([]byte("version"), head) //nolint:gocritic // head may be the shorter.
}

// parsePointer takes content that pointerLike matches.
func parsePointer(file source.File, content []byte) (pointer, error) {
	fields := pointerForm.FindSubmatch(content)
	if fields == nil {
		return pointer{}, failure.Permanentf("%q is a Git LFS pointer that is malformed, or needs an LFS extension; %s", file.Path, withoutLFS)
	}
	oid := string(bytes.ToLower(fields[1]))
	var err error
	if file.Digest, err = source.SHA256(oid); err == nil {
		file.Size, err = strconv.ParseInt(string(fields[2]), 10, 64)
	}
	return pointer{OID: oid, Size: file.Size, file: file}, err
}

const withoutLFS = "`lfs: false` writes all pointers as they are"
