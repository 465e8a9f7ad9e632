package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/tools"
)

const (
	class          = "bench"
	workerImage    = "test.invalid/volprime:1"
	controllerUser = "system:serviceaccount:volprime-system:volprime"
	// Pods succeed at once in the first namespace, and run until they are deleted in the second.
	quick, held = "quick", "held"

	source = `{"apiVersion": "volprime.io/v1alpha1", "kind": "VolumeSource", "metadata": {"name": "data"},
		"spec": {"items": [{"path": "a", "inline": "a"}]}}`
)

// bench is a cluster, with the controller running on it under its shipped RBAC.
type bench struct {
	*cluster.Cluster
	n sizes
	// bare is the client of the floor, and of whoever creates claims.
	bare       kubernetes.Interface
	view       *view
	binary     string
	kubeconfig string
	controller *controller
	// slots gives the floor as many requests in flight as the controller has workers.
	slots chan struct{}
	names atomic.Int64
}

func start(ctx context.Context, n sizes, options cluster.Options) (*bench, error) {
	b := &bench{n: n, slots: make(chan struct{}, populator.DefaultWorkers)}
	var err error
	if b.binary, err = tools.Binary(ctx, "./cmd/volprime"); err != nil {
		return nil, err
	}
	if b.Cluster, err = cluster.Start(ctx, options); err != nil {
		return nil, err
	}
	if err := b.install(ctx); err != nil {
		b.stop()
		return nil, fmt.Errorf("setting up: %w", err)
	}
	return b, nil
}

func (b *bench) install(ctx context.Context) error {
	if _, err := b.Kubectl(ctx, "", "apply", "-k", "deploy"); err != nil {
		return err
	}
	if err := b.AwaitCRDs(ctx); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"scale", "--namespace=volprime-system", "deployment/volprime", "--replicas=0"},
		{"create", "serviceaccount", "bare"},
		{"create", "clusterrolebinding", "bare", "--clusterrole=cluster-admin", "--serviceaccount=default:bare"},
		{"create", "namespace", quick}, {"create", "namespace", held},
		{"wait", "--for=create", "-n", quick, "serviceaccount/default"},
		{"wait", "--for=create", "-n", held, "serviceaccount/default"},
		{"apply", "-n", quick, "-f", "-"}, {"apply", "-n", held, "-f", "-"},
	} {
		if _, err := b.Kubectl(ctx, source, args...); err != nil {
			return err
		}
	}
	if b.Kubelet != nil {
		b.Kubelet.Script(quick, (*standin.Pod).Succeed)
	}
	if _, err := b.Client.StorageV1().StorageClasses().Create(ctx, cluster.Class{}.Object(class), metav1.CreateOptions{}); err != nil {
		return err
	}
	config, err := b.ServiceAccount(ctx, "default", "bare")
	if err != nil {
		return err
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	if b.bare, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if b.view, err = watch(ctx, b.bare); err != nil {
		return err
	}
	if config, err = b.ServiceAccount(ctx, "volprime-system", "volprime"); err != nil {
		return err
	}
	if b.kubeconfig, err = b.WriteKubeconfig(config); err != nil {
		return err
	}
	b.controller, err = b.startController(ctx)
	return err
}

func (b *bench) stop() {
	if b.controller != nil {
		b.controller.kill()
	}
	_ = b.Stop()
}

// newClaim returns a claim that names a source of the given kind.
func (b *bench) newClaim(namespace, kind string) *corev1.PersistentVolumeClaim {
	group := "volprime.io"
	claim := cluster.Claim(fmt.Sprintf("claim-%d", b.names.Add(1)), class)
	claim.Namespace = namespace
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: &group, Kind: kind, Name: "data"}
	return claim
}

// request makes one request of the bare client.
func (b *bench) request(call func() error) error {
	b.slots <- struct{}{}
	defer func() { <-b.slots }()
	return call()
}

func (b *bench) createClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	err := b.request(func() (err error) {
		claim, err = b.bare.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{})
		return err
	})
	return claim, err
}

// together runs n calls at once.
func together(ctx context.Context, n int, call func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error { return call(ctx, i) })
	}
	return group.Wait()
}
