// Package target is the only part of the worker that writes and syncs. A Dir builds each item out of sight, remembers
// what is safely stored for the next attempt, and moves everything into place at the end. A block target is one File.
//
// On Windows it has only what the decoders need, with which the plugin measures an upload.
package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
)

// ErrFull is wrapped by every failure that a larger volume would mend.
var ErrFull = errors.New("the data is larger than the volume")

// IsBlock reports whether path is a block target rather than a directory. It makes a directory that is missing.
func IsBlock(path string) (bool, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A mistyped device must not become a folder in memory.
		if abs, _ := filepath.Abs(path); filepath.Dir(abs) == "/dev" || strings.HasPrefix(abs, "/dev/disk/") || strings.HasPrefix(abs, "/dev/mapper/") {
			return false, failure.Permanentf("the target device %s does not exist", path)
		}
		return false, explain(os.MkdirAll(path, 0o755))
	}
	switch {
	case err != nil:
		return false, explain(err)
	case info.IsDir():
		return false, nil
	case info.Mode().IsRegular(), info.Mode().Type() == fs.ModeDevice:
		return true, nil
	}
	return false, failure.Permanentf("the target %s is not a directory, a block device or a regular file", path)
}

// explain gives a failure of the volume its class and its remedy.
func explain(err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) || failure.IsPermanent(err) {
		return err
	}
	switch errno {
	case syscall.ENOSPC, syscall.EDQUOT:
		return failure.Permanentf("%w, or has more files than it can hold: %w", ErrFull, err)
	case syscall.EFBIG:
		return failure.Permanentf("a file is larger than the volume's filesystem allows: %w", err)
	case syscall.EROFS:
		return failure.Permanentf("the target is read-only: %w; mount it for writing", err)
	case syscall.EACCES, syscall.EPERM:
		return failure.Permanentf("user %d, group %d may not write to the target: %w; set fsGroup, runAsUser or runAsGroup in spec.pod.securityContext to an ID that may",
			os.Geteuid(), os.Getegid(), err)
	case syscall.ENAMETOOLONG, syscall.EILSEQ, syscall.EMLINK, syscall.ENOTSUP, syscall.ENOTDIR:
		return failure.Permanentf("the volume's filesystem cannot store this: %w", err)
	}
	return err
}

func tooLarge(need, room int64) error {
	return failure.Permanentf("%w: it needs at least %s (%d bytes), and there is space for %s (%d bytes)",
		ErrFull, progress.Size(need), need, progress.Size(room), room)
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	var inner *fs.PathError
	if errors.As(err, &inner) {
		err = inner.Err
	}
	return explain(fmt.Errorf("%s %s: %w", op, quote(name), err))
}

// quote shows a name from a source, which may be of any length and hold any bytes.
func quote(name string) string {
	if len(name) > 200 {
		name = name[:100] + "…" + name[len(name)-100:]
	}
	return fmt.Sprintf("%q", name)
}

// ignoringEINTR repeats a call that a signal cut short, as the runtime's own do on network filesystems.
func ignoringEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
