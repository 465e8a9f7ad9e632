package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DefaultCatalogNamespace is the catalog namespace unless the controller is told another.
const DefaultCatalogNamespace = "volprime-catalog"

// ClusterVolumeSource is an entry of the catalog: a source for the claims of many
// namespaces. Its Secrets, pods and golden volumes are in the catalog namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cvsrc
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=`.status.suggestedSize`,description="The size to ask for"
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterVolumeSource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what is written, by which pod, and for whom.
	// +required
	Spec ClusterVolumeSourceSpec `json:"spec"`

	// status tells of the cache, the revision and the size.
	// +optional
	Status VolumeSourceStatus `json:"status,omitzero"`
}

// ClusterVolumeSourceSpec is a VolumeSource's spec, and who may use it.
//
// +kubebuilder:validation:XValidation:rule="!self.items.exists(i, has(i.upload))",message="an entry of the catalog cannot be an upload: upload to a claim in the catalog namespace, and name that in a persistentVolumeClaim item"
type ClusterVolumeSourceSpec struct {
	VolumeSourceSpec `json:",inline"`

	// namespaceSelector chooses the namespaces whose claims may name the entry. {} is all of them.
	// +required
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
}

// ClusterVolumeSourceList is a list of ClusterVolumeSources.
//
// +kubebuilder:object:root=true
type ClusterVolumeSourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterVolumeSource `json:"items"`
}
