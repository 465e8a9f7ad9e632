//go:build unix

package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
)

// clearedName is where an entry lies in the state while it is removed.
const clearedName = "cleared"

// Clear removes all that the directory holds, but for lost+found and what an earlier attempt kept for this one. It comes
// before Prepare.
func (d *Dir) Clear() error {
	names, err := list(d.root, ".")
	if err != nil {
		return pathError("listing", d.path, err)
	}
	// An earlier attempt may have been stopped in the middle of an entry.
	if err := removeTree(d.state, clearedName); err != nil {
		return pathError("clearing", d.path, err)
	}
	for _, name := range names {
		if name == StateDir || name == lostAndFound {
			continue
		}
		// What belongs to the storage, such as a .snapshot folder, cannot be moved, and so is never entered.
		unlock(d.root, name)
		if err := d.root.Rename(name, path.Join(StateDir, clearedName)); err != nil {
			d.warn(fmt.Sprintf("%s was on the volume already, and stays: %v", quote(name), errors.Unwrap(err)))
		} else if err := removeTree(d.state, clearedName); err != nil {
			return pathError("removing", name, err)
		}
	}
	return nil
}

// unlock lets its owner empty and move a folder, if it can. It reports whether name is a folder.
func unlock(root *os.Root, name string) bool {
	info, err := root.Lstat(name)
	if err != nil || !info.IsDir() {
		return false
	}
	if info.Mode()&0o700 != 0o700 {
		_ = root.Chmod(name, info.Mode()|0o700)
	}
	return true
}

// removeTree is RemoveAll for a tree that may have read-only folders.
func removeTree(root *os.Root, name string) error {
	if err := root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) || !unlock(root, name) {
		return err
	}
	dir, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	names, err := list(dir, ".")
	for i := 0; i < len(names) && err == nil; i++ {
		err = removeTree(dir, names[i])
	}
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	return root.Remove(name)
}
