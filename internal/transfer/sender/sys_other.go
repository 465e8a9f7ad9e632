//go:build !linux

package sender

import (
	"math"
	"os"
)

// seekData leaves holes to be found as runs of zeros. On macOS, SEEK_DATA from within a run of data may pass over the
// rest of that run, which would then be sent as zeros.
func seekData(_ *os.File, at int64) (from, to int64) { return at, math.MaxInt64 }
