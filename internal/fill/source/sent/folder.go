package sent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/transfer"
)

// place is where a folder has been read to. It is stored in resume journals, as JSON.
type place struct {
	Entry  int64 `json:"entry"`
	Offset int64 `json:"offset,omitempty"`
	// Done counts the bytes of the entries before, and Counted those of this one.
	Done    int64 `json:"done"`
	Counted int64 `json:"counted,omitempty"`
}

// A checkpoint costs a sync, so a folder gets one for each 64th of its size, within these bounds.
const (
	minCheckpointGap = 1 << 20
	maxCheckpointGap = 16 << 20
	// entryWeight is what an entry counts towards the next checkpoint.
	entryWeight = 1 << 10
)

// folder reads entries, and the content of the current one.
type folder struct {
	reply
	place
	current *transfer.Entry
	tree    *target.Tree
	meter   *progress.Meter
	// unsaved is what came since the last checkpoint.
	unsaved int64
	// asked says that a request was made.
	asked bool
	// uid and gid are the worker's.
	uid, gid int64
}

// Extract adds the folder that Resolve found to a tree, from where an earlier attempt stopped.
func (s *Source) Extract(ctx context.Context, tree *target.Tree, meter *progress.Meter) error {
	f := &folder{reply: reply{ctx: ctx, source: s, offer: s.resolved}, tree: tree, meter: meter, uid: int64(os.Geteuid()), gid: int64(os.Getegid())}
	defer f.release(false)
	_, saved, err := tree.Resume()
	if err != nil {
		return err
	}
	if len(saved) > 0 && (json.Unmarshal(saved, &f.place) != nil || min(f.Entry, f.Offset, f.Done, f.Counted) < 0) {
		return target.ErrStale
	}
	meter.Keep(f.Done + f.Counted)
	for {
		if f.current, err = f.next(); errors.Is(err, io.EOF) {
			f.release(true)
			return nil
		} else if err != nil {
			return err
		}
		if err := tree.Add(f.entry(), f); err != nil {
			return err
		}
		f.count(f.current.Stored)
		f.place = place{Entry: f.Entry + 1, Done: f.Done + f.current.Stored}
		f.unsaved += entryWeight
		f.checkpoint()
	}
}

// next reads the entry that the place lies in, or io.EOF.
func (f *folder) next() (*transfer.Entry, error) {
	for {
		if f.conn == nil {
			if f.asked && f.offer.InUse {
				return nil, fmt.Errorf("%w: the copy of a claim that is in use was cut off", failure.ErrChanged)
			}
			f.asked = true
			if err := f.ask(transfer.Request{Entry: f.Entry, Offset: f.Offset}); err != nil {
				return nil, err
			}
		}
		e, err := f.conn.replies.Entry()
		switch {
		case err == nil && f.Offset > e.Size:
			return nil, target.ErrStale
		case err == nil, errors.Is(err, io.EOF):
			return e, err
		}
		if err := f.lost(err); err != nil {
			return nil, err
		}
	}
}

var types = [...]target.Type{
	transfer.Regular: target.Regular, transfer.Directory: target.Directory, transfer.Symlink: target.Symlink,
	transfer.HardLink: target.HardLink, transfer.FIFO: target.FIFO, transfer.Special: target.Device,
}

func (f *folder) entry() *target.Entry {
	const setUID, setGID = 0o4000, 0o2000
	e := f.current
	mode := uint32(e.Mode)
	// The bits would lend the worker's rights where the source lent another user's.
	kept := func(id, own int64) bool { return id == own || id != transfer.NoOwner && f.uid == 0 }
	if e.Type == transfer.Regular && !kept(e.UID, f.uid) {
		mode &^= setUID
	}
	if e.Type == transfer.Regular && !kept(e.GID, f.gid) {
		mode &^= setGID
	}
	entry := &target.Entry{
		Name: e.Name, Type: types[e.Type], Link: e.Link, Size: e.Size, Sparse: e.Stored < e.Size, From: f.Offset,
		Meta: target.Meta{Mode: mode, ModTime: e.ModTime.Time(), UID: int(e.UID), GID: int(e.GID), Attributes: target.Attributes(e.Attributes)},
	}
	if e.Size > minCheckpointGap {
		entry.Between = func(int64) { f.checkpoint() }
	}
	return entry
}

// checkpoint makes one if it is time. All that was read must have been given to the tree.
func (f *folder) checkpoint() {
	if f.unsaved >= min(max(f.offer.Size/64, minCheckpointGap), maxCheckpointGap) && !f.offer.InUse {
		// A place holds nothing that JSON cannot.
		state, _ := json.Marshal(f.place)
		f.tree.Checkpoint(state)
		f.unsaved = 0
	}
}

func (f *folder) Read(p []byte) (n int, err error) {
	if f.Offset == f.current.Size {
		return 0, io.EOF
	}
	for n == 0 && err == nil && len(p) > 0 {
		if f.conn == nil {
			if again, err := f.next(); errors.Is(err, io.EOF) || err == nil && (again.Name != f.current.Name || again.Size != f.current.Size) {
				return 0, target.ErrStale
			} else if err != nil {
				return 0, err
			}
		}
		n, err = f.read(p[:min(int64(len(p)), f.current.Size-f.Offset)])
	}
	f.Offset, f.unsaved = f.Offset+int64(n), f.unsaved+int64(n)
	f.count(int64(n))
	return n, err
}

// SkipZeros implements target.Sparse.
func (f *folder) SkipZeros() int64 {
	if f.conn == nil {
		return 0
	}
	n := f.conn.replies.SkipZeros(f.current.Size - f.Offset)
	if f.Offset += n; f.current.Stored == f.current.Size {
		f.count(n)
	}
	return n
}

// count adds to the progress, in which holes have no part.
func (f *folder) count(n int64) {
	n = max(min(n, f.current.Stored-f.Counted), 0)
	f.Counted += n
	f.meter.Add(n)
}
