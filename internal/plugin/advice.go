package plugin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/emptyclaim"
	"github.com/volprime/volprime/internal/state"
)

// advice is something to know, and the command that goes with it, if any does.
type advice struct {
	Message string `json:"message"`
	Command string `json:"command,omitempty"`
}

// print never wraps the command, so that it can be pasted.
func (a advice) print(out io.Writer, first, rest string) {
	paragraph(out, first, rest, a.Message)
	if a.Command != "" {
		fmt.Fprintln(out, rest+"  "+a.Command)
	}
}

// nextSteps says what a person can do about the step that a claim is at.
func (r *reader) nextSteps(ctx context.Context, p *population, t temporaries) []advice {
	s, claim := r.session, p.claim
	plugin := func(message, verb string, flags ...string) advice {
		return advice{message, s.kubectl(claim.Namespace, append([]string{"volprime", verb, claim.Name}, flags...)...)}
	}
	annotate := func(message, key string) advice {
		return advice{message, s.kubectl(claim.Namespace, "annotate", "--overwrite", "pvc", claim.Name, key+"=true")}
	}
	onSource := func(message, verb string) []advice {
		if p.Source == nil {
			return nil
		}
		return []advice{{message, s.kubectl(p.Source.Namespace, verb, strings.ToLower(p.Source.Kind)+"."+p.Source.APIGroup+"/"+p.Source.Name)}}
	}
	doctor := func(message string) []advice {
		return []advice{{message, s.kubectl(claim.Namespace, "volprime", "doctor")}}
	}
	var log []advice
	if len(t.pods) > 0 {
		log = []advice{plugin("Read the log:", "logs")}
	}

	if claim.DeletionTimestamp != nil && s.held(claim) {
		if steps := s.abortSteps(p, t); steps != nil {
			return steps
		}
		return doctor("If this lasts, see whether the populator is up:")
	}
	if why := emptyclaim.Dropped(claim).Explain(); why != "" {
		return []advice{{Message: "Nothing fills this claim: " + why + "."}}
	}
	if !p.ours {
		return []advice{{Message: "This is no population of " + string(s.prefix) + ". For another populator's, pass its --prefix."}}
	}
	if p.Stale {
		return append(doctor("If this lasts, see whether the populator is up:"), log...)
	}
	if steps := r.catalogSteps(ctx, p, t); steps != nil {
		return steps
	}
	switch p.Step {
	case state.WaitingForCache, state.CacheFailing, state.RevisionNotFound:
		if p.Source != nil {
			return r.cacheSteps(ctx, p)
		}
	case state.ClaimTooSmall:
		return []advice{{"A Pending claim cannot be enlarged. Delete it, and create it again with the size above:", s.kubectl(claim.Namespace, "delete", "pvc", claim.Name)}}
	case state.WaitingForClaim:
		return onSource("The claim that is copied must be Bound, and no pod may write to it. To copy it while it is in use, set allowInUse:", "edit")
	case state.WaitingForUpload:
		return []advice{{"Send a file or a folder:", s.kubectl(claim.Namespace, "volprime", "upload", claim.Name, "PATH")}}
	case stepPending:
		return doctor("See whether the populator is up:")
	case stepUnknownKind:
		return []advice{{"A claim's source cannot be changed. Delete the claim, and create it with the right spelling:", s.kubectl(claim.Namespace, "delete", "pvc", claim.Name)}}
	case state.WaitingForClass, state.UnsupportedClass, state.NoSource:
		return doctor("See which classes can be populated:")
	case state.BoundElsewhere:
		return append(doctor("See which classes can be populated:"),
			advice{"Then delete the claim, with all that was written to its volume, and create it again:", s.kubectl(claim.Namespace, "delete", "pvc", claim.Name)})
	case state.SourceNotFound:
		return onSource("Create the source. The population goes on once this finds it:", "get")
	case state.SourceNotPermitted:
		return []advice{{Message: r.acrossNamespaces(ctx, p)}}
	case state.InvalidSource:
		return onSource("Mend the source:", "edit")
	case state.WaitingForConsumer:
		return []advice{annotate("Start a pod that uses the claim, or fill it now:", s.prefix.FillImmediately())}
	case state.Queued:
		return []advice{{"See what is ahead of it:", s.kubectl("", "volprime", "list", "-A")}}
	case state.PrimeRefused, state.WorkerRefused:
		return []advice{{"If the message names a quota or a limit:", s.kubectl(claim.Namespace, "describe", "resourcequota,limitrange")}}
	case state.Provisioning, state.ProvisioningFailed:
		for _, prime := range t.primes {
			return []advice{{"See what the provisioner says:", s.kubectl(prime.Namespace, "describe", "pvc", prime.Name)}}
		}
	case state.WorkerBlocked:
		if pod := t.newest(func(pod *corev1.Pod) bool { return !ended(pod) }); pod != nil {
			return []advice{{"See what holds the pod:", s.kubectl(pod.Namespace, "describe", "pod", pod.Name)}}
		}
	case state.RunningHook:
		return []advice{plugin("Follow the hook's log:", "logs", "-f")}
	case state.Filling:
		return []advice{plugin("Follow the progress:", "wait")}
	case state.Retrying:
		return append(log, plugin("Try again without waiting:", "retry"))
	case state.Failed, state.HookFailed:
		return append(append(log, onSource("If the source is wrong, mend it:", "edit")...), plugin("If the cause lay elsewhere and is mended:", "retry"))
	}
	return nil
}

