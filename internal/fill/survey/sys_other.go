//go:build !linux

package survey

import (
	"errors"
	"io/fs"
	"os"
)

// Volumes are mounted on Linux. Elsewhere a folder has the same fingerprint, and its size counts holes and every name.

func syncVolume(*os.File, bool) error { return errors.ErrUnsupported }

func linkedID(fs.FileInfo) (fileID, bool) { return fileID{}, false }

func storedBytes(_ *os.Root, info fs.FileInfo) int64 { return info.Size() }
