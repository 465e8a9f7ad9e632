// Package crd tests the CRDs on a real API server, and that Validate agrees with them.
package crd

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var (
	shared  = cluster.Shared(cluster.Options{InstantProvisioner: true})
	install sync.Once
)

// withCRD installs by a client-side apply, which must fit the whole CRD into an annotation.
func withCRD(t *testing.T) *cluster.Cluster {
	c := shared(t)
	install.Do(func() {
		c.MustKubectl(t, "apply", "-f", "deploy/crds")
		c.Eventually(t, "the kind to be served", func(ctx context.Context) error {
			_, err := c.Kubectl(ctx, "", "get", "vsrc,cvsrc")
			return err
		})
	})
	return c
}

func manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: volprime.io/v1alpha1\nkind: VolumeSource\nmetadata: {name: %s}\nspec:\n  %s\n", name, strings.ReplaceAll(spec, "\n", "\n  "))
}

func create(t *testing.T, c *cluster.Cluster, text string) (*unstructured.Unstructured, error) {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	resource, namespace := v1alpha1.Resource, "default"
	if object.GetKind() == v1alpha1.ClusterKind {
		resource, namespace = v1alpha1.ClusterResource, ""
	}
	return c.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).
		Create(t.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
}

func wantVerdict(t *testing.T, who string, err error, field string) {
	t.Helper()
	switch {
	case field == "" && err != nil:
		t.Errorf("%s refused it: %.600v", who, err)
	case field != "" && err == nil:
		t.Errorf("%s took it, though %s is wrong", who, field)
	case field != "" && !regexp.MustCompile(regexp.QuoteMeta(field)+`(\.name)?[: ]`).MatchString(err.Error()):
		t.Errorf("%s does not name %s: %.600v", who, field, err)
	}
}

func TestTheAPIServerAndValidateAgree(t *testing.T) {
	c := withCRD(t)
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			text := manifest("source", tc.spec)
			var sent, stored v1alpha1.VolumeSource
			if err := yaml.UnmarshalStrict([]byte(text), &sent); err != nil {
				t.Fatal(err)
			}
			wantVerdict(t, "Validate", sent.Spec.Validate(), tc.field)
			object, err := create(t, c, text)
			wantVerdict(t, "the API server", err, tc.field)
			if err != nil {
				return
			}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(sent.Spec, stored.Spec); diff != "" {
				t.Errorf("the API server changed the spec (-sent +stored):\n%s", diff)
			}
			// A Go client that reads a source must be able to write it back.
			again, err := yaml.Marshal(stored)
			if err == nil {
				_, err = create(t, c, string(again))
			}
			wantVerdict(t, "after a round trip through the Go types, the API server", err, "")
		})
	}
}

func TestAnEntryOfTheCatalogHasASourcesRulesAndItsOwn(t *testing.T) {
	c := withCRD(t)
	const everyone = "\nnamespaceSelector: {}"
	entries := []specCase{
		{"a selector", with("namespaceSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: Exists}]}"), ""},
		{"no selector", with(""), "spec.namespaceSelector"},
		{"a null selector", with("namespaceSelector: null"), "spec.namespaceSelector"},
	}
	for _, tc := range slices.Concat(cases, undecodable) {
		if strings.Contains(tc.spec, "{upload:") && tc.field == "" {
			tc.field = "spec"
		}
		entries = append(entries, specCase{tc.name, tc.spec + everyone, tc.field})
	}
	for _, tc := range entries {
		_, err := create(t, c, strings.Replace(manifest("entry", tc.spec), v1alpha1.Kind, v1alpha1.ClusterKind, 1))
		wantVerdict(t, tc.name+": the API server", err, tc.field)
	}
}

func TestWhatGoCannotDecodeIsNeverStored(t *testing.T) {
	c := withCRD(t)
	for _, tc := range undecodable {
		t.Run(tc.name, func(t *testing.T) {
			text := manifest("source", tc.spec)
			if yaml.Unmarshal([]byte(text), &v1alpha1.VolumeSource{}) == nil {
				t.Error("Go decodes it")
			}
			_, err := create(t, c, text)
			if wantVerdict(t, "the API server", err, tc.field); err != nil && !apierrors.IsInvalid(err) {
				t.Errorf("it was not refused as invalid: %v", err)
			}
		})
	}
}

func TestKubectlGet(t *testing.T) {
	c := withCRD(t)
	namespace := c.Namespace(t)
	c.Apply(t, namespace, strings.Join([]string{
		manifest("git", items(`{path: site, git: {url: "https://example.com/site.git", ref: v1}}`)),
		manifest("inline", items(`{path: a, inline: x}`)),
		manifest("model", items(`{huggingFace: {repo: org/model}}`)),
		manifest("oci", items(`{oci: {ref: "example.com/a:1"}}`)),
	}, "---\n"))
	var got []string
	for line := range strings.Lines(c.MustKubectl(t, "get", "volprime", "--namespace", namespace, "--no-headers")) {
		cells := strings.Fields(line)
		got = append(got, strings.Join(cells[:len(cells)-1], " ")) // The last is the age.
	}
	want := []string{"git https://example.com/site.git site", "inline a", "model org/model", "oci example.com/a:1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("kubectl get (-want +got):\n%s", diff)
	}
}

// An example in the manual is a whole manifest, a spec's pod, or an item's source on each line.
func TestTheManualsExamplesApply(t *testing.T) {
	c := withCRD(t)
	for _, page := range []string{"volumesource.md", "sources.md", "catalog.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)\n```").FindAllStringSubmatch(string(text), -1)
		if err != nil || len(examples) == 0 {
			t.Fatalf("%s has no examples (%v)", page, err)
		}
		for _, example := range examples {
			text := strings.ReplaceAll(example[1], "…", sum)
			if strings.HasPrefix(text, "pod:") {
				text = manifest("example", with(text))
			} else if !strings.HasPrefix(text, "apiVersion:") {
				text = manifest("example", items("{"+strings.ReplaceAll(text, "\n", "}, {")+"}"))
			}
			if _, err := c.Kubectl(t.Context(), text, "apply", "--dry-run=server", "-f", "-"); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
