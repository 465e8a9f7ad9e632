package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VolumeSource says what to fill a volume with. A PersistentVolumeClaim that
// names it in spec.dataSourceRef is bound once the data is there. Progress is
// reported on each claim.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=vsrc,categories=volprime
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="First Source",type=string,JSONPath=`.spec.items[0]['http','s3','gcs','azureBlob','oci','huggingFace','git','persistentVolumeClaim']['url','repo','ref','name']`,description="Where the first item comes from"
// +kubebuilder:printcolumn:name="First Path",type=string,JSONPath=`.spec.items[0].path`,description="Where the first item is written"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=`.status.suggestedSize`,description="The size to ask for"
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Service Account",type=string,JSONPath=`.spec.pod.serviceAccountName`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type VolumeSource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what is written, and by which pod.
	// +required
	Spec VolumeSourceSpec `json:"spec"`

	// status tells of the cache, the revision and the size.
	// +optional
	Status VolumeSourceStatus `json:"status,omitzero"`
}

// VolumeSourceList is a list of VolumeSources.
//
// +kubebuilder:object:root=true
type VolumeSourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeSource `json:"items"`
}

// MaxItemsBytes is the most text that a source's items may hold together:
// inline content, paths, URLs, references and globs, before any escaping. The
// items reach the worker inside its pod.
const MaxItemsBytes = 120 << 10

// VolumeSourceSpec says what is written, and by which pod.
//
// +kubebuilder:validation:XValidation:rule="!self.items.exists(i, has(i.upload)) || size(self.items) == 1 && !has(self.cache) && !has(self.refresh)",message="an upload must be the only item, with no cache or refresh: to copy what was uploaded, name its claim in a persistentVolumeClaim item"
// +kubebuilder:validation:XValidation:rule="!has(self.owner) || !has(self.pod) || !has(self.pod.securityContext) || !has(self.pod.securityContext.runAsUser) && !has(self.pod.securityContext.runAsGroup)",fieldPath=".owner",message="excludes runAsUser and runAsGroup in pod.securityContext"
type VolumeSourceSpec struct {
	// items are written to the volume. Together they hold at most 120 KiB of
	// text. A Block claim takes exactly one item, which must be a single file.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.map(i, (has(i.path) ? size(bytes(i.path)) : 0) + (has(i.member) ? size(bytes(i.member)) : 0) + (has(i.inline) ? size(bytes(i.inline)) : has(i.http) ? (has(i.http.url) ? size(bytes(i.http.url)) : 0) + (has(i.http.checksums) ? size(bytes(i.http.checksums)) : 0) + (has(i.http.include) ? i.http.include.map(g, size(bytes(g))).sum() : 0) + (has(i.http.exclude) ? i.http.exclude.map(g, size(bytes(g))).sum() : 0) : has(i.s3) ? size(bytes(i.s3.url)) + (has(i.s3.include) ? i.s3.include.map(g, size(bytes(g))).sum() : 0) + (has(i.s3.exclude) ? i.s3.exclude.map(g, size(bytes(g))).sum() : 0) : has(i.gcs) ? size(bytes(i.gcs.url)) + (has(i.gcs.include) ? i.gcs.include.map(g, size(bytes(g))).sum() : 0) + (has(i.gcs.exclude) ? i.gcs.exclude.map(g, size(bytes(g))).sum() : 0) : has(i.azureBlob) ? size(bytes(i.azureBlob.url)) + (has(i.azureBlob.include) ? i.azureBlob.include.map(g, size(bytes(g))).sum() : 0) + (has(i.azureBlob.exclude) ? i.azureBlob.exclude.map(g, size(bytes(g))).sum() : 0) : has(i.huggingFace) ? size(bytes(i.huggingFace.repo)) + (has(i.huggingFace.include) ? i.huggingFace.include.map(g, size(bytes(g))).sum() : 0) + (has(i.huggingFace.exclude) ? i.huggingFace.exclude.map(g, size(bytes(g))).sum() : 0) : has(i.oci) ? size(bytes(i.oci.ref)) : has(i.git) ? size(bytes(i.git.url)) : has(i.persistentVolumeClaim) ? size(bytes(i.persistentVolumeClaim.name)) + (has(i.persistentVolumeClaim.path) ? size(bytes(i.persistentVolumeClaim.path)) : 0) : 0)).sum() <= 122880",message="must hold at most 120 KiB of text in all: serve large files from a URL"
	Items []Item `json:"items"`

	// cache has the items downloaded once, and gives each claim a copy. {} turns it on.
	// +optional
	Cache *Cache `json:"cache,omitempty"`

	// refresh asks the origin, on a schedule, whether the items have changed.
	// +optional
	Refresh *Refresh `json:"refresh,omitempty"`

	// owner is who the files belong to. The default is user and group 65532.
	// +optional
	Owner *Owner `json:"owner,omitempty"`

	// caBundle adds certificate authorities to those that the worker trusts.
	// +optional
	CABundle *CABundle `json:"caBundle,omitempty"`

	// pod shapes the worker's pod. Hooks inherit it.
	// +optional
	Pod *PodSettings `json:"pod,omitempty"`

	// retry bounds the attempts to fill a volume.
	// +optional
	Retry *Retry `json:"retry,omitempty"`

	// cleanup shapes how an unfinished population is stopped.
	// +optional
	Cleanup *Cleanup `json:"cleanup,omitempty"`

	// hooks are Jobs that run around the fill, and around an abort: one at a
	// time, by weight and then by name, each at least once.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Hooks []Hook `json:"hooks,omitempty"`
}

