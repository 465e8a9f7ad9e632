package cache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/cluster"
)

type pvc = corev1.PersistentVolumeClaim

// A scene is one test's namespace, with one source and its origin.
type scene struct {
	cluster.Scene
	origin *origin
	url    string
	// kind and name are the source's, and home is where its golden volumes are.
	kind, name, home string
	classes          []string
	claims           []*pvc
}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	return alone(t)
}

// alone is newScene for a test that disturbs the controller.
func alone(t *testing.T) *scene {
	t.Helper()
	s := &scene{Scene: shared(t).Scene(t), origin: &origin{data: "one", bytes: dataBytes}, kind: v1alpha1.Kind, name: "data"}
	s.url, s.home = "https://origin.invalid/"+s.Namespace, s.Namespace
	origins.Store(s.url, s.origin)
	t.Cleanup(func() {
		if source, err := s.get(context.Background()); t.Failed() && err == nil {
			t.Logf("the source's status: %+v", source.Status)
		}
	})
	return s
}

// inCatalog makes the source an entry of the catalog.
func (s *scene) inCatalog() *scene {
	s.kind, s.name, s.home = v1alpha1.ClusterKind, s.Namespace, v1alpha1.DefaultCatalogNamespace
	return s
}

// source creates or edits it. more is the rest of its spec, in flow style.
func (s *scene) source(more string) {
	s.T.Helper()
	manifest := fmt.Appendf(nil, "apiVersion: volprime.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {items: [{http: {url: %q}}], %s}", s.kind, s.name, s.url, more)
	_, err := s.resource().Patch(s.T.Context(), s.name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "test", FieldValidation: metav1.FieldValidationStrict})
	s.Check(err)
}

// moveOrigin gives the source's next edit another URL, with other data.
func (s *scene) moveOrigin(data string) {
	s.origin, s.url = &origin{data: data, bytes: dataBytes}, s.url+"/"+data
	origins.Store(s.url, s.origin)
}

func (s *scene) resource() dynamic.ResourceInterface {
	if s.kind == v1alpha1.ClusterKind {
		return s.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ClusterResource))
	}
	return s.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.Resource)).Namespace(s.Namespace)
}

func (s *scene) get(ctx context.Context) (*v1alpha1.VolumeSource, error) {
	stored, err := s.resource().Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var source v1alpha1.VolumeSource
	return &source, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &source)
}

func (s *scene) awaitStatus(what string, holds func(*v1alpha1.VolumeSourceStatus) bool) (status *v1alpha1.VolumeSourceStatus) {
	s.T.Helper()
	s.Eventually(s.T, "the source to "+what, func(ctx context.Context) error {
		source, err := s.get(ctx)
		if err != nil {
			return err
		}
		if status = &source.Status; !holds(status) {
			return fmt.Errorf("its status is %+v", *status)
		}
		return nil
	})
	return status
}

func (s *scene) awaitReady(reason string, words ...string) *v1alpha1.VolumeSourceStatus {
	s.T.Helper()
	return s.awaitStatus("say "+reason, func(status *v1alpha1.VolumeSourceStatus) bool {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Reason == reason && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(ready.Message, word) })
	})
}

func (s *scene) annotate(key, value string) {
	s.T.Helper()
	_, err := s.resource().Patch(s.T.Context(), s.name, types.MergePatchType, annotation(key, value), metav1.PatchOptions{})
	s.Check(err)
}

// annotation returns a merge patch.
func annotation(key, value string) []byte {
	return fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
}

// quota sets a namespace's only limit, and waits until that is in force.
func (s *scene) quota(namespace string, name corev1.ResourceName, limit string) {
	s.T.Helper()
	quotas := s.Client.CoreV1().ResourceQuotas(namespace)
	manifest := fmt.Appendf(nil, "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: only}\nspec: {hard: {%s: %q}}", name, limit)
	_, err := quotas.Patch(s.T.Context(), "only", types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "test"})
	s.Check(err)
	s.Until("the quota to be in force", func() bool {
		now, err := quotas.Get(s.T.Context(), "only", metav1.GetOptions{})
		return err == nil && now.Status.Hard[name].Equal(resource.MustParse(limit))
	})
}

// refresh asks for one, and returns the status once it has ended.
func (s *scene) refresh(token string) *v1alpha1.VolumeSourceStatus {
	s.T.Helper()
	s.annotate(v1alpha1.RefreshAnnotation, token)
	return s.awaitStatus("end refresh "+token, func(status *v1alpha1.VolumeSourceStatus) bool {
		return status.LastRefresh != nil && status.LastRefresh.Request == token && status.LastRefresh.EndTime != nil
	})
}

func (s *scene) deleteSource(policy metav1.DeletionPropagation) {
	s.T.Helper()
	s.Check(s.resource().Delete(s.T.Context(), s.name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (s *scene) awaitSourceGone() {
	s.T.Helper()
	s.Until("the source to be gone", func() bool {
		_, err := s.get(s.T.Context())
		return apierrors.IsNotFound(err)
	})
}

// class makes a StorageClass. method, if not empty, is the value of its annotation.
func (s *scene) class(class cluster.Class, method string) string {
	s.T.Helper()
	name := s.StorageClass(s.T, class)
	if method != "" {
		_, err := s.Client.StorageV1().StorageClasses().Patch(s.T.Context(), name, types.MergePatchType, annotation("volprime.io/cache-method", method), metav1.PatchOptions{})
		s.Check(err)
	}
	s.classes = append(s.classes, name)
	return name
}

func (s *scene) claim(name, class string, edits ...func(*pvc)) *pvc {
	s.T.Helper()
	return s.claimIn(s.Namespace, name, class, edits...)
}

func (s *scene) claimIn(namespace, name, class string, edits ...func(*pvc)) *pvc {
	s.T.Helper()
	claim := cluster.ClaimFrom(name, class, s.name)
	claim.Spec.DataSourceRef.Kind = s.kind
	claim = s.In(namespace).CreateClaim(claim, edits...)
	s.claims = append(s.claims, claim)
	return claim
}

func sized(size string) func(*pvc) {
	return func(claim *pvc) { claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size) }
}

func annotated(key, value string) func(*pvc) {
	return func(claim *pvc) { metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, value) }
}

func block(claim *pvc) { claim.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock) }

