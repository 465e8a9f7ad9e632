package sourcecache

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

const (
	// refreshAttempts is how often the fill of a refresh may fail before the refresh has.
	refreshAttempts = 5
	// provisionWait is how long a golden volume may go unprovisioned before the size of a larger claim is tried.
	provisionWait = time.Minute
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
		waiting := p.waiting(mode)
		if !p.source.Cached() || p.serving(mode) != nil || p.fills(mode) || len(waiting) == 0 {
			continue
		}
		i := slices.IndexFunc(waiting, func(u user) bool { return p.canHold(cmp.Or(p.fixedClass(), u.class())) })
		if i < 0 {
			continue
		}
		// A clone cannot be smaller than its original.
		smallest := slices.MinFunc(waiting, bySize)
		p.trouble = ""
		p.begin(v1alpha1.GoldenVolume{
			VolumeMode: mode, StorageClassName: cmp.Or(p.fixedClass(), waiting[i].class()), Capacity: smallest.size(), Node: waiting[i].Annotations[state.SelectedNode],
		})
		p.demanded = append(p.demanded, p.status.Filling[len(p.status.Filling)-1].ClaimName)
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
	p.begin(v1alpha1.GoldenVolume{VolumeMode: corev1.PersistentVolumeFilesystem, StorageClassName: p.fixedClass(), Capacity: p.sizeIn(p.fixedClass(), size)})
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

// begin lists a new golden volume. No name is used twice, so that none can be mistaken for an earlier one.
func (p *plan) begin(golden v1alpha1.GoldenVolume) {
	p.status.GoldenVolumes++
	golden.ClaimName = fmt.Sprintf("%s%s-%d", state.GoldenPrefix, state.Hash(string(p.source.UID))[:10], p.status.GoldenVolumes)
	golden.Content = p.source.Content()
	p.status.Filling = append(p.status.Filling, v1alpha1.Filling{GoldenVolume: golden, Message: "being provisioned"})
	p.createGolden(golden)
}

// tendFilling follows each golden volume that is on its way, until it is a revision or is given up.
func (p *plan) tendFilling() {
	listed := p.status.Filling
	p.status.Filling = nil
	for _, filling := range listed {
		claim := p.goldens[filling.ClaimName]
		begunNow := !slices.Contains(listedClaims(&p.source.Status), filling.ClaimName)
		switch {
		case begunNow:
		case !p.source.Cached() || filling.Content != p.source.Content() || claim != nil && claim.DeletionTimestamp != nil:
			continue
		case claim != nil && claim.Spec.VolumeName != "":
			if !p.followFilled(&filling, claim) {
				continue
			}
		case !p.followUnfilled(&filling, claim):
			continue
		}
		p.status.Filling = append(p.status.Filling, filling)
	}
}

// followUnfilled reports whether a golden volume that is not filled yet is still wanted. claim may be nil.
func (p *plan) followUnfilled(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) bool {
	var stored state.State
	refusal := p.refusals[object{claimObject, filling.ClaimName}]
	if claim != nil {
		stored = lifecycle.StateOf(prefix, claim)
		p.describe(filling, claim)
	} else if refusal != "" {
		filling.Message, filling.Failing = "its claim cannot be created: "+refusal, true
	}
	refreshes, waiting := p.serving(filling.VolumeMode) != nil, p.waiting(filling.VolumeMode)
	stalled := stored.GaveUp || stored.Work.Attempt == nil && stored.Work.Filled == nil && (stored.Attempts == 0 || stored.Setbacks > 0)
	if larger := p.largerSize(filling, claim, stored, waiting); larger != nil {
		again := filling.GoldenVolume
		again.Capacity = *larger
		p.begin(again)
		return false
	}
	switch fixed := p.fixedClass(); {
	case refreshes && (stored.GaveUp || stored.Failures >= refreshAttempts):
		p.failRefresh(stored.Cause)
		return false
	case refreshes && claim == nil && refusal != "":
		p.failRefresh("its golden volume cannot be created: " + refusal)
		return false
	case !stalled || refreshes:
	case fixed != "" && fixed != filling.StorageClassName:
		return false
	case fixed == "" && !slices.ContainsFunc(waiting, func(u user) bool { return u.class() == filling.StorageClassName }):
		// One that is getting on is finished for the next claim, whoever has left.
		return false
	}
	if claim == nil {
		p.createGolden(filling.GoldenVolume)
	} else if token := p.retryToken(filling.VolumeMode); stalled && stored.Attempts > 0 && claim.Annotations[prefix.Retry()] != token {
		if p.retry == nil {
			p.retry = map[string]string{}
		}
		p.retry[claim.Name] = token
	}
	return true
}

// largerSize returns the size at which a golden volume that may have failed for its size is begun again, or nil.
// Unless the source asks for golden volumes by itself, none is larger than a claim that waits for it.
func (p *plan) largerSize(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim, stored state.State, waiting []user) *resource.Quantity {
	tooSmall := stored.GaveUp && filling.Capacity.CmpInt64(stored.Suggested) < 0
	larger := slices.DeleteFunc(slices.Clone(waiting), func(u user) bool { return filling.Capacity.Cmp(u.size()) >= 0 })
	slices.SortFunc(larger, bySize)
	switch {
	case claim == nil:
	case len(larger) > 0 && (tooSmall || stored.Work.HookFailed || stored.Attempts == 0 && stored.Work.Volume == "" &&
		lifecycle.PhaseOf(prefix, claim) == lifecycle.Provision && p.fixedClass() != "" && p.due(claim.CreationTimestamp.Add(provisionWait))):
		i := slices.IndexFunc(larger, func(u user) bool { return u.Spec.Resources.Requests.Storage().CmpInt64(stored.Suggested) >= 0 })
		if i < 0 {
			i = len(larger) - 1
		}
		return ptr.To(larger[i].size())
	case tooSmall && (p.fixedClass() != "" || p.serving(filling.VolumeMode) != nil):
		return ptr.To(p.sizeIn(filling.StorageClassName, stored.Suggested))
	}
	return nil
}

// describe repeats what a golden volume's claim says.
func (p *plan) describe(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) {
	condition := announce.ConditionOf(prefix, claim)
	if condition == nil {
		filling.Message, filling.Failing = "being provisioned", false
		return
	}
	reason := state.Reason(condition.Reason)
	switch filling.Message, filling.Failing = condition.Message, reason.Trouble(); {
	case announce.Routine(reason):
		filling.Message = "being provisioned"
	case !filling.Failing && reason != state.Filling:
		filling.Message = "at the step " + condition.Reason + ": " + condition.Message
	}
}

// retryToken changes whenever a waiting claim, or a refresh, asks for another try.
func (p *plan) retryToken(mode corev1.PersistentVolumeMode) string {
	var asks []string
	if refresh := p.status.LastRefresh; refresh != nil {
		asks = append(asks, refresh.StartTime.UTC().String())
	}
	for _, u := range p.waiting(mode) {
		if u.state.Retry != "" {
			asks = append(asks, u.state.Retry)
		}
	}
	return state.Hash(strings.Join(asks, ","))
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
	claim.Annotations[volumesource.ContentAnnotation], claim.Annotations[prefix.FillImmediately()] = golden.Content, "true"
	claim.Annotations[prefix.Retry()] = p.retryToken(golden.VolumeMode)
	if golden.Node != "" {
		claim.Annotations[state.SelectedNode] = golden.Node
	}
	p.create = append(p.create, creation{object: object{claimObject, golden.ClaimName}, claim: claim})
}

// followFilled surveys a golden volume that is Bound, and makes a revision of it. It reports whether that is still to come.
func (p *plan) followFilled(filling *v1alpha1.Filling, claim *corev1.PersistentVolumeClaim) bool {
	filling.Message, filling.Failing = "filled, and being measured", false
	if slices.Contains(claim.Finalizers, prefix.Finalizer()) {
		return true
	}
	// Only an administrator can write to a volume, so its word counts and the claim's does not.
	volume := p.volumes[claim.Spec.VolumeName]
	if p.lost(claim, filling.Node) || volume.Annotations[prefix.PopulatedRevision()] == "" || claim.Annotations[volumesource.ContentAnnotation] != filling.Content {
		return false
	}
	var length int64
	if filling.VolumeMode == corev1.PersistentVolumeBlock {
		if length, _ = strconv.ParseInt(volume.Annotations[prefix.DiskBytes()], 10, 64); length <= 0 || p.source.HooksWrite() {
			length = max(length, filling.Capacity.Value())
		}
	}
	result := p.survey(claim, length, "")
	if result.failure != "" {
		filling.Message, filling.Failing = "it is filled, but cannot be read: "+result.failure, true
	}
	if !result.over || result.failure != "" {
		return true
	}
	now := metav1.NewTime(p.now.Truncate(time.Second))
	revision := v1alpha1.Revision{
		Revision: volume.Annotations[prefix.PopulatedRevision()], Current: true, GoldenVolume: filling.GoldenVolume, Size: sizeOf(result.Size),
		ClaimUID: claim.UID, Fingerprint: result.Fingerprint, FillTime: now, CheckTime: now, UseTime: now,
	}
	if length > 0 {
		revision.DiskBytes = &length
	}
	if volume.Spec.CSI != nil {
		revision.Provisioner = volume.Spec.CSI.Driver
	}
	p.addRevision(revision)
	return false
}

// addRevision makes a revision the current one, unless that has the same data.
func (p *plan) addRevision(revision v1alpha1.Revision) {
	if current := p.serving(revision.VolumeMode); current != nil && volumesource.SameData(current.Revision, revision.Revision) {
		return
	}
	for i := range p.status.Revisions {
		if older := &p.status.Revisions[i]; older.VolumeMode == revision.VolumeMode {
			if older.Current = false; older.Revision == revision.Revision {
				older.Retired = cmp.Or(older.Retired, "it was filled again")
			}
		}
	}
	p.status.Revisions = slices.Insert(p.status.Revisions, 0, revision)
}
