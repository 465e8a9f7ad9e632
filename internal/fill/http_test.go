package fill

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/peers"
)

// isProbe reports whether r is one of the requests that find out about a file.
func isProbe(r *http.Request) bool {
	return slices.Contains([]string{"bytes=0-", "bytes=0-0", "bytes=0-65535"}, r.Header.Get("Range"))
}

// Each server has to work for a file, which is written in any order, and for a stream, which is read in order.
func TestDifficultServers(t *testing.T) {
	t.Parallel()
	data := random(1, 9*mib+7)
	packed := gzipped(data)
	type handler = http.HandlerFunc
	for name, c := range map[string]struct {
		server func(data []byte) handler
		// once says that no byte may be sent twice.
		once bool
	}{
		"ranges":               {withRanges, true},
		"no ranges, no length": {server: withoutRanges},
		"ranges without a version": {server: func(data []byte) handler {
			return func(w http.ResponseWriter, r *http.Request) {
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
			}
		}},
		"refuses ranges": {server: func(data []byte) handler {
			return func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Range") != "" || r.Method != http.MethodGet {
					w.WriteHeader(http.StatusNotImplemented)
					return
				}
				withoutRanges(data)(w, r)
			}
		}},
		"honours only the first range": {server: func(data []byte) handler {
			good := withRanges(data)
			return func(w http.ResponseWriter, r *http.Request) {
				if !isProbe(r) {
					r.Header.Del("Range")
				}
				good(w, r)
			}
		}},
		"shortens ranges": {server: func(data []byte) handler {
			good := withRanges(data)
			return func(w http.ResponseWriter, r *http.Request) {
				first, last := 0, len(data)
				if n, _ := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); n > 0 {
					r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first, min(last, first+700_001)))
				}
				good(w, r)
			}
		}},
		"mirrors that disagree on the ETag": {server: func(data []byte) handler {
			var n atomic.Int64
			return func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("ETag", fmt.Sprintf(`"%d"`, n.Add(1)))
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
			}
		}},
		"cuts every connection": {once: true, server: func(data []byte) handler {
			good := withRanges(data)
			return func(w http.ResponseWriter, r *http.Request) { good(cutAfter(w, 100_003), r) }
		}},
		"cuts connections, and has no ranges": {server: func(data []byte) handler {
			var n atomic.Int64
			return func(w http.ResponseWriter, r *http.Request) { withoutRanges(data)(cutAfter(w, int(n.Add(1))*3*mib), r) }
		}},
		"fails now and then": {once: true, server: func(data []byte) handler {
			var n atomic.Int64
			good := withRanges(data)
			return func(w http.ResponseWriter, r *http.Request) {
				if i := n.Add(1); i < 10 && i%2 == 1 {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				good(w, r)
			}
		}},
		"allows one connection": {once: true, server: func(data []byte) handler {
			var busy sync.Mutex
			good := withRanges(data)
			return func(w http.ResponseWriter, r *http.Request) {
				if !busy.TryLock() {
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				// The client may be back as soon as it has the last byte, long before this handler runs again.
				free, sent := sync.OnceFunc(busy.Unlock), 0
				defer free()
				good(hooked{w, func(p []byte) []byte {
					if sent += len(p); strconv.Itoa(sent) == w.Header().Get("Content-Length") {
						free()
					}
					return p
				}}, r)
			}
		}},
		"redirects to URLs that expire": {once: true, server: func(data []byte) handler {
			var issued atomic.Int64
			var used sync.Map
			good := withRanges(data)
			return func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "" {
					w.Header().Set("Location", fmt.Sprint("/signed?ticket=", issued.Add(1)))
					w.WriteHeader(http.StatusFound)
				} else if _, again := used.LoadOrStore(r.URL.RawQuery, true); again {
					w.WriteHeader(http.StatusForbidden)
				} else {
					good(w, r)
				}
			}
		}},
	} {
		for how, body := range map[v1alpha1.Unpack][]byte{v1alpha1.UnpackNone: data, v1alpha1.UnpackDecompress: packed} {
			t.Run(name+"/"+string(how), func(t *testing.T) {
				t.Parallel()
				s, dir := serve(t, c.server(body)), t.TempDir()
				o := fillAt(t, dir, httpItem("f", how, s.URL+"/f", strings.ToUpper(digest(body)))).succeeded(t)
				wantTree(t, dir, map[string]string{"f": text(data)})
				if sent := s.sent.Load(); c.once && sent > int64(len(body))+64<<10 {
					t.Errorf("%d bytes were sent for a file of %d and its probe", sent, len(body))
				}
				if o.Bytes != int64(len(body)) || o.Revisions[0] != "sha256:"+digest(body) {
					t.Errorf("the result is %+v", o.Result)
				}
			})
		}
	}
}

