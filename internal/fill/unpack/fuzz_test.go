package unpack

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/test/samples"
	"github.com/volprime/volprime/test/tools"
)

const memoryLimit = 1 << 20

var errFull = failure.Permanentf("larger than the volume")

func inMemory(data []byte) Input {
	return local{r: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}
}

// withMutants seeds f with data, and with copies that are damaged or cut.
func withMutants(f *testing.F, data []byte) {
	f.Add(data)
	rng := rand.New(rand.NewPCG(1, uint64(len(data))))
	for range 300 {
		mutant := slices.Clone(data)
		for range 2 {
			// Headers and tables start on sectors.
			mutant[(rng.IntN(8)*sectorSize*rng.IntN(2)+rng.IntN(1+rng.IntN(160)))%len(data)] = byte(rng.Uint32())
		}
		f.Add(mutant[:min(len(data), rng.IntN(4*len(data)))])
	}
}

// sizeChecker is a Tree that holds files to the size of their entries.
type sizeChecker struct{ t *testing.T }

func (c sizeChecker) Add(e *target.Entry, content io.Reader) error {
	if e.Size > memoryLimit {
		return errFull
	}
	if e.Type != target.Regular {
		return nil
	}
	n, err := io.Copy(io.Discard, content)
	if err == nil && n != e.Size {
		c.t.Errorf("%q has %d bytes, not %d", e.Name, n, e.Size)
	}
	return err
}

func (sizeChecker) BeginLayer()       {}
func (sizeChecker) Checkpoint([]byte) {}

func (c sizeChecker) Hide(dir, base string) error {
	if base == "." || base == ".." {
		c.t.Errorf("%q of %q is hidden", base, dir)
	}
	return nil
}

func FuzzArchive(f *testing.F) {
	plain := append(layerOf(f, "d/ d/a .wh.b"), make([]byte, 1024)...)
	var packed, zipped bytes.Buffer
	g, z := gzip.NewWriter(&packed), zip.NewWriter(&zipped)
	w, err := z.CreateHeader(&zip.FileHeader{Name: "a", Method: zip.Deflate, Extra: []byte("\x75\x70\x06\x00\x01\x43\xbe\xb7\xe8b")})
	must(f, err)
	_, err = io.MultiWriter(g, w).Write(plain)
	must(f, errors.Join(err, g.Close(), z.Close()))
	for _, data := range [][]byte{plain, packed.Bytes(), zipped.Bytes()} {
		withMutants(f, data)
	}
	dir := f.TempDir()
	must(f, os.WriteFile(filepath.Join(dir, "a"), plain, 0o644))
	withMutants(f, samples.Run(f, plain, tools.Must(f, "lz4")))
	withMutants(f, append([]byte("#!/bin/sh\n"), zipped.Bytes()...))
	samples.Run(f, nil, tools.Must(f, "7zz"), "a", filepath.Join(dir, "a.7z"), filepath.Join(dir, "a"))
	sevenZip, err := os.ReadFile(filepath.Join(dir, "a.7z"))
	must(f, err)
	withMutants(f, sevenZip)
	u := &Unpacker{Scratch: f.TempDir(), Warn: func(string) {}}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, extract := range []func(context.Context, Input, Tree, []byte) error{u.Archive, u.Layer} {
			if err := extract(t.Context(), inMemory(data), sizeChecker{t}, nil); err != nil && !failure.IsPermanent(err) {
				t.Errorf("a retry cannot help with %v", err)
			}
		}
	})
}

// Deflate64 reads Deflate alike, but for matches of 258 bytes.
func FuzzDeflate64(f *testing.F) {
	for _, level := range []int{flate.NoCompression, flate.HuffmanOnly, flate.BestCompression} {
		var packed bytes.Buffer
		w, err := flate.NewWriter(&packed, level)
		must(f, err)
		for i := range 400 {
			fmt.Fprint(w, "square ", i*i)
		}
		must(f, w.Close())
		withMutants(f, packed.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := io.ReadAll(io.LimitReader(&inflater64{in: bytes.NewReader(data)}, memoryLimit))
		want, wantErr := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(data)), memoryLimit))
		if wantErr == nil && (err != nil || !bytes.Equal(got, want)) && !repeats(want, 258) {
			t.Errorf("got %d bytes and %v, want %d bytes", len(got), err, len(want))
		}
	})
}

// repeats reports whether any n bytes of data come twice.
func repeats(data []byte, n int) bool {
	seen := map[string]bool{}
	for ; len(data) >= n; data = data[1:] {
		if seen[string(data[:n])] {
			return true
		}
		seen[string(data[:n])] = true
	}
	return false
}
