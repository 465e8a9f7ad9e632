package engine

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/mirror"
	"github.com/volprime/volprime/internal/state"
)

var referenceGrants = schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1beta1", Resource: "referencegrants"}

// sourceOf returns the source that a claim names, or why it cannot be used.
func (p *pass) sourceOf(claim *corev1.PersistentVolumeClaim) (*lifecycle.Source, announce.Status) {
	if p.config.NamesEntry(claim) {
		return p.entryOf(claim)
	}
	namespace, name := lifecycle.SourceNamespace(claim), claim.Spec.DataSourceRef.Name
	what := fmt.Sprintf("%s %s/%s", p.config.Kind.Kind, namespace, name)
	// The grant comes first, so that nobody learns what exists in another namespace.
	if namespace != claim.Namespace {
		if refusal := p.refusal(claim, namespace, name); refusal != "" {
			return nil, announce.Status{Reason: state.SourceNotPermitted, Message: what + " is in another namespace" + refusal}
		}
	}
	return p.planned(claim, p.sources, namespace, name, what)
}

// planned returns the plan of a source in a cache. what names the source for people.
func (p *pass) planned(claim *corev1.PersistentVolumeClaim, sources *mirror.Mirror[*unstructured.Unstructured, string], namespace, name, what string) (*lifecycle.Source, announce.Status) {
	object, task := sources.Get(namespace, name), p.task
	if object == nil {
		message := what + " was not found; waiting for it to be created"
		if !sources.Available() {
			message += ", but first its CustomResourceDefinition must be installed"
		}
		return nil, announce.Status{Reason: state.SourceNotFound, Message: message}
	}
	if task.planOf != object {
		task.planOf = object
		task.plan, task.planErr = p.plan(claim, object)
		task.memory = task.memory.SourceChanged(p.now())
	}
	if task.planErr != nil {
		return nil, announce.Status{Reason: state.InvalidSource, Message: fmt.Sprintf("%s cannot be used for this claim: %v", what, task.planErr)}
	}
	return task.plan, announce.Status{}
}

func (p *pass) plan(claim *corev1.PersistentVolumeClaim, object *unstructured.Unstructured) (_ *lifecycle.Source, err error) {
	defer rescue(p.logger, &err)
	return p.config.Plan(claim, object)
}

// sourceGone reports whether the claim's source is known not to exist, or not to be for its use.
func (p *pass) sourceGone() bool {
	if claim := p.snapshot.Claim; claim != nil && p.config.CrossNamespace && lifecycle.SourceNamespace(claim) != claim.Namespace {
		select {
		case <-p.grants.Synced():
		default:
			return false // The grants could not be read, which proves nothing.
		}
	}
	return p.snapshot.Source == nil && p.snapshot.SourceProblem.Reason != state.InvalidSource
}

// refusal says why a claim may not use a source in another namespace, if it may not.
func (p *pass) refusal(claim *corev1.PersistentVolumeClaim, namespace, name string) string {
	if !p.config.CrossNamespace {
		return ", which this populator does not allow"
	}
	p.awaitGrants()
	source := p.config.Kind
	if slices.ContainsFunc(p.grants.ByKey(namespace), func(grant *unstructured.Unstructured) bool { return grants(grant, claim.Namespace, source, name) }) {
		return ""
	}
	wait := fmt.Sprintf("; waiting for a ReferenceGrant in %s from PersistentVolumeClaim in %s to %s.%s", namespace, claim.Namespace, source.Kind, source.Group)
	if p.config.Catalog == "" {
		return wait
	}
	// Whether this source is such a one would tell a stranger that it exists.
	return ". No grant opens a source that has a Secret, hooks, pod settings or a cache: share that as a " + state.CatalogKind + ". Otherwise" + wait[1:]
}

// grantSide is an entry of a ReferenceGrant's from or to. The Gateway API's own
// types would be a large import for four fields.
type grantSide struct {
	Group     string  `json:"group"`
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace"`
	Name      *string `json:"name"`
}

// grants reports whether a ReferenceGrant lets the claims of a namespace use a source.
func grants(object *unstructured.Unstructured, claimNamespace string, source schema.GroupKind, name string) bool {
	var grant struct {
		Spec struct {
			From []grantSide `json:"from"`
			To   []grantSide `json:"to"`
		} `json:"spec"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &grant) != nil {
		return false
	}
	return slices.ContainsFunc(grant.Spec.From, func(from grantSide) bool {
		return from.Group == "" && from.Kind == "PersistentVolumeClaim" && from.Namespace == claimNamespace
	}) && slices.ContainsFunc(grant.Spec.To, func(to grantSide) bool {
		return to.Group == source.Group && to.Kind == source.Kind && (to.Name == nil || *to.Name == name)
	})
}
