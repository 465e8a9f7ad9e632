package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

// sidecarHost stands for a driver's Deployment. The driver itself runs in the test's process.
const sidecarHost = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: csi-account}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: csi}}
  template:
    metadata: {labels: {app: csi}}
    spec:
      serviceAccountName: csi-account
      terminationGracePeriodSeconds: 1
      containers: [{name: driver, image: %q, command: [sleep, inf]}]
      volumes: [{name: socket-dir, hostPath: {path: %q}}]
`

// startSidecar runs deploy/sidecar beside a driver, and returns its namespace.
func (s scene) startSidecar(driver *csidriver.Driver) string {
	s.T.Helper()
	namespace, name := s.NewNamespace(), strings.ReplaceAll(driver.Name(), ".", "-")
	s.MustKubectl(s.T, "apply", "-k", overlay(s.T, map[string]string{
		"kustomization.yaml": "namespace: " + namespace + "\nresources: [driver.yaml]\ncomponents: [$DEPLOY/sidecar]",
		"driver.yaml":        fmt.Sprintf(sidecarHost, name, cluster.BusyboxImage, filepath.Dir(driver.Socket())),
	}))
	s.T.Cleanup(func() {
		_, err := s.Kubectl(context.Background(), "", "delete", "deployment", name, "--cascade=foreground", "--namespace="+namespace)
		s.Check(err)
	})
	return namespace
}

// createEntry makes a ClusterVolumeSource that is named for the namespace and serves it alone, until the test ends.
func (s scene) createEntry() {
	s.T.Helper()
	s.apply(fmt.Sprintf(`{apiVersion: volprime.io/v1alpha1, kind: ClusterVolumeSource, metadata: {name: %[1]s},
spec: {items: [{path: a, inline: b}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}`, s.Namespace))
	s.T.Cleanup(func() {
		_, err := s.Kubectl(context.Background(), "", "delete", v1alpha1.ClusterResource, s.Namespace)
		s.Check(err)
	})
}

// fromCatalog is an edit for createClaim.
func fromCatalog(claim *corev1.PersistentVolumeClaim) {
	claim.Spec.DataSourceRef.Kind = v1alpha1.ClusterKind
}

func TestSidecarsServeOnlyTheirOwnDriversClaims(t *testing.T) {
	s := newScene(t)
	s.rollOut("- {op: replace, path: /spec/replicas, value: 0}")
	other, err := s.AddDriver(t.Context(), "other.volprime.io")
	check(t, err)
	drivers := []*csidriver.Driver{s.Driver, other}
	file := s.serveSlowly("file", randomBytes(1<<20))
	s.applySource("slow", "items: [{http: {url: %q}}]", file.url)

	// served maps each claim to the account that alone may act on it.
	served := map[*corev1.PersistentVolumeClaim]string{}
	var kept, aborted []*corev1.PersistentVolumeClaim
	var classes []string
	for i, driver := range drivers {
		namespace, class := s.startSidecar(driver), s.StorageClass(t, cluster.Class{Driver: driver.Name()})
		classes = append(classes, class)
		kept = append(kept, s.createClaim(fmt.Sprint("kept-", i), class, "slow"))
		aborted = append(aborted, s.createClaim(fmt.Sprint("aborted-", i), class, "slow"))
		account := "system:serviceaccount:" + namespace + ":csi-account"
		served[kept[i]], served[aborted[i]] = account, account
		s.Eventually(t, "a lease that is named for the driver", func(ctx context.Context) error {
			_, err := s.Client.CoordinationV1().Leases(namespace).Get(ctx, "volprime-io-"+strings.ReplaceAll(driver.Name(), ".", "-"), metav1.GetOptions{})
			return err
		})
	}
	s.createEntry()
	tenants := s.createClaim("tenants", classes[1], s.Namespace, fromCatalog)
	served[tenants] = served[kept[1]]
	s.awaitFilled(tenants)
	for _, claim := range slices.Concat(kept, aborted) {
		s.Eventually(t, claim.Name+" to have a worker", func(ctx context.Context) error {
			_, err := s.Client.CoreV1().Pods(s.Namespace).Get(ctx, "populate-"+string(claim.UID), metav1.GetOptions{})
			return err
		})
	}

	// Neither the loss of the classes nor the arrival of the base install may move a claim to another owner.
	s.kubectl(append([]string{"delete", "storageclass"}, classes...)...)
	check(t, install(t.Context(), s.Cluster, "deploy"))
	s.applySource("quick", "items: [{path: a, inline: b}]")
	contested := s.createClaim("contested", s.StorageClass(t, cluster.Class{}), "quick")
	for _, claim := range aborted {
		s.DeleteClaim(claim)
	}
	for _, claim := range aborted {
		s.awaitGone(claim)
	}
	file.finish()
	for i, claim := range kept {
		s.awaitFilled(claim)
		var volumes []string
		for _, volume := range drivers[i].Volumes(classes[i]) {
			if volume.Name != s.Current(tenants).Spec.VolumeName {
				volumes = append(volumes, volume.Name)
			}
		}
		if !slices.Equal(volumes, []string{s.Current(claim).Spec.VolumeName}) {
			t.Errorf("%s holds %v besides the tenant's volume, want only that of %s", drivers[i].Name(), volumes, claim.Name)
		}
	}
	s.awaitFilled(contested)

	requests, err := s.Audit().Read()
	check(t, err)
	// writers returns the accounts that wrote to a claim or its temporaries, or with tried also those that failed to.
	writers := func(claim *corev1.PersistentVolumeClaim, tried bool) (accounts []string) {
		for _, r := range requests {
			if r.Writes() && (tried || r.Code < 300) && r.Namespace == s.Namespace && strings.HasPrefix(r.User, "system:serviceaccount:") &&
				(r.Name == claim.Name || strings.Contains(r.Name, string(claim.UID))) && !slices.Contains(accounts, r.User) {
				accounts = append(accounts, r.User)
			}
		}
		return accounts
	}
	for claim, account := range served {
		if got := writers(claim, true); !slices.Equal(got, []string{account}) {
			t.Errorf("%v wrote to %s, want only %s", got, claim.Name, account)
		}
	}
	if got := writers(contested, false); len(got) != 1 {
		t.Errorf("%v wrote to a claim that the base install and a sidecar both serve, want one of them", got)
	}
}
