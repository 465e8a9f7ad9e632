package web

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

const (
	// smallFile is the size up to which the first reply is read at once, and kept in memory.
	smallFile = 64 << 10
	// oneRequest is the size up to which a file is not fetched in parallel.
	oneRequest = 4 << 20
	// patience is how long a request waits before the replies that are parked are suspected of holding it up.
	patience = 3 * time.Second
)

// link is one file at a URL. Its first request is a GET, which unlike HEAD works on every server and with signed URLs,
// and shows whether ranges really work. As the link may work only once, that reply is kept for the download.
type link struct {
	site
	// savedAs is the item's path.
	savedAs string
	// unpacked says that the file goes to a decoder, hidden that its URL is in a Secret, and listed that it is one of
	// a folder's many.
	unpacked, hidden, listed bool
	// otherwise turns round the guess at whether a Content-Encoding is part of the file, after the digest showed it wrong.
	otherwise atomic.Bool
	// last is the latest answer.
	last *answer
}

// answer is what the first reply said about the file.
type answer struct {
	link     *link
	object   *Object
	file     source.File
	revision string
	// labelled says that the reply had a Content-Encoding, and decode that it is to be taken off.
	labelled, decode bool
	// short says that the first request may have used up the link for a small part of the file.
	short bool
	// first is the reply, for as long as the Env's Parking has its body.
	first *http.Response
	// taken is how much of that body has been read, by ranges that followed one another.
	taken atomic.Int64
	// body is that body, and head what was taken of it, while that is no more than smallFile.
	body *peeked
	head bytes.Buffer
}

// errNoRanges stands for the statuses with which servers turn down a range, as most do for an empty file.
var errNoRanges = errors.New("range refused")

func explainFirst(resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusRequestedRangeNotSatisfiable, http.StatusBadRequest, http.StatusNotImplemented:
		if resp.Request.Header.Get("Range") != "" {
			return errNoRanges
		}
	}
	return source.StatusError(resp)
}

var (
	// indexed matches the names of files that are read from an index.
	indexed = regexp.MustCompile(`(?i)\.(zip|7z|qcow2?|img|vmdk|vhdx?|vdi|ova)$`)
	// token matches a part of a path that could be a ticket.
	token = regexp.MustCompile(`/[\w-]{16,}(/|$)`)
)

// firstRange asks for the whole file, since the link may work only once. What is on its way of that reply is lost if
// the file is then read in ranges, so it asks for less where a link is used up by now, or is the plain address of a
// file with an index.
func (l *link) firstRange() source.Range {
	switch {
	case l.listed, l.last != nil, l.env.Resuming():
		return source.Range{Length: 1}
	case l.unpacked && l.url.RawQuery == "" && !l.hidden && !token.MatchString(l.url.Path) && indexed.MatchString(l.url.Path):
		return source.Range{Length: smallFile}
	}
	return source.Range{Length: source.UnknownSize}
}

// resolve describes the file. digest is the one that the user gave, or nil.
func (l *link) resolve(ctx context.Context, digest *source.Digest) (file source.File, revision string, err error) {
	a, err := l.ask(ctx, digest)
	if failure.IsRefused(err) && l.last != nil && !l.last.file.Mutable {
		// The link is used up, and what it gave may be on the volume already.
		a, err = l.last, nil
	}
	if err != nil {
		return file, "", err
	}
	l.last = a
	return a.file, a.revision, nil
}

