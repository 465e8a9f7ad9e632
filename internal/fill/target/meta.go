//go:build unix

package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// newborn is how a file comes into being on this volume, with the umask, default ACLs and setgid folders at work.
// Knowing it saves most files a chmod and a chown.
type newborn struct {
	mode     uint32
	uid, gid int
}

func probeNewborn(dir *os.Root) (newborn, error) {
	const name = "probe"
	if err := dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return newborn{}, err
	}
	f, err := dir.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o777)
	if err != nil {
		return newborn{}, err
	}
	var stat unix.Stat_t
	err = errors.Join(unix.Fstat(int(f.Fd()), &stat), f.Close(), dir.Remove(name))
	return newborn{uint32(stat.Mode) & 0o777, int(stat.Uid), int(stat.Gid)}, err //nolint:unconvert // It has 16 bits on macOS.
}

// anyMode stands for a mode that is not known, or not wanted.
const anyMode = ^uint32(0)

// setMeta gives its metadata to the entry base of the folder dir, which we made with the mode created. The entry may be
// a symbolic link only if m.Mode and created are both anyMode.
func (d *Dir) setMeta(dir int, base string, m Meta, created uint32) error {
	if d.isRoot && (m.UID != NoOwner && m.UID != d.newborn.uid || m.GID != NoOwner && m.GID != d.newborn.gid) {
		err := ignoringEINTR(func() error { return unix.Fchownat(dir, base, m.UID, m.GID, unix.AT_SYMLINK_NOFOLLOW) })
		if err != nil {
			// The bits would lend root's rights where the archive lent another user's.
			if m.Mode != anyMode {
				m.Mode &^= unix.S_ISUID | unix.S_ISGID
			}
			if err := d.tolerate("owners", err); err != nil {
				return err
			}
		}
	}
	// A change of owner clears a file's capabilities, so attributes come after it.
	if m.Attributes != "" {
		if err := d.setAttributes(dir, base, m); err != nil {
			return err
		}
		created = anyMode
	}
	if m.Mode != anyMode && (created == anyMode || m.Mode != created&d.newborn.mode) {
		if err := d.tolerate("modes", ignoringEINTR(func() error { return unix.Fchmodat(dir, base, m.Mode, 0) })); err != nil {
			return err
		}
	}
	if m.ModTime.IsZero() {
		return nil
	}
	at, err := unix.TimeToTimespec(m.ModTime)
	if err == nil {
		err = ignoringEINTR(func() error { return unix.UtimesNanoAt(dir, base, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW) })
	}
	return d.tolerate("times", err)
}

// tolerate lets a fill go on where a filesystem, as SMB and squashed NFS do, has its own idea of metadata.
func (d *Dir) tolerate(what string, err error) error {
	for _, refusal := range []error{unix.EPERM, unix.ENOTSUP, unix.EINVAL, unix.ERANGE} {
		if errors.Is(err, refusal) {
			d.warnOnce(what, fmt.Sprintf("some %s could not be kept: %v", what, err))
			return nil
		}
	}
	return err
}

func (d *Dir) warnOnce(kind, text string) {
	if _, again := d.warned.LoadOrStore(kind, true); !again {
		d.warn(text)
	}
}
