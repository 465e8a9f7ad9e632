// Package csidriver is a CSI driver for tests. Its volumes are folders and loop devices, and it runs inside the test's
// own process, so that a test can look into volumes and make calls slow or fail.
package csidriver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The StorageClass parameters that the driver reads. It accepts and ignores any other.
const (
	// ParameterClass is the class's own name, which CSI does not pass on. Hooks and listings are scoped by it.
	ParameterClass = "class"
	// ParameterTopology holds a Topology.
	ParameterTopology = "topology"
	// ParameterExt4, if "true", makes each Filesystem volume an ext4 of the size asked for, which has a lost+found and
	// can run out of room. It needs root. Without it a volume is a plain folder.
	ParameterExt4 = "ext4"
)

// The topology keys, which every node must have as labels.
const (
	NodeKey = "test.volprime.io/node"
	ZoneKey = "topology.kubernetes.io/zone"
)

// Topology says from where a volume can be reached.
type Topology string

// The topologies.
const (
	Anywhere  Topology = ""
	Zonal     Topology = "zone"
	NodeLocal Topology = "node"
)

// A Volume is one disk that the driver holds.
type Volume struct {
	// Name is also the PV's name and its volume handle.
	Name  string
	Class string
	// ClaimNamespace and ClaimName say which claim the volume was made for.
	ClaimNamespace, ClaimName string
	// ClaimLabels and ClaimAnnotations are that claim's at CreateVolume, under ParameterReadClaim.
	ClaimLabels, ClaimAnnotations map[string]string
	// Node and Zone say where it was made. Whether it is tied there depends on Topology.
	Node, Zone string
	Topology   Topology
	Block      bool
	Size       int64
	// Attributes are the parameters of the claim's VolumeAttributesClass.
	Attributes map[string]string
	// ClonedFrom names the volume that this one began as a copy of, and RestoredFrom the snapshot.
	ClonedFrom, RestoredFrom string
	// Path holds the content: a folder, or a file for a Block volume.
	Path string
}

// HasSource reports a clone or a restore.
func (v Volume) HasSource() bool { return v.ClonedFrom != "" || v.RestoredFrom != "" }

// A Capability is one that a driver may be started without.
type Capability csi.ControllerServiceCapability_RPC_Type

// The capabilities.
const (
	Cloning      = Capability(csi.ControllerServiceCapability_RPC_CLONE_VOLUME)
	Snapshotting = Capability(csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT)
)

// volume is a Volume with what the node side holds for it.
type volume struct {
	Volume
	ext4     bool
	subDir   string
	retained bool
	device   *os.File
	targets  map[string]bool
}

// A Driver serves CSI on a socket.
type Driver struct {
	name, dir string
	server    *grpc.Server
	lacks     []Capability
	claims    corev1client.PersistentVolumeClaimsGetter

	mu         sync.Mutex
	volumes    map[string]*volume
	snapshots  map[string]Snapshot
	hooks      []*scopedHook
	node, zone string
}

// Start serves a driver of that name, which keeps its socket and volumes in dir.
func Start(name, dir string, lacks ...Capability) (*Driver, error) {
	d := &Driver{name: name, dir: dir, lacks: lacks, server: grpc.NewServer(), volumes: map[string]*volume{}, snapshots: map[string]Snapshot{}}
	if err := errors.Join(os.MkdirAll(filepath.Join(dir, "volumes"), 0o755), os.MkdirAll(filepath.Join(dir, "snapshots"), 0o755)); err != nil {
		return nil, err
	}
	csi.RegisterIdentityServer(d.server, identity{name: name})
	csi.RegisterControllerServer(d.server, d.Controller())
	csi.RegisterNodeServer(d.server, node{d: d})
	registerRegistration(d)
	if err := d.serve(d.Socket()); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Driver) serve(socket string) error {
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("serving driver %s: %w", d.name, err)
	}
	go func() { _ = d.server.Serve(listener) }()
	return os.Chmod(socket, 0o666) // A sidecar need not be root.
}

// Stop ends the calls in flight and stops serving. The volumes stay in the driver's folder.
func (d *Driver) Stop() error {
	d.server.Stop()
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	for _, v := range d.volumes {
		err = errors.Join(err, v.release())
	}
	return err
}

// Name is what a StorageClass gives as its provisioner.
func (d *Driver) Name() string { return d.name }

// Has reports whether the driver declares a capability.
func (d *Driver) Has(capability Capability) bool { return !slices.Contains(d.lacks, capability) }

// Socket is the path of the CSI socket. It is alone in its folder, which a pod can mount as a hostPath.
func (d *Driver) Socket() string { return filepath.Join(d.dir, "socket", "csi.sock") }

// Volumes lists, by name, the volumes that the driver holds for one StorageClass, or for all if class is empty.
func (d *Driver) Volumes(class string) []Volume {
	d.mu.Lock()
	defer d.mu.Unlock()
	var list []Volume
	for _, v := range d.volumes {
		if class == "" || v.Class == class {
			list = append(list, v.Volume)
		}
	}
	slices.SortFunc(list, func(a, b Volume) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Volume returns the volume behind the PV of that name, if the driver holds it.
func (d *Driver) Volume(name string) (Volume, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if v, ok := d.volumes[name]; ok {
		return v.Volume, true
	}
	return Volume{}, false
}

type identity struct {
	csi.UnimplementedIdentityServer
	name string
}

func (i identity) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: i.name, VendorVersion: "1"}, nil
}

func (identity) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

func (identity) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	response := &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{{Type: &csi.PluginCapability_VolumeExpansion_{
		VolumeExpansion: &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE},
	}}}}
	for _, service := range []csi.PluginCapability_Service_Type{
		csi.PluginCapability_Service_CONTROLLER_SERVICE,
		csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS,
	} {
		response.Capabilities = append(response.Capabilities, &csi.PluginCapability{
			Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: service}},
		})
	}
	return response, nil
}
