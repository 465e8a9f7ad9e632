// Package survey looks at a volume that is filled: how much room its data takes, and a fingerprint that tells it from
// an empty or a different volume. It only reads.
package survey

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/report"
)

// ErrShort says that a device ends before the length that was asked for.
var ErrShort = errors.New("the device is shorter than its data")

// Volume is what a survey found.
type Volume struct {
	Size report.Size
	// Usage is what a copy would take on a file system. A device would be one file there.
	Usage capacity.Usage
	// Fingerprint is the same for a clone, for a restored snapshot, and on a larger volume. It covers names, types, sizes,
	// the targets of links, the times of files in whole seconds, and a bounded sample of content. It is no checksum.
	Fingerprint string
	// Empty says that a folder holds nothing but lost+found.
	Empty bool
}

// Fingerprint returns that of Look.
func Fingerprint(ctx context.Context, path string, length int64) (string, error) {
	v, err := Look(ctx, path, length)
	return v.Fingerprint, err
}

// Look surveys a folder, or the first length bytes of a device or of a file that stands for one. A length of 0 means all.
func Look(ctx context.Context, path string, length int64) (v Volume, err error) {
	info, err := os.Stat(path)
	sum := sha256.New()
	switch {
	case err != nil:
	case length < 0:
		err = failure.Permanentf("the length %d is negative", length)
	case info.IsDir():
		v, err = lookAtFolder(ctx, path, sum)
	case info.Mode().IsRegular(), info.Mode().Type() == fs.ModeDevice:
		v, err = lookAtDevice(ctx, path, length, sum)
	default:
		err = failure.Permanentf("%s is not a directory, a block device or a regular file", path)
	}
	if err != nil {
		return Volume{}, explain(err)
	}
	v.Fingerprint = format(sum)
	return v, nil
}

// format starts with a version. Fingerprints are stored, so what they cover may change only with that.
func format(sum hash.Hash) string { return fmt.Sprintf("1:%x", sum.Sum(nil)[:16]) }

// Sync stores what others wrote to a volume, so that a clone or a snapshot of its disk has all of it.
func Sync(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() && info.Mode().Type() != fs.ModeDevice {
		return explain(err)
	}
	f, err := os.Open(path)
	if err != nil {
		return explain(err)
	}
	defer f.Close()
	if err := syncVolume(f, info.IsDir()); err != nil {
		return fmt.Errorf("syncing %s: %w", path, err)
	}
	return nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return failure.Permanentf("user %d, group %d may not read the volume: %w; set spec.owner, or spec.pod.securityContext, to an ID that may", os.Geteuid(), os.Getegid(), err)
	case errors.Is(err, fs.ErrNotExist):
		return failure.Permanent(err)
	}
	return err
}
