package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/volprime/volprime/test/cluster"
)

const (
	webAddress = cluster.HostIP + ":8080"
	greeting   = "Hello from a volume that was full before its first pod started.\n"
)

// model takes one request. A larger file is fetched in ranges, and what was on its way of the first reply is sent twice.
var model = bytes.Repeat([]byte("weights\n"), 1<<19)

// A webServer has a small file, a model, and a file whose download never ends.
type webServer struct {
	http.Server
	// slowBytes counts what was sent of the slow file.
	slowBytes atomic.Int64
	// modelBytes counts what was sent of the model.
	modelBytes atomic.Int64
}

// ReadAt reads the model, to send it.
func (s *webServer) ReadAt(p []byte, offset int64) (int, error) {
	n, err := bytes.NewReader(model).ReadAt(p, offset)
	s.modelBytes.Add(int64(n))
	return n, err
}

func startWebServer() (*webServer, error) {
	listener, err := net.Listen("tcp", webAddress)
	if err != nil {
		return nil, fmt.Errorf("starting the web server: %w", err)
	}
	s, files := &webServer{}, http.NewServeMux()
	files.HandleFunc("GET /hello.txt", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, greeting) })
	files.HandleFunc("GET /model.bin", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "model.bin", time.Time{}, io.NewSectionReader(s, 0, int64(len(model))))
	})
	files.HandleFunc("GET /slow.bin", func(w http.ResponseWriter, _ *http.Request) {
		for range time.Tick(100 * time.Millisecond) {
			n, err := w.Write(make([]byte, 16<<10))
			if err != nil {
				return
			}
			s.slowBytes.Add(int64(n))
		}
	})
	s.Handler = files
	go func() { _ = s.Serve(listener) }()
	return s, nil
}
