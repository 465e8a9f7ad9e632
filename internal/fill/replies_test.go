package fill

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/volprime/volprime/api/v1alpha1"
)

const signIn = "<!DOCTYPE html><html><head><title>Sign in</title></head></html>"

// sending answers with a body and its length, and with the given pairs of header names and values.
func sending(body []byte, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		_, _ = w.Write(body)
	}
}

// chunked answers without a length.
func chunked(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		_, _ = w.Write(body)
	}
}

func (o outcome) warned(t *testing.T, about string) {
	t.Helper()
	if got := strings.Join(o.Warnings, "\n"); !strings.Contains(got, about) || about == "" && got != "" {
		t.Errorf("the warnings are %q, want %q", got, about)
	}
}

func TestAPageDoesNotPassForTheFile(t *testing.T) {
	t.Parallel()
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	for name, c := range map[string]struct{ path, url, body, mediaType, refusal string }{
		"a sign-in form":              {"model.safetensors", "/get", signIn, "text/html", "HTML page"},
		"under a wrong type":          {"", "/data.csv", "\uFEFF\r\n<!-- x -->\n<HTML lang=en>", "application/octet-stream", "HTML page"},
		"a fragment":                  {"", "/download", "<h1>Index of /</h1>", "text/html", "HTML page"},
		"a page's URL":                {"model.bin", "/view.html", signIn, "text/html", "HTML page"},
		"a forge's view of a README":  {"", "/README.md", signIn, "text/html", "HTML page"},
		"a long page":                 {"f", "/f", signIn + strings.Repeat(" ", mib), "text/html", "HTML page"},
		"an LFS pointer":              {"", "/model.gguf", pointer, "text/plain", "LFS pointer"},
		"a JSON error":                {"", "/model.safetensors", `{"error": "expired"}`, "application/json", "JSON"},
		"an XML error":                {"", "/rows.csv", `<?xml version="1.0"?><Error><Code/></Error>`, "application/xml", "XML"},
		"a page by its path":          {"index.HTML", "/", signIn, "text/html", ""},
		"a page by its URL":           {"home", "/index.html", signIn, "text/html", ""},
		"a template":                  {"", "/page.tmpl", signIn, "text/plain", ""},
		"a README that starts so":     {"", "/README", "<div align=center>", "text/plain", ""},
		"data under the type of HTML": {"", "/get.php", "a,b\n", "text/html", ""},
		"JSON":                        {"", "/config", `{"a": 1}`, "application/json", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, dir := serve(t, sending([]byte(c.body), "Content-Type", c.mediaType)).URL+c.url, t.TempDir()
			o := fillAt(t, dir, httpItem(c.path, "", url, ""))
			if c.refusal == "" {
				o.succeeded(t)
				return
			}
			o.failed(t, forNow, c.refusal)
			wantTree(t, dir, map[string]string{})
			fillAt(t, dir, httpItem(c.path, "", url, digest([]byte(c.body)))).succeeded(t)
		})
	}
}

