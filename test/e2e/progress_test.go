package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
)

// awaitPlugin runs `kubectl volprime` until it succeeds with an output that matches.
func (s scene) awaitPlugin(pattern string, args ...string) {
	s.T.Helper()
	program, err := buildPlugin()
	s.Check(err)
	args = append(args, "--namespace="+s.Namespace, "--kubeconfig="+s.kubeconfig, "--cache-dir="+s.T.TempDir())
	s.Eventually(s.T, fmt.Sprint(args, " to print ", pattern), func(ctx context.Context) error {
		out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
		if err != nil || !regexp.MustCompile(pattern).Match(out) {
			return fmt.Errorf("it printed %q: %w", out, err)
		}
		return nil
	})
}

// progressWrites returns the times at which a claim was written after one of its worker's logs had been read.
func (s scene) progressWrites(claim *corev1.PersistentVolumeClaim) (writes []time.Time, firstRead time.Time) {
	s.T.Helper()
	requests, err := s.Audit().Read()
	s.Check(err)
	for _, r := range requests {
		switch {
		case r.Namespace != s.Namespace || r.User != "system:serviceaccount:"+systemNamespace+":volprime":
		case r.Subresource == "log" && firstRead.IsZero():
			firstRead = r.Received
		case !firstRead.IsZero() && r.Writes() && r.Resource == "persistentvolumeclaims" && r.Name == claim.Name && r.Code == 200:
			writes = append(writes, r.Received)
		}
	}
	return writes, firstRead
}

func TestWorkersProgressReachesTheClaimOnceInTenSeconds(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	file := s.serveSlowly("file", randomBytes(4<<20))
	s.applySource("seed", `items: [{http: {url: %q}}]`, file.url)
	claim := s.createClaim("data", s.StorageClass(t, cluster.Class{}), "seed")
	s.AwaitReason(claim, populator.ReasonFilling, " of 4.0 MiB (", " left")
	// The time at which a write arrives says little of when it was made. The condition has that, cut to the second.
	made := s.Current(claim).Status.Conditions[0].LastProbeTime.Time
	if text := s.kubectl("describe", "pvc", "data"); !regexp.MustCompile(`Filling .*: [12]\.\d MiB of 4\.0 MiB \(\d+%\), [\d.]+ (Ki)?B/s, \w+ left`).MatchString(text) {
		t.Errorf("kubectl describe shows:\n%s", text)
	}
	s.awaitPlugin(`progress: \d+/4194304 bytes`, "logs", "data", "--tail=1")

	var writes []time.Time
	s.Eventually(t, "a second report", func(context.Context) error {
		writes, _ = s.progressWrites(claim)
		if writes = slices.DeleteFunc(writes, made.After); len(writes) < 2 {
			return fmt.Errorf("the claim was written at %v", writes)
		}
		return nil
	})
	if writes[1].Before(made.Add(time.Second + 10*time.Second)) {
		t.Errorf("progress was written in the second from %s, and again at %s", made, writes[1])
	}
	file.finish()
	s.awaitPlugin("is Bound", "wait", "data")
}

func TestShortFillHasNoProgress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.applySource("seed", `items: [{http: {url: %q}}]`, s.serve("file", randomBytes(1<<20)))
	claim := s.createClaim("data", s.StorageClass(t, cluster.Class{}), "seed")
	s.awaitFilled(claim)
	// Progress comes only from the log. On a busy machine even this fill may take 10 s.
	if _, read := s.progressWrites(claim); !read.IsZero() && read.Sub(claim.CreationTimestamp.Time) < 10*time.Second {
		t.Errorf("the log was read at %s, for a claim from %s", read, claim.CreationTimestamp)
	}
}

func TestPluginFollowsAHooksLog(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.applySource("seed", `items: [{path: a, inline: a}]
hooks: [{name: check, events: [PrePopulate], image: %q, command: [sh, -c, "echo not today; exit 3"], backoffLimit: 0}]`, cluster.BusyboxImage)
	claim := s.createClaim("data", s.StorageClass(t, cluster.Class{}), "seed")
	s.awaitPlugin("(?m)^not today$", "logs", "data", "--hook=check", "-f")
	s.AwaitReason(claim, populator.ReasonHookFailed)
	s.awaitPlugin("^not today\n$", "logs", "data")
}

func TestShellScriptReportsProgress(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const group = "shell.example.com"
	s.Apply(t, s.Namespace, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scripts.`+group+`}
spec:
  group: `+group+`
  scope: Namespaced
  names: {kind: Script, plural: scripts}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
	s.Eventually(t, "the kind to be served", func(ctx context.Context) error {
		_, err := s.Kubectl(ctx, "apiVersion: "+group+"/v1\nkind: Script\nmetadata: {name: seed}", "apply", "--namespace="+s.Namespace, "--filename=-")
		return err
	})
	p, err := populator.New(s.Config, populator.Options{
		Prefix: group, Source: populator.Source{Group: group, Version: "v1", Kind: "Script", Resource: "scripts"},
		Filler: populator.PodFiller{Pod: func(context.Context, populator.Request) (*corev1.Pod, error) {
			return cluster.Pod("", `done=0; while sleep 1; do done=$((done + 1048576)); echo "progress: $done/1073741824 bytes"; echo chatter; done`), nil
		}},
	})
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		if err := p.Run(klog.NewContext(t.Context(), klog.Logger{})); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(running.Wait)
	claim := s.createClaim("data", s.StorageClass(t, cluster.Class{}), "seed", func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSourceRef.APIGroup, claim.Spec.DataSourceRef.Kind = ptr.To(group), "Script"
	})
	shown := regexp.MustCompile(`\d+\.0 MiB of 1\.0 GiB \(\d+%\), [\d.]+ .iB/s, \w+ left`)
	s.Eventually(t, "progress", func(context.Context) error {
		if conditions := fmt.Sprint(s.Current(claim).Status.Conditions); !shown.MatchString(conditions) {
			return fmt.Errorf("the claim says %s", conditions)
		}
		return nil
	})
	s.awaitPlugin(`data +Filling +\d+% of 1\.0 GiB`, "list", "--prefix="+group)
	s.DeleteClaim(claim)
	s.awaitGone(claim)
}
