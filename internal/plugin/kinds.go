package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/volprime/volprime/api/v1alpha1"
)

var (
	volumeSources    = v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.Resource)
	volumeSourceKind = schema.GroupKind{Group: v1alpha1.GroupName, Kind: v1alpha1.Kind}

	clusterSources    = v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ClusterResource)
	clusterSourceKind = schema.GroupKind{Group: v1alpha1.GroupName, Kind: v1alpha1.ClusterKind}
)

// servedKinds are the cluster's namespaced kinds, and the catalog's. A RESTMapper would also take a kind in lower case, which no populator does.
type servedKinds struct {
	resources map[schema.GroupKind]schema.GroupVersionResource
	err       error
}

func (r *reader) kinds() *servedKinds {
	if r.served == nil {
		lists, err := r.client.Discovery().ServerPreferredNamespacedResources()
		r.served = &servedKinds{resources: map[schema.GroupKind]schema.GroupVersionResource{}, err: err}
		r.served.resources[clusterSourceKind] = clusterSources
		for _, list := range lists {
			version := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion()
			for _, resource := range list.APIResources {
				r.served.resources[version.WithKind(resource.Kind).GroupKind()] = version.WithResource(resource.Name)
			}
		}
	}
	return r.served
}

// resourceOf returns the zero value for a kind that the cluster is known not to serve.
func (r *reader) resourceOf(kind schema.GroupKind) (schema.GroupVersionResource, error) {
	switch kind {
	case volumeSourceKind:
		return volumeSources, nil
	case clusterSourceKind:
		return clusterSources, nil
	}
	served := r.kinds()
	resource, found := served.resources[kind]
	// One API that is down, such as that of metrics, leaves the others known.
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(served.err)
	if found || partial && !slices.ContainsFunc(slices.Collect(maps.Keys(failed)), func(v schema.GroupVersion) bool { return v.Group == kind.Group }) {
		return resource, nil
	}
	return resource, served.err
}

// misspelling says what a source's kind was likely meant to be, if the cluster does not serve it and it resembles
// one in the populator's API group. Otherwise it returns "".
func (r *reader) misspelling(of source) string {
	written := of.groupKind()
	if resource, err := r.resourceOf(written); err != nil || !resource.Empty() {
		return ""
	}
	name, _, _ := strings.Cut(string(r.prefix), ".")
	var sameKind, sameGroup []string
	for kind, resource := range r.kinds().resources {
		switch {
		case kind.Group != string(r.prefix):
		case strings.EqualFold(written.Kind, kind.Kind) || strings.EqualFold(written.Kind, resource.Resource):
			sameKind = append(sameKind, kind.Kind)
		case kind.Group == v1alpha1.GroupName && (kind == clusterSourceKind) != strings.Contains(strings.ToLower(written.Kind), "cluster"):
		case strings.Contains(strings.ToLower(written.Group), name):
			sameGroup = append(sameGroup, kind.Kind)
		}
	}
	slices.Sort(sameGroup)
	meant := cmp.Or(strings.Join(sameKind, " or "), strings.Join(sameGroup, " or "))
	if meant == "" {
		return ""
	}
	return fmt.Sprintf("the cluster has no kind %s in API group %s. Did you mean apiGroup: %s, kind: %s?", of.Kind, of.APIGroup, r.prefix, meant)
}
