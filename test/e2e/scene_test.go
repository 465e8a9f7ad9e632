package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/test/cluster"
)

// A scene is one test's namespace, under Pod Security "restricted", in the shared cluster.
type scene struct {
	cluster.Scene
	// kubeconfig is that of the user who runs kubectl and the plugin.
	kubeconfig string
}

func newScene(t *testing.T) scene {
	t.Helper()
	s := scene{installed(t).Scene(t), installed(t).Kubeconfig}
	s.enforce("restricted")
	t.Cleanup(func() {
		if t.Failed() {
			log, err := s.controllerLog(context.Background())
			t.Logf("the controller's log ends:\n%s%v", log[max(0, len(log)-4000):], err)
		}
	})
	return s
}

// enforce sets the namespace's Pod Security level. Pods that run as root need "baseline".
func (s scene) enforce(level string) {
	s.T.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": %q}}}`, level)
	_, err := s.Client.CoreV1().Namespaces().Patch(s.T.Context(), s.Namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	s.Check(err)
}

func (s scene) controllerLog(ctx context.Context) (string, error) {
	return s.Kubectl(ctx, "", "logs", "--namespace="+systemNamespace, "--selector=app.kubernetes.io/name=volprime", "--tail=-1")
}

// kubectl runs kubectl in the namespace, and fails the test if that fails.
func (s scene) kubectl(args ...string) string {
	s.T.Helper()
	return s.MustKubectl(s.T, append([]string{"--namespace=" + s.Namespace, "--kubeconfig=" + s.kubeconfig}, args...)...)
}

// asTenant returns the scene of a user who has the role edit in the namespace, and no other.
func (s scene) asTenant() scene {
	s.T.Helper()
	s.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user="+s.Namespace)
	kubeconfig, err := s.WriteKubeconfig(s.User(s.Namespace))
	s.Check(err)
	s.kubeconfig = kubeconfig
	s.Until("the role to apply", func() bool {
		_, err := s.Kubectl(s.T.Context(), "", "get", "pods", "--namespace="+s.Namespace, "--kubeconfig="+kubeconfig)
		return err == nil
	})
	return s
}

// apply is Apply in the namespace, as the scene's user.
func (s scene) apply(manifest string) {
	s.T.Helper()
	_, err := s.Kubectl(s.T.Context(), manifest, "apply", "--namespace="+s.Namespace, "--kubeconfig="+s.kubeconfig, "--filename=-")
	s.Check(err)
}

// applySource creates or edits a VolumeSource, whose spec is a format for the arguments.
func (s scene) applySource(name, spec string, args ...any) {
	s.T.Helper()
	s.ApplySource(name, fmt.Sprintf(spec, args...))
}

// createClaim makes a 16 MiB claim that names a VolumeSource.
func (s scene) createClaim(name, class, source string, edits ...func(*corev1.PersistentVolumeClaim)) *corev1.PersistentVolumeClaim {
	s.T.Helper()
	return s.CreateClaim(cluster.ClaimFrom(name, class, source), edits...)
}

// asBlock is an edit for createClaim.
func asBlock(claim *corev1.PersistentVolumeClaim) {
	claim.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
}

// temporaries lists the pods, Jobs, PodTemplates and claims that exist for a claim, as "pod/NAME" and so on.
func (s scene) temporaries(claim *corev1.PersistentVolumeClaim) []string {
	s.T.Helper()
	ctx, labelled := s.T.Context(), metav1.ListOptions{LabelSelector: "volprime.io/claim-uid=" + string(claim.UID)}
	pods, podsErr := s.Client.CoreV1().Pods(claim.Namespace).List(ctx, labelled)
	jobs, jobsErr := s.Client.BatchV1().Jobs(claim.Namespace).List(ctx, labelled)
	claims, claimsErr := s.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).List(ctx, labelled)
	templates, templatesErr := s.Client.CoreV1().PodTemplates(claim.Namespace).List(ctx, labelled)
	s.Check(errors.Join(podsErr, jobsErr, claimsErr, templatesErr))
	var names []string
	for _, pod := range pods.Items {
		names = append(names, "pod/"+pod.Name)
	}
	for _, job := range jobs.Items {
		names = append(names, "job/"+job.Name)
	}
	for _, template := range templates.Items {
		names = append(names, "podtemplate/"+template.Name)
	}
	for _, prime := range claims.Items {
		names = append(names, "claim/"+prime.Name)
	}
	return names
}

// awaitFilled waits until the claim is Bound and free of our finalizer. No temporary may be left by then.
func (s scene) awaitFilled(claim *corev1.PersistentVolumeClaim) {
	s.T.Helper()
	s.AwaitFinished(claim)
	if left := s.temporaries(claim); len(left) > 0 {
		s.T.Fatalf("claim %s is finished, but left %v", claim.Name, left)
	}
}

// awaitGone waits until a claim that was deleted midway is gone. No temporary may be left by then, and no volume of
// one in the cluster's first driver.
func (s scene) awaitGone(claim *corev1.PersistentVolumeClaim) {
	s.T.Helper()
	s.AwaitClaimGone(claim)
	left := s.temporaries(claim)
	for _, volume := range s.Driver.Volumes(ptr.Deref(claim.Spec.StorageClassName, "")) {
		if strings.HasSuffix(volume.ClaimName, string(claim.UID)) {
			left = append(left, "volume/"+volume.Name)
		}
	}
	if len(left) > 0 {
		s.T.Fatalf("claim %s is gone, but left %v", claim.Name, left)
	}
}

// startConsumer starts a shell script as user 1000, with each claim at /<its name>. The function that it returns
// waits for the script's output.
func (s scene) startConsumer(script string, claims ...*corev1.PersistentVolumeClaim) (output func() string) {
	s.T.Helper()
	pod := cluster.Pod("consumer-"+rand.String(5), script, claims...)
	s.CreatePod(pod)
	return func() string {
		s.T.Helper()
		text, err := s.PodOutput(s.T.Context(), s.Namespace, pod.Name)
		s.Check(err)
		return text
	}
}

// expectOutput runs a consumer to its end, and compares what it printed.
func (s scene) expectOutput(want, script string, claims ...*corev1.PersistentVolumeClaim) {
	s.T.Helper()
	if got := s.startConsumer(script, claims...)(); got != want {
		s.T.Fatalf("%s printed %q, want %q", script, got, want)
	}
}
