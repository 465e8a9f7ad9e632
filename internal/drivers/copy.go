package drivers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/volprime/volprime/internal/state"
)

// MethodAnnotation on a StorageClass names the first way in which its volumes are made from a golden volume.
const MethodAnnotation = "volprime.io/cache-method"

// How many volumes are made from one golden volume at once. Copies share the disk and the network of one node.
const (
	driverCopiesAtOnce = 8
	podCopiesAtOnce    = 4
)

// copying is what a driver can make from another volume.
type copying struct {
	// ways are those that it really has, the best first.
	ways []state.Way
	// serial says that it refuses a second clone of a volume while one is being made.
	serial bool
	// exactSize says that it refuses a clone or a restore that is larger than the original.
	exactSize bool
	// readOnlyFromBirth says that it attaches a volume to several nodes only if that was made ReadOnlyMany.
	readOnlyFromBirth bool
}

var (
	clones    = &copying{ways: []state.Way{state.ByClone, state.BySnapshot}}
	restores  = &copying{ways: []state.Way{state.BySnapshot, state.ByClone}}
	onlyBlank = &copying{}
)

func copyingOf(provisioner string) *copying {
	if d := lookup(provisioner); d != nil {
		return d.copying
	}
	return nil
}

// Ways returns the ways to try, in order, for a volume of class. The last is always [state.ByCopy].
// named is the class that the claim names, which may be a delegate of class.
func Ways(named, class *storagev1.StorageClass) ([]state.Way, error) {
	all := []state.Way{state.ByClone, state.BySnapshot, state.ByCopy}
	ways := all
	if known := copyingOf(class.Provisioner); known != nil {
		ways = append(slices.Clone(known.ways), state.ByCopy)
	}
	for _, class := range []*storagev1.StorageClass{named, class} {
		value, set := class.Annotations[MethodAnnotation]
		if !set {
			continue
		}
		i := slices.IndexFunc(all, func(way state.Way) bool { return strings.EqualFold(string(way), strings.TrimSpace(value)) })
		if i < 0 {
			return nil, fmt.Errorf("annotation %s of StorageClass %s is %.40q, but must be Clone, Snapshot or Copy", MethodAnnotation, class.Name, value)
		}
		if at := slices.Index(ways, all[i]); at >= 0 {
			return ways[at:], nil
		}
		return append([]state.Way{all[i]}, ways...), nil
	}
	return ways, nil
}

// Honours reports a driver that is known to make a volume from its data source in that way, or else to fail.
func Honours(provisioner string, way state.Way) bool {
	known := copyingOf(provisioner)
	return known != nil && slices.Contains(known.ways, way)
}

// CopiesAtExactSize reports a driver whose clones and restores cannot be larger than the original.
func CopiesAtExactSize(provisioner string) bool {
	known := copyingOf(provisioner)
	return known != nil && known.exactSize
}

// AtOnce returns how many volumes may be made from one golden volume at a time.
func AtOnce(provisioner string, way state.Way) int {
	switch known := copyingOf(provisioner); {
	case way == state.ByCopy:
		return podCopiesAtOnce
	case known != nil && known.serial:
		return 1
	default:
		return driverCopiesAtOnce
	}
}

// ReadOnlyFromBirth reports a driver that shares a volume between nodes only if it was provisioned as ReadOnlyMany.
func ReadOnlyFromBirth(provisioner string) bool {
	known := copyingOf(provisioner)
	return known != nil && known.readOnlyFromBirth
}

// SameDriver reports whether a class's provisioner is a CSI driver, or is migrated to it.
func SameDriver(provisioner, csiDriver string) bool {
	return provisioner == csiDriver || strings.HasPrefix(provisioner, "kubernetes.io/") && lookup(provisioner) != nil && lookup(provisioner) == lookup(csiDriver)
}

// SameFileSystem compares the fsType of two volumes of one driver. Drivers that format take none for ext4.
func SameFileSystem(a, b string) bool { return strings.EqualFold(cmp.Or(a, "ext4"), cmp.Or(b, "ext4")) }
