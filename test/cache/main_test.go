package cache

import (
	"context"
	"flag"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
	"github.com/volprime/volprime/test/daemon"
	"github.com/volprime/volprime/test/tools"
)

// Beside the cluster's own driver, of which the controller knows nothing and which has no VolumeSnapshotClass, there are two from its table.
const (
	knownDriver = "hostpath.csi.k8s.io"
	gceDriver   = "pd.csi.storage.gke.io"
)

func TestMain(m *testing.M) {
	// The tests mostly wait.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	cluster.Main(m)
}

var (
	drivers    []*csidriver.Driver
	controller process
)

const snapshotClass = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: known}, driver: ` + knownDriver + `, deletionPolicy: Delete}`

var shared = cluster.Shared(cluster.Options{Snapshots: true, Setup: func(ctx context.Context, c *cluster.Cluster) error {
	drivers = []*csidriver.Driver{c.Driver}
	for _, name := range []string{knownDriver, gceDriver} {
		driver, err := c.AddDriver(ctx, name)
		if err != nil {
			return err
		}
		drivers = append(drivers, driver)
	}
	if _, err := c.Kubectl(ctx, "", "apply", "--kustomize=deploy"); err != nil {
		return err
	}
	if err := c.AwaitCRDs(ctx); err != nil {
		return err
	}
	if _, err := c.Kubectl(ctx, snapshotClass, "create", "--filename=-"); err != nil {
		return err
	}
	c.Kubelet.Script("", stage{c}.play)
	config, err := c.ServiceAccount(ctx, "volprime-system", "volprime")
	if err != nil {
		return err
	}
	if controller.kubeconfig, err = c.WriteKubeconfig(config); err != nil {
		return err
	}
	if controller.binary, err = tools.Binary(ctx, "./cmd/volprime"); err != nil {
		return err
	}
	controller.logs = c.LogDir
	return controller.start(ctx)
}})

// process is the controller.
type process struct {
	binary, kubeconfig, logs, endpoint string
	starts                             atomic.Int64
	kill                               func()
}

func (p *process) start(ctx context.Context) error {
	ports, err := daemon.Ports(1)
	if err != nil {
		return err
	}
	p.endpoint = "127.0.0.1:" + ports[0]
	cmd := exec.CommandContext(context.WithoutCancel(ctx), p.binary, "controller", "--worker-image=test.invalid/volprime:1", "--kubeconfig="+p.kubeconfig,
		"--http-endpoint="+p.endpoint, "--retry-interval-start=200ms", "--copy-labels=team", "-v=4")
	p.kill, err = daemon.Start(ctx, cmd, filepath.Join(p.logs, "volprime-"+strconv.FormatInt(p.starts.Add(1), 10)+".log"), daemon.Listening(p.endpoint))
	return err
}
