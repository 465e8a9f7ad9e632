package cluster

import (
	"context"
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/csidriver"
)

// AddDriver starts one more test driver, with its own provisioner, and registers it on every node.
func (c *Cluster) AddDriver(ctx context.Context, name string, lacks ...csidriver.Capability) (*csidriver.Driver, error) {
	c.adding.Lock()
	defer c.adding.Unlock()
	_, err := c.Client.StorageV1().CSIDrivers().Create(ctx, &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       storagev1.CSIDriverSpec{AttachRequired: ptr.To(false), FSGroupPolicy: ptr.To(storagev1.FileFSGroupPolicy)},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("adding driver %s: %w", name, err)
	}
	driver, err := csidriver.Start(name, c.path(c.unique("driver")), lacks...)
	if err != nil {
		return nil, err
	}
	driver.ReadClaimsFrom(c.Client.CoreV1())
	c.mu.Lock()
	c.drivers = append(c.drivers, driver)
	c.mu.Unlock()
	if err := c.startProvisioner(ctx, driver); err != nil {
		return nil, err
	}
	if c.snapshots {
		if err := c.startSnapshotter(ctx, driver); err != nil {
			return nil, err
		}
	}
	if c.Kubelet != nil {
		return driver, c.Kubelet.AddDriver(ctx, name)
	}
	if err := driver.Announce(c.path("kubelet"), realNode, realZone); err != nil {
		return nil, err
	}
	return driver, c.Await(ctx, "the kubelet to register driver "+name, func(ctx context.Context) error {
		node, err := c.Client.StorageV1().CSINodes().Get(ctx, realNode, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == name }) {
			return fmt.Errorf("it has %v", node.Spec.Drivers)
		}
		return err
	})
}

func (c *Cluster) startProvisioner(ctx context.Context, driver *csidriver.Driver) error {
	if c.options.InstantProvisioner {
		client, err := kubernetes.NewForConfig(c.componentConfig(Component("csi-provisioner-" + driver.Name())))
		if err != nil {
			return err
		}
		return standin.StartProvisioner(c.ctx, client, driver)
	}
	return c.launchBeside(ctx, driver, "csi-provisioner", "--extra-create-metadata", "--strict-topology", "--controller-publish-readonly")
}

// startResizer starts external-resizer for the driver of that name, unless it runs.
func (c *Cluster) startResizer(ctx context.Context, name string) error {
	c.adding.Lock()
	defer c.adding.Unlock()
	c.mu.Lock()
	drivers, running := slices.Clone(c.drivers), c.components[Component("csi-resizer-"+name)] != nil
	c.mu.Unlock()
	for _, driver := range drivers {
		if driver.Name() == name && !running {
			return c.launchBeside(ctx, driver, "csi-resizer")
		}
	}
	return nil
}

// launchBeside starts one of a driver's sidecars, as the component <tool>-<driver>.
func (c *Cluster) launchBeside(ctx context.Context, driver *csidriver.Driver, tool string, args ...string) error {
	// A call that a hook holds stays in flight.
	return c.launchSidecar(ctx, Component(tool+"-"+driver.Name()), tool, append(args, "--csi-address="+driver.Socket(), "--timeout=10m")...)
}

// launchSidecar starts a program of the kubernetes-csi project.
func (c *Cluster) launchSidecar(ctx context.Context, name Component, tool string, args ...string) error {
	kubeconfig, err := c.WriteKubeconfig(c.componentConfig(name))
	if err != nil {
		return err
	}
	common := []string{"--kubeconfig=" + kubeconfig, "-v=2", "--retry-interval-start=200ms", "--retry-interval-max=2s"}
	return c.launch(ctx, name, tool, slices.Concat(common, unthrottled, args))
}
