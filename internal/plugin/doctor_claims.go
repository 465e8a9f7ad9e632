package plugin

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/emptyclaim"
	"github.com/volprime/volprime/internal/state"
)

// slowCleanup is longer than an abort with no gate or hook takes.
const slowCleanup = 2 * time.Minute

// deadEnds are the steps that a claim leaves only with a person's help.
var deadEnds = []state.Reason{
	state.CleanupBlocked, state.UnsupportedClass, state.InvalidSource, state.ClaimTooSmall, state.RevisionNotFound, state.Failed, state.HookFailed, stepUnknownKind,
}

func (d *doctor) stuck(context.Context) (findings []finding) {
	for _, p := range d.populations {
		status, message := verdictWarning, join(": ", string(p.Step), p.Message)
		switch deleted := p.claim.DeletionTimestamp; {
		case p.Step == state.BoundElsewhere:
			continue
		case deleted != nil && d.held(p.claim) && time.Since(deleted.Time) > slowCleanup:
			status, message = verdictProblem, "deleted "+age(deleted.Time)+" ago, and still at "+message
		case p.state.GaveUp || slices.Contains(deadEnds, p.Step):
			status = verdictProblem
		case !p.Step.Trouble():
			continue
		}
		findings = append(findings, about(status, "pvc", p.claim, message, d.kubectl(p.claim.Namespace, "volprime", "describe", p.claim.Name)))
	}
	return findings
}

func (d *doctor) empty(context.Context) (findings []finding) {
	report := func(claim *corev1.PersistentVolumeClaim, why string) {
		findings = append(findings, about(verdictProblem, "pvc", claim, why+". This deletes it, with all that was written to it:", d.kubectl(claim.Namespace, "delete", "pvc", claim.Name)))
	}
	for _, p := range d.populations {
		if p.Step == state.BoundElsewhere {
			report(p.claim, "its volume was NOT filled from its source. Create it again, in a class that can be populated")
		}
	}
	for _, claim := range d.all {
		if why := emptyclaim.Dropped(claim).Explain(); why != "" {
			report(claim, why)
		}
	}
	return findings
}

// abandoned reports whether no population has a use for what was made for a claim. It reads the claim afresh, as the
// population may have begun after the claims were listed.
func (d *doctor) abandoned(ctx context.Context, namespace, name string, uid types.UID) bool {
	for _, p := range d.populations {
		if p.claim.UID == uid && d.held(p.claim) {
			return false
		}
	}
	if name == "" {
		return true
	}
	claim, err := d.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if !d.saw("claims"+where(namespace), err) {
		return apierrors.IsNotFound(err)
	}
	return claim.UID != uid || !d.held(claim)
}

func (d *doctor) leftovers(ctx context.Context) (findings []finding) {
	examine := func(resource string, object metav1.Object) {
		owner := object.GetAnnotations()[d.prefix.Claim()]
		namespace, name, _ := strings.Cut(owner, "/")
		if !d.abandoned(ctx, namespace, name, types.UID(object.GetLabels()[d.prefix.ClaimUID()])) {
			return
		}
		why := join(" ", "its claim", owner, "is gone or finished. ")
		remedy := advice{"A controller that is up removes it, and so does:", d.kubectl(object.GetNamespace(), "delete", resource, object.GetName())}
		if held := d.foreignFinalizers(resource, object); len(held) > 0 {
			remedy = held[0]
		}
		findings = append(findings, about(verdictProblem, resource, object, why+remedy.Message, remedy.Command))
	}
	unseen := len(d.unseen)
	found := d.listTemporaries(ctx, d.scope, d.prefix.ClaimUID())
	for _, pod := range found.pods {
		if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "Job" {
			examine("pod", pod)
		}
	}
	for _, job := range found.jobs {
		examine("job", job)
	}
	for _, prime := range found.primes {
		examine("pvc", prime)
	}
	for _, template := range found.templates {
		examine("podtemplate", template)
	}
	if len(d.unseen) > unseen {
		findings = append(findings, say(verdictUnknown, "you may not see every temporary"))
	}
	if !d.saw("volumes", d.volumesErr) {
		return append(findings, say(verdictUnknown, "you may not see whether any volume is left over"))
	}
	for _, volume := range d.allVolumes {
		if !d.kept(volume) && d.leftVolume(ctx, volume) {
			findings = append(findings, d.aboutLeftVolume(volume))
		}
	}
	return findings
}

// leftVolume reports one that was provisioned for a PVC' that is gone, and was never handed over.
func (d *doctor) leftVolume(ctx context.Context, volume *corev1.PersistentVolume) bool {
	ref := volume.Spec.ClaimRef
	if ref == nil || volume.Status.Phase != corev1.VolumeReleased && volume.Status.Phase != corev1.VolumeFailed {
		return false
	}
	if mark := d.prefix.MarkOf(volume); mark != nil {
		return !mark.HandedOver && (d.scope == "" || d.scope == mark.Namespace || d.scope == ref.Namespace) && d.abandoned(ctx, mark.Namespace, mark.Name, mark.Claim)
	}
	uid := state.ClaimOfPrime(d.prefix.PrimePrefix(), ref.Name)
	// One that Kubernetes chose among the existing volumes is somebody else's.
	return uid != "" && !metav1.HasAnnotation(volume.ObjectMeta, state.BoundByController) && (d.scope == "" || d.scope == ref.Namespace) && d.abandoned(ctx, "", "", uid)
}

func (d *doctor) aboutLeftVolume(volume *corev1.PersistentVolume) finding {
	const why = "it was made for a population that has ended. "
	if volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return about(verdictWarning, "pv", volume, why+"Its provisioner has yet to delete it; see why:", d.kubectl("", "describe", "pv", volume.Name))
	}
	remedy := d.removal(volume)
	return about(verdictProblem, "pv", volume, why+remedy.Message, remedy.Command)
}

// removal never offers to have storage deleted that may be other volumes' too.
func (d *doctor) removal(volume *corev1.PersistentVolume) advice {
	if drivers.JudgeVolume(volume).Storage == drivers.Exclusive {
		return advice{"To have it and its disk deleted:", d.kubectl("", "patch", "pv", volume.Name, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)}
	}
	return advice{"Other volumes may share its storage, so remove its data by hand if they do not. This deletes only the PV:", d.kubectl("", "delete", "pv", volume.Name)}
}

// kept reports an unfinished volume that the populator left on purpose, and that nobody has taken into use since.
func (d *doctor) kept(volume *corev1.PersistentVolume) bool {
	return volume.Labels[string(d.prefix)+"/unfinished"] == "true" && volume.Status.Phase != corev1.VolumeBound &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

func (d *doctor) unfinished(context.Context) (findings []finding) {
	if !d.saw("volumes", d.volumesErr) {
		return []finding{say(verdictUnknown, "you may not see the volumes")}
	}
	for _, volume := range d.allVolumes {
		owner := volume.Annotations[d.prefix.Claim()]
		if d.kept(volume) && (d.scope == "" || strings.HasPrefix(owner, d.scope+"/")) {
			findings = append(findings, about(verdictWarning, "pv", volume, "it was being filled for claim "+owner+", and was kept because other volumes may share its storage. "+
				"If they do not, remove its data by hand. This deletes only the PV:", d.kubectl("", "delete", "pv", volume.Name)))
		}
	}
	return findings
}
