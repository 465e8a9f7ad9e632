package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
)

const (
	catalogPolicy = "volprime-clustervolumesources"
	installAgain  = ". Apply the installation's manifests again"
)

// guards are the admission policies on which trust rests, with what anyone can do without each.
var guards = [][2]string{
	{"volprime-volumesources", "whoever may write a VolumeSource can use the namespace's Secrets and claims"},
	{catalogPolicy, "whoever may write a ClusterVolumeSource can use the catalog's Secrets"},
	{"volprime-golden-volumes", "a pod can write to a golden volume"},
}

// findCatalogs learns the catalog namespace of each controller. They should all have the same.
func (d *doctor) findCatalogs(ctx context.Context) {
	var err error
	d.installed, err = d.installations(ctx) // The check of the controller says if these cannot be seen.
	if d.temporariesNamespace != "" {
		d.catalogs = []string{d.temporariesNamespace}
	} else if d.catalogs = catalogsOf(d.installed); len(d.catalogs) == 0 {
		d.catalogs, d.catalogGuessed = []string{v1alpha1.DefaultCatalogNamespace}, err != nil || len(d.installed) > 0
	}
}

func (d *doctor) policies(ctx context.Context) (findings []finding) {
	admission := d.client.AdmissionregistrationV1()
	bindings, err := listAll[*admissionv1.ValidatingAdmissionPolicyBinding](ctx, "", admission.ValidatingAdmissionPolicyBindings().List)
	policies, policiesErr := listAll[*admissionv1.ValidatingAdmissionPolicy](ctx, "", admission.ValidatingAdmissionPolicies().List)
	if !d.saw("admission policies", cmp.Or(err, policiesErr)) {
		return []finding{say(verdictUnknown, "you may not see them")}
	}
	for _, guard := range guards {
		name, without := guard[0], guard[1]
		at := slices.IndexFunc(policies, func(policy *admissionv1.ValidatingAdmissionPolicy) bool { return policy.Name == name })
		enforced := slices.ContainsFunc(bindings, func(binding *admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return binding.Spec.PolicyName == name && slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny)
		})
		switch {
		case at < 0 || !enforced:
			findings = append(findings, say(verdictProblem, "policy "+name+" is not enforced, so "+without+installAgain))
		case name == catalogPolicy && !d.catalogGuessed:
			for _, catalog := range d.catalogs {
				if !slices.ContainsFunc(policies[at].Spec.Validations, func(v admissionv1.Validation) bool { return strings.Contains(v.Expression, "'"+catalog+"'") }) {
					findings = append(findings, say(verdictProblem, "policy "+name+" guards another namespace than "+catalog+", which is a controller's catalog, so "+without))
				}
			}
		}
	}
	if len(findings) == 0 {
		return []finding{say(verdictOK, "those that guard sources and golden volumes are enforced")}
	}
	return findings
}

func (d *doctor) catalog(ctx context.Context) (findings []finding) {
	entries, err := d.dynamic.Resource(clusterSources).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		return []finding{say(verdictProblem, "the cluster knows no ClusterVolumeSource"+installAgain)}
	}
	for _, name := range d.catalogs {
		findings = append(findings, d.oneCatalog(ctx, name, err == nil && len(entries.Items) == 0)...)
	}
	return findings
}

// oneCatalog examines a catalog namespace. empty says that the catalog has no entry.
func (d *doctor) oneCatalog(ctx context.Context, name string, empty bool) (findings []finding) {
	namespace, err := d.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && d.catalogGuessed:
		return []finding{say(verdictUnknown, "there is no namespace "+name+", and you cannot see whether the controller has another for its catalog")}
	case apierrors.IsNotFound(err) || err == nil && namespace.DeletionTimestamp != nil:
		// A sidecar does not bring the namespace, and many have no use for it.
		status := verdictProblem
		if empty {
			status = verdictWarning
		}
		return []finding{say(status, "namespace "+name+" is missing or being deleted, so no ClusterVolumeSource can be served. Create it as deploy/catalog does")}
	case err != nil:
		return []finding{say(verdictUnknown, "you may not see the catalog namespace, which is as it should be for a tenant")}
	}
	findings, err = d.rights(ctx, name)
	if !d.saw("who has rights in the catalog", err) {
		return []finding{say(verdictUnknown, "namespace "+name+" exists, but you may not see who has rights in it")}
	}
	if len(findings) == 0 {
		return []finding{about(verdictOK, "namespace", namespace, "the controller can work in it, and it is not open to all", "")}
	}
	return findings
}

// A right is a verb on a resource, which may have a subresource after a slash.
type right struct{ verb, group, resource string }

// rights asks the API server what every account may do in the catalog, and what the controller may.
func (d *doctor) rights(ctx context.Context, catalog string) (findings []finding, err error) {
	may := func(user string, r right, groups ...string) bool {
		resource, subresource, _ := strings.Cut(r.resource, "/")
		attributes := &authorizationv1.ResourceAttributes{Verb: r.verb, Group: r.group, Resource: resource, Subresource: subresource}
		if resource != v1alpha1.ClusterResource && resource != "namespaces" {
			attributes.Namespace = catalog
		}
		review, reviewErr := d.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: append(groups, "system:authenticated", "system:serviceaccounts"), ResourceAttributes: attributes},
		}, metav1.CreateOptions{})
		err = cmp.Or(err, reviewErr)
		return reviewErr == nil && review.Status.Allowed
	}
	const anyone = "volprime:anyone"
	for _, r := range []right{{"get", "", "secrets"}, {"list", "", "secrets"}, {"create", "", "pods"}} {
		if may(anyone, r) {
			findings = append(findings, say(verdictProblem, "every account may "+r.verb+" "+r.resource+" in namespace "+catalog+", and so has the catalog's credentials"))
		}
	}
	if may(anyone, right{"create", "", "persistentvolumeclaims"}) {
		findings = append(findings, say(verdictProblem, "every account may create claims in namespace "+catalog+", and so can use every ClusterVolumeSource, whatever its namespaceSelector"))
	}
	if !may(anyone, right{"list", v1alpha1.GroupName, v1alpha1.ClusterResource}) {
		findings = append(findings, say(verdictWarning, "tenants may not list the ClusterVolumeSources, and so see neither their names nor their sizes"))
	}
	for _, controller := range d.installed {
		if controller.catalog != catalog && len(d.catalogs) > 1 {
			continue
		}
		home := controller.workload.GetNamespace()
		for _, r := range []right{
			{"watch", v1alpha1.GroupName, v1alpha1.ClusterResource}, {"patch", v1alpha1.GroupName, v1alpha1.ClusterResource},
			{"update", v1alpha1.GroupName, v1alpha1.ClusterResource + "/status"}, {"update", v1alpha1.GroupName, v1alpha1.Resource + "/status"},
			{"watch", "", "namespaces"}, {"create", "", "pods"}, {"create", "", "persistentvolumeclaims"},
		} {
			if !may("system:serviceaccount:"+home+":"+controller.account, r, "system:serviceaccounts:"+home) {
				findings = append(findings, about(verdictProblem, controller.resource, controller.workload, "the controller may not "+r.verb+" "+r.resource+installAgain, ""))
			}
		}
	}
	return findings, err
}
