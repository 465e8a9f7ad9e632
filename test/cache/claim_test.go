package cache

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
)

func TestAnotherClaimIsCopiedOnceNoPodMayWriteToIt(t *testing.T) {
	s := newScene(t)
	class := s.class(cluster.Class{}, "")
	s.ApplySource("data", "items: [{persistentVolumeClaim: {name: original}}]")
	claim := s.claim("copy", class)
	s.AwaitReason(claim, populator.ReasonWaitingForClaim, "claim original", "does not exist")

	original := s.CreateClaim(cluster.Claim("original", class))
	writer := s.consume(original, "")
	s.claims = append(s.claims, original)
	write(volumeOf(s.AwaitBound(original).Spec.VolumeName), "rows")
	s.AwaitReason(claim, populator.ReasonWaitingForClaim, "pod "+writer.Name, "allowInUse")
	s.Check(s.noTemporaries(t.Context(), 0))

	s.AwaitPhase(writer.Name, corev1.PodRunning)
	s.ApplySource("live", "items: [{persistentVolumeClaim: {name: original, allowInUse: true}}]")
	live := s.CreateClaim(cluster.ClaimFrom("live", class, "live"))
	s.claims = append(s.claims, live)
	s.has(live, "rows")
	nodes := map[string]bool{}
	for _, run := range s.Kubelet.Runs(s.Namespace) {
		if slices.Contains(run.Volumes, s.Current(original).Spec.VolumeName) {
			nodes[run.Pod.Spec.NodeName] = true
		}
	}
	if len(nodes) != 1 {
		t.Errorf("the ReadWriteOnce original was mounted on %v", nodes)
	}

	s.Check(s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), writer.Name, metav1.DeleteOptions{}))
	s.has(claim, "rows")
	s.tidy(0, 0)
}

func TestAnAbortTakesTheSenderToo(t *testing.T) {
	s := newScene(t)
	s.source("cache: {}")
	defer s.holdCopies()()
	claim := s.claim("data", s.class(cluster.Class{}, "Copy"))
	first := s.awaitPods("send", 1)[0]
	s.Kubelet.Started(s.Namespace, first.Name).Evict(137)
	s.AwaitReason(claim, populator.ReasonFilling, "attempt 2", "evicted")
	s.awaitPods("send", 1)
	s.DeleteClaim(claim)
	s.AwaitClaimGone(claim)
	s.Check(s.noTemporaries(t.Context(), 1))
	s.tidy(1, 0)
}

func TestOnlyALaterUploadClearsAVolumeThatIsSurelyItsOwn(t *testing.T) {
	t.Parallel()
	for name, class := range map[string]cluster.Class{"its own": {}, "it may be shared": {Retain: true, Unvouched: true}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.ApplySource("data", "items: [{upload: {}}]")
			claim := s.claim("disk", s.class(class, ""))
			first := s.awaitPods("fill", 1)[0]
			s.Check(s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), first.Name, metav1.DeleteOptions{}))
			s.AwaitReason(claim, populator.ReasonWaitingForUpload, "was deleted")
			second := s.awaitPods("fill", 1)[0]
			if a, b := first.Spec.Containers[0].Args, second.Spec.Containers[0].Args; slices.Contains(a, "--clear") || slices.Contains(b, "--clear") == class.Unvouched {
				t.Errorf("the workers have the arguments %q, and then %q", a, b)
			}
		})
	}
}

func TestAnUploadNeedsNoConsumer(t *testing.T) {
	s := newScene(t)
	s.ApplySource("data", "items: [{upload: {}}]")
	claim := s.claim("disk", s.class(cluster.Class{WaitForFirstConsumer: true}, ""))
	s.AwaitReason(claim, populator.ReasonWaitingForUpload, "kubectl volprime upload -n "+s.Namespace+" disk")
	if args := s.awaitPods("fill", 1)[0].Spec.Containers[0].Args; !slices.Contains(args, "127.0.0.1:7380") {
		t.Errorf("the worker's arguments are %q, want it to listen on loopback alone", args)
	}
	s.DeleteClaim(claim)
	s.AwaitClaimGone(claim)
	s.tidy(0, 0)
}
