//go:build unix

package target

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/volprime/volprime/internal/fill/span"
)

// The journal is a stored format, which docs/worker-internals.md describes. It is text, a record to a line, each after the
// CRC-32 of the rest of its line. A record is written only after what it tells of is synced. Reading stops at the first
// line that is torn, and a journal of another version counts as empty: either way the data is just fetched again.
const journalHeader = "volprime-resume 1"

// Key stands for one content at one place. The caller derives it from all that determines the bytes.
type Key [16]byte

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// stored is what the journal knows of a key.
type stored struct {
	ranges span.Set
	done   bool
	dirs   []dirRecord
	note   string
	// state is where a decoder can go on, and folders are the records that a tree had by then.
	state   []byte
	folders []dirRecord
}

// dirRecord is what a folder gets once nothing more is written into it. path is relative to its stage.
type dirRecord struct {
	path string
	meta Meta
}

// placement is a stage that is to be moved to dest.
type placement struct {
	stage, dest string
	key         Key
}

type journal struct {
	keys       map[Key]*stored
	placements []placement
	// committed says that all stages are whole, and note is what the committer had to say.
	committed bool
	note      string
	warnings  []string
	// lastDir is the folder that an attributes record is about.
	lastDir *dirRecord
}

// records is a piece of a journal.
type records struct{ bytes.Buffer }

func (r *records) add(format string, args ...any) {
	line := fmt.Appendf(nil, format, args...)
	fmt.Fprintf(r, "%08x %s\n", crc32.ChecksumIEEE(line), line)
}

func (r *records) ranges(key Key, set span.Set) {
	for _, s := range set {
		r.add("range %s %d %d", key, s.Start, s.End)
	}
}

func (r *records) done(key Key, dirs []dirRecord) {
	r.dirs("dir", key, dirs)
	r.add("done %s", key)
}

func (r *records) note(key Key, text string) {
	if text != "" {
		r.add("note %s %q", key, text)
	}
}

func (r *records) dirs(kind string, key Key, dirs []dirRecord) {
	for _, d := range dirs {
		r.add("%s %s %o %d %d %d %d %q", kind, key, d.meta.Mode, d.meta.UID, d.meta.GID, d.meta.ModTime.Unix(), d.meta.ModTime.Nanosecond(), d.path)
		if d.meta.Attributes != "" {
			r.add("attributes %s %q", key, d.meta.Attributes)
		}
	}
}

// checkpoint with an empty state takes the last one back.
func (r *records) checkpoint(key Key, state []byte) {
	r.add("checkpoint %s %q", key, base64.StdEncoding.EncodeToString(state))
}

func (r *records) commit(placements []placement, note string) {
	for _, p := range placements {
		r.add("place %s %q %q", p.key, p.stage, p.dest)
	}
	r.add("commit %q", note)
}

func readJournal(r io.Reader) (*journal, error) {
	j := &journal{keys: map[Key]*stored{}}
	lines := bufio.NewReader(r)
	for first := true; !j.committed; first = false {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		record, ok := checkLine(line)
		if !ok || first && record != journalHeader || !first && !j.apply(record) {
			break
		}
	}
	return j, nil
}

func checkLine(line string) (record string, ok bool) {
	if len(line) < 10 {
		return "", false
	}
	record = line[9 : len(line)-1]
	sum, err := strconv.ParseUint(line[:8], 16, 32)
	return record, err == nil && uint32(sum) == crc32.ChecksumIEEE([]byte(record))
}

// apply reports whether it understood the record.
func (j *journal) apply(record string) bool {
	var id []byte
	scan := func(format string, args ...any) bool {
		_, err := fmt.Sscanf(record, format, append([]any{&id}, args...)...)
		return err == nil && len(id) == len(Key{})
	}
	var (
		s                    span.Span
		d                    dirRecord
		p                    placement
		seconds, nanoseconds int64
		text                 string
	)
	scanDir := func(kind string) bool {
		return scan(kind+" %x %o %d %d %d %d %q", &d.meta.Mode, &d.meta.UID, &d.meta.GID, &seconds, &nanoseconds, &d.path)
	}
	addDir := func(to *[]dirRecord) {
		d.meta.ModTime = time.Unix(seconds, nanoseconds)
		*to = append(*to, d)
		j.lastDir = &(*to)[len(*to)-1]
	}
	switch {
	case scan("done %x"):
		j.at(Key(id)).done = true
	case scan("range %x %d %d", &s.Start, &s.End) && s.Start >= 0:
		j.at(Key(id)).ranges = j.at(Key(id)).ranges.Add(s)
	case scanDir("dir"):
		addDir(&j.at(Key(id)).dirs)
	case scanDir("folder"):
		addDir(&j.at(Key(id)).folders)
	case scan("attributes %x %q", &text) && j.lastDir != nil:
		j.lastDir.meta.Attributes = Attributes(text)
	case scan("checkpoint %x %q", &text):
		state, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return false
		}
		j.at(Key(id)).state = state
	case scan("note %x %q", &text):
		j.at(Key(id)).note = text
	case scan("place %x %q %q", &p.stage, &p.dest) && fs.ValidPath(p.stage):
		p.key = Key(id)
		j.placements = append(j.placements, p)
	case strings.HasPrefix(record, "warning "):
		_, err := fmt.Sscanf(record, "warning %q", &text)
		j.warnings = append(j.warnings, text)
		return err == nil
	default:
		_, err := fmt.Sscanf(record, "commit %q", &j.note)
		j.committed = err == nil
		return j.committed
	}
	return true
}

func (j *journal) at(key Key) *stored {
	if j.keys[key] == nil {
		j.keys[key] = &stored{}
	}
	return j.keys[key]
}
