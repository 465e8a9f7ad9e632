package sender

import (
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func changeTime(stat *syscall.Stat_t) *syscall.Timespec { return &stat.Ctim }

// seekData returns the first run from at on that is not a hole. All is data where the file system does not tell.
func seekData(f *os.File, at int64) (from, to int64) {
	from, err := f.Seek(at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return math.MaxInt64, math.MaxInt64
	} else if err != nil {
		return at, math.MaxInt64
	}
	if to, err = f.Seek(from, unix.SEEK_HOLE); err != nil {
		return from, math.MaxInt64
	}
	return from, to
}
