package fill

import (
	"crypto/sha1"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/volprime/volprime/api/v1alpha1"
)

// hubItem serves a repository of two large files on one page and a small one on the next, and leaves the files to files.
func hubItem(t *testing.T, large, small []byte, files http.HandlerFunc) v1alpha1.Item {
	upstream := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the mirror's upstream was asked") })
	var failed atomic.Bool
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "/resolve/"):
			files(w, r)
		case strings.Contains(r.URL.Path, "/revision/"):
			if failed.Load() {
				t.Error("the listing began again")
			}
			fmt.Fprintf(w, `{"sha": %q}`, strings.Repeat("a", 40))
		case r.FormValue("cursor") == "":
			w.Header().Set("Link", fmt.Sprintf(`<%s%s&cursor=2>; rel="next"`, upstream.URL, strings.TrimPrefix(r.URL.RequestURI(), "/mirror")))
			fmt.Fprintf(w, `[{"type": "file", "path": "1.bin", "lfs": %[1]s}, {"type": "file", "path": "2.bin", "lfs": %[1]s}]`,
				fmt.Sprintf(`{"oid": %q, "size": %d}`, digest(large), len(large)))
		case !failed.Swap(true), !strings.HasPrefix(r.URL.Path, "/mirror/"):
			w.WriteHeader(http.StatusBadGateway)
		default:
			fmt.Fprintf(w, `[{"type": "file", "path": "vocab", "size": %d, "oid": "%x"}]`, len(small), sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(small), small)))
		}
	})
	return v1alpha1.Item{HuggingFace: &v1alpha1.HuggingFaceSource{Repo: "org/model", Endpoint: s.URL + "/mirror"}}
}

func TestHubFiles(t *testing.T) {
	t.Parallel()
	large, small := random(1, 13*mib), random(2, 1000)
	want := map[string]string{"1.bin": text(large), "2.bin": text(large), "vocab": text(small)}
	withSmall := func(vocab, others http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if path.Base(r.URL.Path) == "vocab" {
				vocab(w, r)
			} else {
				others(w, r)
			}
		}
	}
	t.Run("are resolved once, without a range", func(t *testing.T) {
		t.Parallel()
		bridge := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") == "" {
				t.Error("the CDN was asked without a range")
			}
			withRanges(large)(w, r)
		})
		var resolves atomic.Int32
		dir := t.TempDir()
		fillAt(t, dir, hubItem(t, large, small, withSmall(withRanges(small), func(w http.ResponseWriter, r *http.Request) {
			if resolves.Add(1) > 2 || r.Header.Get("Range") != "" {
				t.Errorf("resolve %d has the range %q", resolves.Load(), r.Header.Get("Range"))
			}
			http.Redirect(w, r, bridge.URL, http.StatusFound)
		}))).succeeded(t)
		wantTree(t, dir, want)
	})
	t.Run("come from a mirror that has them, and compresses", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		fillAt(t, dir, hubItem(t, large, small, withSmall(sending(gzipped(small), "Content-Encoding", "gzip"), withRanges(large)))).succeeded(t)
		wantTree(t, dir, want)
	})
	for name, c := range map[string]struct{ file, sent []byte }{"compressed": {small, gzipped(small)}, "only labelled": {gzipped(small), gzipped(small)}} {
		t.Run("come without a length, "+name, func(t *testing.T) {
			t.Parallel()
			fillAt(t, t.TempDir(), hubItem(t, large, c.file, withSmall(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Encoding", "gzip")
				chunked(c.sent)(w, r)
			}, withRanges(large)))).succeeded(t)
		})
	}
	t.Run("are not joined to a gateway's page", func(t *testing.T) {
		t.Parallel()
		var sent atomic.Bool
		dir := t.TempDir()
		fillAt(t, dir, hubItem(t, large, small, withSmall(func(w http.ResponseWriter, r *http.Request) {
			if sent.Swap(true) {
				withRanges(small)(w, r)
			} else {
				sending([]byte(signIn))(w, r)
			}
		}, withRanges(large)))).succeeded(t)
		wantTree(t, dir, want)
	})
	t.Run("must have their blob's ID", func(t *testing.T) {
		t.Parallel()
		fillAt(t, t.TempDir(), hubItem(t, large, small, withSmall(withRanges(random(3, 1000)), withRanges(large)))).failed(t, forGood, "git blob")
	})
}

func TestResolvingAsksTheHubForNoFile(t *testing.T) {
	t.Parallel()
	item := hubItem(t, random(1, 2*mib), random(2, 10), func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL.Path) })
	lookAt(t, Look{}, item).succeeded(t)
}
