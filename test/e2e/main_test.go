package e2e

import (
	"context"
	"flag"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/test/cluster"
)

const systemNamespace = "volprime-system"

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once. -parallel still overrules this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	cluster.Main(m)
}

// noAlphaGate is as on a managed cluster.
var noAlphaGate = []string{"--feature-gates=CrossNamespaceVolumeDataSource=false"}

// installed is the cluster that all tests share. A test that changes the installation must not be parallel, and must
// put it back.
var installed = cluster.Shared(cluster.Options{RealKubelet: true, APIServerFlags: noAlphaGate, Setup: func(ctx context.Context, c *cluster.Cluster) error {
	if err := c.LoadVolprime(ctx); err != nil {
		return err
	}
	return install(ctx, c, "deploy")
}})

// install applies a kustomization of the controller, and waits until only its pods are left.
func install(ctx context.Context, c *cluster.Cluster, dir string) error {
	if _, err := c.Kubectl(ctx, "", "apply", "-k", dir); err != nil {
		return err
	}
	return awaitRollout(ctx, c, systemNamespace, "volprime")
}

func awaitRollout(ctx context.Context, c *cluster.Cluster, namespace, name string) error {
	return c.Await(ctx, "Deployment "+name+" to roll out", func(ctx context.Context) error {
		deployment, err := c.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
		if err != nil {
			return err
		}
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration != deployment.Generation || status.UpdatedReplicas != want || status.ReadyReplicas != want || len(pods.Items) != int(want) {
			var containers []corev1.ContainerStatus
			for _, pod := range pods.Items {
				containers = append(containers, pod.Status.ContainerStatuses...)
			}
			return fmt.Errorf("it has %v, with the containers %v", status.String(), containers)
		}
		return nil
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
