package cluster

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/volprime/volprime/test/csidriver"
	"github.com/volprime/volprime/test/tools"
)

// SnapshotController is external-snapshotter's controller, in a cluster with snapshots.
const SnapshotController Component = "snapshot-controller"

// AddSnapshots installs the snapshot CRDs and starts external-snapshotter, for the drivers that the cluster has and
// those that it gets later. A second call does nothing.
func (c *Cluster) AddSnapshots(ctx context.Context) error {
	c.adding.Lock()
	defer c.adding.Unlock()
	if c.snapshots {
		return nil
	}
	crds, err := tools.Path(ctx, "snapshot-crds")
	if err != nil {
		return err
	}
	args := []string{"apply", "--server-side"}
	for _, resource := range []string{"volumesnapshots", "volumesnapshotcontents", "volumesnapshotclasses"} {
		args = append(args, "--filename="+filepath.Join(crds, "snapshot.storage.k8s.io_"+resource+".yaml"))
	}
	if _, err := c.Kubectl(ctx, "", args...); err != nil {
		return err
	}
	if err := c.AwaitCRDs(ctx); err != nil {
		return err
	}
	if err := c.launchSidecar(ctx, SnapshotController, "snapshot-controller", noGroupSnapshots); err != nil {
		return err
	}
	c.snapshots = true
	c.mu.Lock()
	drivers := slices.Clone(c.drivers)
	c.mu.Unlock()
	for _, driver := range drivers {
		if err := c.startSnapshotter(ctx, driver); err != nil {
			return err
		}
	}
	return nil
}

const noGroupSnapshots = "--feature-gates=CSIVolumeGroupSnapshot=false"

func (c *Cluster) startSnapshotter(ctx context.Context, driver *csidriver.Driver) error {
	if !driver.Has(csidriver.Snapshotting) {
		return nil
	}
	return c.launchBeside(ctx, driver, "csi-snapshotter", noGroupSnapshots)
}

// A SnapshotClass describes a VolumeSnapshotClass. The zero value is of the driver named DriverName, and deletes its snapshots.
type SnapshotClass struct {
	Driver          string
	Retain, Default bool
}

// VolumeSnapshotClass calls AddSnapshots, makes a class, and returns its name.
// The class stays, and serves every StorageClass of its driver, so a test that must have none needs a driver of its own.
func (c *Cluster) VolumeSnapshotClass(t testing.TB, class SnapshotClass) string {
	t.Helper()
	check(t, c.AddSnapshots(t.Context()))
	name, policy := c.nameFor(t), "Delete"
	if class.Retain {
		policy = "Retain"
	}
	c.Apply(t, "", fmt.Sprintf(`apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: %s, annotations: {snapshot.storage.kubernetes.io/is-default-class: "%t"}}
driver: %s
deletionPolicy: %s
`, name, class.Default, cmp.Or(class.Driver, DriverName), policy))
	return name
}
