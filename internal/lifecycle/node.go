package lifecycle

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	nodeaffinity "k8s.io/component-helpers/scheduling/corev1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// How long a worker waits for room on the host that its volume is tied to: at a
// first attempt, and at a later one, when the volume may hold work.
const (
	firstRoomWait = 15 * time.Second
	laterRoomWait = 2 * time.Minute
)

// placement says how PVC' finds its node. With neither field set, it needs none.
type placement struct {
	// node is the one that the scheduler chose for the claim's consumer.
	node string
	// placeholder says that a pod of ours must make the scheduler choose one.
	placeholder bool
}

// placement is for a claim whose class and source are there.
func (p population) placement() placement {
	var name string
	if waitsForConsumer(p.ClaimClass()) {
		name = p.annotation(state.SelectedNode)
	}
	node, class := p.node(name), p.PrimeClass()
	switch stage := p.own().Stage(); {
	case p.Method == ByCatalog:
		// PVC' is placed as a claim in its own right.
		return placement{node: name}
	case name == "" && stage != nil:
		// A clone stays in the zone of its original.
		name = stage.Annotations[p.Prefix.Node()]
	case p.FillsImmediately() && node != nil && !labels.SelectorFromValidatedSet(p.Source.NodeSelector).Matches(labels.Set(node.Labels)):
		// Where the volume goes must not depend on whether its consumer came a moment sooner.
		name = ""
	case p.Delegates() && len(class.AllowedTopologies) > 0 && (node == nil || !allows(class.AllowedTopologies, node)):
		// The scheduler chose by the delegate class, and the provisioner would refuse that node for ever.
		name = ""
	}
	return placement{node: name, placeholder: name == "" && waitsForConsumer(class)}
}

func allows(terms []corev1.TopologySelectorTerm, node *corev1.Node) bool {
	return slices.ContainsFunc(terms, func(term corev1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(wanted corev1.TopologySelectorLabelRequirement) bool {
			value, has := node.Labels[wanted.Key]
			return !has || !slices.Contains(wanted.Values, value)
		})
	})
}

// checkNode passes if the node that PVC' was made for can still have it. If not,
// it sends the consumer back to the scheduler.
func checkNode(p population) outcome {
	own := p.own()
	prime := own.Prime()
	asked, node := own.NodeAskedFor(prime, waitsForConsumer(p.ClaimClass())), prime.Annotations[state.SelectedNode]
	unbound := prime.Spec.VolumeName == ""
	var cause string
	switch {
	case unbound && asked != "" && node == "":
		node, cause = asked, "the provisioner could not make a volume on node "+asked
		if warning := p.Warnings[prime.UID]; warning != "" {
			cause += " (" + warning + ")"
		}
	case node == "" || !p.SeesNodes || !unbound && !p.goesWithNode(own.Volume(prime.Spec.VolumeName), node):
		return p.pass()
	case !own.Known(owned.NodeKey(node)):
		return p.read(owned.NodeKey(node))
	case own.Lookup(owned.NodeKey(node)).Presence == cleanup.Present:
		return p.pass()
	default:
		cause = "node " + node + " is gone"
	}
	// No volume is on its way, so PVC' need not be held for one.
	p.state.Work.ProvisionBy = p.Now
	p.unselect = p.annotation(state.SelectedNode) == node
	return p.loseVolume(cause)
}

// awaitRoom passes unless a worker has waited too long for room on the host that
// its volume is tied to. A volume that would be kept, or holds an upload, is not given up for that.
func (p population) awaitRoom(worker *corev1.Pod) outcome {
	blocker, node := unschedulable(worker), p.own().Prime().Annotations[p.Prefix.Node()]
	volume := p.own().Volume(p.state.Work.Volume)
	if blocker == "" || worker.Spec.NodeName != "" || len(worker.Spec.SchedulingGates) > 0 || node == "" ||
		!p.goesWithNode(volume, node) || !owned.Deletes(volume) || p.uploads() && p.state.Work.Written {
		return p.pass()
	}
	due := p.state.Work.Attempt.Started.Add(firstRoomWait)
	if p.state.Work.Written {
		due = p.state.Work.Attempt.Started.Add(laterRoomWait)
	}
	if p.Now.Before(due) {
		return p.wakeAt(due).pass()
	}
	p.unselect = p.annotation(state.SelectedNode) == node
	return p.loseVolume("the volume is tied to node " + node + ", and its worker " + blocker)
}

// goesWithNode reports a volume that lies on one host. That no other node reaches
// a volume does not show this: its zone may have none until an autoscaler starts one.
func (s *Snapshot) goesWithNode(volume *corev1.PersistentVolume, node string) bool {
	return TiedToHost(volume, node) && (!s.SeesNodes || s.Stranded[volume.Name])
}

// TiedToHost reports a volume whose affinity names single hosts. node is the one that it was made for, if that is known.
func TiedToHost(volume *corev1.PersistentVolume, node string) bool {
	terms := affinityTerms(volume)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool { return !namesOneHost(term, node) })
}

// Each driver has its own topology keys, which are told apart by how they end.
var (
	hostKey = regexp.MustCompile(`(?i)(host|node|instance|machine)[-_.]?(name|id)?$`)
	areaKey = regexp.MustCompile(`(?i)(zone|region|rack)$`)
)

func namesOneHost(term corev1.NodeSelectorTerm, node string) bool {
	return slices.ContainsFunc(slices.Concat(term.MatchFields, term.MatchExpressions), func(wanted corev1.NodeSelectorRequirement) bool {
		return wanted.Operator == corev1.NodeSelectorOpIn && len(wanted.Values) == 1 &&
			(hostKey.MatchString(wanted.Key) && wanted.Values[0] != "true" || wanted.Values[0] == node && !areaKey.MatchString(wanted.Key))
	})
}

func affinityTerms(volume *corev1.PersistentVolume) []corev1.NodeSelectorTerm {
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	return volume.Spec.NodeAffinity.Required.NodeSelectorTerms
}

// Reaches reports whether a volume can be used on a node.
func Reaches(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	if len(affinityTerms(volume)) == 0 {
		return true
	}
	matches, err := nodeaffinity.MatchNodeSelectorTerms(node, volume.Spec.NodeAffinity.Required)
	return matches && err == nil
}

// whereabouts says which nodes an unschedulable worker needs for its volume, to follow a message about it.
func whereabouts(volume *corev1.PersistentVolume) string {
	var needs []string
	for _, term := range affinityTerms(volume) {
		for _, wanted := range term.MatchExpressions {
			needs = append(needs, fmt.Sprintf("%s %s (%s)", wanted.Key, strings.ToLower(string(wanted.Operator)), strings.Join(wanted.Values, ", ")))
		}
	}
	if len(needs) == 0 {
		return ""
	}
	return fmt.Sprintf("; waiting for room on a node that reaches volume %s: %s", volume.Name, strings.Join(needs, ", "))
}

// NodeUnready reports a node that says that it is not ready, or has stopped saying anything.
func NodeUnready(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue
	})
}
