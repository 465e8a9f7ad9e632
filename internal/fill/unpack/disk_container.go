package unpack

import (
	"context"
	"io"
	"path"
	"slices"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
)

// ContainerDisk looks for the image in the folder /disk of a containerDisk.
type ContainerDisk struct {
	Request DiskRequest
	// hidden holds the paths that the layers searched so far take away, with all that is below them.
	hidden []string
	// notFound says what else a layer had in that folder.
	notFound error
}

// Search looks through one layer, and writes the disk to out if it is there. Layers are searched from the top down.
func (c *ContainerDisk) Search(ctx context.Context, u *Unpacker, in Input, out DiskOutput) (size int64, found bool, err error) {
	above := c.hidden
	s := u.newDiskSearch(out, c.Request)
	err = u.quiet().layer(ctx, in, func(e *target.Entry, content io.Reader) error {
		name := path.Clean(e.Name)
		if path.Dir(name) != "disk" || slices.ContainsFunc(above, func(hidden string) bool { return hidden == "." || hidden == "disk" || hidden == name }) {
			return nil
		}
		return s.visit(ctx, e, content)
	}, func(dir, base string) error {
		if name := path.Join(".", dir, base); name == "." || name == "disk" || path.Dir(name) == "disk" {
			c.hidden = append(c.hidden, name)
		}
		return nil
	}, &checkpoints{})
	if err != nil || s.files == 0 {
		return 0, false, err
	}
	if !s.found() {
		c.notFound = s.notFound()
		return 0, false, nil
	}
	size, err = s.finish()
	return size, true, err
}

// NotFound returns the error for an image of which no layer had the disk.
func (c *ContainerDisk) NotFound() error {
	if c.notFound != nil {
		return c.notFound
	}
	return failure.Permanentf("the image is not a containerDisk: it has no file in its folder /disk")
}
