package plugin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// fromCatalog reports a tenant's claim of a ClusterVolumeSource, all of whose work is done in the catalog namespace.
func (p *population) fromCatalog() bool {
	return p.Source != nil && p.Source.inCatalog() && p.Role == ""
}

func (s *session) controllers(ctx context.Context) ([]*appsv1.Deployment, error) {
	return listAll[*appsv1.Deployment](ctx, "app.kubernetes.io/name=volprime", s.client.AppsV1().Deployments(metav1.NamespaceAll).List)
}

// catalogNamespace goes by the controller's flag, for a user who may see that.
func (s *session) catalogNamespace(ctx context.Context) string {
	if s.catalogName = cmp.Or(s.catalogName, s.temporariesNamespace); s.catalogName != "" {
		return s.catalogName
	}
	// The base install is found by its label, which spares a list of every workload.
	var found []installation
	deployments, err := s.controllers(ctx)
	for _, deployment := range deployments {
		found = append(found, installationsIn("deployment", deployment, &deployment.Spec.Template)...)
	}
	if len(found) == 0 && err == nil {
		found, _ = s.installations(ctx)
	}
	s.catalogName = cmp.Or(cmp.Or(catalogsOf(found)...), v1alpha1.DefaultCatalogNamespace)
	return s.catalogName
}

// catalogTemporaries returns a claim's temporary claim in the catalog namespace, and what was made for that in turn.
func (s *session) catalogTemporaries(ctx context.Context, p *population) temporaries {
	namespace, uids := s.catalogNamespace(ctx), []string{string(p.claim.UID)}
	primes, err := listAll[*corev1.PersistentVolumeClaim](ctx, s.prefix.ClaimUID()+"="+uids[0], s.client.CoreV1().PersistentVolumeClaims(namespace).List)
	if err != nil {
		// That is as it should be for a tenant, and worth no note.
		return temporaries{hidden: true}
	}
	for _, prime := range primes {
		uids = append(uids, string(prime.UID))
	}
	return s.listTemporaries(ctx, namespace, fmt.Sprintf("%s in (%s)", s.prefix.ClaimUID(), strings.Join(uids, ",")))
}

// mayEdit is true where the API server does not answer, so that advice is not withheld.
func (s *session) mayEdit(ctx context.Context, entry source) bool {
	review, err := s.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Group: v1alpha1.GroupName, Resource: v1alpha1.ClusterResource, Name: entry.Name, Verb: "patch",
		}},
	}, metav1.CreateOptions{})
	return err != nil || review.Status.Allowed
}

func askTheOwner(entry source) string {
	return "The work is done in the catalog namespace, where you have no rights. Show the message above to whoever runs " + entry.String() + "."
}

func selectorText(entry *storedSource) string {
	selector := entry.Spec.NamespaceSelector
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return "all"
	}
	return "those labelled " + metav1.FormatLabelSelector(&selector)
}

// outsideSelector says how a claim's namespace gets an entry of the catalog.
func (r *reader) outsideSelector(ctx context.Context, p *population) advice {
	entry := r.ours(ctx, p.Source)
	if entry == nil {
		return advice{Message: "Ask an administrator to let this namespace use " + p.Source.String() + "."}
	}
	selector := entry.Spec.NamespaceSelector
	message := "The entry serves only some namespaces: " + selectorText(entry) + ". The claim goes on once an administrator has labelled this one"
	if len(selector.MatchExpressions) > 0 || len(selector.MatchLabels) == 0 {
		return advice{Message: message + "."}
	}
	args := []string{"label", "--overwrite", "namespace", p.claim.Namespace}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		args = append(args, key+"="+selector.MatchLabels[key])
	}
	return advice{message + ":", r.kubectl("", args...)}
}

// catalogSteps is nextSteps where a claim of the catalog differs from any other. Elsewhere it returns nil.
func (r *reader) catalogSteps(ctx context.Context, p *population, t temporaries) []advice {
	if !p.fromCatalog() {
		return nil
	}
	switch p.Step {
	case state.SourceNotFound:
		return []advice{{"See which entries the catalog has:", r.kubectl("", "get", v1alpha1.ClusterResource)}}
	case state.SourceNotPermitted:
		return []advice{r.outsideSelector(ctx, p)}
	case state.RunningHook, state.Queued, state.Provisioning, state.WaitingForClaim:
		if t.hidden {
			return []advice{{"Follow the progress:", r.kubectl(p.claim.Namespace, "volprime", "wait", p.claim.Name)}}
		}
	case state.InvalidSource, state.PrimeRefused, state.WorkerRefused, state.ProvisioningFailed, state.WorkerBlocked:
		if t.hidden {
			return []advice{{Message: askTheOwner(*p.Source)}}
		}
	case state.Retrying, state.Failed, state.HookFailed:
		if t.hidden {
			return []advice{{Message: askTheOwner(*p.Source)}, {"Once the cause is mended:", r.kubectl(p.claim.Namespace, "volprime", "retry", p.claim.Name)}}
		}
	}
	return nil
}
