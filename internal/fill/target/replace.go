//go:build unix

package target

import (
	"math"

	"github.com/volprime/volprime/internal/fill/span"
)

// Replace turns a unit that is not done, and not being written, into one for another version of its file.
func (u *Unit) Replace(key Key, size int64, meta Meta) error {
	d := u.Stage.dir
	d.checkpointing.Lock()
	defer d.checkpointing.Unlock()
	d.mu.Lock()
	for f := range d.large {
		if f.unit == u {
			delete(d.large, f)
			_ = f.f.Close()
		}
	}
	d.mu.Unlock()
	if u.Size > largeFile {
		// The journal may have ranges of the old version, which a source that changes back must not find. No attempt
		// adopts a file that has a range past its end.
		void := &records{}
		void.ranges(u.Key, span.Set{{Start: math.MaxInt64 - 1, End: math.MaxInt64}})
		_, err := d.log.Write(void.Bytes())
		if err == nil {
			err = d.log.Sync()
		}
		if err != nil {
			return pathError("writing", StateDir+"/"+journalName, err)
		}
	}
	*u = Unit{Key: key, Stage: u.Stage, Path: u.Path, Size: size, Need: max(size, 0), Meta: meta}
	return nil
}

// Resuming reports whether an earlier attempt left anything.
func (d *Dir) Resuming() bool { return d.remembers }
