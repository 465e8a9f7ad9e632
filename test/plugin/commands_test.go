package plugin

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
)

func TestUserCreatesWaitsAndSeesTheSourceChange(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Kubelet.Script(s.Namespace, (*standin.Pod).Succeed)
	s.CreateClaim(cluster.Claim("plain", s.class))
	s.user.run("list").expect(0, "No populations", "!NAME")
	s.user.run("list", "-o", "json").expect(0, `"items": \[\]`)
	s.user.run("create", "data", "--from=https://example.com/a.tgz", "--size=16Mi", "--class", s.class).
		expect(0, "^volumesource.volprime.io/data created\npersistentvolumeclaim/data created$", "--unpack Archive")
	s.user.run("wait", "pvc/data").expect(0, "is Bound to volume pvc-")
	s.AwaitReason(s.Named("data"), populator.ReasonPopulated)

	s.admin.run("list", "-A", "-o", "wide").expect(0, "^NAMESPACE ", s.Namespace+` +data +Populated +- +- +unedited .* VolumeSource/data +16Mi`)
	s.user.run("list").expect(0, `^data +Populated +- +- +unedited +- +\d`, "!plain", "!Could not")
	s.user.run("list", "-A").expect(1, "forbidden")
	s.user.run("describe", "data").expect(0, "Volume pvc-.*: not visible to you", "Could not see volumes: you have no access")
	s.user.run("retry", "data").expect(1, "already has its volume")
	s.user.run("logs", "data", "-f").expect(1, "is finished")
	s.user.run("describe", "plain").expect(0, "no population of volprime.io")
	s.user.run("describe", "absent").expect(1, `"absent" not found`)

	s.ApplySource("data", `{items: [{path: b, inline: b}]}`)
	for _, p := range []person{s.admin, s.user} {
		p.run("list", "-o", "jsonpath={.items[0].source.sinceFill}").expect(0, "^changed$")
	}
	s.MustKubectl(t, "delete", "-n", s.Namespace, "volumesource", "data")
	s.user.run("describe", "data", "-o", "yaml").expect(0, "^kind: Population$", "^step: Populated$", "sinceFill: deleted", "^unseen:")
}

func TestFailureIsExplainedAndRetried(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var mended atomic.Bool
	s.Kubelet.Script(s.Namespace, func(p *standin.Pod) {
		if mended.Load() {
			p.Succeed()
		} else {
			p.Exit(populator.ExitPermanent, "the digest is wrong")
		}
	})
	s.claim("data", "seed", nil)
	s.user.run("wait", "data").expect(1, "error: .*Failed: .*the digest is wrong")
	s.user.run("list").expect(0, `^data +Failed +- +1 `)
	s.user.run("doctor").expect(1, `problem +pvc/data \(16Mi, .*digest is wrong`)
	described := s.user.run("describe", "data").expect(0, `Worker populate-.*: Failed on node-\d, exit status 65`, "Temporary claim volprime-prime-.*: Bound", "kubectl volprime logs data")
	mended.Store(true)
	// The wait must not take the old failure for the outcome of the retry.
	s.user.paste(described.advised("kubectl volprime retry")+" && kubectl volprime wait data -n "+s.Namespace).expect(0, "is Bound")
}

// follow starts a command. next reads its output up to a line with the words.
func follow(t *testing.T, cmd *exec.Cmd) (next func(words string), status func() int) {
	t.Helper()
	lines := bufio.NewScanner(must(cmd.StdoutPipe())(t))
	check(t, cmd.Start())
	status = func() int { _ = cmd.Wait(); return cmd.ProcessState.ExitCode() }
	t.Cleanup(func() { status() })
	return func(words string) {
		t.Helper()
		for lines.Scan() {
			if t.Log(lines.Text()); strings.Contains(lines.Text(), words) {
				return
			}
		}
		t.Fatalf("%v ended without printing %q", cmd.Args, words)
	}, status
}

