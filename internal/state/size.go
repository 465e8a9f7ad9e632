package state

import (
	"regexp"

	"github.com/volprime/volprime/cleanup"
)

// MaxSize bounds the state annotation. The limits below share it out, as a state
// that outgrew it would be refused when it is read back.
const MaxSize = 32 << 10

const (
	// MaxCause bounds the text of [State.Cause].
	MaxCause = 1024
	// maxRevisions bounds a result's revisions, with the punctuation between them.
	maxRevisions = 4096
	// maxPlan is what is left for hooks and objects, with the records that each may come to have.
	maxPlan      = 23 << 10
	hookRecords  = 210
	objectRecord = 100
)

var notInRevision = regexp.MustCompile(`[^ -~]|["\\,]`)

// Fits reports whether a state can hold a plan's hooks and objects.
func Fits(hooks []Hook, objects []cleanup.Key) bool {
	return len(encode(&Work{Hooks: hooks, Objects: objects}))+hookRecords*len(hooks)+objectRecord*len(objects) <= maxPlan
}

// Bounded returns as much of a filler's result as may be stored, in characters
// that are safe in a [Revision].
func (r Result) Bounded() Result {
	bounded, size := Result{Bytes: r.Bytes, Disk: r.Disk, Revision: r.Revision, How: r.How}, 0
	for _, revision := range r.Revisions {
		revision = notInRevision.ReplaceAllString(revision, "")
		if size += len(revision) + len(`"",`); size > maxRevisions {
			break
		}
		bounded.Revisions = append(bounded.Revisions, revision)
	}
	return bounded
}
