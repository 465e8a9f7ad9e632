package sourcecache

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// This file decides when a golden volume is begun, in which class and at which size.

const (
	// A golden volume that cannot start has this long, and twice that with each try, before another claim's class and size are tried.
	refusedWait, startedWait = 15 * time.Second, time.Minute
	maxDoublings             = 8
	// unknownSize is that of a golden volume for whose data nothing tells a size.
	unknownSize = 1 << 30
	// hookRoom is added, with the data's size once more, where hooks write to a golden volume that no claim has sized.
	hookRoom = 256 << 20
)

// waiting returns the claims that need a golden volume of a volume mode.
func (p *plan) waiting(mode corev1.PersistentVolumeMode) []user {
	return slices.DeleteFunc(slices.Clone(p.users), func(u user) bool {
		return !u.state.AwaitsCache || volumesource.ModeOf(u.PersistentVolumeClaim) != mode
	})
}

func (u user) class() string           { return ptr.Deref(lifecycle.ClassName(u.PersistentVolumeClaim), "") }
func (u user) size() resource.Quantity { return *u.Spec.Resources.Requests.Storage() }

// fixedClass returns cache.storageClassName.
func (p *plan) fixedClass() string {
	if !p.source.Cached() {
		return ""
	}
	return p.source.Spec.Cache.StorageClassName
}

func (p *plan) fills(mode corev1.PersistentVolumeMode) bool {
	return slices.ContainsFunc(p.status.Filling, func(filling v1alpha1.Filling) bool { return filling.VolumeMode == mode })
}

// beginFilling begins a golden volume for each volume mode that needs one and has none.
func (p *plan) beginFilling() {
	for _, mode := range modes {
		if !p.source.Cached() || p.serving(mode) != nil || p.fills(mode) {
			continue
		}
		if wishes := p.wishes(mode); len(wishes) > 0 {
			// A clone cannot be smaller than its original.
			wishes[0].Capacity, p.trouble = slices.MinFunc(p.waiting(mode), bySize).size(), ""
			p.begin(wishes[0], 0)
		}
	}
	if !p.fillsUnasked() || !p.canHold(p.fixedClass()) {
		return
	}
	size := int64(unknownSize)
	switch measured := p.measured(); {
	case measured != nil:
		size = measured.SuggestedSize.Value()
	case !p.lookedInVain():
		return
	}
	if p.source.HooksWrite() {
		size = 2*size + hookRoom
	}
	p.begin(v1alpha1.GoldenVolume{VolumeMode: corev1.PersistentVolumeFilesystem, StorageClassName: p.fixedClass(), Capacity: p.sizeIn(p.fixedClass(), size)}, 0)
}

func bySize(a, b user) int { return a.Spec.Resources.Requests.Storage().Cmp(b.size()) }

// fillsUnasked reports a source that is to get a golden volume although no claim waits, and has none.
func (p *plan) fillsUnasked() bool {
	return p.fixedClass() != "" && p.latest() == nil && len(p.status.Filling) == 0
}

// provisioning returns the class in which the volumes of a class are made, or "".
func (p *plan) provisioning(class string) string {
	if named := p.classes[class]; named != nil && named.Provisioner == prefix.Delegate() {
		return named.Parameters[state.DelegateParameter]
	}
	return class
}

func (p *plan) sizeIn(class string, bytes int64) resource.Quantity {
	return capacity.Quantity(capacity.ForClass(bytes, p.classes[p.provisioning(class)]))
}

// canHold reports a class in which a golden volume would have its storage to itself, as far as is known. If not, it notes why.
func (p *plan) canHold(class string) bool {
	verdict := drivers.Judge(p.classes[p.provisioning(class)])
	if verdict.Storage == drivers.Shared {
		p.trouble = fmt.Sprintf("parameter %s of StorageClass %s puts its volumes in the same storage, where a golden volume would be written to; "+
			"set cache.storageClassName to another class", verdict.Parameter, p.provisioning(class))
	}
	return verdict.Storage != drivers.Shared
}

// wishes returns the different golden volumes that the waiting claims would have, that of the oldest first.
func (p *plan) wishes(mode corev1.PersistentVolumeMode) []v1alpha1.GoldenVolume {
	var wishes []v1alpha1.GoldenVolume
	for _, u := range p.waiting(mode) {
		wish := v1alpha1.GoldenVolume{
			VolumeMode: mode, StorageClassName: cmp.Or(p.fixedClass(), u.class()), Capacity: u.size(),
			Node: u.Annotations[state.SelectedNode], Tolerations: u.tolerations, Demanded: true,
		}
		if !slices.ContainsFunc(wishes, alike(wish)) && p.canHold(wish.StorageClassName) {
			wishes = append(wishes, wish)
		}
	}
	return wishes
}

func alike(a v1alpha1.GoldenVolume) func(v1alpha1.GoldenVolume) bool {
	return func(b v1alpha1.GoldenVolume) bool {
		return a.StorageClassName == b.StorageClassName && a.Capacity.Equal(b.Capacity)
	}
}

// begin lists a new golden volume. No name is used twice, so that none can be mistaken for an earlier one.
func (p *plan) begin(golden v1alpha1.GoldenVolume, tries int32) {
	p.status.GoldenVolumes++
	golden.ClaimName = fmt.Sprintf("%s%s-%d", state.GoldenPrefix, state.Hash(string(p.source.UID))[:10], p.status.GoldenVolumes)
	golden.Content, golden.AsOf = p.source.Content(), metav1.NewMicroTime(p.now.Truncate(time.Microsecond))
	golden.User, golden.Group = p.source.RunsAs()
	// An earlier leader's clock may be ahead of ours.
	if refresh := p.status.LastRefresh; refresh != nil && golden.AsOf.Before(&refresh.StartTime) {
		golden.AsOf = refresh.StartTime
	}
	if golden.Demanded && p.serving(golden.VolumeMode) == nil {
		p.missed = append(p.missed, golden.ClaimName)
	}
	p.status.Filling = append(p.status.Filling, v1alpha1.Filling{GoldenVolume: golden, Message: provisioning, Tries: tries})
	p.createGolden(golden)
}

