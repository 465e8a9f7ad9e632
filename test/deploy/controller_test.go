package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/daemon"
)

func TestWrongFlagIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	defaults := filepath.Join(t.TempDir(), "defaults.yaml")
	check(t, os.WriteFile(defaults, []byte("tolerances: []"), 0o600))
	for flags, words := range map[string]string{
		"--worker-image=":                                       "--worker-image must name",
		"--kubeconfig=":                                         "pass --kubeconfig",
		"--kubeconfig=/missing":                                 "/missing",
		"--worker-defaults=" + defaults:                         `unknown field "tolerances"`,
		"--csi-address=/a --provisioner=b":                      "exclude each other",
		"--logging-format=xml":                                  "log format",
		"--http-endpoint=8080":                                  "--http-endpoint",
		"--metrics-path=metrics":                                "--metrics-path",
		"--leader-election-labels=a":                            "KEY:VALUE",
		"--retry-interval-start=1h":                             "retry interval",
		"--max-concurrent-populations=-1":                       "negative",
		"--kube-api-qps=5 --kube-api-burst=0":                   "--kube-api-burst",
		"--leader-election --leader-election-renew-deadline=1m": "renew deadline",
	} {
		p := s.startController(strings.Fields(flags)...)
		s.Eventually(t, flags+" to be refused", func(context.Context) error { return contains(p.log(), words) })
		expectError(t, p.cmd.Wait(), "exit status 1")
	}
}

func contains(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%q is not in:\n%s", word, text)
		}
	}
	return nil
}

func freeAddress(t *testing.T) string {
	t.Helper()
	ports, err := daemon.Ports(1)
	check(t, err)
	return "127.0.0.1:" + ports[0]
}

// awaitHTTP waits for an answer with the status and the words.
func (s scene) awaitHTTP(address, path string, status int, words ...string) {
	s.T.Helper()
	s.Eventually(s.T, path, func(context.Context) error {
		response, err := http.Get("http://" + address + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != status {
			return errors.Join(fmt.Errorf("it answers %s", response.Status), err)
		}
		return contains(string(body), words...)
	})
}

func TestControllerServesEndpointsLogsJSONAndStopsCleanly(t *testing.T) {
	s, address := newScene(t), freeAddress(t)
	p := s.startController("--http-endpoint="+address, "--metrics-path=/m", "--logging-format=json", "-v=4", "--kube-api-qps=100",
		"--leader-election", "--leader-election-namespace=volprime-system", "--leader-election-labels=team:storage",
		// Nothing restarts a controller that has lost its lease, so this one outlasts any stall.
		"--leader-election-lease-duration=6m", "--leader-election-renew-deadline=3m")
	s.awaitHTTP(address, "/readyz", http.StatusOK)
	s.awaitHTTP(address, "/healthz", http.StatusOK)
	s.awaitHTTP(address, "/debug/pprof/", http.StatusNotFound)
	s.fill("data")
	s.awaitHTTP(address, "/m", http.StatusOK, `volprime_populations_total{result="populated"} 1`, `workqueue_adds_total{name="populator"}`,
		"rest_client_requests_total{", `leader_election_master_status{name="volprime-io"} 1`, "process_resident_memory_bytes", "go_goroutines")
	p.stop()

	lease, err := s.Client.CoordinationV1().Leases("volprime-system").Get(t.Context(), "volprime-io", metav1.GetOptions{})
	check(t, err)
	if *lease.Spec.HolderIdentity != "" || lease.Labels["team"] != "storage" {
		t.Errorf("want a labelled lease that was given up, but it is %v", lease)
	}
	check(t, contains(p.log(), `"name":"data"`))
	for line := range strings.Lines(p.log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this line is not JSON: %s", line)
		}
	}
}

func TestControllerWaitsForAnAPIServerThatIsAway(t *testing.T) {
	t.Parallel()
	s, address := newScene(t), freeAddress(t)
	kubeconfig, err := s.WriteKubeconfig(&rest.Config{Host: "https://" + freeAddress(t), BearerToken: "none"})
	check(t, err)
	p := s.startController("--kubeconfig="+kubeconfig, "--http-endpoint="+address, "--enable-pprof")
	s.awaitHTTP(address, "/healthz", http.StatusOK)
	s.awaitHTTP(address, "/readyz", http.StatusServiceUnavailable)
	s.awaitHTTP(address, "/debug/pprof/heap", http.StatusOK)
	s.Eventually(t, "the cause to be logged", func(context.Context) error { return contains(p.log(), "connection refused") })
	p.stop()
}

