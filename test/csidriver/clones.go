package csidriver

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ParameterClones is the class parameter that holds a Clones.
const ParameterClones = "clones"

// Clones says how a class treats a volume that is asked for with a data source.
type Clones string

// The ways of real drivers. Only ClonesIgnored applies to restores too.
const (
	// ClonesAnywhere makes any clone that is at least as large as its source.
	ClonesAnywhere Clones = ""
	// ClonesUnsupported refuses with the words that the provisioner has for a driver that cannot clone.
	ClonesUnsupported Clones = "unsupported"
	// ClonesIgnored makes an empty volume, and says that it has the source's content.
	ClonesIgnored Clones = "ignored"
	// ClonesNearby makes a clone in its source's zone or on its node, and is ResourceExhausted if that is not allowed.
	ClonesNearby Clones = "nearby"
	// ClonesAtSource makes a clone in its source's zone or on its node, whatever was asked for.
	ClonesAtSource Clones = "at-source"
	// ClonesExactSize refuses a clone that is larger than its source.
	ClonesExactSize Clones = "exact-size"
)

// A contentFunc writes a new volume's first content to a path.
type contentFunc func(ctx context.Context, path string) error

// origin returns what a new volume begins with, which is nil for an empty one. It may move the volume to its source.
func (d *Driver) origin(v *volume, request *csi.CreateVolumeRequest) (contentFunc, error) {
	var from Volume
	var content contentFunc
	clones := Clones(request.GetParameters()[ParameterClones])
	switch {
	case clones == ClonesIgnored:
		v.ClonedFrom, v.RestoredFrom = "", ""
		return nil, nil
	case v.RestoredFrom != "":
		s, ok := d.snapshots[v.RestoredFrom]
		if !ok {
			return nil, status.Errorf(codes.NotFound, "there is no snapshot %s to restore", v.RestoredFrom)
		}
		from, content = s.Of, func(ctx context.Context, path string) error { return copyContent(ctx, s.Path, path) }
	case v.ClonedFrom != "":
		source, ok := d.volumes[v.ClonedFrom]
		if !ok {
			return nil, status.Errorf(codes.NotFound, "there is no volume %s to clone", v.ClonedFrom)
		}
		if err := clones.admit(&v.Volume, source.Volume, request.GetAccessibilityRequirements().GetRequisite()); err != nil {
			return nil, err
		}
		from, content = source.Volume, source.copyTo
	default:
		return nil, nil
	}
	if v.Size < from.Size {
		return nil, status.Errorf(codes.OutOfRange, "%d bytes do not hold the %d of %s", v.Size, from.Size, from.Name)
	}
	return content, nil
}

// admit refuses a clone, or places it.
func (c Clones) admit(v *Volume, source Volume, allowed []*csi.Topology) error {
	switch c {
	case ClonesUnsupported:
		return status.Error(codes.InvalidArgument, "CSI driver does not support clone operations")
	case ClonesExactSize:
		if v.Size != source.Size {
			return status.Errorf(codes.OutOfRange, "the size of a clone must be its source's, %d", source.Size)
		}
	case ClonesNearby:
		key, place := ZoneKey, source.Zone
		if v.Topology == NodeLocal {
			key, place = NodeKey, source.Node
		}
		if !slices.ContainsFunc(allowed, func(t *csi.Topology) bool { return t.GetSegments()[key] == place }) {
			return status.Errorf(codes.ResourceExhausted, "a clone must be in %s, where its source is", place)
		}
		fallthrough
	case ClonesAtSource:
		v.Node, v.Zone = source.Node, source.Zone
	}
	return nil
}
