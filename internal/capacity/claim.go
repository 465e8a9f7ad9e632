package capacity

import (
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ForClass raises a suggestion to the smallest volume that the class can format. class may be nil.
func ForClass(suggested int64, class *storagev1.StorageClass) int64 {
	if fileSystem(class) == "xfs" {
		return max(suggested, xfsFloor)
	}
	return suggested
}

// Least returns a size below which no volume of a class holds so many bytes of files. Where the class
// names ext4 or XFS, that counts the smallest journal that they have, and their other tables.
func Least(bytes int64, class *storagev1.StorageClass) int64 {
	if named := fileSystem(class); named != "ext4" && named != "xfs" {
		return bytes
	}
	return Sum(bytes, min(bytes/16, 4*mib)+bytes/256)
}

func fileSystem(class *storagev1.StorageClass) string {
	if class == nil {
		return ""
	}
	for key, value := range class.Parameters {
		if key == "csi.storage.k8s.io/fstype" || strings.EqualFold(key, "fstype") {
			return strings.ToLower(value)
		}
	}
	return ""
}

// Quantity rounds bytes up to a size that people would write.
func Quantity(bytes int64) resource.Quantity {
	return *resource.NewQuantity(tidy(bytes), resource.BinarySI)
}

func tidy(bytes int64) int64 {
	switch {
	case bytes <= 512*mib:
		return roundUp(max(bytes, 1), 4*mib)
	case bytes <= 2*gib:
		return roundUp(bytes, 64*mib)
	case bytes <= 8*gib:
		return roundUp(bytes, 256*mib)
	}
	return roundUp(bytes, gib)
}

// Advice ends every message about a claim that is too small.
func Advice(suggested int64, guessed bool) string {
	size := Quantity(suggested)
	request := "ask for " + size.String()
	if guessed {
		request += " (a guess, as not all of the data was seen)"
	}
	return request + ": delete the claim and make it again with that size, since a Pending claim cannot be enlarged"
}