func TestKindIsRegisteredOnceAndARestartWritesNothing(t *testing.T) {
	s := newScene(t)
	s.defineKind("populator.storage.k8s.io", "v1beta1", "VolumePopulator", "Cluster")
	first := s.startController()
	s.fill("data")
	s.Eventually(t, "a VolumePopulator", func(ctx context.Context) error {
		kinds, err := s.Kubectl(ctx, "", "get", "volumepopulators", "--output=jsonpath={.items[*].sourceKind}")
		return errors.Join(err, contains(kinds, `{"group":"volprime.io","kind":"VolumeSource"}`, `{"group":"volprime.io","kind":"ClusterVolumeSource"}`))
	})
	first.stop()

	restarted, audit := time.Now(), s.Audit()
	second := s.startController()
	var requests []cluster.Request
	// asked reports whether the second controller has made a request about the resource.
	asked := func(resource string) error {
		more, err := audit.Read()
		requests = append(requests, slices.DeleteFunc(more, func(r cluster.Request) bool { return r.User != controllerUser || r.Received.Before(restarted) })...)
		if !slices.ContainsFunc(requests, func(r cluster.Request) bool { return r.Resource == resource }) {
			return errors.Join(err, fmt.Errorf("it has asked %v", requests))
		}
		return err
	}
	s.Eventually(t, "the controller to be at work", func(context.Context) error { return errors.Join(asked("volumepopulators"), asked("statefulsets")) })
	s.Consistently(t, "no write and no refusal", time.Second, func(context.Context) error {
		err := asked("volumepopulators")
		if i := slices.IndexFunc(requests, func(r cluster.Request) bool { return r.Writes() || r.Code == http.StatusForbidden }); i >= 0 {
			return fmt.Errorf("there was %+v", requests[i])
		}
		return err
	})
	second.stop()
}

func TestIDsAreLeftToOpenShift(t *testing.T) {
	s := newScene(t)
	s.defineKind("security.openshift.io", "v1", "SecurityContextConstraint", "Cluster")
	s.Kubelet.Script(s.Namespace, func(pod *standin.Pod) { pod.Run(); <-pod.Deleted(); pod.Exit(143, "") })
	s.startController()
	s.ApplySource("seed", plainSpec)
	claim := s.createClaim("data", s.StorageClass(t, cluster.Class{}))
	var worker *corev1.Pod
	s.Eventually(t, "a worker", func(ctx context.Context) (err error) {
		worker, err = s.Client.CoreV1().Pods(s.Namespace).Get(ctx, "populate-"+string(claim.UID), metav1.GetOptions{})
		return err
	})
	if got := worker.Spec.SecurityContext; got.RunAsUser != nil || got.RunAsGroup != nil || got.FSGroup != nil || !*got.RunAsNonRoot {
		t.Errorf("the worker has %v, want no IDs and no root", got)
	}
	s.MustKubectl(t, "delete", "pvc", "data", "--namespace="+s.Namespace, "--timeout="+cluster.Patience.String())
}

func TestSidecarServesMigratedClaimsAndWatchesNoStatefulSets(t *testing.T) {
	s := newScene(t)
	const driver = "ebs.csi.aws.com"
	_, err := s.AddDriver(t.Context(), driver)
	check(t, err)
	started := time.Now()
	sidecar := s.startController("--provisioner=" + driver)
	s.ApplySource("seed", plainSpec)
	foreign := s.createClaim("foreign", s.StorageClass(t, cluster.Class{}))
	s.createClaim("migrated", s.StorageClass(t, cluster.Class{Driver: "kubernetes.io/aws-ebs"}))
	s.awaitFilled("migrated")
	sidecar.stop()

	requests, err := s.Audit().Read()
	check(t, err)
	for _, r := range requests {
		if r.User == controllerUser && r.Received.After(started) && (r.Resource == "statefulsets" || r.Name == foreign.Name || strings.Contains(r.Name, string(foreign.UID))) {
			t.Errorf("the sidecar made the request %+v", r)
		}
	}
}