func readOnly(claim *pvc) {
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
}

// consume gives a claim a pod, on a node if that is not empty. The pod runs until it is deleted.
func (s *scene) consume(claim *pvc, node string) *corev1.Pod {
	s.T.Helper()
	pod := cluster.Pod("use-"+claim.Name, "sleep", claim)
	if node != "" {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	}
	s.In(claim.Namespace).CreatePod(pod)
	return pod
}

// has waits until a claim is finished, and checks its data, and that its last word has the words.
func (s *scene) has(claim *pvc, data string, words ...string) *pvc {
	s.T.Helper()
	claim = s.In(claim.Namespace).AwaitFinished(claim)
	if got := read(volumeOf(claim.Spec.VolumeName)); got != data {
		s.T.Errorf("claim %s holds %q, want %q", claim.Name, got, data)
	}
	for _, word := range append(words, "was filled from") {
		if message := s.Condition(claim).Message; !strings.Contains(message, word) {
			s.T.Errorf("claim %s says %q, want %q in that", claim.Name, message, word)
		}
	}
	return claim
}

func revisionOf(claim *pvc) string { return claim.Annotations["volprime.io/populated-revision"] }

func (s *scene) downloaded(times int) {
	s.T.Helper()
	if got, _ := s.origin.counts(); got != times {
		s.T.Errorf("there were %d downloads, want %d", got, times)
	}
}

func (s *scene) holdCopies() (release func()) {
	held := make(chan struct{})
	heldCopies.Store(s.home, held)
	return sync.OnceFunc(func() { close(held) })
}

// awaitPods waits for that many pods of the namespace, with a container of the name, to be running.
func (s *scene) awaitPods(container string, count int) (pods []corev1.Pod) {
	s.T.Helper()
	s.Until(fmt.Sprint(count, " running pods named ", container), func() bool {
		pods = s.running(container)
		return len(pods) == count
	})
	return pods
}

func (s *scene) running(container string) []corev1.Pod {
	s.T.Helper()
	list, err := s.Client.CoreV1().Pods(s.home).List(s.T.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
	s.Check(err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Name != container })
}

// tidy waits until the drivers hold exactly the volumes of the users' Bound claims and of the listed revisions, and nothing else of ours is left.
func (s *scene) tidy(revisions, snapshots int) {
	s.T.Helper()
	s.Eventually(s.T, "nothing to be left over", func(ctx context.Context) error {
		var status v1alpha1.VolumeSourceStatus
		if source, err := s.get(ctx); err == nil {
			status = source.Status
		}
		if len(status.Revisions) != revisions || len(status.Filling) > 0 {
			return fmt.Errorf("the status is %+v, want %d revisions", status, revisions)
		}
		var want, got []string
		claims := slices.Clone(s.claims)
		for i := range status.Revisions {
			claims = append(claims, s.In(s.home).Named(status.Revisions[i].ClaimName))
		}
		for _, claim := range claims {
			if now, err := s.In(claim.Namespace).GetClaim(ctx, claim); err == nil && now.Spec.VolumeName != "" && cmp.Or(claim.UID, now.UID) == now.UID {
				want = append(want, now.Spec.VolumeName)
			}
		}
		held := 0
		for _, driver := range drivers {
			for _, class := range s.classes {
				for _, volume := range driver.Volumes(class) {
					got = append(got, volume.Name)
				}
				held += len(driver.Snapshots(class))
			}
		}
		if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got)), want) || held != snapshots {
			return fmt.Errorf("the drivers hold %v and %d snapshots, want %v and %d", got, held, want, snapshots)
		}
		return s.noTemporaries(ctx, revisions)
	})
}

// noTemporaries looks, in the catalog namespace, only at the claims of the scene's classes and their pods.
func (s *scene) noTemporaries(ctx context.Context, revisions int) error {
	claims, err := s.Client.CoreV1().PersistentVolumeClaims(s.home).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var ours []string
	for i := range claims.Items {
		if claim := &claims.Items[i]; strings.HasPrefix(claim.Name, "volprime-") && slices.Contains(s.classes, *claim.Spec.StorageClassName) {
			ours = append(ours, claim.Name)
		}
	}
	if len(ours) != revisions {
		return fmt.Errorf("there are the claims %v", ours)
	}
	pods, err := s.Client.CoreV1().Pods(s.home).List(ctx, metav1.ListOptions{LabelSelector: "velero.io/exclude-from-backup"})
	if err != nil {
		return err
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; s.home == s.Namespace || strings.Contains(fmt.Sprint(pod.Annotations), s.name) {
			return fmt.Errorf("there is the pod %s", pod.Name)
		}
	}
	return nil
}
