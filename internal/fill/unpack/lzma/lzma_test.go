package lzma

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/mikelolasagasti/xz"

	"github.com/volprime/volprime/test/samples"
)

var seeds = flag.Uint64("seeds", 12, "how many random files each property is tried with")

const window = 8 << 20

func eachSeed(t *testing.T, test func(t *testing.T, rng *rand.Rand)) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func pick(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

func settings(rng *rand.Rand) string {
	lc := rng.IntN(5)
	return fmt.Sprintf("preset=%s,dict=%s,lc=%d,lp=%d,pb=%d", pick(rng, "0", "4"), pick(rng, "4k", "96k", "1M"), lc, rng.IntN(5-lc), rng.IntN(5))
}

// randomXZ returns a file of one or two streams, and what it holds.
func randomXZ(t testing.TB, rng *rand.Rand, maxBits int) (file, data []byte) {
	for range 1 + rng.IntN(2) {
		part := samples.Data(rng, rng.IntN(1<<(maxBits-rng.IntN(3)*4)))
		args := []string{pick(rng, "-T1", "-T2"), pick(rng, "-Ccrc32", "-Ccrc64", "-Csha256"), fmt.Sprint("--block-size=", 1+len(part)>>rng.IntN(6))}
		if rng.IntN(4) == 0 {
			args = append(args, pick(rng, "--x86", "--delta=dist=3", "--arm"))
		}
		packed := samples.Run(t, part, "xz", append(args, "--lzma2="+settings(rng))...)
		file, data = slices.Concat(file, packed, make([]byte, 4*rng.IntN(2))), append(data, part...)
	}
	return file, data
}

func readXZ(ctx context.Context, file []byte, from Position, limit int64) ([]byte, error) {
	r := NewXZReader(ctx, bufio.NewReader(bytes.NewReader(file[from.Offset:])), from, window)
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, limit))
}

func TestXZFromTheStartAndFromAnyBlock(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		file, data := randomXZ(t, rng, 22)
		if got, err := readXZ(t.Context(), file, Position{}, 1<<30); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("got %d bytes of %d, and %v", len(got), len(data), err)
		}
		if head, ok := XZHead(file, 1024); ok && !bytes.HasPrefix(data, head) {
			t.Error("its head differs")
		}
		if len(data) == 0 {
			return
		}
		r := NewXZReader(t.Context(), bufio.NewReader(bytes.NewReader(file)), Position{}, window)
		defer r.Close()
		stop, _ := io.CopyN(io.Discard, r, 1+rng.Int64N(int64(len(data))))
		from, found := r.PositionBefore(stop)
		if got, err := readXZ(t.Context(), file, from, 1<<30); !found || from.Decoded > stop || err != nil || !bytes.Equal(got, data[from.Decoded:]) {
			t.Errorf("stopped at %d, from %+v it gives %d bytes and %v", stop, from, len(got), err)
		}
	})
}

func TestDamageToXZNeverPasses(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		file, data := randomXZ(t, rng, 12)
		for range 40 {
			bad := samples.Damaged(rng, file)
			// A file that is cut between two streams is whole.
			between := len(bad) < len(file) && bytes.HasSuffix(bytes.TrimRight(bad, "\x00"), []byte("YZ"))
			if got, err := readXZ(t.Context(), bad, Position{}, 1<<30); err == nil && !bytes.Equal(got, data) && !between {
				t.Errorf("%x passes with other data", bad)
			}
		}
	})
}

func readLZMA(in io.Reader) ([]byte, error) {
	r, err := NewReader(in, window)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, window))
}