func TestRangesAreFetchedSideBySide(t *testing.T) {
	t.Parallel()
	data := random(2, 12*mib)
	good := withRanges(data)
	var arrived atomic.Int64
	all := make(chan struct{})
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !isProbe(r) {
			if arrived.Add(1) == 3 {
				close(all)
			}
			select {
			case <-all:
			case <-r.Context().Done():
				t.Error("a range waited for the others in vain")
			}
		}
		good(w, r)
	})
	dir := t.TempDir()
	fillAt(t, dir, httpItem("", "", s.URL+"/a%20b.bin?x=1", "")).succeeded(t)
	wantTree(t, dir, map[string]string{"a b.bin": text(data)})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	var refusedAt atomic.Pointer[time.Time]
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if now := time.Now(); refusedAt.CompareAndSwap(nil, &now) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if waited := time.Since(*refusedAt.Load()); waited < time.Second {
			t.Errorf("asked again after %s", waited)
		}
		withRanges([]byte("x"))(w, r)
	})
	fillAt(t, t.TempDir(), httpItem("f", "", s.URL, "")).succeeded(t)
}

func TestAStallIsRetried(t *testing.T) {
	t.Parallel()
	data := random(3, mib)
	good := withRanges(data)
	var n atomic.Int64
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		// On a busy machine any request may time out, so the one that stalls midway is known by what it asks for.
		switch {
		case n.Add(1) == 1:
			<-r.Context().Done()
		case r.Header.Get("Range") == "bytes=0-":
			writes := 0
			good(hooked{w, func(p []byte) []byte {
				if writes++; writes == 10 {
					<-r.Context().Done()
				}
				return p
			}}, r)
		default:
			good(w, r)
		}
	})
	dir := t.TempDir()
	o := fillWith(t, Options{Target: dir, Stall: 1500 * time.Millisecond}, httpItem("f", "", s.URL, "")).succeeded(t)
	wantTree(t, dir, map[string]string{"f": text(data)})
	if !strings.Contains(o.log, "stalled") {
		t.Errorf("the log does not name the stall:\n%s", o.log)
	}
}

func TestAFileThatChangesIsNeverMixed(t *testing.T) {
	t.Parallel()
	before, after := random(4, 9*mib), random(5, 9*mib)
	unversioned := func(data []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		}
	}
	for name, server := range map[string]func([]byte) http.HandlerFunc{"ETag": withRanges, "no ranges": withoutRanges, "no version": unversioned} {
		for _, how := range []v1alpha1.Unpack{v1alpha1.UnpackNone, v1alpha1.UnpackArchive} {
			t.Run(name+"/"+string(how), func(t *testing.T) {
				t.Parallel()
				first, second, want := server(before), server(after), map[string]string{"f": text(after)}
				if how == v1alpha1.UnpackArchive {
					first, second = server(tarOf(t, "gone=x", "old="+string(before))), server(tarOf(t, "here=x", "new="+string(after)))
					want = map[string]string{"f": "/", "f/here": "x", "f/new": text(after)}
				}
				var n atomic.Int64
				s := serve(t, func(w http.ResponseWriter, r *http.Request) {
					if n.Add(1) <= 3 {
						first(cutAfter(w, 2*mib), r)
					} else {
						second(w, r)
					}
				})
				dir := t.TempDir()
				fillAt(t, dir, httpItem("f", how, s.URL, "")).succeeded(t)
				wantTree(t, dir, want)
			})
		}
	}
}

func TestAFileThatIsOverwrittenUnderItsLastReplyIsFetchedAgain(t *testing.T) {
	t.Parallel()
	for how, pack := range map[v1alpha1.Unpack]func([]byte) []byte{v1alpha1.UnpackNone: bytes.Clone, v1alpha1.UnpackDecompress: gzipped} {
		t.Run(string(how), func(t *testing.T) {
			t.Parallel()
			before, after := pack(random(4, mib)), pack(random(5, mib))
			var overwritten atomic.Bool
			s, dir := serve(t, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case overwritten.Load():
					withRanges(after)(w, r)
				case isProbe(r) && r.Header.Get("Range") != "bytes=0-", r.Header.Get("Range") == "bytes=0-65535":
					withRanges(before)(w, r)
				default:
					overwritten.Store(true)
					w.Header().Set("ETag", `"`+digest(before)[:8]+`"`)
					http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(append(bytes.Clone(before[:mib/2]), after[mib/2:]...)))
				}
			}), t.TempDir()
			fillAt(t, dir, httpItem("f", how, s.URL, "")).succeeded(t)
			wantTree(t, dir, map[string]string{"f": text(random(5, mib))})
		})
	}
}

