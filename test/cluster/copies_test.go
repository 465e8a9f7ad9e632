package cluster_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

// original makes a claim of that name on node-1, with one file.
func (s scene) original(class string) csidriver.Volume {
	s.T.Helper()
	s.CreateClaim(cluster.Claim("original", class), on("node-1"))
	volume := s.boundVolume("original")
	s.Check(os.WriteFile(filepath.Join(volume.Path, "file"), []byte("data"), 0o600))
	return volume
}

func on(node string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": node}
	}
}

func fileOf(volume csidriver.Volume) string {
	content, _ := os.ReadFile(filepath.Join(volume.Path, "file"))
	return string(content)
}

func TestClassesCloneAsRealDriversDo(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		clones           csidriver.Clones
		hook             csidriver.Hook
		refusal, outcome string
	}{
		"anywhere":    {outcome: "zone-2 data"},
		"ignored":     {clones: csidriver.ClonesIgnored, outcome: "zone-2 "},
		"at source":   {clones: csidriver.ClonesAtSource, outcome: "zone-1 data"},
		"unsupported": {clones: csidriver.ClonesUnsupported, refusal: "does not support clone operations"},
		"nearby":      {clones: csidriver.ClonesNearby, refusal: "ResourceExhausted desc = a clone must be in zone-1"},
		"exact size":  {clones: csidriver.ClonesExactSize, refusal: "must be its source's"},
		"rate limit":  {hook: csidriver.Copies(csidriver.RateLimit(0, time.Hour)), refusal: "ResourceExhausted desc = operation rate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, standIn)
			class := s.StorageClass(t, cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.Zonal, Clones: test.clones})
			if test.hook != nil {
				s.Driver.Intercept(class, csidriver.BeforeCreate, test.hook)
			}
			s.original(class)
			clone := cluster.Claim("clone", class)
			clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "original"}
			clone.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("32Mi")
			s.CreateClaim(clone, on("node-2"))
			if test.refusal != "" {
				s.AwaitEvent("clone", test.refusal)
				return
			}
			volume := s.boundVolume("clone")
			check(t, equal(test.outcome, volume.Zone+" "+fileOf(volume)))
		})
	}
}

func TestSnapshotIsRestoredReadOnly(t *testing.T) {
	t.Parallel()
	s := newScene(t, standIn)
	class := s.StorageClass(t, cluster.Class{})
	original := s.original(class)
	s.Apply(t, s.Namespace, `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: then},
spec: {source: {persistentVolumeClaimName: original}, volumeSnapshotClassName: `+s.VolumeSnapshotClass(t, cluster.SnapshotClass{})+`}}`)
	s.Until("a snapshot", func() bool { return len(s.Driver.Snapshots(class)) == 1 })
	check(t, os.WriteFile(filepath.Join(original.Path, "file"), []byte("later"), 0o600))

	claim := cluster.Claim("restored", class)
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ptr.To("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: "then"}
	s.CreateClaim(claim)
	restored := s.boundVolume("restored")
	check(t, equal([]string{s.Driver.Snapshots(class)[0].Name, "data"}, []string{restored.RestoredFrom, fileOf(restored)}))
	pv, err := s.Client.CoreV1().PersistentVolumes().Get(t.Context(), restored.Name, metav1.GetOptions{})
	check(t, err)
	check(t, equal(true, pv.Spec.CSI.ReadOnly))

	s.MustKubectl(t, "delete", "--namespace="+s.Namespace, "volumesnapshot/then", "--wait=false")
	s.Until("no snapshot", func() bool { return len(s.Driver.Snapshots(class)) == 0 })
}

func TestClaimIsExpanded(t *testing.T) {
	t.Parallel()
	s := newScene(t, standIn)
	s.original(s.StorageClass(t, cluster.Class{Expandable: true, Ext4: cluster.CanRunKubelet()}))
	s.MustKubectl(t, "patch", "--namespace="+s.Namespace, "pvc/original", `--patch={"spec":{"resources":{"requests":{"storage":"32Mi"}}}}`)
	s.Eventually(t, "the claim to grow", func(context.Context) error {
		return equal("32Mi", s.Current(s.Named("original")).Status.Capacity.Storage().String())
	})
	volume := s.boundVolume("original")
	check(t, equal(int64(32<<20), volume.Size))
	check(t, equal("data", fileOf(volume)))
}

func TestRunningPodHasAnAddressAndCanBeEnded(t *testing.T) {
	t.Parallel()
	s := newScene(t, standIn)
	s.CreatePod(cluster.Pod("worker", ""))
	s.AwaitPod("worker", func(pod *corev1.Pod) error { return equal(true, pod.Status.PodIP != "") })
	s.EndPod("worker", 65, "bad")
	s.AwaitPhase("worker", corev1.PodFailed)
}
