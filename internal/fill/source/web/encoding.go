package web

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/volprime/volprime/internal/fill/failure"
)

// coding is a Content-Encoding.
type coding struct {
	// magic is empty if the coding has none.
	magic string
	// endings and types are those of a file that is itself in this format.
	endings, types []string
	open           func(*bufio.Reader) (io.ReadCloser, error)
}

var gzipCoding = &coding{
	magic: "\x1f\x8b", endings: []string{"gz", ".gzip"}, types: []string{"application/gzip", "application/x-gzip"},
	open: func(r *bufio.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
}

var knownCodings = map[string]*coding{
	"gzip": gzipCoding, "x-gzip": gzipCoding,
	"zstd": {endings: []string{"zst", ".zstd"}, types: []string{"application/zstd"}, open: func(r *bufio.Reader) (io.ReadCloser, error) {
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}},
	"br": {endings: []string{".br"}, open: func(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil }},
	"deflate": {endings: []string{".zz", ".zlib", ".deflate"}, open: func(r *bufio.Reader) (io.ReadCloser, error) {
		// Some servers leave out zlib's header, whose two bytes name the method 8 and are a multiple of 31.
		if head, _ := r.Peek(2); len(head) == 2 && (head[0]&0x0f != 8 || (int(head[0])<<8|int(head[1]))%31 != 0) {
			return flate.NewReader(r), nil
		}
		return zlib.NewReader(r)
	}},
	"compress": {endings: []string{".z"}, open: func(*bufio.Reader) (io.ReadCloser, error) {
		return nil, failure.Permanentf("compress is not supported")
	}},
}

// codings returns a reply's encodings in the order in which they were applied. It skips words that name none, such as
// the "UTF-8" and "aws-chunked" that uploads leave behind.
func codings(resp *http.Response) (list []*coding) {
	for _, name := range strings.Split(strings.Join(resp.Header.Values("Content-Encoding"), ","), ",") {
		if c := knownCodings[strings.ToLower(strings.TrimSpace(name))]; c != nil {
			list = append(list, c)
		}
	}
	return list
}

// decoded is a body with its encodings taken off.
type decoded struct {
	io.ReadCloser
	encoded io.Closer
}

func (d decoded) Close() error {
	_ = d.ReadCloser.Close()
	return d.encoded.Close()
}

// decode takes the encodings off a body. If it fails, it closes the body.
func decode(body io.ReadCloser, list []*coding) (io.ReadCloser, error) {
	for _, c := range slices.Backward(list) {
		plain, err := c.open(bufio.NewReader(body))
		if err != nil {
			_ = body.Close()
			return nil, fmt.Errorf("decoding the Content-Encoding: %w", err)
		}
		body = decoded{plain, body}
	}
	return body, nil
}

// describesFile reports whether a reply's one encoding is the format of the file itself, as on a .tar.gz, whose
// published digest is that of the bytes as sent. head is the start of those bytes, and names are the file's.
func (c *coding) describesFile(head []byte, mediaType string, names ...string) bool {
	if !bytes.HasPrefix(head, []byte(c.magic)) {
		return true
	}
	named := slices.ContainsFunc(names, func(name string) bool {
		return slices.ContainsFunc(c.endings, func(ending string) bool { return strings.HasSuffix(strings.ToLower(name), ending) })
	})
	return (named || slices.Contains(c.types, mediaType)) && !c.appliedTwice(head)
}

func (c *coding) appliedTwice(head []byte) bool {
	inner, err := c.open(bufio.NewReader(bytes.NewReader(head)))
	if err != nil {
		return false
	}
	defer inner.Close()
	magic := make([]byte, len(c.magic))
	_, err = io.ReadFull(inner, magic)
	return err == nil && c.magic != "" && string(magic) == c.magic
}