// abortSteps offers to force an abort, where that would help, on the claim whose abort is held.
func (s *session) abortSteps(p *population, t temporaries) []advice {
	held, force := p.claim, s.prefix.ForceCleanup()
	if i := slices.IndexFunc(t.primes, func(prime *corev1.PersistentVolumeClaim) bool { return prime.DeletionTimestamp != nil && s.held(prime) }); i >= 0 {
		held = t.primes[i]
	}
	switch {
	case t.hidden && p.Step == state.CleanupBlocked:
		return []advice{{Message: askTheOwner(*p.Source)}}
	case held.Annotations[force] == "true":
		return nil
	case slices.Contains([]state.Reason{state.WaitingForGate, state.Stopping, state.RunningHook, state.HookFailed}, p.Step),
		// Of the blocks, only those that name the annotation yield to it.
		p.Step == state.CleanupBlocked && strings.Contains(p.Message, force):
		return []advice{{
			"To skip the abort's gates and hooks, but still remove all that was made:",
			s.kubectl(held.Namespace, "annotate", "--overwrite", "pvc", held.Name, force+"=true"),
		}}
	default:
		return nil
	}
}

var referenceGrant = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "ReferenceGrant"}

// acrossNamespaces sends nobody for a grant that would not help. The populator does not look at a source before it has
// a grant, so that nobody learns what another namespace holds, but the plugin may look with the user's own rights.
func (r *reader) acrossNamespaces(ctx context.Context, p *population) string {
	copyIt := "Copy the source to namespace " + p.claim.Namespace + ", and create the claim again with no namespace in its dataSourceRef."
	if p.Source == nil || p.Source.groupKind() != volumeSourceKind {
		return copyIt + " A ReferenceGrant helps only if the message above asks for one."
	}
	copyIt = "Ask an administrator to put it in the catalog, as a ClusterVolumeSource, which any namespace can name with no grant. Or else: " + copyIt
	var source v1alpha1.VolumeSource
	spec := r.spec(ctx, *p.Source)
	read := spec.object != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(spec.object.Object, &source) == nil
	grants, err := r.resourceOf(referenceGrant)
	switch field := source.Spec.LocalField(); {
	case spec.gone:
		return "Namespace " + p.Source.Namespace + " has no such source, so a ReferenceGrant alone would not help."
	case field != "":
		return "No ReferenceGrant can open this source: it has " + field + ", which only a claim beside it may use. " + copyIt
	case err == nil && grants.Empty():
		return "The cluster has no kind ReferenceGrant, which comes with the Gateway API. " + copyIt
	case !read:
		return "No ReferenceGrant can open a source that has hooks, a secretRef, pod settings, a caBundle, a cache or a persistentVolumeClaim item. If this one has none, ask its owner for a grant. If it has: " + copyIt
	default:
		return "Ask the owner of namespace " + p.Source.Namespace + " for a ReferenceGrant."
	}
}
