//go:build unix && !linux

package target

import (
	"os"

	"golang.org/x/sys/unix"
)

func syncFilesystem(f *os.File) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return f.Sync()
}

func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

func makeFIFO(*os.File, string, uint32) error { return unix.ENOTSUP }

func openWithoutLinks(*os.File, string) (*os.File, error) { return nil, unix.ENOTSUP }
