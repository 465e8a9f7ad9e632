package csidriver

import (
	"context"
	"errors"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (c controller) ControllerExpandVolume(ctx context.Context, request *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	name, size := request.GetVolumeId(), request.GetCapacityRange().GetRequiredBytes()
	if err := c.d.runHooksOf(ctx, BeforeExpand, name); err != nil {
		return nil, err
	}
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	v, ok := c.d.volumes[name]
	switch {
	case !ok:
		return nil, status.Errorf(codes.NotFound, "there is no volume %s", name)
	case size <= v.Size:
	case v.ext4 && len(v.targets) > 0:
		return nil, status.Errorf(codes.FailedPrecondition, "%s is still mounted", name)
	default:
		if err := v.grow(ctx, size); err != nil {
			return nil, status.Errorf(codes.Internal, "growing %s: %v", name, err)
		}
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: v.Size}, nil
}

func (v *volume) grow(ctx context.Context, size int64) error {
	v.Size = size
	switch {
	case v.Block:
		if err := growFile(v.Path, size); err != nil || v.device == nil {
			return err
		}
		return unix.IoctlSetInt(int(v.device.Fd()), unix.LOOP_SET_CAPACITY, 0)
	case v.ext4:
		// To grow a mounted ext4 takes CAP_SYS_RESOURCE, which a container may lack. So the files move to a new one.
		aside := v.Path + ".aside"
		if err := v.copyTo(ctx, aside); err != nil {
			return err
		}
		return errors.Join(v.release(), v.mountExt4(ctx), copyContent(ctx, aside, v.Path), os.RemoveAll(aside))
	}
	return nil
}
