package lifecycle

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWaitingForAClaimToCopy(t *testing.T) {
	input := func(edit func(*Input, *corev1.Pod)) func(*given) {
		return func(g *given) {
			in := Input{Claim: &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "db"}}, Users: []corev1.Pod{{
				ObjectMeta: metav1.ObjectMeta{Name: "app"},
				Spec: corev1.PodSpec{
					Volumes:        []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db"}}}},
					InitContainers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "v"}}}},
				},
			}}}
			in.Claim.Status.Phase = corev1.ClaimBound
			edit(&in, &in.Users[0])
			g.Inputs = map[string]Input{"db": in}
		}
	}
	const goesOn = "create volumeclaims, +finalizer"
	asItIs := input(func(*Input, *corev1.Pod) {})
	table(t, func(g *given) { created(g); g.Source.Senders = []Sender{{Claim: "db"}} }, map[string]row{
		"it is read first":      {want: "read the users of volumeclaims"},
		"a pod may write":       {given: asItIs, want: "wait WaitingForClaim", says: "pod app", check: keepsSlot(false)},
		"that is allowed":       {given: func(g *given) { asItIs(g); g.Source.Senders[0].InUse = true }, want: goesOn},
		"it is mounted to read": {given: input(func(_ *Input, pod *corev1.Pod) { pod.Spec.InitContainers[0].VolumeMounts[0].ReadOnly = true }), want: goesOn},
		"it is named to read":   {given: input(func(_ *Input, pod *corev1.Pod) { pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true }), want: goesOn},
		"it is not Bound":       {given: input(func(in *Input, _ *corev1.Pod) { in.Claim.Status.Phase = corev1.ClaimPending }), want: "wait WaitingForClaim", says: "not Bound"},
		"a reader has it alone": {given: input(func(in *Input, pod *corev1.Pod) {
			pod.Spec.InitContainers, in.Claim.Spec.AccessModes = nil, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
		}), want: "wait WaitingForClaim", says: "ReadWriteOncePod"},
	})
}

func TestAnUploadHoldsNoSlot(t *testing.T) {
	table(t, func(g *given) { planned(g); g.Source.Upload, g.Slot = true, SlotDenied }, map[string]row{
		"its worker starts beyond the limit": {want: "create pods", says: "kubectl volprime upload"},
	})
	table(t, func(g *given) { working(g); g.Source.Upload = true }, map[string]row{
		"one that a restart gave it is let go": {want: "wait WaitingForUpload", check: keepsSlot(false)},
	})
}

func TestAnUploadKeepsItsVolumeWhenItsWorkerVanishes(t *testing.T) {
	table(t, func(g *given) {
		working(g)
		g.gone(g.own().PodKey(g.worker.Name))
		g.worker, g.Source.Upload = nil, true
	}, map[string]row{
		"the worker is given time to stop": {want: "wait Retrying", says: "write no more"},
		"then another follows it": {given: func(g *given) {
			g.state.Work.Attempt, g.state.Work.WorkerMayRun, g.state.RetryAt = nil, true, now.Add(-strayWait)
		}, want: "create pods"},
	})
}
