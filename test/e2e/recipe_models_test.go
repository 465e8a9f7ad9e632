package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

const modelConfig = `{"layers": 2}`

func weightsAt(commit string) []byte { return append(randomBytes(1<<20), commit...) }

// A hub serves the private model org/model, whose weights differ with the commit.
type hub struct {
	// main holds the commit of that branch.
	main atomic.Value
	sent atomic.Int64
}

func (h *hub) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/org/model/revision/main", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"sha": %q}`, h.main.Load()) })
	mux.HandleFunc("/api/models/org/model/tree/{commit}", func(w http.ResponseWriter, r *http.Request) {
		weights := weightsAt(r.PathValue("commit"))
		fmt.Fprintf(w, `[{"type": "file", "path": "config.json", "size": %d}, {"type": "file", "path": "pytorch_model.bin", "size": 1},
			{"type": "file", "path": "model.safetensors", "size": %[2]d, "lfs": {"oid": %[3]q, "size": %[2]d}}]`, len(modelConfig), len(weights), sha256Of(weights))
	})
	mux.HandleFunc("/org/model/resolve/{commit}/config.json", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, modelConfig) })
	mux.HandleFunc("/org/model/resolve/{commit}/model.safetensors", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/cdn/"+r.PathValue("commit"), http.StatusFound)
	})
	mux.HandleFunc("/cdn/{commit}", func(w http.ResponseWriter, r *http.Request) {
		serveCounted(w, r, weightsAt(r.PathValue("commit")), &h.sent)
	})
	return withToken("hf_test", mux)
}

// awaitReplicas waits until there are three servers, which have all read the model at a commit.
func (s scene) awaitReplicas(commit string) {
	s.T.Helper()
	s.Check(awaitRollout(s.T.Context(), s.Cluster, s.Namespace, "server"))
	want := strings.Repeat(sha256Of([]byte(modelConfig))+"  config.json\n"+sha256Of(weightsAt(commit))+"  model.safetensors\n", 3)
	s.Eventually(s.T, "three replicas to read the model", func(ctx context.Context) error {
		got, err := s.Kubectl(ctx, "", "logs", "--namespace="+s.Namespace, "--selector=app=server")
		if got != want {
			return errors.Join(err, fmt.Errorf("they printed %q, want %q", got, want))
		}
		return nil
	})
}

func TestRecipeModelIsFetchedOnceAndRolledOut(t *testing.T) {
	t.Parallel()
	const first, second = "1a2b3c4d5e6f708192a3b4c5d6e7f8091a2b3c4d", "9f8e7d6c5b4a392817060f1e2d3c4b5a69788796"
	s, model := newScene(t).asTenant(), &hub{}
	model.main.Store(first)
	class := s.StorageClass(t, cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.Zonal})
	ours := []string{"storageClassName: models", "storageClassName: " + class}
	s.kubectl("create", "secret", "generic", "hub-token", "--from-literal=HF_TOKEN=hf_test")
	s.apply(s.recipe("models/model.yaml", append(ours, "https://huggingface.co", s.serveHandler(model.handler()))...))
	s.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "vsrc/model")

	// What the Hub has by now makes no difference until the refresh.
	model.main.Store(second)
	s.apply(s.recipe("models/server.yaml", append(ours, "busybox:1.37", cluster.BusyboxImage)...))
	s.awaitReplicas(first)
	s.awaitPlugin("has changed from revision", "refresh", "model")
	s.kubectl("rollout", "restart", "deployment/server")
	s.awaitReplicas(second)

	s.expectSent(&model.sent, len(weightsAt(first))+len(weightsAt(second)))
	s.Until("a volume for each replica and each revision", func() bool { return len(s.Driver.Volumes(class)) == 3+2 })
	s.kubectl("delete", "deployment/server", "vsrc/model", "--wait=false")
	s.Until("no volume", func() bool { return len(s.Driver.Volumes(class)) == 0 })
}

func TestRecipeReadOnlyManyIsPrefetchedAndItsTemporariesAreUntracked(t *testing.T) {
	t.Parallel()
	s, content := newScene(t), randomBytes(1<<10)
	file := s.serveSlowly("model", content)
	s.applySource("seed", "items: [{http: {url: %q}}]", file.url)
	claim := s.createClaim("data", s.StorageClass(t, cluster.Class{WaitForFirstConsumer: true}), "seed", func(claim *corev1.PersistentVolumeClaim) {
		// These are how Argo CD and Flux mark what they track.
		claim.Labels = map[string]string{"app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "app"}
		claim.Annotations = map[string]string{"volprime.io/fill-immediately": "true", "argocd.argoproj.io/sync-wave": "-1"}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
	})
	s.AwaitReason(claim, populator.ReasonFilling)
	prime := s.Current(s.Named("volprime-prime-" + string(claim.UID)))
	for _, temporary := range []metav1.ObjectMeta{prime.ObjectMeta, s.awaitRunningPod("volprime.io/claim-uid").ObjectMeta} {
		marks := fmt.Sprint(temporary.Labels, temporary.Annotations)
		tracked := slices.ContainsFunc([]string{"app.kubernetes.io/instance", "fluxcd.io", "argoproj.io"}, func(key string) bool { return strings.Contains(marks, key) })
		if tracked || !metav1.IsControlledBy(&temporary, claim) {
			t.Errorf("%s has %s and the owners %v, want no GitOps mark and the claim as owner", temporary.Name, marks, temporary.OwnerReferences)
		}
	}
	file.finish()
	if modes := s.awaitPopulated("data").Status.AccessModes; !slices.Equal(modes, claim.Spec.AccessModes) {
		t.Errorf("the volume is %v, want only ReadOnlyMany", modes)
	}
	s.expectOutput(sha256Of(content)+"  -\n", "sha256sum </data/model", claim)
}

func TestRecipeReadWriteManyWaitsForItsZoneAndIsShared(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const spec = "items: [{path: f, inline: filled}]\npod: {nodeSelector: {topology.kubernetes.io/zone: %s}, securityContext: {runAsUser: 1000}}"
	s.applySource("seed", spec, "nowhere")
	class := s.StorageClass(t, cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.Zonal})
	claim := s.createClaim("data", class, "seed", func(claim *corev1.PersistentVolumeClaim) {
		claim.Annotations = map[string]string{"volprime.io/fill-immediately": "true"}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	})
	s.AwaitReason(claim, populator.ReasonWorkerBlocked, "placeholder", "selector")
	s.applySource("seed", spec, "zone-1")
	s.awaitFilled(claim)

	reader := s.startConsumer("until grep shared /data/f; do sleep 0.2; done", claim)
	s.expectOutput("", "echo ' and shared' >>/data/f", claim)
	if got, want := reader(), "filled and shared\n"; got != want {
		t.Errorf("the other pod read %q, want %q", got, want)
	}
}
