package csidriver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/volprime/volprime/test/internal/loop"
)

// DeviceGroup owns every Block volume's device, with mode 0660, as the group disk does on a usual node.
const DeviceGroup = 6

// Announce offers the driver to the real kubelet that has that root folder. It needs root and a private mount namespace.
func (d *Driver) Announce(kubeletDir, node, zone string) error {
	d.mu.Lock()
	d.node, d.zone = node, zone
	d.mu.Unlock()
	// Our own device nodes get their mode without a change to the machine's /dev, and the folder's own file system
	// may be mounted nodev.
	if err := os.Mkdir(d.devices(), 0o755); err != nil {
		return err
	}
	if err := unix.Mount("none", d.devices(), "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", d.devices(), err)
	}
	return d.serve(filepath.Join(kubeletDir, "plugins_registry", filepath.Base(d.dir)+".sock"))
}

func (d *Driver) devices() string { return filepath.Join(d.dir, "dev") }

type registrar struct {
	registration.UnimplementedRegistrationServer
	d *Driver
}

func registerRegistration(d *Driver) {
	registration.RegisterRegistrationServer(d.server, registrar{d: d})
}

func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: r.d.name, Endpoint: r.d.Socket(), SupportedVersions: []string{"1.0.0"}}, nil
}

func (registrar) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

type node struct {
	csi.UnimplementedNodeServer
	d *Driver
}

func (node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (n node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	n.d.mu.Lock()
	defer n.d.mu.Unlock()
	return &csi.NodeGetInfoResponse{
		NodeId:             n.d.node,
		AccessibleTopology: &csi.Topology{Segments: map[string]string{NodeKey: n.d.node, ZoneKey: n.d.zone}},
	}, nil
}

func (n node) NodePublishVolume(ctx context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	name, target := request.GetVolumeId(), request.GetTargetPath()
	if err := n.d.runHooksOf(ctx, BeforePublish, name); err != nil {
		return nil, err
	}
	n.d.mu.Lock()
	defer n.d.mu.Unlock()
	v, ok := n.d.volumes[name]
	if !ok {
		return nil, status.Errorf(codes.NotFound, "there is no volume %s", name)
	}
	if !v.targets[target] {
		if err := n.publish(v, target, request.GetReadonly() || !writable(request.GetVolumeCapability())); err != nil {
			return nil, status.Errorf(codes.Internal, "mounting %s: %v", name, err)
		}
		v.targets[target] = true
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

func (n node) publish(v *volume, target string, readOnly bool) error {
	if v.Block {
		device := filepath.Join(n.d.devices(), v.Name)
		if err := errors.Join(v.attach(device), growFile(target, 0)); err != nil {
			return err
		}
		return unix.Mount(device, target, "", unix.MS_BIND, "")
	}
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(v.Path, target, "", unix.MS_BIND, ""); err != nil || !readOnly {
		return err
	}
	return unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

// attach gives a Block volume a loop device, with a node at path.
func (v *volume) attach(path string) (err error) {
	if v.device != nil {
		return nil
	}
	if v.device, err = loop.Attach(v.Path); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(v.device.Fd()), &stat); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(path), unix.Mknod(path, unix.S_IFBLK, int(stat.Rdev)), os.Chown(path, 0, DeviceGroup), os.Chmod(path, 0o660))
}

func (n node) NodeUnpublishVolume(_ context.Context, request *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	target := request.GetTargetPath()
	n.d.mu.Lock()
	defer n.d.mu.Unlock()
	if err := unmount(target); err != nil {
		return nil, err
	}
	if err := os.Remove(target); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if v, ok := n.d.volumes[request.GetVolumeId()]; ok {
		delete(v.targets, target)
		if v.Block && len(v.targets) == 0 {
			return &csi.NodeUnpublishVolumeResponse{}, v.release()
		}
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}
