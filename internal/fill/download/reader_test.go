package download

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// open reads data from a source that shows what serve returns for each range, and cuts every reply short.
func open(t *testing.T, data []byte, serve func(source.Range) []byte) *Reader {
	sum := sha256.Sum256(data)
	var opened atomic.Int64
	group := NewGroup(Options{Progress: func(int64) {}, Retrying: func(error, time.Duration) {}})
	r := group.File(&source.File{
		Ranges: true, Size: int64(len(data)), Digest: &source.Digest{Algorithm: "sha256", New: sha256.New, Sum: sum[:]},
		Open: func(_ context.Context, r source.Range) (*source.Body, error) {
			part := serve(r)[r.Offset:]
			if !r.Whole() {
				part = part[:r.Length]
			}
			return &source.Body{ReadCloser: io.NopCloser(io.LimitReader(bytes.NewReader(part), opened.Add(1)*99_991%400_000+1))}, nil
		},
	}).Open(t.Context())
	t.Cleanup(r.Close)
	return r
}

func sample() []byte {
	data := make([]byte, 2*ChunkSize+12345)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestReadsInAnyOrder(t *testing.T) {
	data := sample()
	for seed := range uint64(5) {
		rng, r := rand.New(rand.NewPCG(seed, 0)), open(t, data, func(source.Range) []byte { return data })
		for i := range 200 {
			from := []io.ReaderAt{r, r.Forward()}[rng.IntN(2)]
			offset, p := rng.IntN(len(data)*(i+1)/190), make([]byte, rng.IntN(3*blockSize)+1)
			want := data[min(offset, len(data)):min(offset+len(p), len(data))]
			if n, err := from.ReadAt(p, int64(offset)); !bytes.Equal(p[:n], want) || (n < len(p)) != errors.Is(err, io.EOF) {
				t.Fatalf("seed %d: reading %d bytes at %d gave %d, %v", seed, len(p), offset, n, err)
			}
		}
		if err := r.Finish(); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestTheDigestVouchesForWhatWasReadByRange(t *testing.T) {
	wantVouching(t, ChunkSize, failure.ErrChanged)
	// The two ends are not fetched again, but hashed as they were read.
	wantVouching(t, 0, ErrMismatch)
	wantVouching(t, 2*ChunkSize+1, ErrMismatch)
}

func wantVouching(t *testing.T, at int64, want error) {
	data, other := sample(), sample()
	other[at]++
	var streaming atomic.Bool
	r := open(t, data, func(source.Range) []byte {
		if streaming.Load() {
			return data
		}
		return other
	})
	if _, err := r.ReadAt(make([]byte, 1), at); err != nil {
		t.Fatal(err)
	}
	streaming.Store(true)
	r.Forward()
	if err := r.Finish(); !errors.Is(err, want) {
		t.Errorf("byte %d: got %v, want %v", at, err, want)
	}
}
