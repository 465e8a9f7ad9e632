package engine

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// entryOf is sourceOf for a claim that names an entry of the catalog.
func (p *pass) entryOf(claim *corev1.PersistentVolumeClaim) (*lifecycle.Source, announce.Status) {
	name := claim.Spec.DataSourceRef.Name
	what := state.CatalogKind + " " + name
	source, problem := p.planned(claim, p.entries, "", name, what)
	if source == nil || claim.Namespace == p.config.Catalog {
		return source, problem
	}
	p.awaitNamespaces()
	switch namespace := p.namespaces.Get("", claim.Namespace); {
	case namespace == nil:
		return nil, announce.Statusf(state.RequestFailed, "waiting to read the labels of namespace %s, by which %s chooses its users", claim.Namespace, what)
	case !source.Tenants.Matches(labels.Set(namespace.Labels)):
		return nil, announce.Status{Reason: state.SourceNotPermitted, Message: fmt.Sprintf(
			"%s serves only the namespaces that its namespaceSelector chooses; waiting for namespace %s to be labelled for it", what, claim.Namespace)}
	default:
		return source, announce.Status{}
	}
}

func trimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace.Name, UID: namespace.UID, ResourceVersion: namespace.ResourceVersion, Labels: namespace.Labels, DeletionTimestamp: namespace.DeletionTimestamp,
	}}
}

// tenantLeaves reports a claim of the catalog namespace that stands in for one whose namespace is being deleted.
func (e *Engine) tenantLeaves(claim *corev1.PersistentVolumeClaim) bool {
	if claim == nil || claim.DeletionTimestamp == nil || e.userClaim(claim).Namespace == claim.Namespace {
		return false
	}
	e.awaitNamespaces()
	namespace := e.namespaces.Get("", e.userClaim(claim).Namespace)
	return namespace == nil || namespace.DeletionTimestamp != nil
}

func (e *Engine) namespaceChanged(_, after *corev1.Namespace) {
	if after == nil {
		return
	}
	for _, claim := range e.claims.ByKey(claimIndex{tenant: after.Name}) {
		e.enqueue(e.config.ClaimKey(claim))
	}
}

// userClaim returns the address of the claim that a user made: that of the claim itself, unless it is an inner one.
func (e *Engine) userClaim(claim *corev1.PersistentVolumeClaim) types.NamespacedName {
	namespace, name, found := strings.Cut(claim.Annotations[e.config.Prefix.Claim()], "/")
	if found && len(e.config.PrimeKeys(claim)) > 0 && (claim.Namespace == e.config.Catalog || claim.Namespace == namespace) {
		return types.NamespacedName{Namespace: namespace, Name: name}
	}
	return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
}
