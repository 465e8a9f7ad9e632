package csidriver

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A Snapshot is a volume's content at one time. It outlives the volume.
type Snapshot struct {
	// Name is also its handle.
	Name string
	// Of is the volume as it was then.
	Of Volume
	// Path holds the content, as a Volume's does.
	Path string
	Time time.Time
}

// Snapshots lists, by name, the snapshots of the volumes of one StorageClass, or of all if class is empty.
func (d *Driver) Snapshots(class string) []Snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	var list []Snapshot
	for _, s := range d.snapshots {
		if class == "" || s.Of.Class == class {
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b Snapshot) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func (c controller) CreateSnapshot(ctx context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	name, of := request.GetName(), request.GetSourceVolumeId()
	if !filepath.IsLocal(name) {
		return nil, status.Error(codes.InvalidArgument, "a snapshot needs a name")
	}
	if err := c.d.runHooksOf(ctx, BeforeSnapshot, of); err != nil {
		return nil, err
	}
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	s, ok := c.d.snapshots[name]
	if !ok {
		v, ok := c.d.volumes[of]
		if !ok {
			return nil, status.Errorf(codes.NotFound, "there is no volume %s", of)
		}
		s = Snapshot{Name: name, Of: v.Volume, Path: filepath.Join(c.d.dir, "snapshots", name), Time: time.Now()}
		if err := v.copyTo(ctx, s.Path); err != nil {
			_ = os.RemoveAll(s.Path)
			return nil, status.Errorf(codes.Internal, "making %s: %v", name, err)
		}
		c.d.snapshots[name] = s
	}
	return &csi.CreateSnapshotResponse{Snapshot: &csi.Snapshot{
		SnapshotId: s.Name, SourceVolumeId: s.Of.Name, SizeBytes: s.Of.Size, CreationTime: timestamppb.New(s.Time), ReadyToUse: true,
	}}, nil
}

func (c controller) DeleteSnapshot(ctx context.Context, request *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	c.d.mu.Lock()
	s, ok := c.d.snapshots[request.GetSnapshotId()]
	c.d.mu.Unlock()
	if !ok {
		return &csi.DeleteSnapshotResponse{}, nil
	}
	if err := c.d.runHooks(ctx, BeforeDeleteSnapshot, s.Of); err != nil {
		return nil, err
	}
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	if err := os.RemoveAll(s.Path); err != nil {
		return nil, status.Errorf(codes.Internal, "removing %s: %v", s.Name, err)
	}
	delete(c.d.snapshots, s.Name)
	return &csi.DeleteSnapshotResponse{}, nil
}
