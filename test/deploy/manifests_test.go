package deploy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/tools"
)

// offline runs a pinned tool that needs no cluster, and gives it none.
func offline(t *testing.T, tool string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(tools.Must(t, tool), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return tools.Run(cmd)
}

// render returns the objects that a tool prints, by kind and name.
func render(t *testing.T, tool string, args ...string) map[string]*unstructured.Unstructured {
	t.Helper()
	text, err := offline(t, tool, args...)
	check(t, err)
	objects := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects
		} else if check(t, err); object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

var chart = []string{"template", "volprime", "../../deploy/chart", "--namespace=volprime-system"}

func TestChartHasTheSameObjectsAsTheBase(t *testing.T) {
	t.Parallel()
	base, charted := render(t, "kubectl", "kustomize", "../../deploy"), render(t, "helm", append(chart, "--set=replicaCount=1")...)
	// Helm makes the namespace itself, and must be told to keep what holds users' data.
	delete(base, "Namespace/volprime-system")
	for _, name := range []string{"CustomResourceDefinition/volumesources.volprime.io", "CustomResourceDefinition/clustervolumesources.volprime.io", "Namespace/volprime-catalog"} {
		check(t, unstructured.SetNestedField(base[name].Object, "keep", "metadata", "annotations", "helm.sh/resource-policy"))
	}
	// The chart spells out what is the default for the base's tag.
	defaultPolicy := cmpopts.IgnoreMapEntries(func(key string, value any) bool { return key == "imagePullPolicy" && value == "IfNotPresent" })
	if diff := cmp.Diff(base, charted, defaultPolicy); diff != "" {
		t.Errorf("the chart differs from deploy/; `make chart-files` renews its copies (-base +chart):\n%s", diff)
	}
}

func TestChartHasTheMutatingPolicyWhereItIsServed(t *testing.T) {
	t.Parallel()
	const policy, binding, guess = "MutatingAdmissionPolicy/volprime-claims", "MutatingAdmissionPolicyBinding/volprime-claims", "ValidatingAdmissionPolicyBinding/volprime-dropped-sources"
	for component, version := range map[string]string{"mutating": "v1beta1", "mutating-v1": "v1"} {
		served := append(slices.Clone(chart), "--api-versions=admissionregistration.k8s.io/"+version+"/MutatingAdmissionPolicy")
		base, charted := render(t, "kubectl", "kustomize", withComponent(t, component)), render(t, "helm", served...)
		for _, name := range []string{policy, binding} {
			if diff := cmp.Diff(base[name], charted[name]); diff != "" || base[name] == nil || base[name].GroupVersionKind().Version != version {
				t.Errorf("want the same %s in %s (-component +chart):\n%s", name, version, diff)
			}
		}
		declined := render(t, "helm", append(served, "--set=mutatingPolicy=false")...)
		if charted[guess] != nil || declined[guess] == nil || declined[policy] != nil {
			t.Errorf("with %s, want either the mutating policy or those that guess", version)
		}
	}
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	objects := render(t, "helm", chart...)
	if replicas := objects["Deployment/volprime"].Object["spec"].(map[string]any)["replicas"]; fmt.Sprint(replicas) != "2" || objects["PodDisruptionBudget/volprime"] == nil {
		t.Errorf("by default there are %v replicas and %v, want 2 and a PodDisruptionBudget", replicas, slices.Sorted(maps.Keys(objects)))
	}
	monitored := render(t, "helm", append(chart, "--set=serviceMonitor.enabled=true")...)
	maps.DeleteFunc(monitored, func(name string, _ *unstructured.Unstructured) bool { return objects[name] != nil })
	if diff := cmp.Diff([]string{"Service/volprime", "ServiceMonitor/volprime"}, slices.Sorted(maps.Keys(monitored))); diff != "" {
		t.Errorf("serviceMonitor.enabled adds (-want +got):\n%s", diff)
	}
	labelled := render(t, "helm", append(chart, "--set=copyLabels={team,example.com/*}")...)
	check(t, contains(fmt.Sprint(labelled["Deployment/volprime"]), " --copy-labels=team,example.com/*]"))
	for value, words := range map[string]string{"copyLabels=team": "copyLabels", "catalogNamespace=A": "catalogNamespace", "replicas=3": "replicas", "replicaCount=many": "replicaCount", "workerDefaults.proxy=x": "proxy"} {
		_, err := offline(t, "helm", append(chart, "--set="+value)...)
		// The error starts with the command, which has the words too.
		if _, refusal, _ := strings.Cut(fmt.Sprint(err), "schema"); !strings.Contains(refusal, words) {
			t.Errorf("--set=%s: %v, want the schema to refuse %s", value, err, words)
		}
	}
}

// namespaces returns the names of the Namespaces among the objects.
func namespaces(objects map[string]*unstructured.Unstructured) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if name, found := strings.CutPrefix(key, "Namespace/"); found {
			names = append(names, name)
		}
	}
	return names
}

