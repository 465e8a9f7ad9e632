//go:build !linux

package target

import (
	"errors"
	"os"
)

func punch(*os.File, int64, int64) error { return errors.ErrUnsupported }

func uncache(*os.File, int64) {}
