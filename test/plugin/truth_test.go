package plugin

import (
	"bufio"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
)

var anyWorker = populator.PodFiller{Pod: func(context.Context, populator.Request) (*corev1.Pod, error) { return cluster.Pod("", "true"), nil }}

func TestWhatAStoppedControllerSaidIsCalledStale(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	finish := make(chan struct{})
	s.Kubelet.Script(s.Namespace, func(p *standin.Pod) {
		p.Run()
		select {
		case <-finish:
			p.Succeed()
		case <-p.Deleted():
		}
	})
	prefix, stop := s.ownPopulator("halted", s.User("halted", "system:masters"), populator.Options{
		Filler: anyWorker, LeaderElection: &populator.LeaderElection{Namespace: s.Namespace, LeaseDuration: 6 * time.Minute, RenewDeadline: 3 * time.Minute},
	})
	s.until(s.admin, "(?s)^Step: Filling.*Worker populate-.*Running", "describe", "data", prefix).expect(0, "!stale")
	stop()

	s.admin.run("doctor", prefix).expect(1, "problem +lease/halted-test .*the controller is down")
	s.admin.run("describe", "data", prefix).expect(0, `^Step: Filling \(stale\)`, "Blocked by:\n +No controller holds", "!volprime wait")
	s.admin.run("list", prefix).expect(0, `^data +Filling +\(stale\)`, "^No controller holds")
	byAdmin, _ := follow(t, s.admin.command("wait", "data", "--timeout=2m", prefix))
	byAdmin("Filling (stale): No controller holds")
	// The user may not see the Lease.
	close(finish)
	byUser, _ := follow(t, s.user.command("wait", "data", "--timeout=2m", prefix))
	byUser("Filling (stale): the worker has ended")
	s.until(s.user, "the worker has ended", "describe", "data", prefix).expect(0, `^Step: Filling \(stale\)`, "volprime doctor")
	s.user.run("list", prefix).expect(0, `^data +Filling +\(stale\)`)
	s.DeleteClaim(s.Named("data"))
	s.user.run("list", "-o", "wide", prefix).expect(0, "^data +Terminating .*deleted at step Filling")
}

func TestDoctorWaitsOutTheLeaseOfAKilledController(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for name, seconds := range map[string]int{"killed-example-com": 5, "killed-example-com-sidecar": 1} {
		s.Apply(t, s.Namespace, fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s}, spec: {holderIdentity: a, leaseDurationSeconds: %d, renewTime: %q}}",
			name, seconds, time.Now().UTC().Format(metav1.RFC3339Micro)))
	}
	s.admin.run("doctor", "--prefix=killed.example.com").expect(1, "problem +lease/killed-example-com .*is down", "problem +lease/killed-example-com-sidecar", "!is up")
}

func TestAMisspeltSourceGetsTheRightSpelling(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.unchecked()
	for name, kind := range map[string][2]string{
		"group": {"volprime.com", "VolumeSource"}, "kind": {"volprime.io", "VolumSource"}, "case": {"volprime.io", "volumesource"},
		"both": {"sources.volprime.io", "Source"}, "foreign": {"example.org", "Backup"},
	} {
		claim := cluster.Claim(name, s.class)
		claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: ptr.To(kind[0]), Kind: kind[1], Name: "seed"}
		s.CreateClaim(claim)
	}
	const suggestion = `Did you mean apiGroup: volprime.io, kind: VolumeSource\?`
	s.user.run("list").expect(0, "^group +UnknownKind", "^kind +UnknownKind", "^case +UnknownKind", "^both +UnknownKind", "!foreign")
	s.user.run("doctor").expect(1, "problem +pvc/group .*"+suggestion, "problem +pvc/kind .*"+suggestion, "!may be down", "!foreign")
	s.user.run("describe", "group").expect(0, suggestion, "no such kind in API group volprime.com", "!not found", "kubectl delete pvc group")
	s.user.run("describe", "foreign").expect(0, "no such kind in API group example.org", "!Did you mean")
	s.user.run("wait", "case").expect(1, suggestion)
}

func TestAWatchStaysTidyWhileItsNamespaceIsDeleted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.runningWorker(s.claim("a", "seed", nil))
	s.claim("b", "absent", nil)
	s.AwaitReason(s.Named("a"), populator.ReasonFilling)
	cmd := s.admin.command("list", "-w")
	lines := bufio.NewScanner(must(cmd.StdoutPipe())(t))
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	words := regexp.MustCompile(`\S+(?: \S+)*`)
	var columns []int
	last, deleted := map[string][]string{}, 0
	for deleted < 3 && lines.Scan() {
		line := lines.Text()
		t.Log(line)
		var starts []int
		for _, at := range words.FindAllStringIndex(line, -1) {
			starts = append(starts, at[0])
		}
		if strings.HasPrefix(line, "NAME") {
			if columns == nil {
				s.claim("a-longer-name", "seed", nil)
			}
			columns = starts
			continue
		}
		if !slices.Equal(starts, columns) {
			t.Fatalf("this row's columns begin at %v, and the headings at %v", starts, columns)
		}
		row := words.FindAllString(line, 5)
		name, step, attempts := row[0], row[1], row[3]
		if before := last[name]; slices.Equal(row, before) || before != nil && attempts < before[3] {
			t.Errorf("%v follows %v", row, before)
		}
		switch last[name] = row; {
		case step == "Deleted":
			deleted++
		case step == "Filling" && name == "a-longer-name":
			check(t, s.Client.CoreV1().Namespaces().Delete(t.Context(), s.Namespace, metav1.DeleteOptions{}))
		}
	}
	if deleted < 3 {
		t.Errorf("the watch ended at %v", last)
	}
}
