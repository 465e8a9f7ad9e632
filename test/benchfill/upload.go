package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/tools"
)

const class = "standard"

// startCluster starts a cluster with a real kubelet and the controller, unless that was done before.
func (b *bench) startCluster(ctx context.Context) (err error) {
	if b.cluster != nil {
		return nil
	}
	if b.cluster, err = cluster.Start(ctx, cluster.Options{RealKubelet: true}); err != nil {
		return err
	}
	b.stops = append(b.stops, func() { _ = b.cluster.Stop() })
	if b.kubeconfig, err = b.cluster.WriteKubeconfig(b.cluster.User("bench", "system:masters")); err != nil {
		return err
	}
	_, err = b.cluster.Client.StorageV1().StorageClasses().Create(ctx, cluster.Class{}.Object(class), metav1.CreateOptions{})
	if err := errors.Join(err, b.cluster.LoadVolprime(ctx)); err != nil {
		return err
	}
	if _, err := b.cluster.Kubectl(ctx, "", "apply", "-k", "deploy"); err != nil {
		return err
	}
	_, err = b.cluster.Kubectl(ctx, "", "rollout", "status", "--namespace=volprime-system", "deployment/volprime", "--timeout=3m")
	return err
}

// uploadRow has each command begin with no claim, and end with one that holds the data and that no pod uses.
func (b *bench) uploadRow(ctx context.Context, many bool) (*row, error) {
	r, folder, err := b.folderRow(ctx, "an upload", many)
	if err != nil {
		return nil, err
	}
	plugin, pluginErr := tools.Binary(ctx, "./cmd/kubectl-volprime")
	kubectl, kubectlErr := tools.Path(ctx, "kubectl")
	if err := errors.Join(pluginErr, kubectlErr, b.writeHelperPod(), b.startCluster(ctx)); err != nil {
		return nil, err
	}
	access := fmt.Sprintf(`export KUBECONFIG=%s; kubectl() { %s "$@"; }; `, quote(b.kubeconfig), quote(kubectl))
	r.ours = access + fmt.Sprintf(`exec %s upload "$OUT" %s --class %s`, quote(plugin), folder, class)
	r.peers = []command{{"`kubectl cp` through a pod", access + fmt.Sprintf(`sed "s/NAME/$OUT/g" helper.json | kubectl create -f -
		kubectl wait --for=condition=Ready --timeout=5m "pod/$OUT"
		kubectl cp %s/. "$OUT:/$OUT"
		kubectl exec "$OUT" -- sync -f "/$OUT"
		kubectl delete pod "$OUT" --wait=false`, folder)}}
	r.find = func(ctx context.Context, name string) (string, error) {
		claim, err := b.cluster.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		volume, _ := b.cluster.Driver.Volume(claim.Spec.VolumeName)
		return volume.Path, nil
	}
	r.remove = access + `kubectl delete pvc "$OUT"`
	return r, nil
}

// writeHelperPod writes a claim and a pod that mounts it, both called NAME.
func (b *bench) writeHelperPod() error {
	claim := cluster.Claim("NAME", class)
	claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
	claim.Spec.Resources.Requests[corev1.ResourceStorage] = *resource.NewQuantity(2*b.largeSize(), resource.BinarySI)
	pod := cluster.Pod("NAME", "trap exit TERM; sleep 3600 & wait", claim)
	pod.TypeMeta, pod.Spec.SecurityContext.FSGroup = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ptr.To[int64](1000)
	first, claimErr := json.Marshal(claim)
	second, podErr := json.Marshal(pod)
	return errors.Join(claimErr, podErr, os.WriteFile(filepath.Join(b.dir, "helper.json"), append(first, second...), 0o600))
}
