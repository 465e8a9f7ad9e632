package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/test/cluster"
)

// manifest returns a source with one HTTP item, and a claim that names it.
func manifest(name, item string) string {
	return fmt.Sprintf(`
apiVersion: volprime.io/v1alpha1
kind: VolumeSource
metadata: {name: %[1]s}
spec:
  items:
  - http:
      %[2]s
`, name, item) + claimManifest(name, name)
}

func claimManifest(name, source string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec:
  dataSourceRef: {apiGroup: volprime.io, kind: VolumeSource, name: %[2]s}
  storageClassName: %[3]s
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
`, name, source, class)
}

func (d *demo) fill(ctx context.Context) error {
	d.heading("3. Fill a claim over HTTP, and read it from a pod")
	item := fmt.Sprintf("url: http://%s/hello.txt\n      sha256: %x", webAddress, sha256.Sum256([]byte(greeting)))
	if err := d.kubectl(ctx, manifest("hello", item), "apply -f -"); err != nil {
		return err
	}
	if err := d.kubectl(ctx, "", "wait pvc/hello --for=jsonpath={.status.phase}=Bound --timeout=3m"); err != nil {
		return err
	}
	return d.read(ctx, "reader", "cat /hello/hello.txt", greeting, "hello")
}

// read runs a script in a pod that has each claim at /<its name>, and shows its output if that is right.
func (d *demo) read(ctx context.Context, pod, script, want string, names ...string) error {
	var claims []*corev1.PersistentVolumeClaim
	for _, name := range names {
		claims = append(claims, cluster.Claim(name, class))
	}
	d.say("\nThe pod `%s` mounts %s and runs `%s`, as user 1000.", pod, strings.Join(names, ", "), script)
	reader := cluster.Pod(pod, script, claims...)
	if _, err := d.Client.CoreV1().Pods(namespace).Create(ctx, reader, metav1.CreateOptions{}); err != nil {
		return err
	}
	read, err := d.PodOutput(ctx, namespace, reader.Name)
	if err != nil {
		return err
	}
	if read != want {
		return fmt.Errorf("the pod read %q", read)
	}
	return d.kubectl(ctx, "", "logs "+pod)
}