func TestAServerThatCompressesOnlyWholeReplies(t *testing.T) {
	t.Parallel()
	data := bytes.Repeat(random(6, 4096), 64)
	s, dir := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			withRanges(data)(w, r)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(gzipped(data))
	}), t.TempDir()
	fillAt(t, dir, httpItem("f", "", s.URL, "")).succeeded(t)
	wantTree(t, dir, map[string]string{"f": text(data)})
}

func TestFailuresAreNamed(t *testing.T) {
	t.Parallel()
	status := func(code int, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for i := 0; i < len(header); i += 2 {
				w.Header().Set(header[i], header[i+1])
			}
			w.WriteHeader(code)
		}
	}
	for cause, c := range map[string]struct {
		handler   http.HandlerFunc
		permanent bool
	}{
		"404 Not Found":           {status(http.StatusNotFound), forNow},
		"401 Unauthorized":        {status(http.StatusUnauthorized), forNow},
		"500 Internal Server":     {status(http.StatusInternalServerError), forNow},
		"429 Too Many Requests":   {status(http.StatusTooManyRequests), forNow},
		"asks to wait for 1h0m0s": {status(http.StatusServiceUnavailable, "Retry-After", "3600"), forNow},
		"20 redirects":            {status(http.StatusFound, "Location", "/?signature=hunter2"), forNow},
		"malformed URL":           {status(http.StatusFound, "Location", "/%zz?signature=hunter2"), forNow},
		"broke off":               {status(http.StatusOK, "Content-Length", "5"), forNow},
		"checksum mismatch":       {withRanges(random(6, 5*mib)), forGood},
		"an HTML page":            {withoutRanges([]byte("<!DOCTYPE html><title>Sign in</title>")), forGood},
		"larger than the volume":  {status(http.StatusOK, "Content-Length", strconv.FormatInt(1<<62, 10)), forGood},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "f"), []byte("mine"), 0o644))
			url := strings.Replace(serve(t, c.handler).URL, "://", "://me:hunter2@", 1) + "/f?signature=hunter2"
			o := fillAt(t, dir, httpItem("", "", url, digest(nil)))
			o.failed(t, c.permanent, cause)
			if said := o.log + o.err.Error(); strings.Contains(said, "hunter2") {
				t.Errorf("a credential shows in %s", said)
			}
			wantTree(t, dir, map[string]string{"f": "mine"})
		})
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	t.Parallel()
	data := random(7, 5*mib)
	good := withRanges(data)
	for name, c := range map[string]struct {
		keys         map[string]string
		header, want string
	}{
		"basic":   {map[string]string{"username": "me\n", "password": "p:ss\r\n"}, "Authorization", "Basic bWU6cDpzcw=="},
		"bearer":  {map[string]string{"token": "hunter2\n"}, "Authorization", "Bearer hunter2"},
		"headers": {map[string]string{"headers": "X-Other: 1\r\n\r\nx-api-key:  hunter2\r\n"}, "X-Api-Key", "hunter2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get(c.header) != "" || r.Referer() != "" {
					t.Errorf("the other host got %v", r.Header)
				}
				good(w, r)
			})
			own := serve(t, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Header.Get(c.header) != c.want:
					w.WriteHeader(http.StatusUnauthorized)
				case r.URL.Path == "/f":
					http.Redirect(w, r, "/moved", http.StatusFound)
				default:
					http.Redirect(w, r, other.URL, http.StatusFound)
				}
			})
			item, dir := httpItem("", "", own.URL+"/f?a=b", ""), t.TempDir()
			item.HTTP.SecretRef = &v1alpha1.LocalReference{Name: "login"}
			fillWith(t, Options{Target: dir, Secrets: writeKeys(t, "login", c.keys)}, item).succeeded(t)
			wantTree(t, dir, map[string]string{"f": text(data)})
			if n := own.requests.Load(); n != 2 {
				t.Errorf("the redirects were followed in %d requests, want only once", n)
			}
		})
	}
}

func TestSecretsAreNeverQuoted(t *testing.T) {
	t.Parallel()
	url, broken := serve(t, http.NotFound).URL, serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "5") }).URL
	for cause, keys := range map[string]map[string]string{
		"404":                  {"url": url + "/share/hunter2"},
		"broke off":            {"url": broken + "/share/hunter2"},
		"not an http or https": {"url": "hunter2"},
		"line 2 of":            {"url": url, "headers": "A: b\nhunter2"},
		"line break":           {"url": url, "token": "hunter2\nX: y"},
		"has no key \"url\"":   {"URL": "hunter2"},
	} {
		item := v1alpha1.Item{Path: "f", HTTP: &v1alpha1.HTTPSource{SecretRef: &v1alpha1.LocalReference{Name: "s"}}}
		o := fillWith(t, Options{Target: t.TempDir(), Secrets: writeKeys(t, "s", keys)}, item)
		o.failed(t, forNow, cause)
		if strings.Contains(o.log+o.err.Error(), "hunter2") {
			t.Errorf("a credential shows in %v", o.err)
		}
	}
}

