//go:build unix

package target

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// StateDir is the folder on the volume that holds the journal and the stages until the fill is done.
	StateDir    = ".volprime-fill"
	journalName = "journal"
	// Creating files in one folder is serial in the kernel, but a network filesystem hides its latency this way.
	maxCreators = 8
)

// Dir is a directory that is being filled. The order of calls is OpenDir, Stage, Prepare, any writing, Commit, Close.
type Dir struct {
	path  string
	root  *os.Root
	top   *os.File
	state *os.Root

	warn   func(string)
	warned sync.Map
	// warnings lists the fill's warnings, of which the journal has the first journalled.
	warnings   func() []string
	journalled int
	isRoot     bool
	newborn    newborn
	// capacity is the volume's size, and occupied says that it had content before.
	capacity int64
	occupied bool

	journal  *journal
	finished string
	stages   []*Stage
	// unlocked are the folders that were read-only before we moved something into them.
	unlocked []dirRecord
	flusher  *flusher
	creators chan struct{}

	// checkpointing guards log, and keeps a large file from being closed while it is synced.
	checkpointing sync.Mutex
	log           *os.File
	// remembers says that the journal holds something for another attempt.
	remembers bool

	mu sync.Mutex
	// pending records are true once the filesystem is synced, which it needs if created is set.
	pending *records
	created bool
	large   map[*StagedFile]bool
	// states holds the latest checkpoint of each unit, which follows the pending records.
	states map[Key][]byte
}