func TestChartMovesTheCatalogAsAWhole(t *testing.T) {
	t.Parallel()
	for create, want := range map[string][]string{"true": {"library"}, "false": nil} {
		objects := render(t, "helm", append(chart, "--set=catalogNamespace=library,createCatalogNamespace="+create)...)
		if diff := cmp.Diff(want, namespaces(objects)); diff != "" {
			t.Errorf("the Namespaces with createCatalogNamespace=%s (-want +got):\n%s", create, diff)
		}
		check(t, contains(fmt.Sprint(objects["Deployment/volprime"]), " --catalog-namespace=library]"))
		check(t, contains(fmt.Sprint(objects["ValidatingAdmissionPolicy/volprime-clustervolumesources"]), ".namespace('library')", "in namespace library"))
		for name, object := range objects {
			if regexp.MustCompile(`volprime-catalog[^-]`).MatchString(fmt.Sprint(object)) {
				t.Errorf("%s still names the default catalog", name)
			}
		}
	}
}

// A kustomization's namespace renames every Namespace, which would then get our Pod Security label and be deleted with us.
func TestKustomizeNamespaceLeavesTheCatalogsAlone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kustomization, binding string
		want                   []string
	}{
		"a sidecar":  {"resources: [controller.yaml]\ncomponents: [../volprime/deploy/sidecar]", "volprime-sidecar:csi:storage", nil},
		"an overlay": {"resources: [../volprime/deploy]\ncomponents: [../volprime/deploy/without-catalog-namespace]", "volprime", []string{"moved"}},
	} {
		objects := render(t, "kubectl", "kustomize", kustomization(t, "namespace: moved\n"+test.kustomization))
		if diff := cmp.Diff(test.want, namespaces(objects)); diff != "" {
			t.Errorf("the Namespaces of %s (-want +got):\n%s", name, diff)
		}
		check(t, contains(fmt.Sprint(objects["ClusterRoleBinding/"+test.binding].Object["subjects"]), "namespace:moved"))
	}
	if diff := cmp.Diff([]string{"volprime-catalog"}, namespaces(render(t, "kubectl", "kustomize", "../../deploy/catalog"))); diff != "" {
		t.Errorf("the Namespaces of deploy/catalog (-want +got):\n%s", diff)
	}
}

// kustomization writes one beside a driver's Deployment, and returns its folder. ../volprime stands for the checkout.
func kustomization(t *testing.T, text string) string {
	t.Helper()
	root, err := tools.Root()
	check(t, err)
	dir := t.TempDir()
	checkout, err := filepath.Rel(dir, root)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(strings.ReplaceAll(text, "../volprime", checkout)), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "controller.yaml"), []byte(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: csi-account, namespace: storage}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: csi, namespace: storage}
spec: {template: {spec: {serviceAccountName: csi-account, containers: [{name: driver, image: driver}]}}}`), 0o600))
	return dir
}

// kustomizeExample builds the kustomization that the YAML blocks of a page of the manual make up.
func kustomizeExample(t *testing.T, page string) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/" + page)
	check(t, err)
	var blocks string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		blocks += block[1]
	}
	text, err := offline(t, "kubectl", "kustomize", kustomization(t, blocks))
	check(t, err)
	return text
}

func TestKustomizeImagesChangesTheWorkersImageToo(t *testing.T) {
	t.Parallel()
	shipped, err := cluster.VolprimeImage()
	check(t, err)
	own := strings.Replace(shipped, "ghcr.io/volprime", "registry.example.com/team", 1)
	for page, words := range map[string][]string{
		"install.md": {"--max-concurrent-populations=50"},
		"sidecar.md": {"runAsUser: 1000", "name: volprime-sidecar:csi:storage", "name: csi-account\n  namespace: storage"},
	} {
		text := kustomizeExample(t, page)
		check(t, contains(text, append(words, " image: "+own+"\n", "volprime.io/worker-image: "+own+"\n")...))
		if strings.Contains(text, "ghcr.io") {
			t.Errorf("the example in %s still names the shipped image", page)
		}
	}
}

func TestManualListsEveryFlag(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/controller.md")
	check(t, err)
	help, err := exec.Command(volprime(t), "controller", "--help").Output()
	check(t, err)
	check(t, contains(string(help), "--worker-image"))
	for _, flag := range regexp.MustCompile(`(?m)^ {6}(--[a-z-]+)`).FindAllStringSubmatch(string(help), -1) {
		if flag[1] != "--version" && !strings.Contains(string(manual), "`"+flag[1]+"`") {
			t.Errorf("docs/controller.md lacks %s", flag[1])
		}
	}
}
