package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/tools"
)

func (s scene) helm(args ...string) {
	s.T.Helper()
	cmd := exec.Command(tools.Must(s.T, "helm"), append(args, "--kubeconfig="+s.Kubeconfig)...)
	cmd.Env = []string{"HOME=" + s.T.TempDir()}
	if output, err := cmd.CombinedOutput(); err != nil {
		s.T.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// claimsInFlight runs the command with which the manual finds the claims that have our finalizer.
func (s scene) claimsInFlight() string {
	s.T.Helper()
	manual, err := os.ReadFile("../../docs/install.md")
	s.Check(err)
	command := regexp.MustCompile(`(?s)\nkubectl get pvc --all-namespaces .*?\n` + "```").Find(manual)
	cmd := exec.Command("sh", "-c", strings.TrimSuffix(string(command), "```"))
	cmd.Env = []string{"HOME=" + s.T.TempDir(), "KUBECONFIG=" + s.Kubeconfig, "PATH=" + filepath.Dir(tools.Must(s.T, "kubectl")) + ":" + os.Getenv("PATH")}
	output, _ := cmd.CombinedOutput() // grep fails when it finds nothing, and the caller looks at the output.
	return string(output)
}

func TestChartInstallsUpgradesMidPopulationAndUninstalls(t *testing.T) {
	s := newScene(t)
	t.Cleanup(func() { check(t, install(context.Background(), s.Cluster, "deploy")) })
	// The base install goes, but for its empty namespaces, which would take seconds.
	s.MustKubectl(t, "delete", "deployment", "volprime", "--cascade=foreground", "--namespace="+systemNamespace)
	s.MustKubectl(t, "delete", "-k", "deploy/common", "--ignore-not-found")
	s.MustKubectl(t, "delete", "-f", "deploy/rbac.yaml")
	home := s.NewNamespace()
	catalog := home + "-catalog"
	release := func(verb string, args ...string) {
		s.helm(append([]string{verb, "volprime", "../../deploy/chart", "--namespace=" + home, "--set=catalogNamespace=" + catalog}, args...)...)
		check(t, awaitRollout(t.Context(), s.Cluster, home, "volprime"))
	}
	release("install")

	content := randomBytes(1 << 20)
	file := s.serveSlowly("file", content)
	s.applySource("slow", "items: [{http: {url: %q}}]", file.url)
	class := s.StorageClass(t, cluster.Class{})
	claim := s.createClaim("data", class, "slow")
	s.awaitClosed("the download to begin", file.begun)
	if listed := s.claimsInFlight(); !strings.Contains(listed, s.Namespace) {
		t.Errorf("the manual's command does not list a claim that is being filled:\n%s", listed)
	}

	proxy := s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "proxied", r.Host) }))
	secure, authority := s.serveTLS(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "trusted") }))
	values := overlay(t, map[string]string{"values.yaml": fmt.Sprintf("workerDefaults: {env: [{name: HTTP_PROXY, value: %q}], caCertificates: %q}", proxy, authority)})
	release("upgrade", "--values="+filepath.Join(values, "values.yaml"))
	if _, err := s.Client.CoreV1().Pods(s.Namespace).Get(t.Context(), "populate-"+string(claim.UID), metav1.GetOptions{}); err != nil {
		t.Errorf("the first worker did not last through the upgrade: %v", err)
	}
	file.finish()
	s.applySource("defaults", `items: [{path: a, http: {url: "http://files.invalid/a"}}, {path: b, http: {url: %q}}]`, secure)
	withDefaults := s.createClaim("defaults", class, "defaults")
	s.createEntry()
	tenants := s.createClaim("tenants", class, s.Namespace, fromCatalog)
	s.awaitFilled(claim)
	s.awaitFilled(tenants)
	s.In(catalog).AwaitEvent("volprime-prime-"+string(tenants.UID), "")
	s.awaitFilled(withDefaults)
	if listed := s.claimsInFlight(); strings.Contains(listed, s.Namespace) {
		t.Errorf("the manual's command lists finished claims:\n%s", listed)
	}

	s.helm("uninstall", "volprime", "--namespace="+home, "--cascade=foreground")
	output := s.startConsumer("sha256sum </data/file; cat /defaults/a /defaults/b", claim, withDefaults)
	s.Eventually(t, "the release's objects to go", func(ctx context.Context) error {
		left, err := s.Kubectl(ctx, "", "get", "--namespace="+home, "--selector=app.kubernetes.io/name=volprime", "--output=name",
			"pods,deployments,pdb,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies")
		if left != "" {
			return fmt.Errorf("there are still:\n%s", left)
		}
		return err
	})
	if got, want := output(), sha256Of(content)+"  -\nproxied files.invalid\ntrusted\n"; got != want {
		t.Errorf("after the uninstall the claims hold %q, want %q", got, want)
	}
	s.kubectl("get", "volumesource/slow", "clustervolumesource/"+s.Namespace)
	if phase := s.kubectl("get", "namespace", catalog, "--output=jsonpath={.status.phase}"); phase != "Active" {
		t.Errorf("after the uninstall the catalog namespace is %s", phase)
	}
}
