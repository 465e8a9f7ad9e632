package plugin

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// manyClaims is the number of claims above which listing all volumes beats reading each one's.
const manyClaims = 20

// reader looks things up for one view of the cluster, each of them once.
type reader struct {
	*session
	volumes map[string]*corev1.PersistentVolume
	// noMoreVolumes says that asking for another volume is of no use.
	noMoreVolumes bool
	// volumeErr is why a volume could not be read. It is worth a note only where the volume is missed.
	volumeErr error
	specs     map[source]sourceSpec
	// served is nil until kinds is called.
	served *servedKinds
}

type sourceSpec struct {
	// object and hash are empty if the source could not be read.
	object *unstructured.Unstructured
	hash   string
	gone   bool
	// noKind says that it is gone because the cluster does not serve its kind.
	noKind bool
}

func (s *session) newReader() *reader {
	return &reader{session: s, volumes: map[string]*corev1.PersistentVolume{}, specs: map[source]sourceSpec{}}
}

func (r *reader) listVolumes(ctx context.Context) ([]*corev1.PersistentVolume, error) {
	volumes, err := listAll[*corev1.PersistentVolume](ctx, "", r.client.CoreV1().PersistentVolumes().List)
	for _, volume := range volumes {
		r.volumes[volume.Name] = volume
	}
	r.noMoreVolumes = err == nil
	return volumes, err
}

// volume returns nil for one that is absent or cannot be read.
func (r *reader) volume(ctx context.Context, name string) *corev1.PersistentVolume {
	volume, known := r.volumes[name]
	if known || name == "" || r.noMoreVolumes {
		return volume
	}
	volume, err := r.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		volume = nil
		if !apierrors.IsNotFound(err) {
			r.noMoreVolumes, r.volumeErr = true, err
		}
	}
	r.volumes[name] = volume
	return volume
}

func (r *reader) spec(ctx context.Context, of source) sourceSpec {
	of.SinceFill = ""
	spec, known := r.specs[of]
	if known {
		return spec
	}
	resource, err := r.resourceOf(of.groupKind())
	spec.noKind = err == nil && resource.Empty()
	if spec.gone = spec.noKind; !spec.gone && r.saw("the kind "+of.Kind, err) {
		object, err := r.dynamic.Resource(resource).Namespace(of.Namespace).Get(ctx, of.Name, metav1.GetOptions{})
		if spec.gone = apierrors.IsNotFound(err); r.saw(resource.Resource+prefixed(" in namespace ", of.Namespace), err) {
			spec.object, spec.hash = object, state.SpecHash(object)
		}
	}
	r.specs[of] = spec
	return spec
}

// temporaries are objects that carry the label claim-uid.
type temporaries struct {
	primes []*corev1.PersistentVolumeClaim
	pods   []*corev1.Pod
	jobs   []*batchv1.Job
	// templates are those in which hooks wait.
	templates []*corev1.PodTemplate
	// seenPods says that the pods could be listed.
	seenPods bool
	// hidden says that they are in the catalog namespace, which the user may not read.
	hidden bool
}

func (t temporaries) empty() bool { return len(t.primes)+len(t.pods)+len(t.jobs)+len(t.templates) == 0 }

func where(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return " in all namespaces"
	}
	return " in namespace " + namespace
}

func (s *session) listTemporaries(ctx context.Context, namespace, selector string) (found temporaries) {
	var err error
	found.primes, err = listAll[*corev1.PersistentVolumeClaim](ctx, selector, s.client.CoreV1().PersistentVolumeClaims(namespace).List)
	s.saw("claims"+where(namespace), err)
	found.pods, err = listAll[*corev1.Pod](ctx, selector, s.client.CoreV1().Pods(namespace).List)
	found.seenPods = s.saw("pods"+where(namespace), err)
	found.jobs, err = listAll[*batchv1.Job](ctx, selector, s.client.BatchV1().Jobs(namespace).List)
	s.saw("Jobs"+where(namespace), err)
	found.templates, err = listAll[*corev1.PodTemplate](ctx, selector, s.client.CoreV1().PodTemplates(namespace).List)
	// The roles view and edit leave PodTemplates out, and little is lost without them.
	if !apierrors.IsForbidden(err) {
		s.saw("PodTemplates"+where(namespace), err)
	}
	return found
}

// temporariesOf looks beside the claim, and then for a fixed namespace.
func (s *session) temporariesOf(ctx context.Context, p *population) temporaries {
	if p.fromCatalog() && s.held(p.claim) {
		return s.catalogTemporaries(ctx, p)
	}
	selector := s.prefix.ClaimUID() + "=" + string(p.claim.UID)
	if s.temporariesNamespace != "" {
		return s.listTemporaries(ctx, s.temporariesNamespace, selector)
	}
	found := s.listTemporaries(ctx, p.claim.Namespace, selector)
	// The ready-made populator has no fixed namespace.
	if !found.empty() || !s.held(p.claim) || s.prefix == v1alpha1.GroupName {
		return found
	}
	primes, err := listAll[*corev1.PersistentVolumeClaim](ctx, selector, s.client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List)
	if !s.saw("temporaries in other namespaces (name theirs with --temporaries-namespace)", err) {
		return found
	}
	for _, prime := range primes {
		if prime.UID == p.state.Work.Prime {
			return s.listTemporaries(ctx, prime.Namespace, selector)
		}
	}
	return s.listTemporaries(ctx, metav1.NamespaceAll, selector)
}

// newest returns the latest of the pods that match, or nil.
func (t temporaries) newest(match func(*corev1.Pod) bool) (newest *corev1.Pod) {
	for _, pod := range t.pods {
		if match(pod) && (newest == nil || !pod.CreationTimestamp.Before(&newest.CreationTimestamp)) {
			newest = pod
		}
	}
	return newest
}

func isWorker(pod *corev1.Pod) bool { return state.ClaimOfWorker(pod.Name) != "" }
