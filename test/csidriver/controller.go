package csidriver

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The parameters that external-provisioner adds under --extra-create-metadata.
const (
	ParameterClaimNamespace = "csi.storage.k8s.io/pvc/namespace"
	ParameterClaimName      = "csi.storage.k8s.io/pvc/name"
)

// Controller returns the controller service, for a provisioner in the same process.
func (d *Driver) Controller() csi.ControllerServer { return controller{d: d} }

type controller struct {
	csi.UnimplementedControllerServer
	d *Driver
}

func (c controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	response := &csi.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		csi.ControllerServiceCapability_RPC_MODIFY_VOLUME,
	} {
		if !c.d.Has(Capability(rpc)) {
			continue
		}
		response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}

func (c controller) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	wanted, err := c.describe(request)
	if err != nil {
		return nil, err
	}
	if err := c.d.applyClaimParameters(ctx, wanted, request.GetParameters()); err != nil {
		return nil, err
	}
	if err := c.d.runHooks(ctx, BeforeCreate, wanted.Volume); err != nil {
		return nil, err
	}
	made, err := c.create(ctx, wanted, request)
	if err != nil {
		return nil, err
	}
	if err := c.d.runHooks(ctx, AfterCreate, made); err != nil {
		return nil, err
	}
	response := &csi.Volume{VolumeId: made.Name, CapacityBytes: made.Size, ContentSource: request.GetVolumeContentSource()}
	// As csi-driver-nfs does, the PV is told its folder.
	response.VolumeContext = map[string]string{ParameterSubDir: cmp.Or(wanted.subDir, made.Name)}
	switch made.Topology {
	case NodeLocal:
		response.AccessibleTopology = []*csi.Topology{{Segments: map[string]string{NodeKey: made.Node}}}
	case Zonal:
		response.AccessibleTopology = []*csi.Topology{{Segments: map[string]string{ZoneKey: made.Zone}}}
	}
	return &csi.CreateVolumeResponse{Volume: response}, nil
}

// describe checks a request and returns the volume that it asks for.
func (c controller) describe(request *csi.CreateVolumeRequest) (*volume, error) {
	name, parameters, capabilities := request.GetName(), request.GetParameters(), request.GetVolumeCapabilities()
	if !filepath.IsLocal(name) || len(capabilities) == 0 {
		return nil, status.Error(codes.InvalidArgument, "a volume needs a name and a capability")
	}
	v := &volume{targets: map[string]bool{}, Volume: Volume{
		Name:           name,
		Class:          parameters[ParameterClass],
		ClaimNamespace: parameters[ParameterClaimNamespace],
		ClaimName:      parameters[ParameterClaimName],
		Topology:       Topology(parameters[ParameterTopology]),
		Block:          capabilities[0].GetBlock() != nil,
		Size:           request.GetCapacityRange().GetRequiredBytes(),
		Attributes:     request.GetMutableParameters(),
		ClonedFrom:     request.GetVolumeContentSource().GetVolume().GetVolumeId(),
		RestoredFrom:   request.GetVolumeContentSource().GetSnapshot().GetSnapshotId(),
		Path:           filepath.Join(c.d.dir, "volumes", name),
	}}
	v.ext4 = !v.Block && parameters[ParameterExt4] == "true"
	if preferred := request.GetAccessibilityRequirements().GetPreferred(); len(preferred) > 0 {
		v.Node, v.Zone = preferred[0].GetSegments()[NodeKey], preferred[0].GetSegments()[ZoneKey]
	}
	switch {
	case !slices.Contains([]Topology{Anywhere, Zonal, NodeLocal}, v.Topology):
		return nil, status.Errorf(codes.InvalidArgument, "no topology is named %q", v.Topology)
	case v.Topology != Anywhere && v.Node == "":
		return nil, status.Error(codes.InvalidArgument, "the request names no node")
	case !v.HasSource() && !slices.ContainsFunc(capabilities, writable):
		return nil, status.Error(codes.InvalidArgument, "a read-only volume needs a content source")
	}
	return v, nil
}

func writable(capability *csi.VolumeCapability) bool {
	mode := capability.GetAccessMode().GetMode()
	return mode != csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY && mode != csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY
}

func (c controller) create(ctx context.Context, v *volume, request *csi.CreateVolumeRequest) (Volume, error) {
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	if existing, ok := c.d.volumes[v.Name]; ok {
		return existing.Volume, nil
	}
	content, err := c.d.origin(v, request)
	if err != nil {
		return Volume{}, err
	}
	if err := v.allocate(ctx, content); err != nil {
		_ = v.remove()
		return Volume{}, status.Errorf(codes.Internal, "making %s: %v", v.Name, err)
	}
	c.d.volumes[v.Name] = v
	return v.Volume, nil
}

func (c controller) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	name := request.GetVolumeId()
	if err := c.d.runHooksOf(ctx, BeforeDelete, name); err != nil {
		return nil, err
	}
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	if v, ok := c.d.volumes[name]; ok {
		if len(v.targets) > 0 {
			return nil, status.Errorf(codes.FailedPrecondition, "%s is still mounted", name)
		}
		if err := v.remove(); err != nil {
			return nil, status.Errorf(codes.Internal, "removing %s: %v", name, err)
		}
		delete(c.d.volumes, name)
	}
	return &csi.DeleteVolumeResponse{}, nil
}
