package cache

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

const everyone = "namespaceSelector: {}"

func TestManyNamespacesCostOneDownload(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		class     cluster.Class
		method    string
		edits     []func(*pvc)
		uncached  bool
		wantWords string
	}{
		"by clones":                {class: cloning, wantWords: "by Clone"},
		"by copies, for consumers": {class: cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.NodeLocal, Retain: true}, method: "Copy", wantWords: "by Copy"},
		"read-only on GCE":         {class: cluster.Class{Driver: gceDriver}, edits: []func(*pvc){readOnly}},
		"or one each, uncached":    {class: cluster.Class{Retain: true}, uncached: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t).inCatalog()
			class := s.class(test.class, test.method)
			spec, downloads, revisions := everyone+", cache: {}", 1, 1
			if test.uncached {
				spec, downloads, revisions = everyone, 3, 0
			}
			s.source(spec + ", hooks: [{name: seed, events: [PostPopulate], image: seed:1, mountPath: /data}]")
			for _, namespace := range []string{s.Namespace, s.NewNamespace(), s.NewNamespace()} {
				// The quota has room for the tenant's claim and no more.
				s.quota(namespace, corev1.ResourceRequestsStorage, "16Mi")
				if claim := s.claimIn(namespace, "db", class, test.edits...); test.class.WaitForFirstConsumer {
					s.consume(claim, "")
				}
			}
			for _, claim := range s.claims {
				claim = s.has(claim, "one+hook", test.wantWords)
				volume, err := s.Client.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
				s.Check(err)
				if retains := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain; retains != test.class.Retain ||
					!strings.HasSuffix(revisionOf(claim), ",one") || volume.Annotations["volprime.io/populating"] != "" {
					t.Errorf("the claim has the revision %q and the volume %+v", revisionOf(claim), volume)
				}
				for _, run := range s.Kubelet.Runs(claim.Namespace) {
					if !strings.HasPrefix(run.Pod.Name, "use-") {
						t.Errorf("pod %s ran in the tenant's namespace", run.Pod.Name)
					}
				}
			}
			s.downloaded(downloads)
			s.tidy(revisions, 0)
			s.deleteSource(metav1.DeletePropagationBackground)
			s.awaitSourceGone()
			s.tidy(0, 0)
		})
	}
}

func TestANamespaceIsServedWhileItIsChosen(t *testing.T) {
	s := newScene(t).inCatalog()
	label := func(label string) { s.MustKubectl(t, "label", "namespace", s.Namespace, label) }
	s.source("namespaceSelector: {matchLabels: {previews: 'yes'}}")
	release := s.origin.hold()
	claim := s.claim("db", s.class(cluster.Class{}, ""))
	s.AwaitReason(claim, populator.ReasonSourceNotPermitted, "namespaceSelector")
	label("previews=yes")
	s.AwaitReason(claim, populator.ReasonFilling)
	label("previews-")
	s.AwaitReason(claim, populator.ReasonSourceNotPermitted)
	s.tidy(0, 0)
	release()
	label("previews=yes")
	s.has(claim, "one")
}

func TestNothingStaysInTheCatalogNamespace(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*scene){
		"the tenant's namespace is deleted": func(s *scene) { s.MustKubectl(s.T, "delete", "namespace", "--wait=false", s.Namespace) },
		"the entry is deleted":              func(s *scene) { s.deleteSource(metav1.DeletePropagationBackground) },
		"the claim's finalizer is taken off": func(s *scene) {
			claims := s.Client.CoreV1().PersistentVolumeClaims(s.Namespace)
			s.DeleteClaim(s.claims[0])
			_, _ = claims.Patch(s.T.Context(), "db", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t).inCatalog()
			s.source(everyone)
			defer s.origin.hold()()
			s.AwaitReason(s.claim("db", s.class(cluster.Class{Retain: true}, "")), populator.ReasonFilling)
			disturb(s)
			s.tidy(0, 0)
		})
	}
}