func TestWatchAndWaitFollowAClaimToItsDeletion(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.claim("data", "late", nil)
	s.AwaitReason(s.Named("data"), populator.ReasonSourceNotFound)
	s.user.run("wait", "data", "--timeout=2s").expect(2, "timed out after 2s")
	s.user.run("retry", "data").expect(1, "no attempt to repeat")

	watched, _ := follow(t, s.user.command("list", "-w"))
	waited, status := follow(t, s.user.command("wait", "data"))
	watched("SourceNotFound")
	waited("SourceNotFound")
	s.ApplySource("late", `{items: [{path: a, inline: a}]}`)
	watched("Filling")
	waited("Filling: attempt 1")
	s.DeleteClaim(s.Named("data"))
	watched("Deleted")
	if got := status(); got != 1 {
		t.Errorf("wait ended with %d, want 1", got)
	}
}

func TestAdvisedCommandsEndEachBlockOfAnAbort(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	claim := s.claim("data", "seed", map[string]string{"pre-stop.gate.volprime.io/audit": "sec\x1b[2Jurity"})
	worker := s.runningWorker(claim)
	s.setFinalizers(worker, `["example.com/keep"]`)
	s.DeleteClaim(s.Named("data"))
	s.AwaitReason(s.Named("data"), populator.ReasonWaitingForGate)
	gated := s.user.run("describe", "data").expect(0, `Gate pre-stop.gate.volprime.io/audit: holds the claim, owner "sec\\x1b`, "force-cleanup=true")
	s.user.paste(gated.advised("kubectl annotate pvc")).expect(0)
	s.AwaitReason(s.Named("data"), populator.ReasonCleanupBlocked)
	held := s.user.run("describe", "data").expect(0, "The finalizer example.com/keep on pod "+worker, "!force-cleanup")
	s.user.paste(held.advised("kubectl patch pod")).expect(0)
	s.AwaitClaimGone(s.Named("data"))
}

func TestLostNodeIsNamed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node := s.DedicatedNodes(t, s.Namespace, 1)[0]
	s.runningWorker(s.claim("data", "seed", nil))
	check(t, s.Kubelet.SetReachable(t.Context(), node, false))
	s.until(s.admin, "Node "+node+" is not ready", "describe", "data").expect(0, "kubectl delete node "+node)
	s.user.run("describe", "data").expect(0, "Could not see nodes")
}

func TestDescribeShowsHooksAndDeadlines(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Kubelet.Script(s.Namespace, func(p *standin.Pod) {
		if strings.HasPrefix(p.Name, "migrate-") {
			p.Run()
		} else {
			p.Succeed()
		}
	})
	s.ApplySource("hooked", `{items: [{path: a, inline: a}], hooks: [{name: check, events: [PrePopulate], image: i},
  {name: migrate, events: [PostPopulate], image: i, timeout: 1h}, {name: tell, events: [PostAbort], image: i}]}`)
	s.claim("data", "hooked", map[string]string{"pre-bind.gate.volprime.io/scan": "scanner"})
	s.until(s.user, `Hook PostPopulate/migrate: running\n.*Pod migrate-.*Running`, "describe", "data").
		expect(0, "Hook PostAbort/tell: not begun", "scan: not reached", "!PrePopulate/check", "!Deadlines", "!Blocked by")
	s.user.run("describe", "data", "--full").expect(0, "Hook PrePopulate/check: Succeeded", `\(in \d+m\): hook PostPopulate/migrate times out`, "^Events:")
	s.admin.run("describe", "data", "--full").expect(0, `Hook PostAbort/tell: not begun.*\n.*PodTemplate tell-`, "!PodTemplate migrate-")
	s.user.run("logs", "data", "--hook=other").expect(1, `no hook "other".*PostPopulate/migrate`)
}

func TestKubectlCompletesThroughThePlugin(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.claim("data", "absent", nil)
	s.CreateClaim(cluster.Claim("dull", s.class))
	check(t, os.Symlink(must(pluginProgram())(t), filepath.Join(s.user.home, "kubectl_complete-volprime")))
	s.user.paste("kubectl __complete volprime de").expect(0, "^describe")
	s.user.paste("kubectl __complete volprime describe -n "+s.Namespace+" d").expect(0, "^data$", "!dull")
	s.user.paste("kubectl volprime completion bash | tail").expect(0, "complete .*kubectl-volprime")
}
