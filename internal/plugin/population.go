package plugin

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// The steps of a claim that no populator has said anything about.
const (
	stepPending     state.Reason = "Pending"
	stepBound       state.Reason = "Bound"
	stepTerminating state.Reason = "Terminating"
	stepUnknownKind state.Reason = "UnknownKind"
)

// population is a claim as the plugin shows it. Its JSON is what -o prints.
type population struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`

	Step     state.Reason    `json:"step"`
	Message  string          `json:"message,omitempty"`
	Since    *metav1.Time    `json:"since,omitempty"`
	Progress *state.Progress `json:"progress,omitempty"`
	// Stale says that the populator's last word has been overtaken, or is too old to go by.
	Stale bool `json:"stale,omitempty"`
	// Attempts is known only until the claim is finished.
	Attempts     int     `json:"attempts,omitempty"`
	Source       *source `json:"source,omitempty"`
	Size         string  `json:"size"`
	StorageClass string  `json:"storageClass,omitempty"`
	Volume       string  `json:"volume,omitempty"`
	// Revision is what a filled claim holds.
	Revision string `json:"revision,omitempty"`
	Role     role   `json:"role,omitempty"`

	claim *corev1.PersistentVolumeClaim
	// state is empty if the claim has none that can be read.
	state state.State
	// ours says that the populator of --prefix has the claim, or should have it.
	ours bool
	// inferred says that the claim has no condition, so that Step was worked out here.
	inferred bool
	// said is when the condition was written.
	said time.Time
}

// role is what a claim is for. It is empty for a user's.
type role string

const (
	roleGolden role = "golden"
	// roleTemporary is a population of its own where it stands in the catalog namespace for a tenant's claim.
	roleTemporary role = "temporary"
)

func (s *session) roleOf(claim *corev1.PersistentVolumeClaim) role {
	switch {
	case claim.Labels[s.prefix.ClaimUID()] != "":
		return roleTemporary
	case claim.Labels[string(s.prefix)+"/source-uid"] != "":
		return roleGolden
	}
	return ""
}

type source struct {
	APIGroup  string `json:"apiGroup,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// SinceFill is set for a filled claim.
	SinceFill change `json:"sinceFill,omitempty"`
}

// sourceOf takes a claim that names a custom source.
func sourceOf(claim *corev1.PersistentVolumeClaim) *source {
	ref := claim.Spec.DataSourceRef
	named := &source{APIGroup: plain(*ref.APIGroup), Kind: plain(ref.Kind), Name: plain(ref.Name)}
	if !named.inCatalog() {
		named.Namespace = cmp.Or(ptr.Deref(ref.Namespace, ""), claim.Namespace)
	}
	return named
}

func (s source) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: s.APIGroup, Kind: s.Kind}
}

// change is what has become of a source's spec since it filled a volume. It says nothing of the data behind it.
type change string

const (
	sourceUnchanged change = "unchanged"
	sourceChanged   change = "changed"
	sourceDeleted   change = "deleted"
	sourceUnknown   change = "unknown"
)

// word is the change for people, who would take "unchanged" to be said of the data.
func (c change) word() string {
	switch c {
	case sourceUnchanged:
		return "unedited"
	case sourceChanged:
		return "edited"
	default:
		return string(c)
	}
}

func (s *session) held(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Finalizers, s.prefix.Finalizer())
}

func (s *session) touched(claim *corev1.PersistentVolumeClaim) bool {
	return s.held(claim) || announce.ConditionOf(s.prefix, claim) != nil
}

func requested(claim *corev1.PersistentVolumeClaim) string {
	return claim.Spec.Resources.Requests.Storage().String()
}

