package target

import (
	"path"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
)

// The limits on one item's tree. Folders are held in memory.
const (
	MaxEntries   = 50_000_000
	MaxFolders   = 1_000_000
	MaxDepth     = 1024
	MaxPathBytes = 32 << 10
	// MaxSparseSize bounds the time that the holes of an archive's sparse file take to pass.
	MaxSparseSize = 1 << 40
)

// ErrManyFolders is the error past MaxFolders.
var ErrManyFolders = failure.Permanentf("there are more folders than the limit of %d", MaxFolders)

// CleanName returns the shortest form of a name from a source, and refuses one that leaves its tree. The tree itself
// is ".".
func CleanName(name string) (string, error) {
	clean := path.Clean(name)
	switch {
	case clean == "/":
		return ".", nil
	case path.IsAbs(clean):
		return "", failure.Permanentf("unsafe path: %s is absolute, and would land outside the target", quote(name))
	case clean == ".." || strings.HasPrefix(clean, "../"):
		return "", failure.Permanentf("unsafe path: %s would land outside the target", quote(name))
	case strings.ContainsRune(clean, 0):
		return "", failure.Permanentf("the name %s holds a NUL byte", quote(name))
	case len(clean) > MaxPathBytes:
		return "", failure.Permanentf("the path %s is longer than the limit of %d bytes", quote(name), MaxPathBytes)
	case strings.Count(clean, "/") >= MaxDepth:
		return "", tooDeep(name)
	}
	return clean, nil
}

func tooDeep(name string) error {
	return failure.Permanentf("the path %s is deeper than the limit of %d levels", quote(name), MaxDepth)
}