func (l *link) ask(ctx context.Context, digest *source.Digest) (*answer, error) {
	a := &answer{link: l, object: &Object{Client: l.client, URL: l.url.String(), Header: l.header, Explain: explainFirst}}
	first := l.firstRange()
	resp, err := a.get(ctx, first) //nolint:bodyclose // The body is handed on, and closed by its reader.
	if errors.Is(err, errNoRanges) && first.Length == source.UnknownSize {
		// Some CDNs give a very large file only in bounded ranges.
		resp, err = a.get(ctx, source.Range{Length: 1}) //nolint:bodyclose // The body is handed on, and closed by its reader.
	}
	if errors.Is(err, errNoRanges) {
		resp, err = a.get(ctx, source.Range{}) //nolint:bodyclose // The body is handed on, and closed by its reader.
	}
	if err != nil {
		return nil, err
	}
	a.object.Explain, a.short = nil, first.Length == smallFile && resp.StatusCode == http.StatusPartialContent
	reply, buffered := replyOf(resp), bufio.NewReader(resp.Body)
	a.body = &peeked{buffered, resp.Body}
	resp.Body = a.body
	a.file = source.File{Path: l.name(resp), Size: source.UnknownSize, Version: version(resp), Mutable: true, Open: a.open}
	if reply.Offset == 0 {
		a.file.Size = reply.Size
	}
	a.file.ModTime, _ = http.ParseTime(resp.Header.Get("Last-Modified"))
	a.revision = cmp.Or(strings.Trim(strings.TrimPrefix(resp.Header.Get("ETag"), "W/"), `"`), resp.Header.Get("Last-Modified"))
	if list := codings(resp); len(list) > 0 {
		head, _ := buffered.Peek(buffered.Size())
		a.labelled, a.decode = true, l.encodedOnItsWay(list, head, reply.MediaType, a.file.Path) != l.otherwise.Load()
	}
	if a.decode {
		a.file.Size, a.file.Trailer = source.UnknownSize, true
	}
	if a.file.Ranges = reply.Partial && a.file.Size > 0; !a.file.Ranges {
		// What is made for each request has a new date each time. The worker compares the bytes themselves then.
		a.file.Version = resp.Header.Get("ETag")
	}
	a.file.Digest = a.digest(ctx, digest, resp)
	return a, a.keep(ctx, resp, reply)
}

type peeked struct {
	io.Reader
	io.Closer
}

// encodedOnItsWay reports whether a reply's Content-Encoding is no part of the file.
func (l *link) encodedOnItsWay(list []*coding, head []byte, mediaType, name string) bool {
	switch c := list[0]; {
	case len(list) > 1:
		return true
	case l.unpacked && (c == gzipCoding || c == knownCodings["zstd"]):
		// The file's decoder knows these by itself.
		return c.appliedTwice(head)
	case len(head) == 1:
		// One byte does not show the magic.
		return !c.describesFile([]byte(c.magic), mediaType, name)
	default:
		return !c.describesFile(head, mediaType, name, l.savedAs)
	}
}

// digest returns the user's digest, or else one that the server offers.
func (a *answer) digest(ctx context.Context, given *source.Digest, resp *http.Response) *source.Digest {
	if given != nil {
		if !a.labelled || a.link.otherwise.Load() {
			return given
		}
		reviewed := *given
		reviewed.Review = func(error) error {
			a.link.otherwise.Store(true)
			return fmt.Errorf("%w: the digest may be of the bytes on the other side of the Content-Encoding", failure.ErrChanged)
		}
		return &reviewed
	}
	if a.labelled {
		return nil
	}
	offered := source.Offered(resp.Header, resp.StatusCode == http.StatusPartialContent)
	if offered == nil && resp.Header.Get("Server") == "AmazonS3" {
		offered = source.ETagDigest(resp.Header)
	}
	if was := version(resp); offered != nil {
		offered.Review = func(mismatch error) error {
			if now, err := a.secondLook(ctx); err == nil && now.Version != was {
				return fmt.Errorf("%w: its version was %s, and is now %s", failure.ErrChanged, was, now.Version)
			}
			return mismatch
		}
	}
	return offered
}

// keep saves the first reply for the download, unless the file is better fetched in ranges.
func (a *answer) keep(ctx context.Context, resp *http.Response, reply *source.Reply) error {
	l := a.link
	switch whole := !reply.Partial || reply.Offset == 0 && reply.Size >= 0 && reply.Size == resp.ContentLength; {
	case !whole, l.listed:
		// Reading a short reply to its end keeps the connection.
		if resp.ContentLength <= smallFile {
			_, _ = io.CopyN(io.Discard, resp.Body, smallFile+1)
		}
		_ = resp.Body.Close()
		return nil
	case a.file.Size >= 0 && a.file.Size <= smallFile:
		defer resp.Body.Close()
		content, err := io.ReadAll(resp.Body)
		if err != nil {
			return fmt.Errorf("the download from %s broke off at byte %d: %w", source.SafeURL(resp.Request.URL), len(content), err)
		}
		a.file.Mutable, a.file.Open = false, InMemory(content, reply.MediaType)
		return a.confirm(ctx, content)
	}
	a.first = resp
	l.env.Parking.Park(l.url.Host, resp.Body)
	context.AfterFunc(ctx, a.dropFirst)
	if !a.file.Ranges {
		return nil
	}
	switch second, err := a.secondLook(ctx); {
	case failure.IsRefused(err), err == nil && !second.Partial && second.Size != a.file.Size:
		a.file.Ranges, a.file.Mutable = false, false
	case a.file.Size > oneRequest:
		a.dropFirst()
	}
	return nil
}

