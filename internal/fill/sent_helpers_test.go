package fill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/sender"
)

const copyKey = "a key for the tests only"

var addresses atomic.Int32

// ownAddress returns an address on loopback that no other test has.
func ownAddress() string {
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+os.Getpid()>>8%250, os.Getpid()%256, addresses.Add(1), transfer.Port)
}

func claimItem(path string, how v1alpha1.Unpack) v1alpha1.Item {
	return v1alpha1.Item{Path: path, Unpack: how, PersistentVolumeClaim: &v1alpha1.ClaimSource{Name: "other"}}
}

func uploadItem(how v1alpha1.Unpack) v1alpha1.Item {
	return v1alpha1.Item{Unpack: how, Upload: &v1alpha1.UploadSource{}}
}

// receiver is a fill that runs beside its test.
type receiver struct {
	// evict stops it as a signal does.
	evict context.CancelFunc
	wait  func() outcome

	mu  sync.Mutex
	log bytes.Buffer
}

func (r *receiver) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *receiver) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func receive(t *testing.T, address, target string, items ...v1alpha1.Item) *receiver {
	return receiveWith(t, Options{Listen: address, Target: target}, items...)
}

func receiveWith(t *testing.T, opts Options, items ...v1alpha1.Item) *receiver {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	r := &receiver{evict: cancel}
	opts.Spec, opts.CopyKey = &v1alpha1.VolumeSourceSpec{Items: items}, copyKey
	opts.Meter, opts.Backoff, opts.Scratch = progress.New(r, nil), time.Millisecond, t.TempDir()
	r.wait = sync.OnceValue(func() outcome {
		result, err := Run(ctx, opts)
		return outcome{result, err, r.logged()}
	})
	go r.wait()
	t.Cleanup(func() { r.wait() })
	return r
}

// line is the way from a sender to a worker. Its hook sees each write with the bytes that went before, and may change
// it, wait, or cut the connection with an error.
type line struct {
	*sender.Sender
	hook    func(before int64, p []byte) error
	written atomic.Int64
	// sha256 is offered with an upload.
	sha256 string
}

type hookedConn struct {
	io.ReadWriteCloser
	line *line
}

func (c hookedConn) Write(p []byte) (int, error) {
	if c.line.hook != nil && len(p) > 1000 {
		p = bytes.Clone(p)
		if err := c.line.hook(c.line.written.Add(int64(len(p)))-int64(len(p)), p); err != nil {
			n, _ := c.ReadWriteCloser.Write(p[:len(p)/2])
			return n, errors.Join(err, c.Close())
		}
	}
	return c.ReadWriteCloser.Write(p)
}

func newLine(dial transfer.Dial, upload bool) *line {
	l := &line{}
	l.Sender = &sender.Sender{Upload: upload, Patience: time.Minute, Dial: func(ctx context.Context) (io.ReadWriteCloser, error) {
		conn, err := dial(ctx)
		return hookedConn{conn, l}, err
	}}
	return l
}

func copyLine(t *testing.T, address string) *line {
	dial, err := transfer.DialWithKey(address, copyKey)
	must(t, err)
	return newLine(dial, false)
}

func uploadLine(address string) *line {
	return newLine(func(ctx context.Context) (io.ReadWriteCloser, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}, true)
}

// after has the line call do once, when so many bytes have passed. No more pass until it returns.
func (l *line) after(bytes int64, do func()) *line {
	once := sync.OnceFunc(do)
	l.hook = func(before int64, _ []byte) error {
		if before >= bytes {
			once()
		}
		return nil
	}
	return l
}

func (l *line) copy(ctx context.Context, v sender.Volume) error {
	data, err := sender.OpenVolume(ctx, v)
	if err != nil {
		return l.Report(ctx, err)
	}
	defer data.Close()
	return l.Serve(ctx, data)
}

func (l *line) upload(ctx context.Context, name string) error {
	data, err := sender.OpenLocal(ctx, name, nil)
	if err != nil {
		return err
	}
	defer data.Close()
	data.Offer.SHA256 = l.sha256
	return l.Serve(ctx, data)
}

// uploadPart stops an upload after so many bytes, as Ctrl-C does.
func uploadPart(t *testing.T, address, name string, bytes int64) {
	t.Helper()
	uploadLine(address).uploadPart(t, name, bytes)
}

func (l *line) uploadPart(t *testing.T, name string, bytes int64) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var done atomic.Int64
	l.Progress = done.Store
	stop := sync.OnceFunc(func() {
		soon(t, "the worker has what was sent", func() bool { return done.Load() >= bytes-2*mib })
		cancel()
	})
	l.hook = func(before int64, _ []byte) error {
		if before >= bytes {
			stop()
		}
		return ctx.Err()
	}
	if err := l.upload(ctx, name); !errors.Is(err, context.Canceled) {
		t.Fatalf("the upload was not cut off: %v", err)
	}
}

func soon(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("it never came true that %s", what)
			return
		}
	}
}
