//go:build unix

package target

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/volprime/volprime/internal/fill/span"
)

// Stage is a folder out of sight, in which a tree is built before it is moved to its place.
type Stage struct {
	dir        *Dir
	name, dest string
	// key is where the journal keeps the stage's folders.
	key  Key
	root *os.Root
	// top is the same folder as root.
	top     *os.File
	tree    *Tree
	parents parents
}

// Stage adds a stage, whose content will land in the folder dest, over that of earlier stages.
func (d *Dir) Stage(dest string) *Stage {
	s := &Stage{dir: d, name: strconv.Itoa(len(d.stages)), dest: path.Clean(dest)}
	sum := sha256.Sum256([]byte("stage " + s.name))
	s.key = Key(sum[:])
	d.stages = append(d.stages, s)
	return s
}

// Name is that of the stage's folder, which depends on how many stages came before it.
func (s *Stage) Name() string { return s.name }

// Unit is what is fetched, and remembered, as one: a file, or a whole stage that is unpacked.
type Unit struct {
	Key   Key
	Stage *Stage
	// Path is the file's clean name in the stage, and empty for a whole stage.
	Path string
	// Size is the file's size, and negative if it is unknown.
	Size int64
	// Need is the least space that the unit will take.
	Need int64
	Meta Meta

	done      bool
	note      string
	have      span.Set
	state     []byte
	allocated int64
}

// Done reports whether an earlier attempt finished the unit.
func (u *Unit) Done() bool { return u.done }

// Note returns what an earlier attempt, which finished the unit, gave to SetNote. It may have been lost.
func (u *Unit) Note() string { return u.note }

// SetNote keeps a text with a unit that is finished.
func (u *Unit) SetNote(text string) { u.Stage.dir.record(func(r *records) { r.note(u.Key, text) }) }

// Have returns the parts of the file that an earlier attempt stored.
func (u *Unit) Have() span.Set { return u.have }

// Resumed reports whether the unit goes on from a part that an earlier attempt stored.
func (u *Unit) Resumed() bool { return len(u.have) > 0 || len(u.state) > 0 }

// Prepare keeps what earlier attempts stored of these units, removes all else that they left, and checks that the rest
// will fit.
func (d *Dir) Prepare(units []*Unit) error {
	earlier := d.journal
	d.journal = &journal{keys: map[Key]*stored{}}
	kept := &records{}
	kept.add(journalHeader)
	keep := map[string]bool{journalName: true}
	loosened := d.loosened()
	for _, u := range units {
		if u.Path == "" {
			u.Stage.key = u.Key
		}
		was, name := earlier.keys[u.Key], path.Join(u.Stage.name, u.Path)
		// The modes of an archive's files are known only to the archive.
		if was == nil || loosened && u.Path == "" || !d.adopt(u, name, was) {
			continue
		}
		switch {
		case u.done:
			u.note = was.note
			kept.done(u.Key, was.dirs)
			kept.note(u.Key, u.note)
			was.state, was.folders = nil, nil
		case len(u.state) > 0:
			kept.dirs("folder", u.Key, was.folders)
			kept.checkpoint(u.Key, u.state)
		default:
			kept.ranges(u.Key, u.have)
		}
		if u.Path == "" {
			d.journal.keys[u.Key] = was
		}
		keep[name] = true
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			keep[parent] = false
		}
	}
	if d.remembers = len(keep) > 1; d.remembers {
		for _, text := range slices.Compact(slices.Sorted(slices.Values(earlier.warnings))) {
			d.warn(text)
			kept.add("warning %q", text)
		}
	}
	// The journal must forget a file before that is touched, or a source that changes back would be trusted wrongly.
	// It is written anew in place, which takes no space on a full volume. Any part of either journal is true.
	var err error
	if d.log, err = d.state.OpenFile(journalName, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600); err == nil {
		_, err = d.log.Write(kept.Bytes())
	}
	if err == nil && (len(earlier.keys) > 0 || d.finished != "") {
		err = d.log.Sync()
	}
	if err == nil {
		err = d.prune(".", keep)
	}
	if err == nil && loosened {
		err = d.tighten(keep)
	}
	for _, s := range d.stages {
		if err == nil {
			err = d.state.MkdirAll(s.name, 0o755)
		}
		if err == nil {
			s.root, err = d.state.OpenRoot(s.name)
		}
		if err == nil {
			s.top, err = s.root.Open(".")
		}
	}
	if err != nil {
		return explain(err)
	}
	return d.reserve(units)
}

// loosened reports whether the group was given access to all that earlier attempts left. The kubelet does that when it
// applies fsGroup to a volume again.
func (d *Dir) loosened() bool {
	info, err := d.state.Lstat(journalName)
	return err == nil && info.Mode().Perm() == 0o660
}

// tighten gives the folders in keep, and then the journal, the modes that they were made with.
func (d *Dir) tighten(keep map[string]bool) error {
	for name, whole := range keep {
		if whole {
			continue
		}
		info, err := d.state.Lstat(name)
		if err == nil {
			err = d.tolerate("modes", d.state.Chmod(name, info.Mode()&fs.ModeSetgid|fs.FileMode(0o755&d.newborn.mode)))
		}
		if err != nil {
			return err
		}
	}
	return d.tolerate("modes", d.state.Chmod(journalName, 0o600))
}

// adopt takes over what the journal says of a unit, if the volume bears it out.
func (d *Dir) adopt(u *Unit, name string, was *stored) bool {
	info, err := d.state.Lstat(name)
	switch {
	case err != nil:
		return false
	case u.Path == "" && !info.IsDir():
		return false
	case u.Path == "":
		if u.done = was.done; !u.done {
			u.state = was.state
		}
		return u.done || u.Resumed()
	case !info.Mode().IsRegular(), u.Size >= 0 && info.Size() != u.Size:
		return false
	case was.done:
		// The kubelet changes modes when it mounts the volume for another attempt.
		u.done = uint32(info.Mode().Perm()) == u.Meta.Mode || d.tolerate("modes", d.state.Chmod(name, fs.FileMode(u.Meta.Mode))) == nil
		// The same content may have another time by now, as in a later commit.
		if at := u.Meta.ModTime; u.done && !at.IsZero() && !at.Equal(info.ModTime()) {
			u.done = d.tolerate("times", d.state.Chtimes(name, at, at)) == nil
		}
		return u.done
	case len(was.state) > 0:
		u.state, u.allocated = was.state, allocated(info)
		return true
	case len(was.ranges) == 0 || was.ranges[len(was.ranges)-1].End > info.Size():
		return false
	}
	u.have, u.allocated = was.ranges, allocated(info)
	return true
}

// prune empties a folder of the state but for the names in keep: true keeps all of one, and false looks into it.
func (d *Dir) prune(dir string, keep map[string]bool) error {
	names, err := list(d.state, dir)
	for _, base := range names {
		name := path.Join(dir, base)
		if whole, kept := keep[name]; !kept {
			err = d.state.RemoveAll(name)
		} else if !whole {
			err = d.prune(name, keep)
		}
		if err != nil {
			break
		}
	}
	return err
}

func list(root *os.Root, dir string) ([]string, error) {
	f, err := root.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}
