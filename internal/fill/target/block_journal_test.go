package target

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Each attempt writes some of the pieces that are missing, in any order, and is then killed or stops in good order.
func TestABlockJournalNeverVouchesForAWrongByte(t *testing.T) {
	rng, resumed := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 40 {
		want := make([]byte, 512*(1+rng.IntN(600)))
		_, _ = rand.NewChaCha8([32]byte{byte(round)}).Read(want[:rng.IntN(len(want))])
		name := filepath.Join(t.TempDir(), "device")
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
		}
		check(os.WriteFile(name, bytes.Repeat([]byte{1}, len(want)), 0o600))
		for attempt, last := 0, rng.IntN(4); attempt <= last; attempt++ {
			b, err := OpenBlock(name)
			check(err)
			have, err := b.Resume(Key{1}, false)
			check(err)
			check(b.Fits(int64(len(want))))
			resumed += len(have)
			var pieces [][2]int64
			for _, gap := range have.Gaps(int64(len(want))) {
				for at := gap.Start; at < gap.End; at = pieces[len(pieces)-1][1] {
					pieces = append(pieces, [2]int64{at, min(at+1+rng.Int64N(20_000), gap.End)})
				}
			}
			rng.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
			if attempt < last {
				pieces = pieces[:rng.IntN(len(pieces)+1)]
			}
			for _, p := range pieces {
				_, err := b.WriteAt(want[p[0]:p[1]], p[0])
				check(err)
			}
			if attempt == last {
				check(b.Commit(int64(len(want))))
			} else if rng.IntN(3) == 0 {
				b.journal.Store(nil)
			}
			check(b.Close())
		}
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("round %d: the device is wrong: %v", round, err)
		}
	}
	if resumed == 0 {
		t.Error("nothing was ever resumed")
	}
}
