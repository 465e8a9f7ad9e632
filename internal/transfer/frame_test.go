package transfer

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// randomReply writes content and zeros in pieces of all sizes, and returns what they add up to.
func randomReply(rng *rand.Rand, w *Writer) (want []byte) {
	for range rng.IntN(12) {
		piece := make([]byte, rng.IntN(1<<rng.IntN(21)+1))
		switch rng.IntN(4) {
		case 0:
			w.Zeros(int64(len(piece)))
		case 1:
			_, _ = rand.NewChaCha8([32]byte{byte(rng.Int())}).Read(piece)
			w.Content(piece)
		default:
			for range min(len(piece), rng.IntN(40)) {
				piece[rng.IntN(len(piece))] = 1
			}
			w.Content(piece)
		}
		want = append(want, piece...)
	}
	return want
}

func readInPieces(rng *rand.Rand, r *Reader) (got []byte, err error) {
	buffer := make([]byte, 1<<20)
	for err == nil {
		got = append(got, make([]byte, r.SkipZeros(rng.Int64N(9000)))...)
		var n int
		n, err = r.Read(buffer[:1<<rng.IntN(21)])
		got = append(got, buffer[:n]...)
	}
	return got, err
}

func TestRepliesArriveAsTheyWereWritten(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var wire bytes.Buffer
	w, r := NewWriter(&wire), NewReader(&wire)
	for round := range 150 {
		want, wantErr := randomReply(rng, w), io.EOF
		var failure *PeerError
		if round%10 == 0 {
			failure = &PeerError{"no luck", true}
			wantErr = failure
		}
		if err := w.End(failure); err != nil {
			t.Fatal(err)
		}
		if got, err := readInPieces(rng, r); !bytes.Equal(got, want) || !reflect.DeepEqual(err, wantErr) {
			t.Fatalf("round %d: got %d bytes and %v, want %d and %v", round, len(got), err, len(want), wantErr)
		}
		r.Next()
	}
}

func TestZerosAreNotSent(t *testing.T) {
	var wire bytes.Buffer
	w, content := NewWriter(&wire), make([]byte, 1<<20)
	content[500_000] = 1
	w.Content(content)
	w.Zeros(1 << 50)
	if err := w.End(nil); err != nil || wire.Len() > pageSize+4*headerSize {
		t.Errorf("sent %d bytes: %v", wire.Len(), err)
	}
}

func TestNoDamagedByteIsRead(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for round := range 300 {
		var wire bytes.Buffer
		w := NewWriter(&wire)
		want := randomReply(rng, w)
		if err := w.End(nil); err != nil {
			t.Fatal(err)
		}
		damaged := wire.Bytes()
		switch at := rng.IntN(min(len(damaged), 1<<rng.IntN(24))); rng.IntN(3) {
		case 0:
			damaged = damaged[:at]
		case 1:
			damaged[at] ^= 1 << rng.IntN(8)
		default:
			damaged = append(damaged[:at], damaged[at+1+rng.IntN(len(damaged)-at):]...)
		}
		if got, err := readInPieces(rng, NewReader(bytes.NewReader(damaged))); !bytes.HasPrefix(want, got) || errors.Is(err, io.EOF) {
			t.Fatalf("round %d: got %d bytes of %d, and %v", round, len(got), len(want), err)
		}
	}
}

func TestEntriesSurviveAndJunkIsRefused(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	text := func() string {
		p := make([]byte, rng.IntN(1<<rng.IntN(10)))
		_, _ = rand.NewChaCha8([32]byte{byte(rng.Int())}).Read(p)
		return string(p)
	}
	var wire bytes.Buffer
	w, r := NewWriter(&wire), NewReader(&wire)
	for range 3000 {
		want := &Entry{
			Type: Type(rng.IntN(6)), Mode: rng.Int64N(0o10000), UID: rng.Int64N(1<<32) - 1, GID: NoOwner,
			ModTime: Time{int64(rng.Uint64()), rng.Int64N(1e9)}, Name: text(), Link: text(), Attributes: text(),
		}
		if want.Type == Regular {
			want.Size = rng.Int64()
			want.Stored = want.Size / 2
		}
		if err := errors.Join(w.Entry(want), w.End(nil)); err != nil {
			t.Fatal(err)
		}
		got, err := r.Entry()
		if _, end := r.Entry(); err != nil || *got != *want || !errors.Is(end, io.EOF) {
			t.Fatalf("got %+v, %v and then %v; want %+v", got, err, end, want)
		}
		r.Next()

		encoded := want.Append(nil)
		if _, err := parseEntry(encoded[:rng.IntN(len(encoded))]); err == nil {
			t.Fatalf("a part of %+v passes", want)
		}
		encoded[rng.IntN(min(len(encoded), 40))] = byte(rng.Int())
		if e, err := parseEntry(encoded); err == nil && (e.Type > Special || e.Type < 0 || e.Stored < 0 || e.Size < e.Stored) {
			t.Fatalf("%+v passes", e)
		}
	}
	if err := w.Entry(&Entry{Attributes: strings.Repeat("a", maxEntry)}); !errors.Is(err, ErrEntry) {
		t.Errorf("an entry that is too long gives %v", err)
	}
}

func TestAnEndlessMessageIsRefused(t *testing.T) {
	if _, err := Receive[Hello](NewInput(rand.NewChaCha8([32]byte{}))); err == nil {
		t.Error("random bytes pass")
	}
	if _, err := Receive[Hello](NewInput(strings.NewReader(strings.Repeat(" ", 1<<20)))); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}
