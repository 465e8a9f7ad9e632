package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/volprime/volprime/api/v1alpha1"
)

// storedSource is a source of either of our kinds. A ClusterVolumeSource has every field of a VolumeSource.
type storedSource v1alpha1.ClusterVolumeSource

func decodeSource(object *unstructured.Unstructured) (*storedSource, error) {
	stored := &storedSource{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, stored); err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return stored, nil
}

func (o *storedSource) ref() source {
	return source{APIGroup: v1alpha1.GroupName, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// ready returns nil if the controller has said nothing about the present spec.
func (o *storedSource) ready() *metav1.Condition {
	if o.Status.ObservedGeneration != o.Generation {
		return nil
	}
	return meta.FindStatusCondition(o.Status.Conditions, v1alpha1.ConditionReady)
}

// inCatalog reports a ClusterVolumeSource.
func (s source) inCatalog() bool { return s.groupKind() == clusterSourceKind }

// builtIn reports a source of either of our kinds.
func (s source) builtIn() bool { return s.inCatalog() || s.groupKind() == volumeSourceKind }

func (s source) String() string { return s.Kind + " " + s.Name }

// argument names one of our sources as the plugin and kubectl take it.
func (s source) argument() string {
	if s.inCatalog() {
		return "cvsrc/" + s.Name
	}
	return "vsrc/" + s.Name
}

// sourceKindOf returns the kind that a word before a slash stands for, or "".
func sourceKindOf(word string) string {
	switch strings.TrimSuffix(strings.ToLower(word), "."+v1alpha1.GroupName) {
	case "vsrc", "volumesource", v1alpha1.Resource:
		return v1alpha1.Kind
	case "cvsrc", "clustervolumesource", v1alpha1.ClusterResource:
		return v1alpha1.ClusterKind
	}
	return ""
}

// namesSource reports an argument such as vsrc/NAME.
func namesSource(argument string) bool {
	kind, _, qualified := strings.Cut(argument, "/")
	return qualified && sourceKindOf(kind) != ""
}

// oneSource is the Args of a command that takes a source.
func oneSource(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the name of one source, but got %d; see `%s --help`", cmd.Name(), len(args), cmd.CommandPath())
	}
	return nil
}

func (s *session) sourcesOf(kind, namespace string) dynamic.ResourceInterface {
	if kind == v1alpha1.ClusterKind {
		return s.dynamic.Resource(clusterSources)
	}
	return s.dynamic.Resource(volumeSources).Namespace(namespace)
}

func (s *session) getSource(ctx context.Context, ref source) (*storedSource, error) {
	object, err := s.sourcesOf(ref.Kind, ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return decodeSource(object)
}

func (s *session) listSources(ctx context.Context, kind, namespace string) (sources []*storedSource, err error) {
	objects, err := listAll[*unstructured.Unstructured](ctx, "", s.sourcesOf(kind, namespace).List)
	for _, object := range objects {
		stored, err := decodeSource(object)
		if err != nil {
			return nil, err
		}
		sources = append(sources, stored)
	}
	return sources, err
}

// openSource connects, and reads the source that an argument names. A bare name is the namespace's VolumeSource if
// there is one, and else the catalog's entry.
func (s *session) openSource(ctx context.Context, argument string) (*storedSource, error) {
	kinds, name := []string{v1alpha1.Kind, v1alpha1.ClusterKind}, argument
	if word, rest, qualified := strings.Cut(argument, "/"); qualified {
		kinds, name = []string{sourceKindOf(word)}, rest
	}
	switch {
	case kinds[0] == "" || name == "" || strings.Contains(name, "/"):
		return nil, fmt.Errorf("%q is not a source: give NAME, vsrc/NAME or cvsrc/NAME, and the namespace with -n", argument)
	case s.prefix != v1alpha1.GroupName:
		return nil, fmt.Errorf("only %s has sources that the plugin knows, so this takes no --prefix", v1alpha1.GroupName)
	}
	if err := s.connect(); err != nil {
		return nil, err
	}
	var places []string
	for _, kind := range kinds {
		stored, err := s.getSource(ctx, source{Kind: kind, Namespace: s.namespace, Name: name})
		if !apierrors.IsNotFound(err) {
			return stored, err
		}
		if kind == v1alpha1.Kind {
			places = append(places, "namespace "+s.namespace)
		} else {
			places = append(places, "the catalog")
		}
	}
	return nil, fmt.Errorf("source %q not found in %s", name, strings.Join(places, " or "))
}

// ours returns a claim's source if that is of our kinds and can be read, and else nil.
func (r *reader) ours(ctx context.Context, of *source) *storedSource {
	if of == nil || !of.builtIn() {
		return nil
	}
	if object := r.spec(ctx, *of).object; object != nil {
		if stored, err := decodeSource(object); r.saw(of.String(), err) {
			return stored
		}
	}
	return nil
}

func (s *session) completeSources(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return s.completeFrom(typed, func(ctx context.Context) (names []string) {
		if len(args) > 0 {
			return nil
		}
		local, _ := s.listSources(ctx, v1alpha1.Kind, s.namespace)
		entries, _ := s.listSources(ctx, v1alpha1.ClusterKind, "")
		for _, stored := range slices.Concat(local, entries) {
			if strings.Contains(typed, "/") {
				names = append(names, stored.ref().argument())
			} else {
				names = append(names, stored.Name)
			}
		}
		return names
	})
}