func TestCertificateAuthorities(t *testing.T) {
	t.Parallel()
	s := httptest.NewTLSServer(withRanges([]byte("x")))
	defer s.Close()
	item := httpItem("f", "", s.URL, "")
	fillAt(t, t.TempDir(), item).failed(t, forNow, "caBundle")

	maps := writeKeys(t, "ca", map[string]string{"any.name": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))})
	spec := &v1alpha1.VolumeSourceSpec{CABundle: &v1alpha1.CABundle{ConfigMapRef: v1alpha1.LocalReference{Name: "ca"}}}
	fillWith(t, Options{Target: t.TempDir(), Spec: spec, ConfigMaps: maps}, item).succeeded(t)
	fillWith(t, Options{Target: t.TempDir(), CAFile: filepath.Join(maps, "ca", "any.name")}, item).succeeded(t)
	fillWith(t, Options{Target: t.TempDir(), Spec: spec, ConfigMaps: writeKeys(t, "ca", map[string]string{"a": "b"})}, item).failed(t, forNow, "no PEM certificate")
}

func TestNginx(t *testing.T) {
	t.Parallel()
	data, json := random(8, 21*mib), []byte(strings.Repeat(`{"a":1}`, 1000))
	archive := gzipped(tarOf(t, "a=1"))
	root := t.TempDir()
	for name, content := range map[string][]byte{"big": data, "empty": nil, "a.tar.gz": archive, "a.json": json, "b.json.gz": gzipped(json), ".users": []byte("me:{PLAIN}pw")} {
		must(t, os.WriteFile(filepath.Join(root, name), content, 0o644))
	}
	url, stop, err := peers.Nginx(t.Context(), t.TempDir(), root, fmt.Sprintf(`
		gzip on; gzip_types *;
		location /no-ranges/ { alias %[1]q; max_ranges 0; }
		location /limited/ { alias %[1]q; limit_conn clients 2; }
		location /private/ { alias %[1]q; auth_basic private; auth_basic_user_file %[2]q; }
		location /encoded/ { alias %[1]q; gzip off; add_header Content-Encoding gzip; }
		location = /b.json { gzip_static always; default_type application/json; }
		location = /latest { return 302 /big; }`, root+"/", root+"/.users"))
	must(t, err)
	defer stop()

	private := httpItem("private", "", url+"/private/big", "")
	private.HTTP.SecretRef = &v1alpha1.LocalReference{Name: "login"}
	dir := t.TempDir()
	fillWith(t, Options{Target: dir, Secrets: writeKeys(t, "login", map[string]string{"username": "me", "password": "pw"})},
		private,
		httpItem("", "", url+"/latest", digest(data)),
		httpItem("", "", url+"/empty", digest(nil)),
		httpItem("whole", "", url+"/no-ranges/big", digest(data)),
		httpItem("limited", "", url+"/limited/big", digest(data)),
		httpItem("", "", url+"/encoded/a.tar.gz", digest(archive)),
		httpItem("", v1alpha1.UnpackArchive, url+"/encoded/a.tar.gz", digest(archive)),
		httpItem("", "", url+"/a.json", digest(json)),
		httpItem("", "", url+"/b.json", digest(json)),
	).succeeded(t)
	wantTree(t, dir, map[string]string{
		"private": text(data), "latest": text(data), "empty": "", "whole": text(data), "limited": text(data),
		"a.tar.gz": text(archive), "a": "1", "a.json": text(json), "b.json": text(json),
	})
}

func TestASmallArchiveIsSentOnce(t *testing.T) {
	t.Parallel()
	content := fmt.Sprintf("%x", random(1, 2*mib))
	archive := gzipped(tarOf(t, "a="+content))
	s, target := serve(t, withRanges(archive)), tempDir(t)
	fillAt(t, target, httpItem("", v1alpha1.UnpackArchive, s.URL+"/seed.tar.gz", "")).succeeded(t)
	wantTree(t, target, map[string]string{"a": text([]byte(content))})
	if sent := s.sent.Load(); sent > int64(len(archive))+16 {
		t.Errorf("%d bytes were sent of %d", sent, len(archive))
	}
}

func TestASmallRawDiskIsSentOnce(t *testing.T) {
	t.Parallel()
	disk := random(1, 3*mib)
	s, target := serve(t, withRanges(disk)), tempDir(t)
	fillAt(t, target, httpItem("disk.img", v1alpha1.UnpackDiskImage, s.URL+"/seed.bin", "")).succeeded(t)
	wantTree(t, target, map[string]string{"disk.img": text(disk)})
	if sent := s.sent.Load(); sent > int64(len(disk))+1024 {
		t.Errorf("%d bytes were sent of %d", sent, len(disk))
	}
}