func TestAGatewaysPageIsNeverJoinedToARange(t *testing.T) {
	t.Parallel()
	long := append([]byte("busy"), make([]byte, 300<<10)...)
	for name, page := range map[string]http.HandlerFunc{
		"with a length": sending([]byte("busy")), "without": chunked([]byte("busy")), "long": chunked(long),
		"under a range's header": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", "bytes 0-999/*")
			w.WriteHeader(http.StatusPartialContent)
			fmt.Fprint(w, "busy")
		},
		"cut": func(w http.ResponseWriter, r *http.Request) { chunked(long)(cutAfter(w, 280<<10), r) },
	} {
		for _, size := range []int{mib, 9 * mib} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				t.Parallel()
				store := &bucketServer{objects: map[string][]byte{"a": random(1, size), "b": {1}}}
				var sent atomic.Bool
				store.before = func(w http.ResponseWriter, r *http.Request, key string) bool {
					// An ETag that is no MD5 leaves the checking to the reply.
					w.Header().Set("X-Amz-Server-Side-Encryption", "aws:kms")
					if key != "a" || r.Method != http.MethodGet || isLater(r) || sent.Swap(true) {
						return false
					}
					page(w, r)
					return true
				}
				store.fill(t, "").succeeded(t)
				store.arrived(t)
			})
		}
	}
}

func isLater(r *http.Request) bool {
	return r.Header.Get("Range") != "" && !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-")
}

func TestAFileThatKeepsChanging(t *testing.T) {
	t.Parallel()
	for size, ranges := range map[int]bool{100: true, mib: true, mib + 1: false} {
		for _, changes := range []bool{true, false} {
			t.Run(fmt.Sprintf("%d bytes, ranges %t, other bytes %t", size, ranges, changes), func(t *testing.T) {
				t.Parallel()
				var n atomic.Int32
				s, dir := serve(t, func(w http.ResponseWriter, r *http.Request) {
					version, data := n.Add(1), random(0, size)
					if changes {
						data[size-1] = byte(version)
					}
					if !ranges {
						r.Header.Del("Range")
					}
					w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version))
					http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
				}), t.TempDir()
				o := fillAt(t, dir, httpItem("f", "", s.URL, ""))
				if changes {
					o.failed(t, forNow, "changed")
					return
				}
				o.succeeded(t)
				wantTree(t, dir, map[string]string{"f": text(random(0, size))})
			})
		}
	}
}

func TestABodyThatCannotBeShownWholeGetsAWarning(t *testing.T) {
	t.Parallel()
	data := random(1, 1000)
	url := serve(t, chunked(data)).URL
	fillAt(t, t.TempDir(), httpItem("f", "", url, "")).succeeded(t).warned(t, "no length and no digest")
	fillAt(t, t.TempDir(), httpItem("f", "", url, digest(data))).succeeded(t).warned(t, "")
	fillAt(t, t.TempDir(), httpItem("f", "", serve(t, sending(data)).URL, "")).succeeded(t).warned(t, "")
}

func TestADigestInTheReplyIsVerified(t *testing.T) {
	t.Parallel()
	data := random(1, 100_000)
	sum := sha256.Sum256(data)
	for name, value := range map[string]string{"Repr-Digest": "sha-256=:" + base64.StdEncoding.EncodeToString(sum[:]) + ":", "X-Checksum-Sha256": digest(data)} {
		fillAt(t, t.TempDir(), httpItem("f", "", serve(t, sending(data, name, value)).URL, "")).succeeded(t)
		fillAt(t, t.TempDir(), httpItem("f", "", serve(t, sending(data[1:], name, value)).URL, "")).failed(t, forGood, "checksum mismatch")
	}
}

func TestContentEncodings(t *testing.T) {
	t.Parallel()
	data := random(1, 200_000)
	through := func(open func(io.Writer) io.WriteCloser, in []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		_, _ = w.Write(in)
		must(t, w.Close())
		return out.Bytes()
	}
	zst := through(func(w io.Writer) io.WriteCloser { e, _ := zstd.NewWriter(w); return e }, data)
	for name, c := range map[string]struct {
		file, encoding string
		sent, want     []byte
		digest         string
	}{
		"zstd":                    {"f.bin", "zstd", zst, data, ""},
		"gzip":                    {"f.bin", "X-GZIP", gzipped(data), data, ""},
		"brotli":                  {"f.bin", "br", through(func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) }, data), data, ""},
		"deflate":                 {"f.bin", "deflate", through(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }, data), data, ""},
		"bare deflate":            {"f.bin", "deflate", through(func(w io.Writer) io.WriteCloser { e, _ := flate.NewWriter(w, 1); return e }, data), data, ""},
		"two":                     {"f.bin", "zstd, gzip", gzipped(zst), data, ""},
		"the file's own":          {"f.zst", "zstd", zst, zst, ""},
		"the file's own, twice":   {"f.gz", "gzip", gzipped(gzipped(data)), gzipped(data), ""},
		"a label that is untrue":  {"f.bin", "gzip", data, data, ""},
		"a word that is none":     {"f.bin", "UTF-8", data, data, ""},
		"the digest of the sent":  {"download", "gzip", gzipped(data), gzipped(data), digest(gzipped(data))},
		"the digest of the plain": {"f.gz", "gzip", gzipped(data), data, digest(data)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, url := t.TempDir(), serve(t, sending(c.sent, "Content-Encoding", c.encoding, "Content-Type", "application/octet-stream")).URL
			fillAt(t, dir, httpItem("", "", url+"/"+c.file, c.digest)).succeeded(t).warned(t, "")
			wantTree(t, dir, map[string]string{c.file: text(c.want)})
		})
	}
	fillAt(t, t.TempDir(), httpItem("f", "", serve(t, sending(zst[:len(zst)/2], "Content-Encoding", "zstd")).URL, "")).failed(t, forNow, "unexpected EOF")
	fillAt(t, t.TempDir(), httpItem("f", "", serve(t, sending(data, "Content-Encoding", "compress")).URL, "")).failed(t, forGood, "not supported")
}

func TestTwoItemsWithOneName(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }).URL
	first, second := httpItem("data/", "", url+"/1/download", ""), httpItem("./data/.", "", url+"/2/download", "")
	fillAt(t, t.TempDir(), first, second).failed(t, forGood, `"data/download" of items[0]`)
	fillAt(t, t.TempDir(), first, first).succeeded(t).warned(t, "")

	dir, named := t.TempDir(), httpItem("data/download", "", url+"/3", "")
	fillAt(t, dir, first, named).succeeded(t).warned(t, "")
	wantTree(t, dir, map[string]string{"data": "/", "data/download": "/3"})
	fillAt(t, t.TempDir(), named, first).succeeded(t).warned(t, "items[1] replaces")

	store := &bucketServer{objects: map[string][]byte{"data/download": {1}}}
	fillAt(t, t.TempDir(), store.item(t, ""), first).succeeded(t).warned(t, "items[1] replaces")
}

func TestALinkThatWorksOnce(t *testing.T) {
	t.Parallel()
	for _, size := range []int{10, 200_000, 9 * mib} {
		data := random(1, size)
		for name, handler := range map[string]func([]byte) http.HandlerFunc{
			"ranges": withRanges, "no length": chunked, "a version": func(data []byte) http.HandlerFunc { return sending(data, "ETag", `"1"`) },
		} {
			for how, body := range map[v1alpha1.Unpack][]byte{v1alpha1.UnpackNone: data, v1alpha1.UnpackArchive: tarOf(t, "f="+string(data))} {
				address := "/f"
				if size < mib {
					address += "?ticket=1"
				}
				t.Run(fmt.Sprint(size, name, how), func(t *testing.T) {
					t.Parallel()
					var used atomic.Bool
					s, dir := serve(t, func(w http.ResponseWriter, r *http.Request) {
						switch {
						case !used.Swap(true):
							handler(body)(w, r)
						case how == v1alpha1.UnpackNone:
							sending([]byte(signIn), "ETag", `"page"`)(w, r)
						default:
							w.WriteHeader(http.StatusGone)
						}
					}), t.TempDir()
					fillAt(t, dir, httpItem("", how, s.URL+address, "")).succeeded(t)
					wantTree(t, dir, map[string]string{"f": text(data)})
				})
			}
		}
	}
}

func TestAPlainLinkToAZipThatIsUsedUpNamesTheRemedy(t *testing.T) {
	t.Parallel()
	data := zipOfFiles(t, "f="+string(random(1, mib)))
	once := func() string {
		var used atomic.Bool
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			if used.Swap(true) {
				w.WriteHeader(http.StatusGone)
			} else {
				withRanges(data)(w, r)
			}
		}).URL
	}
	fillAt(t, t.TempDir(), httpItem("", archive, once()+"/a.zip", "")).failed(t, forNow, "?once")
	fillAt(t, t.TempDir(), httpItem("", archive, once()+"/a.zip?once", "")).succeeded(t)
}

func TestKeptRepliesDoNotBlockAServerOfOneAtATime(t *testing.T) {
	t.Parallel()
	data := random(1, 16*mib)
	var busy atomic.Bool
	s, dir := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if busy.Swap(true) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		defer busy.Store(false)
		sending(data)(w, r)
	}), t.TempDir()
	fillAt(t, dir, httpItem("a", "", s.URL, ""), httpItem("b", "", s.URL, "")).succeeded(t)
	wantTree(t, dir, map[string]string{"a": text(data), "b": text(data)})
}

func TestTricklingConnections(t *testing.T) {
	t.Parallel()
	data := random(1, 12*mib)
	slowly := func(w http.ResponseWriter, r *http.Request, step int) {
		withRanges(data)(trickling{w, r, step}, r)
	}
	for name, step := range map[string]int{"next to nothing": 1, "far behind the others": 1 << 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var once atomic.Bool
			s, dir := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if isLater(r) && !once.Swap(true) {
					slowly(w, r, step)
					return
				}
				withRanges(data)(w, r)
			}), t.TempDir()
			o := fillWith(t, Options{Target: dir, Stall: 3 * time.Second}, httpItem("f", "", s.URL, "")).succeeded(t)
			wantTree(t, dir, map[string]string{"f": text(data)})
			if !strings.Contains(o.log, "slowed") && !strings.Contains(o.log, "stalled") {
				t.Errorf("the slow connection was not dropped:\n%s", o.log)
			}
		})
	}
	t.Run("all of them", func(t *testing.T) {
		t.Parallel()
		s := serve(t, func(w http.ResponseWriter, r *http.Request) { slowly(w, r, 1) })
		fillWith(t, Options{Target: t.TempDir(), Stall: 700 * time.Millisecond}, httpItem("f", "", s.URL, "")).failed(t, forNow, "tried 6 times")
	})
}

// trickling sends step bytes every 50 ms.
type trickling struct {
	http.ResponseWriter
	request *http.Request
	step    int
}

func (w trickling) Write(p []byte) (n int, err error) {
	for ; n < len(p) && err == nil; err = w.request.Context().Err() {
		wrote, _ := w.ResponseWriter.Write(p[n:min(n+w.step, len(p))])
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		n += wrote
		time.Sleep(50 * time.Millisecond)
	}
	return n, err
}
