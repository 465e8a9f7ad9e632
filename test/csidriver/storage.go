package csidriver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/test/internal/loop"
)

// allocate makes the volume's content: empty, unless content is given. As on a fresh disk, only root can write to it.
func (v *volume) allocate(ctx context.Context, content contentFunc) error {
	if v.Block {
		if content != nil {
			if err := content(ctx, v.Path); err != nil {
				return err
			}
		}
		return growFile(v.Path, v.Size)
	}
	if err := os.MkdirAll(v.Path, 0o755); err != nil {
		return err
	}
	if v.ext4 {
		if err := v.mountExt4(ctx); err != nil {
			return err
		}
	}
	if content != nil {
		return content(ctx, v.Path)
	}
	return nil
}

// copyTo copies all that was written to the volume so far.
func (v *volume) copyTo(ctx context.Context, path string) error {
	if v.device != nil {
		if err := v.device.Sync(); err != nil {
			return err
		}
	}
	return copyContent(ctx, v.Path, path)
}

// copyContent copies a file, or a folder's content and its own mode and owner.
func copyContent(ctx context.Context, from, to string) error { return run(ctx, "cp", "-aT", from, to) }

func (v *volume) mountExt4(ctx context.Context) error {
	image := v.Path + ".ext4"
	if err := growFile(image, v.Size); err != nil {
		return err
	}
	defer func() { _ = os.Remove(image) }() // The loop device keeps the file alive.
	if err := run(ctx, "mkfs.ext4", "-q", "-m", "0", image); err != nil {
		return err
	}
	device, err := loop.Attach(image)
	if err != nil {
		return err
	}
	defer device.Close()
	return unix.Mount(device.Name(), v.Path, "ext4", 0, "")
}

// release lets go of the volume's loop device.
func (v *volume) release() error {
	if v.ext4 {
		return unmount(v.Path)
	}
	if device := v.device; device != nil {
		v.device = nil
		return errors.Join(device.Sync(), device.Close())
	}
	return nil
}

func (v *volume) remove() error {
	if err := v.release(); err != nil || v.retained {
		return err
	}
	return os.RemoveAll(v.Path)
}

// growFile makes a sparse file of that size, or extends the one that is there.
func growFile(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Close())
}

// unmount succeeds also if nothing is mounted at path.
func unmount(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH)
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return fmt.Errorf("unmounting %s: %w", path, err)
}

func run(ctx context.Context, program string, args ...string) error {
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}