// population sums a claim up. It reads nothing else while a populator is at work on it.
func (r *reader) population(ctx context.Context, claim *corev1.PersistentVolumeClaim) *population {
	p := &population{
		TypeMeta: outputKind("Population"),
		Metadata: metav1.ObjectMeta{
			Name: claim.Name, Namespace: claim.Namespace, UID: claim.UID,
			CreationTimestamp: claim.CreationTimestamp, DeletionTimestamp: claim.DeletionTimestamp,
		},
		Size:         requested(claim),
		StorageClass: plain(cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))),
		claim:        claim, ours: r.touched(claim), Role: r.roleOf(claim),
	}
	p.state = lifecycle.StateOf(r.prefix, claim)
	p.Attempts, p.Volume = p.state.Attempts, plain(cmp.Or(claim.Spec.VolumeName, p.state.Work.Volume))
	var volume *corev1.PersistentVolume
	if ref := claim.Spec.DataSourceRef; lifecycle.NamesCustomSource(claim) {
		p.Source, volume = sourceOf(claim), r.volume(ctx, claim.Spec.VolumeName)
		p.ours = p.ours || *ref.APIGroup == string(r.prefix) || r.filled(volume)
	}
	if condition := announce.ConditionOf(r.prefix, claim); condition != nil {
		p.Step, p.Message = state.Reason(plain(condition.Reason)), plain(condition.Message)
		p.Since, p.said = &condition.LastTransitionTime, condition.LastProbeTime.Time
		if p.Step == state.Filling {
			p.Progress = state.ParseProgress(p.Message)
		}
		r.checkCondition(p)
	} else {
		p.inferred = true
		p.Step, p.Message = r.storedStep(p, volume)
	}
	switch {
	case p.Step == stepPending && p.Source != nil:
		if why := r.misspelling(*p.Source); why != "" {
			p.ours, p.Step, p.Message = true, stepUnknownKind, why
		}
	case p.Step == state.Populated && p.Source != nil:
		if p.Revision = claim.Annotations[r.prefix.PopulatedRevision()]; volume != nil {
			p.Revision = volume.Annotations[r.prefix.PopulatedRevision()]
		}
		p.Source.SinceFill = r.sinceFill(ctx, p)
	}
	return p
}

func (s *session) filled(volume *corev1.PersistentVolume) bool {
	return volume != nil && volume.Annotations[s.prefix.PopulatedFrom()] != ""
}

// storedStep stands in for the condition, which a populator without access to the status of claims cannot write.
func (s *session) storedStep(p *population, volume *corev1.PersistentVolume) (state.Reason, string) {
	switch phase := lifecycle.PhaseOf(s.prefix, p.claim); {
	case p.ours && s.boundElsewhere(p, volume):
		return state.BoundElsewhere, "the claim was bound to volume " + p.Volume + ", which was NOT filled from its source"
	case phase == lifecycle.Admit && !s.held(p.claim):
		return stepPending, "no populator has begun on the claim"
	case phase != lifecycle.Over:
		status := lifecycle.StoredStatus(s.prefix, p.claim, time.Now())
		return status.Reason, plain(status.Message)
	case s.filled(volume):
		return state.Populated, ""
	case p.claim.Spec.VolumeName != "":
		return stepBound, ""
	default:
		return stepTerminating, ""
	}
}

// boundElsewhere reports a claim with a source that Kubernetes bound to a volume that was not filled.
func (s *session) boundElsewhere(p *population, volume *corev1.PersistentVolume) bool {
	name := p.claim.Spec.VolumeName
	switch {
	case name == "" || p.Source == nil || !metav1.HasAnnotation(p.claim.ObjectMeta, state.BoundByController):
		return false
	case volume != nil:
		return !s.filled(volume)
	default:
		// Provisioners name a volume after the UID of the claim that it is for, which for a filled one is PVC'.
		return name == "pvc-"+string(p.claim.UID) || p.state.Work.Volume != "" && name != p.state.Work.Volume
	}
}

// shutGates returns the annotations of the gates that hold the claim now.
func (s *session) shutGates(p *population) []string {
	if !p.inferred && p.Step != state.WaitingForGate {
		return nil
	}
	return lifecycle.HoldingGates(s.prefix, p.claim)
}

func (r *reader) sinceFill(ctx context.Context, p *population) change {
	then := state.SpecOfRevision(p.Revision)
	switch now := r.spec(ctx, *p.Source); {
	case now.gone:
		return sourceDeleted
	case now.hash == "" || then == "":
		return sourceUnknown
	case now.hash == then:
		return sourceUnchanged
	default:
		return sourceChanged
	}
}
