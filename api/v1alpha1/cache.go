package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The annotations by which users ask something of a source or of its cache.
const (
	// RefreshAnnotation on a source asks, with each new value, for a refresh now.
	RefreshAnnotation = GroupName + "/refresh"
	// InspectAnnotation on a source asks, with each new value, for its size to be measured.
	InspectAnnotation = GroupName + "/inspect"
	// RevisionAnnotation on a claim asks for one of the revisions that its source keeps.
	RevisionAnnotation = GroupName + "/revision"
)

// Cache has a source downloaded once, into a golden volume of which each claim gets a copy.
type Cache struct {
	// keep is how many revisions are kept. The default is 2.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	Keep *int32 `json:"keep,omitempty"`

	// expireAfter removes a revision that no claim has asked for in that long.
	// The default is "168h". The current revision of a source with refresh or
	// storageClassName never expires.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration, such as 90s, 10m or 1h30m"
	ExpireAfter *metav1.Duration `json:"expireAfter,omitempty"`

	// storageClassName is the class of the golden volume, which is then filled
	// at once. By default the first claim that needs one decides its class.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	StorageClassName string `json:"storageClassName,omitempty"`
}

// Refresh says when the origin is asked whether the data has changed.
//
// +kubebuilder:validation:XValidation:rule="has(self.every) != has(self.schedule)",message="must have exactly one of every and schedule"
type Refresh struct {
	// every is the time between two refreshes, such as "24h".
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration, such as 90s, 10m or 1h30m"
	Every *metav1.Duration `json:"every,omitempty"`

	// schedule is in cron's form, such as "0 3 * * *" or "@daily". It is in UTC
	// unless it starts with a zone, as in "TZ=Europe/Paris 0 3 * * *".
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.matches(r'^\\s*((CRON_)?TZ=[A-Za-z0-9_+/-]+ +)?(@(?i:yearly|annually|monthly|weekly|daily|midnight|hourly)|([0-9A-Za-z*?,/-]+\\s+){4}[0-9A-Za-z*?,/-]+)\\s*$')",message="must be five cron fields, such as 0 3 * * *, or a word such as @daily"
	Schedule string `json:"schedule,omitempty"`
}

// Owner is a user and a group other than root.
type Owner struct {
	// user is the numeric ID of the files' owner.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	User int64 `json:"user"`

	// group is the numeric ID of their group. The default is the user's ID.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	Group *int64 `json:"group,omitempty"`
}
