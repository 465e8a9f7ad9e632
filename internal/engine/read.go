package engine

import (
	"context"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle/owned"
)

func (p *pass) readObject(ctx context.Context, key cleanup.Key) (cleanup.Observation, error) {
	core, options := p.world.Client.CoreV1(), metav1.GetOptions{}
	var seen cleanup.Observation
	var err error
	switch key.GroupVersionResource() {
	case owned.Claims:
		seen, err = observation(core.PersistentVolumeClaims(key.Namespace).Get(ctx, key.Name, options))
	case owned.Volumes:
		seen, err = observation(core.PersistentVolumes().Get(ctx, key.Name, options))
	case owned.Pods:
		seen, err = observation(core.Pods(key.Namespace).Get(ctx, key.Name, options))
	case owned.Templates:
		seen, err = observation(core.PodTemplates(key.Namespace).Get(ctx, key.Name, options))
	case owned.Nodes:
		seen, err = observation(core.Nodes().Get(ctx, key.Name, options))
	default:
		seen, err = p.runner.Do(ctx, cleanup.Action{Verb: cleanup.Read, Key: key})
	}
	if err == nil && seen.Presence == cleanup.Gone {
		klog.FromContext(ctx).V(4).Info("Confirmed that an object is gone", "object", key.String())
	}
	return seen, err
}

func observation[T metav1.Object](object T, err error) (cleanup.Observation, error) {
	if apierrors.IsNotFound(err) {
		return cleanup.Observation{Presence: cleanup.Gone}, nil
	}
	return cleanup.Observation{Presence: cleanup.Present, Object: object}, err
}

// typed converts what package cleanup read of a kind that the lifecycle knows by its type.
func typed(key cleanup.Key, seen cleanup.Observation) (cleanup.Observation, error) {
	untyped, ok := seen.Object.(*unstructured.Unstructured)
	if !ok {
		return seen, nil
	}
	switch key.GroupVersionResource() {
	case owned.Pods:
		seen.Object = &corev1.Pod{}
	case owned.Claims:
		seen.Object = &corev1.PersistentVolumeClaim{}
	case owned.Jobs:
		seen.Object = &batchv1.Job{}
	case owned.Templates:
		seen.Object = &corev1.PodTemplate{}
	case owned.Volumes:
		seen.Object = &corev1.PersistentVolume{}
	default:
		return seen, nil
	}
	return seen, runtime.DefaultUnstructuredConverter.FromUnstructured(untyped.Object, seen.Object)
}

// checkNamespace needs no right to read namespaces: admission refuses a Job in
// one that is terminating, before validation refuses it for being empty.
func (p *pass) checkNamespace(ctx context.Context) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "namespace-check"}}
	_, err := p.world.Client.BatchV1().Jobs(p.task.key.Namespace).Create(ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	p.namespaceChecked, p.task.terminating = true, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// readClaim reads the claim live, by its name if anything tells it.
func (p *pass) readClaim(ctx context.Context) error {
	namespace, name := p.claimName()
	options := metav1.ListOptions{Limit: 500}
	claims := p.world.Client.CoreV1().PersistentVolumeClaims(namespace)
	if name != "" {
		claim, err := claims.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			claim = nil
		} else if err != nil {
			return err
		}
		p.keepClaim(claim)
		return nil
	}
	for {
		page, err := claims.List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			if page.Items[i].UID == p.task.key.UID {
				p.keepClaim(page.Items[i].DeepCopy())
				return nil
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			p.keepClaim(nil)
			return nil
		}
	}
}

// keepClaim records the claim as the API server has just returned it. Nil, or
// another claim of that name, says that it is gone.
func (p *pass) keepClaim(claim *corev1.PersistentVolumeClaim) {
	if claim != nil && claim.UID == p.task.key.UID {
		p.claims.Observe(claim)
	} else {
		claim = nil
	}
	p.task.look(func(v *view.View) { v.GotClaim(claim) })
}

// claimName returns as much of the claim's name as is known.
func (p *pass) claimName() (namespace, name string) {
	if claim := p.task.claim; claim != nil {
		return claim.Namespace, claim.Name
	}
	prefix, uid := p.config.Prefix, p.task.key.UID
	for _, seen := range p.snapshot.Objects {
		if volume, ok := seen.Object.(*corev1.PersistentVolume); ok {
			if mark := prefix.MarkOf(volume); mark != nil && mark.Claim == uid && mark.Name != "" {
				return mark.Namespace, mark.Name
			}
			if hold := prefix.HoldOf(volume); hold != nil && hold.Claim == uid && hold.Name != "" {
				return hold.Namespace, hold.Name
			}
		} else if seen.Object != nil && name == "" && p.config.Labelled(seen.Object) == uid {
			namespace, name, _ = strings.Cut(seen.Object.GetAnnotations()[prefix.Claim()], "/")
		}
	}
	if strings.ContainsAny(name, "/%") || strings.HasPrefix(name, ".") {
		name = ""
	}
	if !p.config.FixedNamespace && p.task.key.Namespace != p.config.Catalog {
		namespace = p.task.key.Namespace
	}
	if namespace == "" {
		name = ""
	}
	return namespace, name
}
