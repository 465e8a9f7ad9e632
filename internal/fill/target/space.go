//go:build unix

package target

import (
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"
)

// space returns the volume's size and what is free of it. Both are vast if the filesystem does not tell.
func (d *Dir) space() (capacity, free int64) {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(d.top.Fd()), &stat) != nil || stat.Blocks == 0 || blockSize(&stat) <= 0 {
		return math.MaxInt64, math.MaxInt64
	}
	bytes := func(blocks uint64) int64 {
		return int64(min(blocks, uint64(math.MaxInt64/blockSize(&stat)))) * blockSize(&stat)
	}
	if d.isRoot {
		return bytes(stat.Blocks), bytes(stat.Bfree)
	}
	return bytes(stat.Blocks), bytes(stat.Bavail)
}

// Capacity returns the size of a directory's filesystem or of a block target, and 0 if that cannot be told.
func Capacity(path string) int64 {
	f, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.IsDir() {
		size, _ := f.Seek(0, io.SeekEnd)
		return size
	}
	if capacity, _ := (&Dir{top: f}).space(); capacity < math.MaxInt64 {
		return capacity
	}
	return 0
}

func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

// sum adds sizes, which a source may have made up.
func sum(a, b int64) int64 { return min(a, math.MaxInt64-b) + b }

// reserve fails if the units cannot fit. A file that one of them will replace is kept until the commit if there is
// room for both, and otherwise goes now: a volume that is more than half full can still be filled again.
func (d *Dir) reserve(units []*Unit) error {
	var need, slack int64
	for _, u := range units {
		// Which files an archive replaces shows only later, so it may have all the space of those that are there.
		// One that is resumed has taken some of its space already.
		if u.Path == "" && (d.occupied || u.Resumed()) && u.Need <= d.capacity {
			continue
		}
		if !u.done {
			need, slack = sum(need, max(u.Need-u.allocated, 0)), slack+2*pageSize
		}
	}
	_, free := d.space()
	if sum(need, slack) <= free {
		return nil
	}
	var replaced []string
	for _, u := range units {
		if !d.occupied || u.Path == "" {
			continue
		}
		name := path.Join(u.Stage.dest, u.Path)
		if info, err := d.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			replaced, free = append(replaced, name), sum(free, allocated(info))
		}
	}
	if need > free {
		return tooLarge(need, free)
	}
	for _, name := range replaced {
		// If this fails, so will the write or the commit, with a better message.
		_ = d.root.Remove(name)
	}
	return nil
}

// makeRoom is reserve for a file that shows only while its item is unpacked. Its size may be unknown.
func (s *Stage) makeRoom(name string, size int64) {
	if !s.dir.occupied {
		return
	}
	name = path.Join(s.dest, name)
	info, err := s.dir.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	// The margin covers the files that are still on their way to the disk.
	const margin = 32 << 20
	if _, free := s.dir.space(); free < sum(max(size, allocated(info)), margin) {
		_ = s.dir.root.Remove(name)
	}
}
