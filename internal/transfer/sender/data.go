// Package sender serves a file, a device or a folder to a worker. It runs on macOS and Windows too.
package sender

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/transfer"
)

// ErrChanged is wrapped by the error for data that is no longer what was offered.
var ErrChanged = errors.New("changed while it was being sent")

func changed(name string) error { return fmt.Errorf("%.300q %w", name, ErrChanged) }

// Data is what a sender serves.
type Data struct {
	Offer transfer.Offer
	content
}

type content interface {
	// reply writes what a request asks for, but not the reply's end. Many may run at once.
	reply(r transfer.Request, w *transfer.Writer, buffer []byte) error
	Close() error
}

// Volume is a mounted claim, or a part of it.
type Volume struct {
	// From is a folder, a device, or a regular file that stands for one. Path is a folder or a file within the folder.
	From, Path string
	// Length limits a device, unless it is 0.
	Length int64
	// InUse puts up with changes.
	InUse bool
	// Immutable says that nothing ever writes to a device, so that one sender can go on from where another stopped.
	Immutable bool
}

// OpenVolume lists a volume. A folder keeps its owners and extended attributes.
func OpenVolume(ctx context.Context, v Volume) (*Data, error) {
	data, err := v.open(ctx)
	if err != nil {
		return nil, explain(err)
	}
	if v.InUse {
		data.Offer.InUse, data.Offer.Version = true, rand.Text()
	}
	if data.Offer.Kind == transfer.Device {
		// A device has no time of modification, and samples miss most writes. This revision equals no other.
		data.Offer.Revision = "unknown:" + strings.ToLower(rand.Text())
	}
	return data, nil
}

func (v Volume) open(ctx context.Context) (*Data, error) {
	info, err := os.Stat(v.From)
	whole := path.Clean(v.Path) == "."
	switch {
	case err != nil:
		return nil, failure.Permanent(err)
	case v.Length < 0:
		return nil, failure.Permanentf("the length %d is negative", v.Length)
	case !info.IsDir() && !whole:
		return nil, failure.Permanentf("the claim is a block device, so it has no path %.300q: take the path out", v.Path)
	case !info.IsDir():
		return v.openDevice(info)
	}
	root, err := os.OpenRoot(v.From)
	if err != nil {
		return nil, err
	}
	if whole {
		return openFolder(ctx, &folder{root: root, exact: true, inUse: v.InUse, isVolume: true})
	}
	defer root.Close()
	switch info, err := root.Stat(v.Path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, failure.Permanentf("the claim has no file or folder %.300q", v.Path)
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	case err != nil:
		return nil, failure.Permanentf("the path cannot be followed within the claim: %w", err)
	case info.IsDir():
		below, err := root.OpenRoot(v.Path)
		if err != nil {
			return nil, err
		}
		return openFolder(ctx, &folder{root: below, exact: true, inUse: v.InUse})
	case !info.Mode().IsRegular():
		return nil, failure.Permanentf("%.300q is neither a file nor a folder", v.Path)
	}
	f, err := root.Open(v.Path)
	if err != nil {
		return nil, err
	}
	return openFile(f, path.Base(v.Path), v.InUse)
}

// explain gives a volume's failure its class and its remedy.
func explain(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return failure.Permanentf("user %d, group %d may not read all of the claim: %w; set spec.owner, or spec.pod.securityContext, to an ID that may", os.Geteuid(), os.Getegid(), err)
	}
	return err
}

// Filter chooses from a folder by slash-separated paths.
type Filter interface {
	// Keeps is asked about a folder with a slash at the path's end. One that it rejects stays if anything in it does.
	Keeps(path string) bool
	// MayKeepIn is false for a folder of which nothing is kept, which is then not read.
	MayKeepIn(folder string) bool
}

// OpenLocal lists a user's file, device or folder. Its owners and extended attributes would mean nothing in a cluster.
// filter may be nil.
func OpenLocal(ctx context.Context, name string, filter Filter) (*Data, error) {
	data, err := openLocal(ctx, name, filter)
	if err != nil {
		return nil, err
	}
	// A claim's revision is all that tells a later upload whether the claim has its data.
	data.Offer.Revision = data.Offer.Version
	return data, nil
}

func openLocal(ctx context.Context, name string, filter Filter) (*Data, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		root, err := os.OpenRoot(name)
		if err != nil {
			return nil, err
		}
		return openFolder(ctx, &folder{root: root, isVolume: true, filter: filter})
	case !info.Mode().IsRegular():
		return Volume{From: name}.openDevice(info)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return openFile(f, filepath.Base(name), false)
}

func format(sum hash.Hash) string { return fmt.Sprintf("list:%x", sum.Sum(nil)[:16]) }
