package plugin

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

func TestForceIsOfferedOnlyWhereItHelps(t *testing.T) {
	s := &session{prefix: v1alpha1.GroupName, config: genericclioptions.NewConfigFlags(false)}
	held := func(name string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, DeletionTimestamp: &metav1.Time{}, Finalizers: []string{s.prefix.Finalizer()}}}
	}
	hint := "set the annotation " + s.prefix.ForceCleanup()
	for name, test := range map[string]struct {
		message string
		seen    temporaries
		want    string
	}{
		"a cleanup function fails":             {message: hint, want: "pvc data volprime.io/force-cleanup=true"},
		"a delete is refused":                  {message: "forbidden"},
		"an entry's hook fails":                {message: hint, seen: temporaries{primes: []*corev1.PersistentVolumeClaim{held("inner")}}, want: "pvc inner volprime.io/force-cleanup=true"},
		"and its tenant can do nothing for it": {message: hint, seen: temporaries{hidden: true}, want: "whoever runs"},
	} {
		steps := s.abortSteps(&population{Step: state.CleanupBlocked, Message: test.message, Source: &source{}, claim: held("data")}, test.seen)
		if got := fmt.Sprint(steps); !strings.Contains(got, test.want) || (steps == nil) != (test.want == "") {
			t.Errorf("%s: got %s, want %q", name, got, test.want)
		}
	}
}

func TestNobodyIsSentForAGrantThatCannotHelp(t *testing.T) {
	withItem := func(item string) sourceSpec {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON([]byte(`{"kind": "VolumeSource", "spec": {"items": [` + item + `]}}`)); err != nil {
			t.Fatal(err)
		}
		return sourceSpec{object: object}
	}
	open := withItem(`{"path": "a", "inline": "a"}`)
	for name, test := range map[string]struct {
		spec     sourceSpec
		noGrants bool
		want     string
	}{
		"a grant would do":     {spec: open, want: "Ask the owner of namespace other"},
		"it has a Secret":      {spec: withItem(`{"http": {"url": "https://example.com/a", "secretRef": {"name": "a"}}}`), want: "No ReferenceGrant can open this source: it has a secretRef"},
		"it is not there":      {spec: sourceSpec{gone: true}, want: "Namespace other has no such source"},
		"it cannot be read":    {want: "No ReferenceGrant can open a source that has"},
		"grants are not known": {spec: open, noGrants: true, want: "The cluster has no kind ReferenceGrant"},
	} {
		from := source{APIGroup: v1alpha1.GroupName, Kind: v1alpha1.Kind, Namespace: "other", Name: "seed"}
		r := (&session{prefix: v1alpha1.GroupName}).newReader()
		r.specs[from], r.served = test.spec, &servedKinds{}
		if !test.noGrants {
			r.served.resources = map[schema.GroupKind]schema.GroupVersionResource{referenceGrant: {Resource: "referencegrants"}}
		}
		if got := r.acrossNamespaces(t.Context(), &population{Source: &from, claim: &corev1.PersistentVolumeClaim{}}); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want it to begin with %q", name, got, test.want)
		}
	}
}