// OpenDir opens a directory target, and completes a Commit that an earlier attempt began. warn is told of what cannot
// be kept as the source has it.
func OpenDir(path string, warn func(string)) (_ *Dir, err error) {
	d := &Dir{
		path: path, warn: warn, isRoot: os.Geteuid() == 0,
		creators: make(chan struct{}, maxCreators), pending: &records{}, large: map[*StagedFile]bool{}, states: map[Key][]byte{},
	}
	defer func() {
		if err != nil {
			d.release()
		}
	}()
	if d.root, err = os.OpenRoot(path); err != nil {
		return nil, explainDenied(path, err)
	}
	if d.top, err = d.root.Open("."); err != nil {
		return nil, explainDenied(path, err)
	}
	// A filesystem without locks is filled all the same.
	if err := unix.Flock(int(d.top.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("another worker is filling %s", path)
	}
	if err := d.openState(); err != nil {
		return nil, err
	}
	if d.journal.committed {
		// The journal stays until the caller has had its note: Prepare replaces it, and Close removes it.
		if err := d.placeAll(); err != nil {
			return nil, err
		}
		d.finished, d.journal, d.remembers = d.journal.note, &journal{}, false
	}
	names, err := d.top.Readdirnames(3)
	if err != nil {
		return nil, pathError("listing", path, err)
	}
	d.occupied = slices.ContainsFunc(names, func(name string) bool { return name != StateDir && name != lostAndFound })
	d.capacity, _ = d.space()
	d.flusher = startFlusher(d.checkpoint)
	return d, nil
}

func (d *Dir) openState() (err error) {
	if info, err := d.root.Lstat(StateDir); err == nil && !info.IsDir() {
		if err := d.root.Remove(StateDir); err != nil {
			return explainDenied(d.path, err)
		}
	}
	if err := d.root.Mkdir(StateDir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return explainDenied(d.path, err)
	}
	if d.state, err = d.root.OpenRoot(StateDir); err == nil {
		d.newborn, err = probeNewborn(d.state)
	}
	if err != nil {
		return explainDenied(d.path+"/"+StateDir, err)
	}
	f, err := d.state.Open(journalName)
	if errors.Is(err, fs.ErrNotExist) {
		d.journal = &journal{}
		return nil
	} else if err != nil {
		return explain(err)
	}
	defer f.Close()
	if d.journal, err = readJournal(f); err != nil {
		return fmt.Errorf("reading what the last attempt left: %w", err)
	}
	d.remembers = len(d.journal.keys) > 0
	return nil
}

// Finished returns the note of the Commit that OpenDir completed, if it did.
func (d *Dir) Finished() string { return d.finished }

// Remember has the fill's warnings journalled with the data that they are about. An attempt that keeps any of that data
// raises them again. list may only grow.
func (d *Dir) Remember(list func() []string) { d.warnings = list }

// checkpoint syncs what was written, and only then says so in the journal.
func (d *Dir) checkpoint() error {
	d.checkpointing.Lock()
	defer d.checkpointing.Unlock()
	d.mu.Lock()
	news, created, large := d.pending, d.created, slices.Collect(maps.Keys(d.large))
	d.pending, d.created = &records{}, false
	for key, state := range d.states {
		news.checkpoint(key, state)
	}
	clear(d.states)
	d.mu.Unlock()
	for _, f := range large {
		news.ranges(f.unit.Key, f.takeFresh())
	}

	// One call for the filesystem is far cheaper than one for each small file. It is spared while only large files
	// grow, because it also waits for others who write there.
	if created {
		if err := syncFilesystem(d.top); err != nil {
			return pathError("syncing", d.path, err)
		}
	}
	for _, f := range large {
		if err := f.sync(); err != nil {
			return err
		}
	}
	if news.Len() == 0 {
		return nil
	}
	// Losing these records would only cost a download, so they need no sync of their own.
	d.remembers = true
	all := &records{}
	if d.warnings != nil {
		for _, text := range d.warnings()[d.journalled:] {
			all.add("warning %q", text)
			d.journalled++
		}
	}
	all.Write(news.Bytes())
	_, err := d.log.Write(all.Bytes())
	return pathError("writing", StateDir+"/"+journalName, err)
}

// record adds to the journal, at the next checkpoint, what is true of the files that were made so far.
func (d *Dir) record(add func(*records)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.created = true
	if add != nil {
		add(d.pending)
	}
}

// Commit moves all stages into place, in order, and syncs. Once it has begun to move them, the next OpenDir completes
// it if need be, and returns note, which must not be empty.
func (d *Dir) Commit(note string) error {
	if err := d.flusher.close(); err != nil {
		return err
	}
	for _, s := range d.stages {
		if s.tree != nil {
			if err := s.tree.Finish(); err != nil {
				return err
			}
		}
		d.journal.placements = append(d.journal.placements, placement{s.name, s.dest, s.key})
	}
	// Nothing is read past the commit, and every unit is done.
	clear(d.states)
	d.record(func(r *records) { r.commit(d.journal.placements, note) })
	if err := d.checkpoint(); err != nil {
		return err
	}
	if err := d.log.Sync(); err != nil {
		return pathError("syncing", StateDir+"/"+journalName, err)
	}
	if err := d.placeAll(); err != nil {
		return err
	}
	return d.Discard()
}

// Discard removes all that was kept for another attempt. Only Close may follow.
func (d *Dir) Discard() error {
	if d.flusher != nil {
		_ = d.flusher.close()
	}
	if d.state == nil {
		return nil
	}
	// Without its journal the rest is only litter, in whatever order it goes.
	if d.log != nil {
		_ = d.log.Close()
	}
	if err := d.state.Remove(journalName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return explain(err)
	}
	_ = d.state.Close()
	d.state, d.log = nil, nil
	if err := d.root.RemoveAll(StateDir); err != nil {
		return explain(err)
	}
	return pathError("syncing", d.path, syncDir(d.top))
}

// Close keeps for the next attempt what is worth keeping of a fill that was not committed.
func (d *Dir) Close() error {
	defer d.release()
	err := d.flusher.close()
	if d.log != nil && err == nil && (d.pending.Len() > 0 || len(d.large) > 0 || len(d.states) > 0) {
		err = d.checkpoint()
	}
	if !d.remembers {
		err = errors.Join(err, d.Discard())
	}
	return err
}

func (d *Dir) release() {
	for f := range d.large {
		_ = f.f.Close()
	}
	for _, s := range d.stages {
		if s.tree != nil {
			_ = s.tree.Close()
		}
		s.parents.closeIdle(0)
		if s.root != nil {
			_ = s.root.Close()
			_ = s.top.Close()
		}
	}
	_ = d.log.Close()
	if d.top != nil {
		// Closing alone would leave the lock with a child process that has been forked, and has not called exec yet.
		_ = unix.Flock(int(d.top.Fd()), unix.LOCK_UN)
		_ = d.top.Close()
	}
	for _, r := range []*os.Root{d.state, d.root} {
		if r != nil {
			_ = r.Close()
		}
	}
}

// syncDir syncs a folder, where the filesystem knows what that is.
func syncDir(dir *os.File) error {
	if err := dir.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	return nil
}