func TestLZMA(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		data := samples.Data(rng, rng.IntN(1<<(20-rng.IntN(3)*6)))
		file := samples.Run(t, data, "xz", "--format=lzma", "--lzma1="+settings(rng))
		if got, err := readLZMA(iotest.HalfReader(bytes.NewReader(file))); err != nil || !bytes.Equal(got, data) || !IsHeader(file[:min(len(file), 1024)]) {
			t.Fatalf("got %d bytes of %d, and %v", len(got), len(data), err)
		}
		if _, err := readLZMA(bytes.NewReader(file[:rng.IntN(len(file))])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a file that is cut gives %v", err)
		}
		if _, err := readLZMA(bytes.NewReader(append(file, 1))); !errors.Is(err, ErrTrailing) {
			t.Errorf("a byte after its end gives %v", err)
		}
		if IsHeader(data[:min(len(data), 1024)]) {
			t.Error("plain data passes for LZMA")
		}
	})
}

// decodersAgree compares what this processor's decoder and the portable one make of a file, up to its first fault.
func decodersAgree(t *testing.T, file []byte) {
	t.Helper()
	var data [2][]byte
	var errs [2]error
	for i := range 2 {
		r, err := NewReader(bytes.NewReader(file), window)
		if err != nil {
			return
		}
		r.(*RawReader).portable = i == 1
		data[i], errs[i] = io.ReadAll(io.LimitReader(r, window))
	}
	if !bytes.Equal(data[0], data[1]) || !errors.Is(errs[0], errs[1]) {
		t.Errorf("got %d bytes and %v, and from the portable decoder %d and %v", len(data[0]), errs[0], len(data[1]), errs[1])
	}
}

func TestBothDecodersAgree(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		file := samples.Run(t, samples.Data(rng, rng.IntN(1<<16)), "xz", "--format=lzma", "--lzma1="+settings(rng))
		decodersAgree(t, file)
		for range 20 {
			bad := samples.Damaged(rng, file)
			if len(bad) > 0 && rng.IntN(4) == 0 {
				// The xz tool never writes more than four bits of context.
				bad[0] = byte(rng.IntN(225))
			}
			decodersAgree(t, bad)
		}
	})
}

func TestADictionaryPastTheLimit(t *testing.T) {
	t.Parallel()
	data := []byte("data")
	_, xzErr := readXZ(t.Context(), samples.Run(t, data, "xz", "-T1", "--lzma2=preset=0,dict=12M"), Position{}, 10)
	_, lzmaErr := readLZMA(bytes.NewReader(samples.Run(t, data, "xz", "--format=lzma", "--lzma1=preset=0,dict=12M")))
	if !errors.Is(xzErr, ErrWindow) || !errors.Is(lzmaErr, ErrWindow) {
		t.Errorf("got %v and %v", xzErr, lzmaErr)
	}
}

// FuzzXZ holds the decoder to another, which lets more damage pass than the xz tool does.
func FuzzXZ(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 10 {
		file, _ := randomXZ(f, rng, 10)
		f.Add(file)
		f.Add(samples.Run(f, samples.Data(rng, 500), "xz", "-Cnone", "--lzma2=dict=4k"))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := readXZ(t.Context(), file, Position{}, window)
		other, otherErr := xz.NewReader(bytes.NewReader(file), window)
		if otherErr != nil {
			return
		}
		if want, otherErr := io.ReadAll(io.LimitReader(other, window)); err == nil && otherErr == nil && !bytes.Equal(got, want) {
			t.Errorf("got %d bytes, want %d others", len(got), len(want))
		}
	})
}

// FuzzLZMA holds the result to be the same however the input is cut up, and whichever decoder runs.
func FuzzLZMA(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 10 {
		file := samples.Run(f, samples.Data(rng, 2000), "xz", "--format=lzma", "--lzma1="+settings(rng))
		f.Add(file)
		f.Add(samples.Damaged(rng, file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		IsHeader(file)
		decodersAgree(t, file)
		got, err := readLZMA(bytes.NewReader(file))
		again, errAgain := readLZMA(iotest.OneByteReader(bytes.NewReader(file)))
		if (err == nil) != (errAgain == nil) || err == nil && !bytes.Equal(got, again) {
			t.Errorf("got %d bytes and %v, and then %d and %v", len(got), err, len(again), errAgain)
		}
	})
}