func TestNoHookOrGateKeepsAnythingInTheCatalogNamespace(t *testing.T) {
	t.Parallel()
	const failing = ", hooks: [{name: last, events: [%s], image: hook:1, args: [fail], backoffLimit: 0, failurePolicy: Fail}]"
	t.Run("the entry is deleted after its hook has failed", func(t *testing.T) {
		s := newScene(t).inCatalog()
		s.source(everyone + fmt.Sprintf(failing, "PostPopulate"))
		s.AwaitReason(s.claim("db", s.class(cluster.Class{}, "")), populator.ReasonHookFailed)
		s.deleteSource(metav1.DeletePropagationBackground)
		s.tidy(0, 0)
	})
	t.Run("or while a gate is shut", func(t *testing.T) {
		s := newScene(t).inCatalog()
		s.source(everyone + ", cache: {}")
		s.AwaitReason(s.claim("db", s.class(cloning, ""), annotated("pre-bind.gate.volprime.io/review", "")), populator.ReasonWaitingForGate)
		s.deleteSource(metav1.DeletePropagationBackground)
		s.tidy(0, 0)
	})
	t.Run("an administrator forces the abort, as the tenant cannot", func(t *testing.T) {
		s := newScene(t).inCatalog()
		s.source(everyone + fmt.Sprintf(failing, "PreAbort"))
		defer s.origin.hold()()
		claim := s.AwaitReason(s.claim("db", s.class(cluster.Class{}, ""), annotated("volprime.io/force-cleanup", "true")), populator.ReasonFilling)
		s.DeleteClaim(claim)
		prime := "volprime-prime-" + string(claim.UID)
		s.AwaitReason(claim, populator.ReasonCleanupBlocked, prime, "only that claim's annotations can force", "hook last failed")
		s.MustKubectl(t, "annotate", "--namespace", s.home, "pvc", prime, "volprime.io/force-cleanup=true")
		s.AwaitClaimGone(claim)
		s.tidy(0, 0)
	})
	t.Run("the tenant's namespace is deleted after an abort hook has failed", func(t *testing.T) {
		s := newScene(t).inCatalog()
		s.source(everyone + fmt.Sprintf(failing, "PreAbort"))
		defer s.origin.hold()()
		claim := s.AwaitReason(s.claim("db", s.class(cluster.Class{}, "")), populator.ReasonFilling)
		s.DeleteClaim(claim)
		s.AwaitReason(claim, populator.ReasonCleanupBlocked, "hook last failed")
		s.MustKubectl(t, "delete", "namespace", "--wait=false", s.Namespace)
		s.tidy(0, 0)
	})
}

func TestATenantSteersNothing(t *testing.T) {
	s := newScene(t).inCatalog()
	s.source(everyone + ", hooks: [{name: scrub, events: [PostPopulate], image: scrub:1, args: [fail], backoffLimit: 0, mountPath: /data}]")
	release := s.origin.hold()
	claim := s.claim("db", s.class(cluster.Class{}, ""), annotated("px/secret-name", "catalog-key"), annotated("volprime.io/force-cleanup", "true"),
		func(claim *pvc) { claim.Labels = map[string]string{"team": "admins"} })
	s.AwaitReason(claim, populator.ReasonFilling)
	prime := s.In(s.home).Current(s.In(s.home).Named("volprime-prime-" + string(claim.UID)))
	if said := fmt.Sprint(prime.Labels, prime.Annotations); strings.Contains(said, "catalog-key") || strings.Contains(said, "admins") || strings.Contains(said, "force") {
		t.Errorf("the temporary claim has %s", said)
	}

	// The forged state says that the volume is filled, and has passed its hooks.
	inner := s.In(s.home).Current(s.In(s.home).Named("volprime-prime-" + string(prime.UID)))
	s.MustKubectl(t, "annotate", "--overwrite", "--namespace", s.Namespace, "pvc", claim.Name, fmt.Sprintf(
		`volprime.io/state={"v":1,"claim":%q,"work":{"volume":%q,"content":"catalog","filled":{},"hooks":[{"event":"PrePopulate","name":"scrub","timeout":1,"failure":"Ignore"}]}}`,
		claim.UID, inner.Spec.VolumeName))
	release()
	claim = s.AwaitReason(claim, populator.ReasonHookFailed, "hook scrub failed", "exit status 3")
	if said := fmt.Sprint(claim, s.Events(claim.Name)); strings.Contains(said, "hunter2") || claim.Spec.VolumeName != "" {
		t.Errorf("the tenant has %s", said)
	}
	s.DeleteClaim(claim)
	s.AwaitClaimGone(claim)
	s.tidy(0, 0)
}

func TestAClassThatGoesByTheNamespaceIsRefused(t *testing.T) {
	s := newScene(t).inCatalog()
	s.source(everyone)
	const parameter = "csi.storage.k8s.io/node-stage-secret-namespace"
	class := s.class(cluster.Class{Parameters: map[string]string{"csi.storage.k8s.io/node-stage-secret-name": "key", parameter: "${pvc.namespace}"}}, "")
	s.AwaitReason(s.claim("db", class), populator.ReasonUnsupportedClass, parameter, class)
	s.tidy(0, 0)
}

func TestWhoMayReadAndWriteEntries(t *testing.T) {
	s := newScene(t).inCatalog()
	author := s.Namespace
	s.MustKubectl(t, "create", "clusterrole", author, "--verb=create", "--resource="+v1alpha1.ClusterResource)
	s.MustKubectl(t, "create", "clusterrolebinding", author, "--clusterrole="+author, "--user="+author)
	create := func() error {
		_, err := s.Kubectl(t.Context(), "apiVersion: volprime.io/v1alpha1\nkind: ClusterVolumeSource\nmetadata: {name: "+author+"}\nspec: {items: [{path: a, inline: a}], "+everyone+"}",
			"create", "--filename=-", "--as="+author)
		return err
	}
	s.Until("the policy to refuse", func() bool {
		err := create()
		return err != nil && strings.Contains(err.Error(), "the right to create pods in namespace volprime-catalog")
	})
	s.MustKubectl(t, "create", "rolebinding", author, "--namespace", s.home, "--clusterrole=edit", "--user="+author)
	s.Until("the policy to allow", func() bool { return create() == nil })
	if listed := s.MustKubectl(t, "get", v1alpha1.ClusterResource, "--as=anyone"); !strings.Contains(listed, author) {
		t.Errorf("a tenant sees %q", listed)
	}
}
