package plugin

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestTheCatalogIsReadFromTheControllersOwnFlag(t *testing.T) {
	const sidecar = "name: volprime, args: [controller, --worker-image=a"
	for name, test := range map[string]struct {
		containers string
		want       []string
	}{
		"by default":           {"{" + sidecar + "]}", []string{"volprime-catalog"}},
		"the last one":         {"{" + sidecar + ", --catalog-namespace=a, --catalog-namespace, b]}", []string{"b"}},
		"not the driver's":     {"{name: driver, args: [controller, --catalog-namespace=a]}, {" + sidecar + "]}", []string{"volprime-catalog"}},
		"not a stranger's":     {"{name: other, args: [controller, --worker-image=a, --catalog-namespace=a]}", nil},
		"from a variable":      {"{" + sidecar + ", --catalog-namespace=$(A)], env: [{name: A, value: a}]}", []string{"a"}},
		"the pod's namespace":  {"{" + sidecar + ", --catalog-namespace=$(A)], env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}", []string{"storage"}},
		"not from a ConfigMap": {"{" + sidecar + ", --catalog-namespace=$(A)], envFrom: [{configMapRef: {name: a}}]}", nil},
	} {
		var pod corev1.PodTemplateSpec
		if err := yaml.UnmarshalStrict([]byte("spec: {containers: ["+test.containers+"]}"), &pod); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(test.want, catalogsOf(installationsIn("deployment", &metav1.ObjectMeta{Namespace: "storage"}, &pod))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
