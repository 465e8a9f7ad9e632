//go:build unix

package target

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// errVolumes is why an archive has no say in some attributes. A label from another machine would lock pods out of the
// file, and an overlay's marks would redirect whoever mounts the volume as a layer.
var errVolumes = errors.New("it is for the node to set")

// setAttributes sets the attributes that the worker's user may set, and warns of the others. It leaves the entry's mode
// for the caller to set.
func (d *Dir) setAttributes(dir int, base string, m Meta) error {
	values, err := url.ParseQuery(string(m.Attributes))
	if err != nil {
		d.warnOnce("attributes", fmt.Sprintf("the extended attributes of %s could not be kept: %v", quote(base), err))
	}
	fd, openErr := -1, error(unix.ENOTSUP)
	if m.Mode != anyMode {
		// Setting an attribute takes the right to write. Where this fails, so does what follows.
		_ = ignoringEINTR(func() error { return unix.Fchmodat(dir, base, m.Mode&0o777|0o600, 0) })
		openErr = ignoringEINTR(func() (err error) {
			fd, err = unix.Openat(dir, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			return err
		})
	}
	if openErr == nil {
		defer unix.Close(fd) //nolint:errcheck // Nothing was written through it.
	}
	// An ACL changes the mode, and may take that right away again, so "system." comes after "user.".
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(values))) {
		err := openErr
		if name == "security.selinux" || strings.HasPrefix(name, "trusted.overlay.") {
			err = errVolumes
		} else if err == nil {
			err = ignoringEINTR(func() error { return unix.Fsetxattr(fd, name, []byte(values.Get(name)), 0) })
		}
		if errors.Is(err, unix.EIO) {
			return err
		} else if err != nil {
			d.warnOnce("attributes", fmt.Sprintf("some extended attributes could not be kept, such as %s of %s: %v", quote(name), quote(base), err))
		}
	}
	return nil
}
