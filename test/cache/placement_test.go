package cache

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/csidriver"
)

func TestTheCachesPodsGoWhereTheConsumerMayAndHaveItsLabels(t *testing.T) {
	s := newScene(t)
	taint := corev1.Taint{Key: "example.com/gpu", Value: s.Namespace, Effect: corev1.TaintEffectNoSchedule}
	s.Check(s.Kubelet.AddNode(t.Context(), standin.Node{Name: s.Namespace, Zone: s.Namespace, Taints: []corev1.Taint{taint}}))
	class := s.class(cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.NodeLocal}, "Copy")
	s.source("cache: {}")
	claim := s.claim("model", class, func(claim *pvc) { claim.Labels = map[string]string{"team": "search"} })
	pod := cluster.Pod("use-model", "sleep", claim)
	pod.Labels, pod.Spec.NodeSelector = claim.Labels, map[string]string{corev1.LabelHostname: s.Namespace}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: taint.Key, Operator: corev1.TolerationOpExists}}
	s.CreatePod(pod)
	s.has(claim, "one", "by Copy")
	for _, run := range s.Kubelet.Runs(s.Namespace) {
		if run.Pod.Spec.NodeName != s.Namespace || run.Pod.Labels["team"] != "search" {
			t.Errorf("pod %s ran on %s, with the labels %v", run.Pod.Name, run.Pod.Spec.NodeName, run.Pod.Labels)
		}
	}
}

func TestAClaimThatCannotHaveItsGoldenVolumeHoldsUpNoOther(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.quota(s.Namespace, corev1.ResourceRequestsStorage, "1500Mi")
	s.source("cache: {}")
	s.AwaitReason(s.claim("large", class, sized("1Gi")), populator.ReasonCacheFailing, "exceeded quota")
	s.has(s.claim("small", class), "one", "by Clone")
	s.downloaded(1)
}

func TestACloneWithAnotherFileSystemIsNotHandedOver(t *testing.T) {
	s := newScene(t)
	with := func(fsType string) string {
		return s.class(cluster.Class{Driver: knownDriver, Parameters: map[string]string{"csi.storage.k8s.io/fstype": fsType}}, "")
	}
	s.source("cache: {}")
	s.has(s.claim("first", with("ext4")), "one", "by Clone")
	s.has(s.claim("default", s.class(cloning, "")), "one", "by Clone")
	s.has(s.claim("other", with("xfs")), "one", "by Copy", "another fsType")
}
