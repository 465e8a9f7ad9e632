package lifecycle

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// bindingDomains hold the annotations by which Kubernetes binds and provisions a claim.
var bindingDomains = []string{"pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io", "volume.alpha.kubernetes.io"}

// trackerDomains hold the annotations by which a tool knows an object for its
// own. With them it would prune PVC', or show it as drift.
var trackerDomains = []string{
	"argoproj.io", "fluxcd.io", "flux.weave.works", "helm.sh", "k14s.io", "cattle.io", "configmanagement.gke.io", "configsync.gke.io",
	"pulumi.com", "werf.io", "spinnaker.io", "open-cluster-management.io", "karmada.io", "projectsveltos.io", "kluctl.io", "velero.io",
}

// newPrime builds PVC' from a list of fields. Only in the catalog does it get a custom data
// source, which is populated in turn. It never gets the claim's selector.
func (p population) newPrime(place placement) *corev1.PersistentVolumeClaim {
	spec, class := p.Claim.Spec.DeepCopy(), p.PrimeClass()
	// Many drivers refuse to create an empty volume that is to be read-only.
	if p.primeDataSource() == nil {
		spec.AccessModes = slices.DeleteFunc(spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return mode == corev1.ReadOnlyMany })
	}
	if len(spec.AccessModes) == 0 {
		spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	prime := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: p.own().PrimeKey().Name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:               spec.AccessModes,
			Resources:                 spec.Resources,
			VolumeMode:                spec.VolumeMode,
			StorageClassName:          &class.Name,
			VolumeAttributesClassName: spec.VolumeAttributesClassName,
			DataSourceRef:             p.primeDataSource().DeepCopy(),
		},
	}
	if p.Method != ByCatalog {
		// Nothing of a tenant's may steer what is made in the catalog namespace.
		prime.Labels, prime.Annotations = DriverKeys(&p.Identity, p.Claim, class)
	}
	if place.node != "" {
		prime.Annotations[state.SelectedNode] = place.node
	}
	if place.node != "" || place.placeholder {
		prime.Annotations[p.Prefix.Node()] = place.node
	}
	if content := vouchedContent(p.Source); p.Method.Calls() && !p.IgnoreEdits && content != "" {
		prime.Annotations[p.Prefix.Content()] = content
	}
	if p.Method == ByCatalog {
		p.makeInner(prime)
	}
	p.stamp().Apply(prime, p.Namespace)
	return prime
}

// DriverKeys returns the labels and annotations of a claim that a driver may read, for a claim that stands in for it.
func DriverKeys(identity *owned.Identity, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (labels, annotations map[string]string) {
	labels, annotations = map[string]string{}, map[string]string{}
	templatedLabels, templatedAnnotations := drivers.TemplateKeys(class)
	for key, value := range claim.Labels {
		// Others select claims by label, so only those that the class names are copied.
		if owned.Matches(templatedLabels, key) && !identity.OwnKey(key) {
			labels[key] = value
		}
	}
	for key, value := range claim.Annotations {
		if copiesAnnotation(identity, key, templatedAnnotations) {
			annotations[key] = value
		}
	}
	return labels, annotations
}

// copiesAnnotation reports whether PVC' gets an annotation of the claim. templated
// are those that the class names, but drivers also read some unannounced.
func copiesAnnotation(identity *owned.Identity, key string, templated []string) bool {
	in := func(domains ...string) bool {
		return slices.ContainsFunc(domains, func(domain string) bool { return owned.InDomain(key, domain) })
	}
	domain, _, _ := strings.Cut(key, "/")
	switch {
	case identity.OwnKey(key) || in(bindingDomains...):
		return false
	case slices.Contains(templated, key):
		return true
	case in(trackerDomains...), in("kubernetes.io", "k8s.io") && !slices.Contains(strings.Split(domain, "."), "csi"):
		return false
	default:
		// In a fixed namespace, an annotation could name a Secret that is not the user's.
		return !identity.FixedNamespace || slices.Contains(templated, drivers.AllKeys)
	}
}

// primeDataSource returns the snapshot or claim that PVC' is provisioned from, or nil.
func (s *Snapshot) primeDataSource() *corev1.TypedObjectReference {
	if s.Source == nil {
		return nil
	}
	return s.Source.DataSource
}

func sameDataSource(claim *corev1.PersistentVolumeClaim, want *corev1.TypedObjectReference) bool {
	if ref := claim.Spec.DataSourceRef; ref != nil && want != nil {
		return ref.Kind == want.Kind && ref.Name == want.Name
	}
	return want == nil && claim.Spec.DataSourceRef == nil && claim.Spec.DataSource == nil
}
