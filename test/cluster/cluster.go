// Package cluster starts a real Kubernetes cluster for tests, with no Docker: etcd, kube-apiserver,
// kube-controller-manager, kube-scheduler, external-provisioner and the test CSI driver, and either stand-in nodes or a
// real kubelet. docs/testing.md shows how to use it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/volprime/volprime/test/cluster/internal/sandbox"
	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/csidriver"
)

// HostIP is where pods on a real kubelet reach the test's own process. Have servers listen there.
const HostIP = sandbox.NodeIP

// DriverName is the name of the driver that every cluster has.
const DriverName = "test.volprime.io"

// ErrNeedsRoot says why a real kubelet cannot run here.
var ErrNeedsRoot = errors.New("a real kubelet needs root, with the right to make network, mount and PID namespaces")

// Options say what kind of cluster to start. The zero value is a control plane with stand-in nodes.
type Options struct {
	// RealKubelet gives the cluster one real node, node-1, in place of the stand-ins node-1 to node-3. A process can
	// start only one such cluster.
	RealKubelet bool
	// StockDeviceOwnership starts containerd with device_ownership_from_security_context off, as it is shipped.
	StockDeviceOwnership bool
	// InstantProvisioner puts standin.StartProvisioner in the place of external-provisioner.
	InstantProvisioner bool
	// Snapshots calls AddSnapshots before Setup.
	Snapshots bool
	// Oldest runs the control plane of the oldest Kubernetes that volprime supports.
	Oldest bool
	// APIServerFlags are added to kube-apiserver's.
	APIServerFlags []string
	// Setup is called once the cluster is up, to install what all its tests need. Its context ends when the cluster stops.
	Setup func(context.Context, *Cluster) error
}

// A Cluster is a running cluster. Its methods are safe for concurrent use.
type Cluster struct {
	// Config, the clients and the file Kubeconfig are those of the user admin, and have no rate limit.
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	Kubeconfig string
	// Driver is the CSI driver named DriverName.
	Driver *csidriver.Driver
	// Kubelet runs the stand-in nodes. It is nil with a real kubelet.
	Kubelet *standin.Kubelet
	// LogDir has a log for each component. It is kept if the tests fail.
	LogDir string

	options Options
	dir     string
	server  string
	ca      *authority
	serial  atomic.Int64
	// ctx ends when the cluster stops, and when a component ends by itself, with that as the cause.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// adding is held while a driver or its sidecars are added.
	adding    sync.Mutex
	snapshots bool

	mu         sync.Mutex
	components map[Component]*process
	drivers    []*csidriver.Driver
}

// Enter must be the first call in the main function of a program that starts clusters. Tests call Main.
//
// It runs the program again and returns in that copy, which for root is PID 1 of private network, mount and PID
// namespaces. However the program ends, all that it started goes with it.
func Enter() { sandbox.Enter() }

// CanRunKubelet says whether Options.RealKubelet can be had. Call it after Enter.
func CanRunKubelet() bool { return sandbox.Private() }

var clusters atomic.Int64

// Start starts a cluster, installing the programs that it lacks. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if sandbox.Dir() == "" {
		return nil, errors.New("starting a cluster: call cluster.Main in TestMain, or cluster.Enter in main")
	}
	if options.RealKubelet {
		if !CanRunKubelet() {
			return nil, ErrNeedsRoot
		}
		if nodeTaken.Swap(true) {
			return nil, errors.New("a process can start only one real kubelet: use cluster.Shared")
		}
	}
	number := strconv.FormatInt(clusters.Add(1), 10)
	if !sandbox.Private() {
		number = fmt.Sprintf("%d-%s", os.Getpid(), number) // A copy of the program may share the folder.
	}
	c := &Cluster{
		options: options, dir: filepath.Join(sandbox.Dir(), number), LogDir: filepath.Join(sandbox.LogDir(), number),
		components: map[Component]*process{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { c.cancel(context.Cause(ctx)) })()
	if err := c.start(c.ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting a cluster: %w", err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if err := errors.Join(os.MkdirAll(c.dir, 0o755), os.MkdirAll(c.LogDir, 0o755)); err != nil {
		return err
	}
	if err := c.startControlPlane(ctx); err != nil {
		return err
	}
	if c.options.RealKubelet {
		err = c.startNode(ctx)
	} else {
		err = c.startStandInNodes(ctx)
	}
	if err != nil {
		return err
	}
	if c.Driver, err = c.AddDriver(ctx, DriverName); err != nil {
		return err
	}
	if err := errors.Join(c.awaitSchedulable(ctx), c.awaitNamespace(ctx, "default")); err != nil {
		return err
	}
	if c.options.Snapshots {
		if err := c.AddSnapshots(ctx); err != nil {
			return err
		}
	}
	if c.options.Setup != nil {
		return c.options.Setup(ctx, c)
	}
	return nil
}

// Stop ends the cluster's components. Its files, and a real kubelet's containers, go when the program ends.
func (c *Cluster) Stop() error {
	c.cancel(errors.New("the cluster was stopped"))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, component := range c.components {
		component.stop()
	}
	var err error
	for _, driver := range c.drivers {
		err = errors.Join(err, driver.Stop())
	}
	return err
}

func (c *Cluster) path(elements ...string) string {
	return filepath.Join(append([]string{c.dir}, elements...)...)
}

// unique returns a name that this cluster has not given before.
func (c *Cluster) unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, c.serial.Add(1)) }

// writeFiles writes files, by their paths in the cluster's folder.
func (c *Cluster) writeFiles(files map[string]string) error {
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(c.path(name)), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(c.path(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