// CABundle names certificate authorities to trust beside the system's.
type CABundle struct {
	// configMapRef names a ConfigMap whose values are PEM certificates.
	// +required
	ConfigMapRef LocalReference `json:"configMapRef"`
}

// LocalReference names an object in the source's namespace, which for a ClusterVolumeSource is the catalog's.
type LocalReference struct {
	// name is the object's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
}

// PodSettings shapes the pods of the worker and of hooks.
type PodSettings struct {
	// serviceAccountName gives the worker that account's cloud identity.
	// Without it or a secretRef, the worker is anonymous.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// securityContext is merged, field by field, over the default of user,
	// group and fsGroup 65532. Files belong to the worker's user.
	// +optional
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// resources are the worker's requests and limits.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// env adds environment variables, such as HTTPS_PROXY.
	// +optional
	// +listType=atomic
	Env []corev1.EnvVar `json:"env,omitempty"`

	// tolerations are added to the pod's.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// nodeSelector limits the nodes that the pod may run on.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="keys must be names such as team or example.com/team"
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// priorityClassName is the pod's priority class.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// imagePullSecrets pull the images of the worker and of hooks. An oci item
	// uses its own secretRef instead.
	// +optional
	// +listType=atomic
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// labels are added to the pod.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="keys must be names such as team or example.com/team"
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are added to the pod.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="keys must be names such as team or example.com/team"
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Retry bounds the attempts to fill a volume.
type Retry struct {
	// limit is how often a failed fill is tried again: 0 means one attempt in
	// all. There is no limit by default.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Limit *int32 `json:"limit,omitempty"`

	// attemptTimeout ends an attempt that has run this long, such as "6h".
	// There is no timeout by default.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration, such as 90s, 10m or 1h30m"
	AttemptTimeout *metav1.Duration `json:"attemptTimeout,omitempty"`
}

// Cleanup shapes how an unfinished population is stopped.
type Cleanup struct {
	// stopGracePeriod is how long the worker has to stop before it is killed,
	// such as "30s".
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration, such as 90s, 10m or 1h30m"
	StopGracePeriod *metav1.Duration `json:"stopGracePeriod,omitempty"`
}
