package capacity

import (
	"math"
	"math/rand/v2"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
)

// That a suggestion holds its data is shown on real file systems, in test/sizes.

func TestQuantityIsTidy(t *testing.T) {
	for bytes, want := range map[int64]string{
		-1: "4Mi", 0: "4Mi", 41 * mib: "44Mi", xfsFloor: "300Mi", 513 * mib: "576Mi", gib: "1Gi", gib + 1: "1088Mi",
		3*gib - 1: "3Gi", 8*gib + 1: "9Gi", math.MaxInt64: "1Ei",
	} {
		if got := Quantity(bytes); got.String() != want {
			t.Errorf("Quantity(%d) = %s, want %s", bytes, &got, want)
		}
	}
}

func TestOnlyXFSHasAFloor(t *testing.T) {
	for _, c := range []struct {
		key, value      string
		suggested, want int64
	}{
		{"csi.storage.k8s.io/fstype", "xfs", 8 * mib, 300 * mib},
		{"fsType", "XFS", 8 * mib, 300 * mib},
		{"fstype", "xfs", gib, gib},
		{"fstype", "ext4", 8 * mib, 8 * mib},
		{"pool", "xfs", 8 * mib, 8 * mib},
	} {
		if got := ForClass(c.suggested, &storagev1.StorageClass{Parameters: map[string]string{c.key: c.value}}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	if got := ForClass(mib, nil); got != mib {
		t.Errorf("without a class: got %d", got)
	}
}

func TestMoreDataNeverGetsLessAndLittleIsWasted(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		less := Usage{Bytes: rng.Int64N(1 << rng.IntN(50)), Inodes: rng.Int64N(1 << rng.IntN(26))}
		more := less
		more.Add(Usage{Bytes: rng.Int64N(1 << rng.IntN(63)), Inodes: rng.Int64N(1 << rng.IntN(63))})
		got := Suggest(less)
		if tidied := Quantity(got); got <= less.Bytes || got > Suggest(more) || tidied.Value() != got {
			t.Fatalf("%+v gets %d, and %+v gets %d", less, got, more, Suggest(more))
		}
		if need := max(less.Bytes, less.Inodes*16<<10); got > need+need/4+128*mib {
			t.Fatalf("%+v gets %d", less, got)
		}
	}
}
