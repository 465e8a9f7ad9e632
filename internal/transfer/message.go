// Package transfer is the protocol by which a sender serves a claim or an upload to the worker. The sender dials, so no
// volume is ever behind a listening port. Its first connection carries messages, and each further one carries requests
// and their replies. docs/worker-internals.md describes it.
package transfer

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
)

const (
	// Protocol changes with anything that an older peer would misread.
	Protocol = 1
	// Port is where a worker listens.
	Port = 7380
	// KeyVariable names the environment variable with the key that a copy's two pods share.
	KeyVariable = "VOLPRIME_COPY_KEY"
	// Silence is how long a peer may say nothing before it counts as gone.
	Silence = 20 * time.Second

	maxMessage = 64 << 10
	maxFailure = 2 << 10
)

// Hello is a sender's first message on each connection.
type Hello struct {
	Protocol int `json:"volprimeTransfer"`
	Item     int `json:"item"`
	// Sender is random, and the same for as long as the sender runs.
	Sender string `json:"sender"`
	// A session begins with an Offer, or with the Failure to make one. A connection for requests has neither.
	Offer   *Offer     `json:"offer,omitempty"`
	Failure *PeerError `json:"failure,omitempty"`
}

// Kind says what a sender has.
type Kind string

// A Device is never unpacked or converted.
const (
	File   Kind = "file"
	Device Kind = "device"
	Folder Kind = "folder"
)

// Offer describes a sender's data.
type Offer struct {
	Kind Kind `json:"kind"`
	// Name need not be UTF-8. It, Mode and ModTime are a File's.
	Name    []byte `json:"name,omitempty"`
	Mode    uint32 `json:"mode,omitempty"`
	ModTime Time   `json:"modTime,omitzero"`
	// Size is the length of a file or a device, and for a folder that of its files without their holes.
	Size int64 `json:"size"`
	// Files and Usage are a Folder's.
	Files int64          `json:"files,omitempty"`
	Usage capacity.Usage `json:"usage,omitzero"`
	// SHA256, unless empty, is the digest that a file or a device must have when it arrives, in hexadecimal.
	SHA256 string `json:"sha256,omitempty"`
	// Revision is a hash of the listing, and for a device random. Version also changes with a write that left sizes
	// and times as they were.
	Revision string `json:"revision"`
	Version  string `json:"version"`
	// InUse says that the data may change under its Version, so that a place in a folder means nothing later.
	InUse bool `json:"inUse,omitempty"`
}

// Check refuses an offer that no sender makes.
func (o *Offer) Check() error {
	if o.Kind != File && o.Kind != Device && o.Kind != Folder || o.Version == "" || o.Revision == "" || min(o.Size, o.Files, o.Usage.Bytes, o.Usage.Inodes) < 0 {
		return errors.New("the sender's offer makes no sense")
	}
	return nil
}

// Time is a moment of any year, which JSON's own form is not.
type Time struct {
	Seconds     int64 `json:"seconds"`
	Nanoseconds int64 `json:"nanoseconds"`
}

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time{t.Unix(), int64(t.Nanosecond())} }

// Time converts t back.
func (t Time) Time() time.Time { return time.Unix(t.Seconds, t.Nanoseconds) }

// Order is what the worker says on a session's first connection. The sender answers each with an Answer.
type Order struct {
	Number int64 `json:"number"`
	// Dial asks for one more connection.
	Dial bool `json:"dial,omitempty"`
	// Done is how many bytes of its items the worker has, including those of earlier attempts.
	Done int64 `json:"done,omitempty"`
	// Complete says that all is stored. It ends the session, as Failure does.
	Complete bool       `json:"complete,omitempty"`
	Failure  *PeerError `json:"failure,omitempty"`
}

// Answer shows that the sender was alive after an Order was given.
type Answer struct {
	Number int64 `json:"number"`
}

// Request asks for Length bytes of a file or a device, from Offset on. Of a folder it asks for all entries from the one
// numbered Entry on, with that one's content from Offset on. The reply is a run of frames.
type Request struct {
	Entry  int64 `json:"entry,omitempty"`
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"`
}

// PeerError is an error of the other side.
type PeerError struct {
	Text      string `json:"text"`
	Permanent bool   `json:"permanent,omitempty"`
}

// FailureOf converts err.
func FailureOf(err error) *PeerError {
	text := err.Error()
	return &PeerError{text[:min(len(text), maxFailure)], failure.IsPermanent(err)}
}

func (f *PeerError) Error() string { return f.Text }

// Err returns the failure in its class, which is one that is not tried again at once.
func (f *PeerError) Err() error {
	if f.Permanent {
		return failure.Permanent(f)
	}
	return failure.Refused(f)
}

// Message is anything that is sent as a line of JSON.
type Message interface {
	Hello | Order | Answer | Request
}

// NewInput returns the reader through which a connection's messages and frames are read.
func NewInput(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, maxMessage) }

// Send writes a message.
func Send[M Message](w io.Writer, m M) error { return json.NewEncoder(w).Encode(m) }

// Receive reads a message.
func Receive[M Message](in *bufio.Reader) (m M, err error) {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return m, fmt.Errorf("a message is longer than the limit of %d bytes", maxMessage)
	} else if err != nil {
		return m, err
	}
	return m, json.Unmarshal(line, &m)
}
