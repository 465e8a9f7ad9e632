// Package drivers holds what is known about storage drivers: whether a new volume
// has storage of its own, how one is made from another, and which of a claim's keys a StorageClass reads. It does no I/O.
package drivers

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Storage says whether anything else may live in the storage behind a new volume.
type Storage int

const (
	// Unknown storage must be treated as if others used it.
	Unknown Storage = iota
	// Exclusive storage is known to be the volume's alone.
	Exclusive
	// Shared storage is known to be reused between volumes.
	Shared
)

// Verdict is what the table says of a class or a volume.
type Verdict struct {
	Storage Storage
	// Parameter names what keeps a known driver's storage from being Exclusive.
	Parameter string
}

// ReclaimAnnotation on a Retain StorageClass says whether its unfinished volumes may be deleted, whatever the table says.
const ReclaimAnnotation = "volprime.io/reclaim-unfinished"

const provisionedBy = "pv.kubernetes.io/provisioned-by"

var uid = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Judge says whether a volume that class makes for a temporary claim has its storage to itself.
// A temporary claim's name holds a UID, so storage named after the claim counts as Exclusive.
func Judge(class *storagev1.StorageClass) Verdict { return examine(class).Verdict }

// DeletesShared reports whether deleting one volume of class would destroy storage that other
// volumes use, and names the parameter at fault. It does not look at the reclaim policy.
func DeletesShared(class *storagev1.StorageClass) (parameter string, ok bool) {
	if found := examine(class); found.Storage == Shared && !found.survives {
		return found.Parameter, true
	}
	return "", false
}

// ReclaimOverride reads [ReclaimAnnotation]. A value that is no boolean is an error, and counts as "false".
func ReclaimOverride(class *storagev1.StorageClass) (reclaim, set bool, err error) {
	if class == nil {
		return false, false, nil
	}
	value, set := class.Annotations[ReclaimAnnotation]
	if !set {
		return false, false, nil
	}
	if reclaim, err = strconv.ParseBool(strings.ToLower(strings.TrimSpace(value))); err != nil {
		return false, true, fmt.Errorf(`annotation %s of StorageClass %s is %q, but must be "true" or "false"`, ReclaimAnnotation, class.Name, value)
	}
	return reclaim, true, nil
}

// JudgeVolume is [Judge] for a provisioned volume whose class is gone or was replaced.
// Where a parameter could have named the storage, that name must hold the volume's or its claim's UID.
func JudgeVolume(pv *corev1.PersistentVolume) Verdict {
	if pv == nil {
		return Verdict{}
	}
	d := lookup(pv.Annotations[provisionedBy])
	switch {
	case d == nil:
		return Verdict{}
	case d.judge == nil:
		return Verdict{Storage: Exclusive}
	case d.location == nil:
		return Verdict{}
	}
	own := []string{uid.FindString(pv.Name)}
	if ref := pv.Spec.ClaimRef; ref != nil {
		own = append(own, uid.FindString(ref.Name))
	}
	location := d.location(pv)
	if location == "" {
		return Verdict{}
	}
	for _, id := range own {
		if id != "" && strings.Contains(path.Clean(location), id) {
			return Verdict{Storage: Exclusive}
		}
	}
	return Verdict{Storage: Shared}
}

// NamedAfterClaim reports a volume whose storage is named after a UID in its claim's name, and not after
// the volume. Another volume for a claim of that name would be in the same storage.
func NamedAfterClaim(pv *corev1.PersistentVolume) bool {
	if pv.Spec.ClaimRef == nil || uid.FindString(pv.Spec.ClaimRef.Name) == "" {
		return false
	}
	var locations []string
	switch d := lookup(pv.Annotations[provisionedBy]); {
	case d != nil && d.location != nil:
		locations = []string{d.location(pv)}
	case d != nil:
	case pv.Spec.CSI != nil:
		locations = strings.Split(pv.Spec.CSI.VolumeHandle, "#")
		for key, value := range pv.Spec.CSI.VolumeAttributes {
			if !strings.HasPrefix(key, "csi.storage.k8s.io/") {
				locations = append(locations, value)
			}
		}
	default:
		locations = []string{hostFolder(pv)}
	}
	return slices.ContainsFunc(locations, func(location string) bool {
		return strings.Contains(location, uid.FindString(pv.Spec.ClaimRef.Name)) && !strings.Contains(location, cmp.Or(uid.FindString(pv.Name), pv.Name))
	})
}

// finding is a Verdict, with whether Shared storage outlives the deletion of one of its volumes.
type finding struct {
	Verdict
	survives bool
}

var exclusive = finding{Verdict: Verdict{Storage: Exclusive}}

func examine(class *storagev1.StorageClass) finding {
	if class == nil {
		return finding{}
	}
	d := lookup(class.Provisioner)
	switch {
	case d == nil:
		return renamed(class)
	case d.judge == nil:
		return exclusive
	}
	return d.judge(class)
}

func lookup(provisioner string) *driver {
	for i := range table {
		for _, name := range table[i].names {
			if suffix, ok := strings.CutPrefix(name, "*"); name == provisioner || ok && strings.HasSuffix(provisioner, suffix) {
				return &table[i]
			}
		}
	}
	return nil
}
