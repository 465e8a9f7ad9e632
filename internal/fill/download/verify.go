package download

import (
	"bytes"
	"errors"
	"hash"
	"net/http"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// ErrMismatch is wrapped by the error for a file that does not have its digest.
var ErrMismatch = errors.New("checksum mismatch")

// verifier checks the bytes written to it against a digest. Without a digest it does nothing.
type verifier struct {
	want *source.Digest
	// hashes has one for want, and one for each digest that its Also leads to.
	hashes []hash.Hash
	size   int64
	html   bool
}

func newVerifier(want *source.Digest) *verifier {
	v := &verifier{want: want}
	for d := want; d != nil; d = d.Also {
		v.hashes = append(v.hashes, d.New())
	}
	return v
}

func (v *verifier) add(p []byte) {
	if v.want == nil {
		return
	}
	if v.size == 0 && bytes.HasPrefix(bytes.TrimSpace(p), []byte("<")) {
		v.html = strings.HasPrefix(http.DetectContentType(p), "text/html")
	}
	v.size += int64(len(p))
	for _, h := range v.hashes {
		h.Write(p)
	}
}

func (v *verifier) check() error {
	want := v.want
	for _, h := range v.hashes {
		if got := h.Sum(nil); !bytes.Equal(got, want.Sum) {
			hint := ""
			if v.html {
				hint = "; they are an HTML page, perhaps a login or error page"
			}
			err := failure.Permanentf("%w: the %s digest should be %x, but the %d bytes received have %x%s", ErrMismatch, want.Algorithm, want.Sum, v.size, got, hint)
			if v.want.Review != nil {
				return v.want.Review(err)
			}
			return err
		}
		want = want.Also
	}
	return nil
}