// tryAnother gives up a golden volume that cannot start, and begins one as another claim would have it, if one waits.
// So a claim with a class or a size that never works holds up no other. claim is nil if it could not be created.
func (p *plan) tryAnother(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) (gaveUp bool) {
	wishes := p.wishes(filling.VolumeMode)
	unwanted := len(wishes) == 0 && filling.Demanded
	others := slices.DeleteFunc(wishes, alike(filling.GoldenVolume))
	since, wait := filling.AsOf.Time, timeToStart(filling, claim)
	if claim != nil && reasonOf(claim) == state.WorkerBlocked {
		// It has its volume, so another size would not help. Each try leaves a volume behind in a class that retains.
		others = slices.DeleteFunc(others, func(other v1alpha1.GoldenVolume) bool { return other.StorageClassName == filling.StorageClassName })
		if lifecycle.Retains(p.classes[p.provisioning(filling.StorageClassName)]) && int(filling.Tries) >= len(others) {
			others = nil
		}
		since = ptr.Deref(filling.FailingSince, metav1.NewTime(p.now)).Time
	}
	if wait == 0 || len(others) == 0 && !unwanted || !p.due(since.Add(wait<<min(filling.Tries, maxDoublings))) {
		return false
	}
	if len(others) > 0 {
		p.begin(others[int(filling.Tries)%len(others)], filling.Tries+1)
	}
	return true
}

// timeToStart is 0 for a golden volume that has started, or only waits for its turn.
func timeToStart(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) time.Duration {
	if claim == nil {
		if filling.FailingSince == nil {
			return 0
		}
		return refusedWait
	}
	switch work := lifecycle.StateOf(prefix, claim).Work; reasonOf(claim) {
	case state.PrimeRefused, state.UnsupportedClass, state.WaitingForClass:
		return refusedWait
	case "", state.Provisioning, state.ProvisioningFailed:
		if work.Volume == "" {
			return startedWait
		}
	case state.WorkerBlocked:
		if !work.Written {
			return startedWait
		}
	default:
	}
	return 0
}

// largerSize returns the size at which a golden volume that may have failed for its size is begun again, or nil.
// Unless the source asks for golden volumes by itself, none is larger than a claim that waits for it.
func (p *plan) largerSize(filling *v1alpha1.Filling, stored state.State) *resource.Quantity {
	tooSmall := stored.GaveUp && filling.Capacity.CmpInt64(stored.Suggested) < 0
	larger := slices.DeleteFunc(p.waiting(filling.VolumeMode), func(u user) bool { return filling.Capacity.Cmp(u.size()) >= 0 })
	slices.SortFunc(larger, bySize)
	switch {
	case len(larger) > 0 && (tooSmall || stored.Work.HookFailed):
		i := slices.IndexFunc(larger, func(u user) bool { return u.Spec.Resources.Requests.Storage().CmpInt64(stored.Suggested) >= 0 })
		if i < 0 {
			i = len(larger) - 1
		}
		return ptr.To(larger[i].size())
	case tooSmall && (p.fixedClass() != "" || p.serving(filling.VolumeMode) != nil):
		return ptr.To(p.sizeIn(filling.StorageClassName, stored.Suggested))
	default:
		return nil
	}
}

func (p *plan) createGolden(golden v1alpha1.GoldenVolume) {
	claim := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: golden.Capacity}},
		StorageClassName: &golden.StorageClassName, VolumeMode: &golden.VolumeMode, Selector: lifecycle.NoExistingVolume(prefix),
		DataSourceRef: &corev1.TypedObjectReference{APIGroup: ptr.To(v1alpha1.GroupName), Kind: p.source.Kind, Name: p.source.Name},
	}}
	// A driver may encrypt, or choose a folder, by a claim's labels and annotations.
	model := &corev1.PersistentVolumeClaim{}
	waiting := p.waiting(golden.VolumeMode)
	if i := slices.IndexFunc(waiting, func(u user) bool { return u.class() == golden.StorageClassName }); i >= 0 {
		model = waiting[i].PersistentVolumeClaim
	} else if current := p.serving(golden.VolumeMode); current != nil {
		model = p.goldens[current.ClaimName]
	}
	claim.Labels, claim.Annotations = lifecycle.DriverKeys(&owned.Identity{Prefix: prefix}, model, p.classes[p.provisioning(golden.StorageClassName)])
	maps.Copy(claim.Labels, p.copiedLabels(model))
	claim.Annotations[volumesource.ContentAnnotation], claim.Annotations[prefix.FillImmediately()] = golden.Content, "true"
	claim.Annotations[prefix.Retry()] = p.retryToken(golden.VolumeMode)
	if golden.Node != "" {
		claim.Annotations[state.SelectedNode] = golden.Node
	}
	p.create = append(p.create, creation{object: object{claimObject, golden.ClaimName}, claim: claim})
}

// copiedLabels returns those of an object's labels that temporaries get.
func (o *observed) copiedLabels(from metav1.Object) map[string]string {
	labels := maps.Clone(from.GetLabels())
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return !owned.Matches(o.copyLabels, key) || (&owned.Identity{Prefix: prefix}).OwnKey(key)
	})
	return labels
}
