package report

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// ExitPermanent is the exit status of a worker whose failure a retry cannot help.
const ExitPermanent = 65

// The exit statuses of a pod that compares a volume with a fingerprint.
const (
	// ExitEmpty says that the volume holds nothing.
	ExitEmpty = 66
	// ExitDiffers says that it holds something else.
	ExitDiffers = 67
)

// MaxSize is how much of a termination message the kubelet keeps.
const MaxSize = 4096

// Result is what a worker says as it ends. It is no proof of success: only the exit status is.
type Result struct {
	Message string
	// Bytes is how much was read from the sources.
	Bytes int64
	// Revisions says what each item resolved to, in the items' order.
	Revisions []string
	// Warnings are what the user should know of a fill that succeeded. Add to them with Warn.
	Warnings []string
	// Size is how much room the data takes, where that is known. A failure has one only if the volume is too small.
	Size Size
	// Fingerprint stands for what a surveyed volume holds.
	Fingerprint string
}

// Size is how much room data takes on a volume.
type Size struct {
	// Bytes leaves out holes, and Files counts neither folders nor links.
	Bytes int64 `json:"bytes,omitempty"`
	Files int64 `json:"files,omitempty"`
	// Disk is the length of a disk, or of what is written to a block device.
	Disk int64 `json:"disk,omitempty"`
	// Suggested is a claim's size that holds the data. It is 0 only if nothing is known.
	Suggested int64 `json:"suggested,omitempty"`
	// Guessed says that not all of the data was seen, so that Bytes and Files are only lower bounds.
	Guessed bool `json:"guessed,omitempty"`
}

const (
	// MaxWarnings is how many warnings a result holds.
	MaxWarnings = 8
	// maxWarningSize fits an Event's message.
	maxWarningSize = 512
	maxFingerprint = 128
	moreWarnings   = "there were more warnings, which only the worker's log shows"
)

// Warn adds a warning, unless the result has it already. Past MaxWarnings, the last one says that there are more.
func (r *Result) Warn(text string) {
	switch text = cut(text, maxWarningSize); {
	case text == "" || slices.Contains(r.Warnings, text):
	case len(r.Warnings) < MaxWarnings:
		r.Warnings = append(r.Warnings, text)
	default:
		r.Warnings[MaxWarnings-1] = moreWarnings
	}
}

// encoded is the stored form. Its version also tells it from other JSON that a populator may write.
type encoded struct {
	Version   int      `json:"volprimeResult"`
	Message   string   `json:"message,omitempty"`
	Bytes     int64    `json:"bytes,omitempty"`
	Revisions []string `json:"revisions,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`

	Size        Size   `json:"size,omitzero"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Encode returns the result as a termination message of at most MaxSize bytes. To fit, it cuts the longest texts
// first, and drops later warnings, so 64 revisions of 48 characters stay whole.
func (r Result) Encode() []byte {
	warnings := bounded(r.Warnings)
	for limit := MaxSize; ; limit = limit * 15 / 16 {
		e := encoded{Version: 1, Message: cut(r.Message, limit), Bytes: r.Bytes, Size: r.Size, Fingerprint: cut(r.Fingerprint, maxFingerprint)}
		if limit > 0 {
			for _, revision := range r.Revisions {
				e.Revisions = append(e.Revisions, cut(revision, limit))
			}
			// Fewer warnings that can be read are worth more than many stumps.
			for _, warning := range warnings[:min(len(warnings), max(limit/32, 1))] {
				e.Warnings = append(e.Warnings, cut(warning, limit))
			}
		}
		if data, err := json.Marshal(e); err == nil && len(data) <= MaxSize {
			return data
		}
	}
}

// EncodeFailure returns text as a plain termination message. The kubelet keeps the end of a message that is too long,
// and the cause stands at the start, so it is cut here.
func EncodeFailure(text string) []byte {
	return []byte(cut(text, MaxSize))
}

// ParseResult reads a termination message. Whatever Encode did not write is returned as Message.
func ParseResult(terminationMessage string) Result {
	var e encoded
	if err := json.Unmarshal([]byte(terminationMessage), &e); err != nil || e.Version < 1 {
		return Result{Message: strings.ToValidUTF8(strings.TrimSpace(terminationMessage), "\uFFFD")}
	}
	return Result{Message: e.Message, Bytes: e.Bytes, Revisions: e.Revisions, Warnings: bounded(e.Warnings), Size: e.Size, Fingerprint: e.Fingerprint}
}

func bounded(warnings []string) []string {
	var r Result
	for _, warning := range warnings {
		r.Warn(warning)
	}
	return r.Warnings
}

func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit]
}
