package lifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the steps for data that is in another claim. A sender mounts that claim
// read-only and dials the worker, so the two volumes may have any drivers and zones.

// inputPoll is how often a claim that cannot be copied yet is looked at. No watch covers other people's pods.
const inputPoll = 5 * time.Second

// Input is a claim that an item copies, as it was read in this pass.
type Input struct {
	// Claim is nil if there is none.
	Claim *corev1.PersistentVolumeClaim
	// Users are the pods that name it, and have not ended.
	Users []corev1.Pod
}

// VolumeFor returns the volume by which a pod names a claim of its namespace, or nil.
func VolumeFor(pod *corev1.Pod, claim string) *corev1.Volume {
	for i, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim || volume.Ephemeral != nil && pod.Name+"-"+volume.Name == claim {
			return &pod.Spec.Volumes[i]
		}
	}
	return nil
}

// writer returns the name of a pod that may write to the claim, or "".
func (in Input) writer() string {
	for i := range in.Users {
		pod := &in.Users[i]
		volume := VolumeFor(pod, in.Claim.Name)
		if volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly {
			continue
		}
		if slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name && !mount.ReadOnly }) ||
				slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == volume.Name })
		}) {
			return pod.Name
		}
	}
	return ""
}

// obstacle completes "claim NAME ..." with what keeps it from being copied, or returns "".
func (in Input) obstacle(sender Sender) string {
	switch {
	case in.Claim == nil:
		return "does not exist"
	case in.Claim.DeletionTimestamp != nil:
		return "is being deleted"
	case in.Claim.Status.Phase != corev1.ClaimBound:
		return "is not Bound"
	case !sender.InUse && in.writer() != "":
		return "may be written to by pod " + in.writer() + "; stop that pod, or set allowInUse to copy it as it changes"
	case len(in.Users) > 0 && slices.Contains(in.Claim.Spec.AccessModes, corev1.ReadWriteOncePod):
		return "is ReadWriteOncePod, and pod " + in.Users[0].Name + " has it; stop that pod"
	default:
		return ""
	}
}

// awaitInputs passes once every claim that an item names can be copied.
func awaitInputs(p population) outcome {
	if p.Source.Copy != nil {
		return p.pass()
	}
	for _, sender := range p.Source.Senders {
		input, read := p.Inputs[sender.Claim]
		if !read {
			return p.do(ReadInput{At: cleanup.KeyOf(owned.Claims, p.Namespace, sender.Claim)})
		}
		if obstacle := input.obstacle(sender); obstacle != "" {
			status := announce.Statusf(state.WaitingForClaim, "claim %s, which the source copies, %s", sender.Claim, obstacle)
			return p.wakeAt(p.Now.Add(inputPoll)).wait(status).using(slotFreed)
		}
	}
	return p.pass()
}

// confirmInputs passes unless a pod may have written to a device while it was copied. Of a tree, the sender has checked that.
func confirmInputs(p population) outcome {
	if p.Source == nil || p.Source.Copy != nil {
		return p.pass()
	}
	for _, sender := range p.Source.Senders {
		switch input, read := p.Inputs[sender.Claim]; {
		case sender.InUse:
		case !read:
			return p.do(ReadInput{At: cleanup.KeyOf(owned.Claims, p.Namespace, sender.Claim)})
		case input.Claim != nil && IsBlock(input.Claim) && input.writer() != "":
			return p.loseVolume("pod " + input.writer() + " may have written to claim " + sender.Claim + " while it was copied")
		}
	}
	return p.pass()
}

// senderKeys addresses the senders of the latest attempt.
func (p population) senderKeys() []cleanup.Key {
	keys := make([]cleanup.Key, p.state.Work.Senders)
	for i := range keys {
		keys[i] = p.own().PodKey(state.SenderName(p.UID, p.state.Attempts, i))
	}
	return keys
}

// followSenders passes while each sender that a running worker needs is at work, or has succeeded.
func (p population) followSenders(worker *corev1.Pod) outcome {
	if worker.Status.PodIP == "" {
		return p.pass()
	}
	for i, key := range p.senderKeys() {
		switch sender := p.own().Pod(key); {
		case sender == nil && !p.own().Known(key):
			return p.read(key)
		case sender == nil && (p.Source == nil || p.Source.Content != p.state.Work.Content || i >= len(p.Source.Senders)):
			return p.fail("the source changed before pod "+key.Name+" could be made", disruption)
		case sender == nil:
			create := CreateSender{Creation: p.creation(key), Source: p.Source, Sender: p.Source.Senders[i], Worker: worker}
			return p.do(create).during(p.filling("")).using(slotKept)
		case sender.Status.Phase == corev1.PodSucceeded:
		case !alive(sender):
			return p.senderFailed(endOf(sender))
		case p.stuck(sender) != "":
			return p.awaitStuckPod(sender, p.stuck(sender))
		case NodeUnready(p.node(sender.Spec.NodeName)):
			return p.awaitUnreadyNode(sender)
		}
	}
	return p.pass()
}

func (p population) senderFailed(end podEnd) outcome {
	if made := p.state.Work.Copy; made != nil && end.status == report.ExitDiffers {
		p.state.Suspect = &state.Suspicion{Golden: made.Golden, At: p.Now}
		return p.fail("golden volume "+made.Golden+" no longer holds what it was filled with, so it is being checked", disruption)
	}
	return p.fail(end.cause, end.fault)
}

// dropSenders deletes the senders of attempts that are over, which would keep their claims
// from being deleted. They cannot write, so nothing waits for them here.
func dropSenders(p population) outcome {
	keys := owned.KeysOf(owned.Pods, p.own().Senders())
	if p.state.Work.Attempt != nil {
		keys = slices.DeleteFunc(keys, func(key cleanup.Key) bool { return slices.Contains(p.senderKeys(), key) })
	}
	if out := p.remove(keys...); out.kind == acting {
		return out.using(slotKept)
	}
	return p.pass()
}

// Node returns the node on which the claim is attached for one of its users, or "".
func (in Input) Node() (node string) {
	for i := range in.Users {
		node = cmp.Or(node, in.Users[i].Spec.NodeName)
	}
	return node
}
