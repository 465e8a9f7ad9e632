//go:build linux || darwin

package sender

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/internal/transfer"
)

//nolint:unconvert // The types differ between systems.
func systemOf(info fs.FileInfo) system {
	stat := info.Sys().(*syscall.Stat_t)
	seconds, nanoseconds := changeTime(stat).Unix()
	return system{
		id: fileID{uint64(stat.Dev), stat.Ino}, names: uint64(stat.Nlink), uid: int64(stat.Uid), gid: int64(stat.Gid),
		touched: transfer.Time{Seconds: seconds, Nanoseconds: nanoseconds}, sparse: info.Mode().IsRegular() && stat.Blocks*512 < stat.Size,
	}
}

func modeOf(info fs.FileInfo) int64 { return int64(info.Sys().(*syscall.Stat_t).Mode & 0o7777) }

func readLink(dir *os.Root, base string) (string, error) { return dir.Readlink(base) }

// attributesOf returns a file's extended attributes as a URL's query, but for those that the node sets on a volume.
func attributesOf(f *os.File) (string, error) {
	fd := int(f.Fd())
	if size, err := unix.Flistxattr(fd, nil); err == nil && size == 0 || errors.Is(err, unix.ENOTSUP) {
		return "", nil
	}
	names, err := readSized(func(p []byte) (int, error) { return unix.Flistxattr(fd, p) })
	if err != nil {
		return "", err
	}
	values := url.Values{}
	for name := range strings.SplitSeq(names, "\x00") {
		if name == "" || name == "security.selinux" {
			continue
		}
		value, err := readSized(func(p []byte) (int, error) { return unix.Fgetxattr(fd, name, p) })
		if errors.Is(err, unix.ENODATA) {
			continue
		} else if err != nil {
			return "", err
		}
		values.Set(name, value)
	}
	return values.Encode(), nil
}

// readSized makes a call that tells the size that it needs when it is given no room.
func readSized(call func([]byte) (int, error)) (string, error) {
	for {
		size, err := call(nil)
		if err == nil {
			p := make([]byte, size+1)
			if size, err = call(p); err == nil {
				return string(p[:size]), nil
			}
		}
		if !errors.Is(err, unix.ERANGE) && !errors.Is(err, unix.EINTR) {
			return "", err
		}
	}
}
