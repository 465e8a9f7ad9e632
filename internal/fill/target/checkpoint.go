//go:build unix

package target

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// checkpoints is the part of a Tree that lets another attempt go on from the middle of its archives.
//
// That attempt finds the entries from before the checkpoint, and any of those after it. It adds the latter again, which
// gives the same tree as long as each finds what it found the first time. So before a Tree removes anything, or replaces
// what another entry has depended on, it takes its checkpoints back.
type checkpoints struct {
	// archive is the index of the archive that is being unpacked, and midway says that an earlier attempt began it.
	archive int
	midway  bool
	// checkpointed says that the journal has a checkpoint, or is about to.
	checkpointed bool
	// depended holds the ids of links that were followed, of files that were linked to, and of files that may hold a
	// checkpoint.
	depended map[uint64]struct{}
	// unsaved are the folders that changed since the last checkpoint.
	unsaved []*folder
	// removed says that an entry may have been removed.
	removed bool
}

// Resume returns the archive at which an earlier attempt's last checkpoint lies, and the state that was given for it.
// Without one, both are zero. It must come before any other call.
func (t *Tree) Resume() (archive int, state []byte, err error) {
	was := t.stage.dir.journal.keys[t.stage.key]
	if was == nil || len(was.state) == 0 {
		return 0, nil, nil
	}
	index, n := binary.Uvarint(was.state)
	if n <= 0 || index > MaxEntries {
		return 0, nil, ErrStale
	}
	top, err := t.stage.root.Open(".")
	if err == nil {
		err = t.findFolders(t.top, top)
	}
	if err != nil {
		return 0, nil, fmt.Errorf("%w: %w", ErrStale, err)
	}
	for _, r := range was.folders {
		f := t.top
		for step := range strings.SplitSeq(r.path, "/") {
			if f != nil && step != "." {
				f = f.children[step]
			}
		}
		if f != nil && r.meta.Mode == anyMode {
			f.meta = nil
		} else if f != nil {
			f.meta = &r.meta
		}
	}
	t.archive, state = int(index), was.state[n:]
	t.midway, t.checkpointed, t.removed = len(state) > 0, true, true
	return t.archive, state, nil
}

// findFolders makes the folders below f known, and closes dir, which is open on f.
func (t *Tree) findFolders(f *folder, dir *os.File) error {
	defer dir.Close()
	for {
		entries, err := dir.ReadDir(1024)
		if len(entries) == 0 {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		for _, e := range entries {
			if !e.IsDir() {
				continue
			}
			t.folders++
			child, err := openChild(dir, e.Name())
			if err == nil {
				err = t.findFolders(f.addChild(t.folders, e.Name()), child)
			}
			if err != nil {
				return err
			}
		}
	}
}

// NextArchive says that an archive is whole and verified, and that another follows.
func (t *Tree) NextArchive() {
	t.archive, t.midway = t.archive+1, false
	t.Checkpoint(nil)
}

// Checkpoint gives state to the next attempt's Resume, once all that was added so far is stored. It does not wait.
func (t *Tree) Checkpoint(state []byte) {
	var folders []dirRecord
	for _, f := range t.unsaved {
		r := dirRecord{f.path("."), Meta{Mode: anyMode}}
		if f.meta != nil {
			r.meta = *f.meta
		}
		folders, f.unsaved = append(folders, r), false
	}
	t.unsaved, t.checkpointed = t.unsaved[:0], true
	state = append(binary.AppendUvarint(nil, uint64(t.archive)), state...)
	d, key := t.stage.dir, t.stage.key
	t.writers.after(func() { d.save(key, state, func(r *records) { r.dirs("folder", key, folders) }) })
}

func (t *Tree) changed(f *folder) {
	if !f.unsaved {
		t.unsaved, f.unsaved = append(t.unsaved, f), true
	}
}

func (t *Tree) dependOn(parent *folder, base string) {
	if t.depended == nil {
		t.depended = map[uint64]struct{}{}
	}
	t.depended[t.id(parent, base)] = struct{}{}
}

func (t *Tree) willReplace(parent *folder, base string) error {
	if len(t.depended) == 0 {
		return nil
	}
	if _, depended := t.depended[t.id(parent, base)]; !depended {
		return nil
	}
	return t.dropCheckpoints()
}

func (t *Tree) dropCheckpoints() error {
	t.depended = nil
	if !t.checkpointed {
		return nil
	}
	if err := t.writers.drain(); err != nil {
		return err
	}
	t.checkpointed = false
	return t.stage.dir.forget(t.stage.key)
}

// reopen opens a file that an earlier attempt began, and cuts it to the size that its checkpoint vouches for.
func reopen(dir int, base string, size int64) (int, error) {
	var stat unix.Stat_t
	err := ignoringEINTR(func() error { return unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size < size {
		return 0, ErrStale
	}
	// The file may have been made read-only. Where this fails, the next call says why.
	_ = ignoringEINTR(func() error { return unix.Fchmodat(dir, base, 0o600, 0) })
	fd, err := create(dir, base, 0, 0o600)
	if err != nil {
		return 0, err
	}
	if err := ignoringEINTR(func() error { return unix.Ftruncate(fd, size) }); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// save has a unit's checkpoint journalled, after the records that add makes, once all that was written is synced.
func (d *Dir) save(key Key, state []byte, add func(*records)) {
	d.mu.Lock()
	if d.states[key] = state; add != nil {
		d.created = true
		add(d.pending)
	}
	d.mu.Unlock()
	d.flusher.hurry()
}

// forget returns once no attempt can find a checkpoint of the unit.
func (d *Dir) forget(key Key) error {
	d.checkpointing.Lock()
	defer d.checkpointing.Unlock()
	d.mu.Lock()
	delete(d.states, key)
	d.mu.Unlock()
	none := &records{}
	none.checkpoint(key, nil)
	_, err := d.log.Write(none.Bytes())
	if err == nil {
		err = d.log.Sync()
	}
	return pathError("writing", StateDir+"/"+journalName, err)
}
