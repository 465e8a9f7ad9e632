package fill

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/report"
)

const mib = 1 << 20

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tempDir is t.TempDir for a tree that may have read-only folders.
func tempDir(t *testing.T) string {
	dir := t.TempDir()
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwx", dir).Run() })
	return dir
}

func random(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// tarOf packs entries that are written "name=content", "name/", "name -> symlink" or "name => hard link".
func tarOf(t *testing.T, entries ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		h, content := &tar.Header{Name: e, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(1e9, 0)}, ""
		if name, link, found := strings.Cut(e, " -> "); found {
			h.Name, h.Linkname, h.Typeflag = name, link, tar.TypeSymlink
		} else if name, link, found := strings.Cut(e, " => "); found {
			h.Name, h.Linkname, h.Typeflag = name, link, tar.TypeLink
		} else if name, text, found := strings.Cut(e, "="); found {
			h.Name, h.Size, h.Typeflag, h.Mode, content = name, int64(len(text)), tar.TypeReg, 0o644, text
		}
		must(t, w.WriteHeader(h))
		_, err := w.Write([]byte(content))
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// sh runs a script in dir, with args as its arguments, and returns its output.
func sh(t *testing.T, dir, script string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "TZ=UTC", "LC_ALL=C.UTF-8")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return out
}

// server counts the bytes that it sends. It leaves out a first reply that is likely to be dropped, of which the
// kernel takes as much as its buffers hold.
type server struct {
	*httptest.Server
	sent, requests atomic.Int64
}

func serve(t *testing.T, handler http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		handler(hooked{w, func(p []byte) []byte {
			if size, _ := strconv.Atoi(w.Header().Get("Content-Length")); r.Header.Get("Range") != "bytes=0-" || size <= 4*mib || w.Header().Get("Content-Range") == "" {
				s.sent.Add(int64(len(p)))
			}
			return p
		}}, r)
	}))
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

// hooked shows each write to a function, and cuts the connection if that shortens it.
type hooked struct {
	http.ResponseWriter
	before func(p []byte) []byte
}

func (h hooked) Unwrap() http.ResponseWriter { return h.ResponseWriter }

func (h hooked) Write(p []byte) (int, error) {
	allowed := h.before(p)
	n, err := h.ResponseWriter.Write(allowed)
	if len(allowed) < len(p) {
		_ = http.NewResponseController(h).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

// cutAfter lets n bytes of a reply through.
func cutAfter(w http.ResponseWriter, n int) http.ResponseWriter {
	return hooked{w, func(p []byte) []byte {
		p = p[:min(len(p), n)]
		n -= len(p)
		return p
	}}
}

func withRanges(data []byte) http.HandlerFunc {
	etag := `"` + digest(data)[:8] + `"`
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(data))
	}
}

func withoutRanges(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }
}

// bothWays runs a test with a server that has ranges, and with one that has none.
func bothWays(t *testing.T, data []byte, test func(t *testing.T, url string)) {
	t.Helper()
	t.Run("ranges", func(t *testing.T) { test(t, serve(t, withRanges(data)).URL) })
	t.Run("stream", func(t *testing.T) { test(t, serve(t, withoutRanges(data)).URL) })
}

func httpItem(path string, how v1alpha1.Unpack, url, sha256 string) v1alpha1.Item {
	return v1alpha1.Item{Path: path, Unpack: how, HTTP: &v1alpha1.HTTPSource{URL: url, SHA256: sha256}}
}

func inlineItem(path, text string) v1alpha1.Item { return v1alpha1.Item{Path: path, Inline: &text} }

// outcome is how a fill ended.
type outcome struct {
	report.Result
	err error
	log string
}

func fillWith(t *testing.T, opts Options, items ...v1alpha1.Item) outcome {
	t.Helper()
	var log bytes.Buffer
	if opts.Spec == nil {
		opts.Spec = &v1alpha1.VolumeSourceSpec{}
	}
	if opts.Stall == 0 {
		// A test's server that has to wait for the CPU has not stalled.
		opts.Stall = 3 * time.Minute
	}
	opts.Spec.Items, opts.Meter, opts.Backoff, opts.Scratch = items, progress.New(&log, nil), time.Millisecond, t.TempDir()
	result, err := Run(t.Context(), opts)
	wantTree(t, opts.Scratch, map[string]string{})
	return outcome{result, err, log.String()}
}

func fillAt(t *testing.T, target string, items ...v1alpha1.Item) outcome {
	t.Helper()
	return fillWith(t, Options{Target: target}, items...)
}

func (o outcome) succeeded(t *testing.T) outcome {
	t.Helper()
	if o.err != nil {
		t.Fatalf("the fill failed: %v\n%s", o.err, o.log)
	}
	return o
}

const (
	forGood = true
	forNow  = false
)

func (o outcome) failed(t *testing.T, permanent bool, cause string) {
	t.Helper()
	if o.err == nil || failure.IsPermanent(o.err) != permanent || !strings.Contains(o.err.Error(), cause) {
		t.Fatalf("got the error %v (permanent: %v), want one that says %q (permanent: %v)", o.err, failure.IsPermanent(o.err), cause, permanent)
	}
}

// text is how a file's content shows in a tree.
func text(content []byte) string {
	if len(content) > 64 {
		return digest(content)
	}
	return string(content)
}

// readTree describes all below dir: a folder as "/", a link as "-> target", and a file by its text.
func readTree(t *testing.T, dir string, withMeta bool) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		what := "/"
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			what, err = os.Readlink(name)
			what = "-> " + what
		case fs.ModeNamedPipe:
			what = "|"
		case 0:
			var content []byte
			content, err = os.ReadFile(name)
			what = text(content)
		}
		if stat := info.Sys().(*syscall.Stat_t); withMeta {
			what += fmt.Sprintf(" %v %d links %d, owner %d:%d", info.Mode(), info.ModTime().Unix(), stat.Nlink, stat.Uid, stat.Gid)
		}
		tree[name[len(dir)+1:]] = what
		return err
	}))
	return tree
}

func wantTree(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, readTree(t, dir, false)); diff != "" {
		t.Errorf("the tree differs (-want +got):\n%s", diff)
	}
}

func allocatedBytes(t *testing.T, name string) int64 {
	t.Helper()
	info, err := os.Stat(name)
	must(t, err)
	return info.Sys().(*syscall.Stat_t).Blocks * 512
}

// writeKeys lays out a Secret or a ConfigMap as the kubelet does, and returns the folder that holds it.
func writeKeys(t *testing.T, name string, keys map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, name, "..2026"), 0o755))
	must(t, os.Symlink("..2026", filepath.Join(dir, name, "..data")))
	for key, value := range keys {
		must(t, os.WriteFile(filepath.Join(dir, name, "..2026", key), []byte(value), 0o644))
		must(t, os.Symlink("..data/"+key, filepath.Join(dir, name, key)))
	}
	return dir
}
