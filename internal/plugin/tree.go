package plugin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/state"
)

// node is one part of a population.
type node struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Status    string `json:"status,omitempty"`
	Children  []node `json:"children,omitempty"`
}

func (n node) print(out io.Writer, branch, indent string) {
	rest := indent + "   "
	if len(n.Children) > 0 {
		rest = indent + "│  "
	}
	paragraph(out, branch, rest, join(": ", n.Kind+" "+join("/", n.Namespace, n.Name), n.Status))
	for i, child := range n.Children {
		if i < len(n.Children)-1 {
			child.print(out, indent+"├─ ", indent+"│  ")
		} else {
			child.print(out, indent+"└─ ", indent+"   ")
		}
	}
}

// nodeOf names a namespace only where it is not the claim's.
func (i *inspection) nodeOf(kind string, object metav1.Object, status ...string) node {
	n := node{Kind: kind, Name: object.GetName()}
	if object.GetNamespace() != i.claim.Namespace {
		n.Namespace = object.GetNamespace()
	}
	if object.GetDeletionTimestamp() != nil {
		status = append([]string{"Terminating"}, status...)
	}
	n.Status = plain(join(", ", status...))
	return n
}

func (i *inspection) tree(ctx context.Context) node {
	root := i.nodeOf("Claim", i.claim, string(i.claim.Status.Phase), i.Size, prefixed("class ", i.StorageClass), age(i.claim.CreationTimestamp.Time)+" old")
	root.Namespace, root.Status = i.claim.Namespace, join(", ", root.Status, string(i.Role), prefixed("revision ", shortRevision(i.Revision)))
	add := func(nodes ...node) { root.Children = append(root.Children, nodes...) }
	if i.Source != nil {
		add(i.sourceNode(ctx))
	}
	add(i.volumeNodes(ctx, i.claim.Spec.VolumeName)...)
	for _, prime := range i.primes {
		n := i.nodeOf("Temporary claim", prime, string(prime.Status.Phase))
		if prime.Spec.VolumeName != i.claim.Spec.VolumeName {
			n.Children = i.volumeNodes(ctx, prime.Spec.VolumeName)
		}
		add(n)
	}
	if i.hidden {
		add(node{Kind: "Temporaries", Name: "in the catalog namespace", Status: "not visible to you"})
	}
	if len(i.primes) == 0 && i.state.Work.Volume != i.claim.Spec.VolumeName {
		add(i.volumeNodes(ctx, i.state.Work.Volume)...)
	}
	for _, pod := range i.pods {
		if !slices.ContainsFunc(i.jobs, func(job *batchv1.Job) bool { return metav1.IsControlledBy(pod, job) }) {
			add(i.podNode(pod))
		}
	}
	for _, key := range i.state.Work.Objects {
		add(node{Kind: "Object", Name: plain(key.String()), Status: "the filler's own"})
	}
	add(i.hookNodes()...)
	add(i.gateNodes()...)
	return root
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func (i *inspection) sourceNode(ctx context.Context) node {
	n := node{Kind: i.Source.Kind, Name: i.Source.Name}
	if i.Source.Namespace != i.claim.Namespace {
		n.Namespace = i.Source.Namespace
	}
	switch spec := i.spec(ctx, *i.Source); {
	case i.Source.SinceFill != "" && i.Source.SinceFill != sourceUnknown:
		n.Status = i.Source.SinceFill.word() + " since the fill"
		if i.Source.SinceFill == sourceUnchanged {
			n.Status += "; the data behind it was not checked"
		}
	case spec.noKind:
		n.Status = "no such kind in API group " + i.Source.APIGroup
	case spec.gone:
		n.Status = "not found"
	case spec.hash == "":
		n.Status = "not visible to you"
	case i.state.Spec != "" && i.state.Spec != spec.hash:
		n.Status = "edited since the attempt began"
	}
	return n
}

func (i *inspection) volumeNodes(ctx context.Context, name string) []node {
	volume := i.volume(ctx, name)
	switch {
	case name == "":
		return nil
	case volume == nil && i.volumeErr != nil:
		return []node{{Kind: "Volume", Name: plain(name), Status: "not visible to you"}}
	case volume == nil:
		return []node{{Kind: "Volume", Name: plain(name), Status: "gone"}}
	}
	policy := "policy " + string(volume.Spec.PersistentVolumeReclaimPolicy)
	if mark := i.prefix.MarkOf(volume); mark != nil && mark.Policy != volume.Spec.PersistentVolumeReclaimPolicy {
		policy += " (" + string(mark.Policy) + " once handed over)"
	}
	var revision string
	if i.full {
		revision = prefixed("data revision ", join(", ", state.ItemsOfRevision(volume.Annotations[i.prefix.PopulatedRevision()])...))
	}
	return []node{i.nodeOf("Volume", volume, string(volume.Status.Phase), volume.Spec.Capacity.Storage().String(), policy, revision)}
}

func (i *inspection) podNode(pod *corev1.Pod) node {
	kind := "Pod"
	switch {
	case isWorker(pod):
		kind = "Worker"
	case state.ClaimOfSender(pod.Name) != "":
		kind = "Sender"
	case state.ClaimOfPlaceholder(pod.Name) != "":
		kind = "Placeholder"
	}
	return i.nodeOf(kind, pod, string(pod.Status.Phase)+prefixed(" on ", pod.Spec.NodeName), podTrouble(pod))
}

// podTrouble says why a pod has not started, or how it failed.
func podTrouble(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Reason
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil {
			return waiting.Reason
		} else if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("exit status %d (%s)", ended.ExitCode, cmp.Or(pod.Status.Reason, ended.Reason))
		}
	}
	return pod.Status.Reason
}

