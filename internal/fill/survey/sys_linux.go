package survey

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/internal/capacity"
)

func syncVolume(f *os.File, isDir bool) error {
	if isDir {
		return unix.Syncfs(int(f.Fd()))
	}
	return f.Sync()
}

// linkedID reports whether a file has several names.
func linkedID(info fs.FileInfo) (fileID, bool) {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{stat.Dev, stat.Ino}, stat.Nlink > 1
}

// storedBytes returns a file's size without its holes. Its count of blocks would not do: a file system that compresses
// has fewer than a copy needs.
func storedBytes(dir *os.Root, info fs.FileInfo) int64 {
	if info.Size() <= capacity.BlockSize || info.Sys().(*syscall.Stat_t).Blocks*512 >= info.Size() {
		return info.Size()
	}
	f, err := dir.Open(info.Name())
	if err != nil {
		return info.Size()
	}
	defer f.Close()
	var stored int64
	for end := int64(0); end < info.Size(); {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err == nil {
			end, err = f.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil || end <= start {
			return info.Size()
		}
		stored += end - start
	}
	return stored
}
