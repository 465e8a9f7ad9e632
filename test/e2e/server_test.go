package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/test/cluster"
)

// serveHandler serves HTTP where pods can reach it until the test ends, and returns the URL of its root, with no slash.
func (s scene) serveHandler(handler http.Handler) string {
	s.T.Helper()
	server := s.newServer(handler)
	server.Start()
	return server.URL
}

func (s scene) newServer(handler http.Handler) *httptest.Server {
	s.T.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(cluster.HostIP, "0"))
	s.Check(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	s.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// serve serves one file, and returns its URL, which ends in the name.
func (s scene) serve(name string, content []byte) string {
	s.T.Helper()
	file := s.serveSlowly(name, content)
	file.finish()
	return file.url
}

// serveCounted answers with a file, and counts the bytes of it that are sent.
func serveCounted(w http.ResponseWriter, r *http.Request, content []byte, sent *atomic.Int64) {
	w.Header().Set("ETag", `"`+sha256Of(content)+`"`)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(countingWriter{w, sent}, r, "", time.Time{}, bytes.NewReader(content))
}

// expectSent allows for the few bytes by which a worker learns a file's size and format.
func (s scene) expectSent(sent *atomic.Int64, want int) {
	s.T.Helper()
	if got := int(sent.Load()); got < want || got > want+4<<10 {
		s.T.Errorf("the origin sent %d bytes, want %d", got, want)
	}
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// withToken refuses requests that lack a bearer token.
func withToken(token string, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// A slowFile is served at 20 bytes a second after its first half, until finish is called.
type slowFile struct {
	url string
	// begun is closed once a client has the first half.
	begun  chan struct{}
	finish func()
}

func (s scene) serveSlowly(name string, content []byte) slowFile {
	s.T.Helper()
	finished := make(chan struct{})
	file := slowFile{begun: make(chan struct{}), finish: sync.OnceFunc(func() { close(finished) })}
	begin := sync.OnceFunc(func() { close(file.begun) })
	file.url = s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/"+name {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, name, time.Time{}, &slowReader{bytes.NewReader(content), finished, func() {
			_ = http.NewResponseController(w).Flush() // A client that has left also fails the next write.
			begin()
		}})
	})) + "/" + name
	return file
}

type slowReader struct {
	*bytes.Reader
	finished <-chan struct{}
	pausing  func()
}

func (r *slowReader) Read(p []byte) (int, error) {
	select {
	case <-r.finished:
		return r.Reader.Read(p)
	default:
	}
	if fast := r.Len() - int(r.Size()/2); fast > 0 {
		return r.Reader.Read(p[:min(len(p), fast)])
	}
	r.pausing()
	time.Sleep(50 * time.Millisecond)
	return r.Reader.Read(p[:min(len(p), 1)])
}

// awaitClosed waits for a channel such as slowFile.begun.
func (s scene) awaitClosed(what string, channel <-chan struct{}) {
	s.T.Helper()
	select {
	case <-channel:
	case <-time.After(cluster.Patience):
		s.T.Fatalf("waiting for %s: timed out", what)
	}
}

// randomBytes returns the same bytes each time, which do not compress.
func randomBytes(size int) []byte {
	content := make([]byte, size)
	_, _ = io.ReadFull(rand.NewChaCha8([32]byte{}), content) // It never fails.
	return content
}

func sha256Of(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
