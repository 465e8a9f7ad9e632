package plugin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/tools"
)

const (
	healthy     = "^Argo CD: Healthy\nFlux: Current$"
	progressing = "^Argo CD: Progressing\nFlux: InProgress$"
	degraded    = "^Argo CD: Degraded\nFlux: Failed$"
)

// healthOf runs the checks in deploy/health on a claim.
func healthOf(t *testing.T, claim *corev1.PersistentVolumeClaim) result {
	t.Helper()
	claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
	return healthOfJSON(t, must(json.Marshal(claim))(t))
}

func healthOfJSON(t *testing.T, object []byte) result {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Must(t, "health"), "../../deploy/health")
	cmd.Stdin = bytes.NewReader(object)
	return finish(t, cmd)
}

func TestHealthChecksFollowRealClaims(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Kubelet.Script(s.Namespace, func(p *standin.Pod) {
		if strings.HasSuffix(p.Name, "-2") {
			p.Succeed()
		} else {
			p.Exit(populator.ExitPermanent, "the digest is wrong")
		}
	})
	at := func(reason populator.Reason) result {
		t.Helper()
		s.AwaitReason(s.Named("data"), reason)
		return healthOf(t, must(s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).Get(t.Context(), "data", metav1.GetOptions{}))(t))
	}
	healthOf(t, s.claim("data", "late", nil)).expect(0, progressing)
	at(populator.ReasonSourceNotFound).expect(0, progressing)
	s.ApplySource("late", `{items: [{path: a, inline: a}]}`)
	at(populator.ReasonFailed).expect(0, degraded, "^Message: Failed: .*the digest is wrong")
	s.user.run("retry", "data").expect(0)
	at(populator.ReasonPopulated).expect(0, healthy)
}

func TestHealthChecksJudgeEachReason(t *testing.T) {
	t.Parallel()
	final := []state.Reason{state.Failed, state.HookFailed, state.InvalidSource, state.UnsupportedClass, state.NoSource, state.BoundElsewhere, state.RevisionNotFound, state.ClaimTooSmall}
	for _, reason := range state.Reasons() {
		want := progressing
		if slices.Contains(final, reason) {
			want = degraded
		}
		// Being Bound must not outweigh a condition that is false.
		claim := cluster.Claim("data", "class")
		claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Conditions: []corev1.PersistentVolumeClaimCondition{
			{Type: "volprime.io/Populated", Status: corev1.ConditionFalse, Reason: string(reason)}, {Type: "Resizing", Status: corev1.ConditionTrue},
		}}
		healthOf(t, claim).expect(0, want, "^Message: "+string(reason))
	}
}

func TestHealthChecksJudgeClaimsWithNoCondition(t *testing.T) {
	t.Parallel()
	ours := &corev1.TypedObjectReference{APIGroup: ptr.To("volprime.io"), Kind: "VolumeSource", Name: "seed"}
	chosen := map[string]string{state.BoundByController: "yes"}
	for name, test := range map[string]struct {
		source      *corev1.TypedObjectReference
		annotations map[string]string
		phase       corev1.PersistentVolumeClaimPhase
		want        string
	}{
		"plain and pending":                  {nil, nil, corev1.ClaimPending, progressing},
		"plain and bound":                    {nil, chosen, corev1.ClaimBound, healthy},
		"plain and lost":                     {nil, chosen, corev1.ClaimLost, degraded},
		"a clone":                            {&corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: "a"}, chosen, corev1.ClaimBound, healthy},
		"bound while the controller is down": {ours, chosen, corev1.ClaimBound, progressing},
		"restored with its volume":           {ours, nil, corev1.ClaimBound, healthy},
		"filled":                             {ours, map[string]string{state.BoundByController: "yes", "volprime.io/populated-revision": "a"}, corev1.ClaimBound, healthy},
	} {
		t.Run(name, func(t *testing.T) {
			claim := cluster.Claim("data", "class")
			claim.Annotations, claim.Spec.DataSourceRef, claim.Status.Phase = test.annotations, test.source, test.phase
			healthOf(t, claim).expect(0, test.want)
		})
	}
}

func TestHealthChecksJudgeSources(t *testing.T) {
	t.Parallel()
	status := func(generation int, ready, reason string) string {
		return fmt.Sprintf(`, "status": {"observedGeneration": %d, "conditions": [{"type": "Ready", "status": %q, "reason": %q}]}`, generation, ready, reason)
	}
	const cached = `"spec": {"cache": {}}`
	for fields, want := range map[string]string{
		`"spec": {}`: healthy,
		`"spec": {}` + status(2, "False", "Failing"):              healthy,
		`"spec": {"refresh": {}}` + status(2, "False", "Failing"): degraded,
		cached + status(1, "True", "Cached"):                      progressing,
		cached + status(2, "False", "WaitingForClaim"):            healthy,
		cached + status(2, "False", "Filling"):                    progressing,
		cached + status(2, "True", "RefreshFailed"):               healthy,
	} {
		for _, kind := range []string{"VolumeSource", "ClusterVolumeSource"} {
			healthOfJSON(t, fmt.Appendf(nil, `{"apiVersion": "volprime.io/v1alpha1", "kind": %q, "metadata": {"generation": 2}, %s}`, kind, fields)).expect(0, want)
		}
	}
}