func hookName(hook state.Hook) string { return plain(string(hook.Event) + "/" + hook.Name) }

func (p *population) jobName(hook state.Hook) string {
	return state.HookJobName(p.claim.UID, p.state.Work.Prime, hook.Event, hook.Name)
}

// hookNodes lists the hooks in the order in which they run, and then any Job that the state does not account for.
func (i *inspection) hookNodes() (nodes []node) {
	events := []state.HookEvent{state.PrePopulate, state.PostPopulate, state.PreAbort, state.PostAbort}
	hooks, jobs := slices.Clone(i.state.Work.Hooks), slices.Clone(i.jobs)
	slices.SortFunc(hooks, func(a, b state.Hook) int {
		return cmp.Or(slices.Index(events, a.Event)-slices.Index(events, b.Event), cmp.Compare(a.Weight, b.Weight), strings.Compare(a.Name, b.Name))
	})
	succeeded := 0
	for _, hook := range hooks {
		record, begun := i.state.Work.Progress.Hooks[i.jobName(hook)]
		n := node{Kind: "Hook", Name: hookName(hook), Status: "not begun"}
		if begun {
			n.Status = plain(join(": ", cmp.Or(string(record.Result), "running"), record.Cause))
		}
		if i.full {
			n.Status += plain(fmt.Sprintf(" (weight %d, timeout %s, failure policy %s)", hook.Weight, hook.Timeout, hook.FailurePolicy))
		}
		if at := slices.IndexFunc(jobs, func(job *batchv1.Job) bool { return job.Name == i.jobName(hook) }); at >= 0 {
			n.Children = i.podsOf(jobs[at])
			jobs = slices.Delete(jobs, at, at+1)
		}
		for _, template := range i.templates {
			if template.Name == i.jobName(hook) && (i.full && !begun || template.DeletionTimestamp != nil) {
				n.Children = append(n.Children, i.nodeOf("PodTemplate", template))
			}
		}
		if record.Result == cleanup.Succeeded && !i.full {
			succeeded++
		} else {
			nodes = append(nodes, n)
		}
	}
	if succeeded > 0 {
		nodes = append([]node{{Kind: "Hooks", Name: "that succeeded", Status: fmt.Sprintf("%d, which --full lists", succeeded)}}, nodes...)
	}
	for _, job := range jobs {
		n := i.nodeOf("Job", job, prefixed("of hook ", job.Annotations[i.prefix.Hook()]))
		n.Children = i.podsOf(job)
		nodes = append(nodes, n)
	}
	return nodes
}

func (i *inspection) podsOf(job *batchv1.Job) (nodes []node) {
	for _, pod := range i.pods {
		if metav1.IsControlledBy(pod, job) {
			nodes = append(nodes, i.podNode(pod))
		}
	}
	return nodes
}

func (i *inspection) gateNodes() (nodes []node) {
	shut := i.shutGates(i.population)
	for _, point := range []state.GatePoint{state.PreBind, state.PreStop, state.PreRelease} {
		for _, key := range cleanup.Gates(i.claim.Annotations, i.prefix.Gate(point)) {
			status := "not reached"
			switch {
			case slices.Contains(shut, key):
				status = "holds the claim"
			case slices.Contains(i.state.Work.Progress.Passed, string(point)) || i.Step == state.Populated:
				status = "ignored, as its point has passed"
			}
			nodes = append(nodes, node{Kind: "Gate", Name: key, Status: fmt.Sprintf("%s, owner %.64q", status, i.claim.Annotations[key])})
		}
	}
	return nodes
}
