package sender

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/volprime/volprime/internal/transfer"
)

// systemOf lets the time of creation tell a file from another that took its name. Hard links count as separate files.
func systemOf(info fs.FileInfo) system {
	s := system{uid: transfer.NoOwner, gid: transfer.NoOwner}
	if data, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
		s.touched.Nanoseconds = data.CreationTime.Nanoseconds()
	}
	return s
}

// modeOf gives the usual modes, since Windows would show all as writable by anyone.
func modeOf(info fs.FileInfo) int64 {
	if info.IsDir() {
		return 0o755
	}
	return int64(info.Mode().Perm() & 0o644)
}

func readLink(dir *os.Root, base string) (string, error) {
	target, err := dir.Readlink(base)
	return filepath.ToSlash(target), err
}

func attributesOf(*os.File) (string, error) { return "", nil }