// confirm fails if a small file was overwritten while it was read. Mirrors may each have a version of their own for the
// same bytes, and a link that is used up has nothing more to say.
func (a *answer) confirm(ctx context.Context, content []byte) error {
	if !a.file.Ranges || a.file.Version == "" || a.file.Digest != nil {
		return nil
	}
	resp, err := a.get(ctx, source.Range{Length: a.file.Size})
	if err != nil {
		// Another try could find the link used up, and lose what it gave.
		return context.Cause(ctx)
	}
	defer resp.Body.Close()
	again, err := io.ReadAll(io.LimitReader(resp.Body, smallFile))
	if err == nil && resp.StatusCode == http.StatusPartialContent && version(resp) != a.file.Version && !bytes.Equal(again, content) {
		return fmt.Errorf("%w: its version was %s, and is now %s", failure.ErrChanged, a.file.Version, version(resp))
	}
	return nil
}

// secondLook asks for the first byte.
func (a *answer) secondLook(ctx context.Context) (*source.Reply, error) {
	resp, err := a.get(ctx, source.Range{Length: 1})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 2)
	reply := replyOf(resp)
	reply.Version = version(resp)
	return reply, nil
}

// InMemory opens a file that has been read already.
func InMemory(content []byte, mediaType string) source.OpenFunc {
	return func(_ context.Context, r source.Range) (*source.Body, error) {
		reply := &source.Reply{Offset: r.Offset, Size: int64(len(content)), MediaType: mediaType}
		return &source.Body{ReadCloser: io.NopCloser(bytes.NewReader(content[r.Offset:])), Reply: reply}, nil
	}
}

// get gives up the parked replies of a server that will not answer beside them.
func (a *answer) get(ctx context.Context, r source.Range) (*http.Response, error) {
	makeRoom := func() { a.link.env.Parking.Clear(a.link.url.Host) }
	defer time.AfterFunc(patience, makeRoom).Stop()
	resp, err := a.object.get(ctx, r)
	if _, throttled := failure.RetryAfter(err); throttled {
		makeRoom()
	}
	return resp, err
}

func (a *answer) open(ctx context.Context, r source.Range) (_ *source.Body, err error) {
	resp := a.claimFirst(r)
	switch {
	case resp == nil:
		if resp, err = a.get(ctx, r); failure.IsRefused(err) && a.short {
			return nil, fmt.Errorf("%w; if the link works only once, get a new one and add a query to it, such as ?once", err)
		} else if err != nil {
			return nil, err
		}
	case r.Whole():
		context.AfterFunc(ctx, func() { _ = resp.Body.Close() })
	default:
		return a.partOfFirst(ctx, r), nil
	}
	body := &source.Body{ReadCloser: resp.Body, Reply: replyOf(resp)}
	reply, list := body.Reply, codings(resp)
	if reply.Partial && a.file.Size < 0 && (reply.Size < 0 || resp.ContentLength != reply.Size) {
		_ = resp.Body.Close()
		return nil, failure.Refusedf("%s sends only a part of the file", source.SafeURL(resp.Request.URL))
	}
	// Some servers compress whole files unasked, but not ranges, which continue the file itself.
	unasked := !a.labelled && len(list) > 0 && !reply.Partial && (reply.Size < 0 || reply.Size != a.file.Size)
	if !a.decode && !unasked {
		reply.Version = version(resp)
		return body, nil
	}
	reply.Size = source.UnknownSize
	if body.ReadCloser, err = decode(resp.Body, list); err != nil {
		return nil, err
	}
	return body, nil
}

func version(resp *http.Response) string {
	return cmp.Or(strings.TrimPrefix(resp.Header.Get("ETag"), "W/"), resp.Header.Get("Last-Modified"))
}

// name is the last part of the URL that the user wrote, or else the name that the server suggests.
func (l *link) name(resp *http.Response) string {
	name := l.url.Path[strings.LastIndex(l.url.Path, "/")+1:]
	if name == "" {
		_, params, _ := mime.ParseMediaType(resp.Header.Get("Content-Disposition"))
		name = path.Base(params["filename"])
	}
	if name == "." || name == ".." || name == "/" {
		return ""
	}
	return name
}
