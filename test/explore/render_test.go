package explore

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// Keys are spelled out here, not taken from package state, as clusters hold objects that have them.
const (
	prefix       = "volprime.io"
	finalizer    = prefix + "/populate-target-protection"
	stateKey     = prefix + "/state"
	markKey      = prefix + "/populating"
	holdKey      = prefix + "/held"
	fromKey      = prefix + "/populated-from"
	revisionKey  = prefix + "/populated-revision"
	nodeKey      = prefix + "/node"
	contentKey   = prefix + "/content"
	keptKey      = prefix + "/unfinished"
	claimKey     = prefix + "/claim"
	turnKey      = "cleanup.volprime.io/turn"
	condition    = prefix + "/Populated"
	selectedNode = "volume.kubernetes.io/selected-node"
	byController = "pv.kubernetes.io/bound-by-controller"

	claimNamespace = "shop"
	claimName      = "data"
	className      = "fast"
	hookName       = "hook"
)

var (
	claimUID  = uidOf(claim, 1)
	transfers = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "transfers"}
	size      = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes     = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	// Volumes are made for nearNode, and farNode reaches none of them.
	nearNode, farNode = nodeIn("node", "a"), nodeIn("far", "b")
)

func nodeIn(name, zone string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}}}
}

func uidOf(s slot, n uint8) types.UID {
	if n == 0 {
		return ""
	}
	return types.UID(fmt.Sprintf("00000000-0000-4000-8000-%06d%06d", s, n))
}

// countOf undoes uidOf.
func countOf(uid types.UID) uint8 {
	n, _ := strconv.ParseUint(string(uid[max(len(uid)-6, 0):]), 10, 8) // "" is 0
	return uint8(n)
}

func (s scenario) namespace() string {
	if s.fixedNamespace {
		return "populator"
	}
	return claimNamespace
}

func (s scenario) primePrefix() string {
	if s.fixedNamespace {
		return "prime-"
	}
	return "volprime-prime-"
}

func (s scenario) key(at slot) cleanup.Key {
	switch {
	case at == claim:
		return cleanup.KeyOf(owned.Claims, claimNamespace, claimName)
	case at == prime:
		return cleanup.KeyOf(owned.Claims, s.namespace(), s.primePrefix()+string(claimUID))
	case at == adminVolume:
		return owned.VolumeKey("admin")
	case at == otherVolume:
		return owned.VolumeKey("other")
	case at.isVolume():
		return owned.VolumeKey("pvc-" + string(uidOf(prime, uint8(at-firstVolume)+1)))
	case at.isWorker():
		return cleanup.KeyOf(owned.Pods, s.namespace(), state.WorkerName(claimUID, int(at-firstWorker)+1))
	case at == placeholder:
		return cleanup.KeyOf(owned.Pods, s.namespace(), state.PlaceholderName(claimUID))
	case at.isSender():
		return cleanup.KeyOf(owned.Pods, s.namespace(), state.SenderName(claimUID, int(at-firstSender)+1, 0))
	case at.isHookPod():
		return cleanup.KeyOf(owned.Pods, s.namespace(), s.key(at.job()).Name+"-x")
	case at.isJob():
		n, event := at.hook()
		return cleanup.KeyOf(owned.Jobs, s.namespace(), state.HookJobName(claimUID, uidOf(prime, n), events[event], hookName))
	case at.isTemplate():
		return cleanup.KeyOf(owned.Templates, s.namespace(), s.key(at-firstTemplate+firstJob).Name)
	case at == transfer:
		return cleanup.KeyOf(transfers, s.namespace(), "transfer")
	}
	return cleanup.Key{}
}

// origin is where the controller has an object from, and serves as its resource version. What
// a request returns enters the cache at once, so a cached object is never the older of the two.
type origin string

const (
	fromRequest origin = "1"
	fromCache   origin = "2"
)

type rendering struct {
	id     id
	origin origin
}

// render returns an object as the controller gets it.
func (m *model) render(i id, from origin) metav1.Object {
	if known := m.rendered[rendering{i, from}]; known != nil {
		return known
	}
	o := m.object(i)
	var object metav1.Object
	switch meta := m.renderMeta(o); {
	case o.Slot == claim:
		object = m.renderClaim(o, meta)
	case o.Slot == prime:
		object = m.renderPVC(o, meta)
	case o.Slot.isVolume():
		object = m.renderVolume(o, meta)
	case o.Slot.isPod() || o.Slot.isSender():
		object = m.renderPod(o, meta)
	case o.Slot.isJob():
		object = renderJob(o, meta)
	case o.Slot.isTemplate():
		object = &corev1.PodTemplate{ObjectMeta: meta}
	default:
		object = &metav1.PartialObjectMetadata{ObjectMeta: meta}
	}
	object.SetResourceVersion(string(from))
	m.rendered[rendering{i, from}], m.ids[object] = object, i
	return object
}

func (m *model) renderMeta(o *object) metav1.ObjectMeta {
	s, key := o.Slot, m.keys[o.Slot]
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: uidOf(s, o.UID), Annotations: map[string]string{}}
	// Times of creation are only ever compared with each other.
	age := time.Duration(0)
	switch {
	case s == prime:
		age = time.Duration(o.UID) * time.Second
	case s == adminVolume || s == otherVolume:
		age = -time.Hour
	case s.isVolume():
		age = time.Duration(s-firstVolume+1) * time.Second
	}
	meta.CreationTimestamp = metav1.NewTime(epoch.Add(age - time.Minute))
	if o.Deleting {
		// No deletion is ever overdue, so that the timer for that hides no lost wake-up.
		meta.DeletionTimestamp = ptr.To(metav1.NewTime((2 * horizon).time()))
	}
	if !s.isTemporary() || o.Foreign {
		return meta
	}
	meta.Labels = map[string]string{prefix + "/claim-uid": string(claimUID)}
	meta.Annotations[claimKey] = claimNamespace + "/" + claimName
	if o.Owned {
		meta.OwnerReferences = []metav1.OwnerReference{{Kind: "PersistentVolumeClaim", Name: claimName, UID: claimUID}}
	}
	if o.Content != 0 {
		meta.Annotations[contentKey] = m.sources[o.Content].Content
	}
	if s.isJob() || s.isHookPod() {
		_, event := s.hook()
		meta.Annotations[prefix+"/hook"] = string(events[event]) + "/" + hookName
	}
	if s.isHookPod() {
		meta.Labels[batchv1.JobNameLabel] = m.keys[s.job()].Name
		meta.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: m.keys[s.job()].Name, UID: uidOf(s.job(), o.For)}}
	}
	return meta
}

func annotate(meta metav1.ObjectMeta, key, value string, present bool) {
	if present {
		meta.Annotations[key] = value
	}
}

func (m *model) renderPVC(o *object, meta metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	meta.Finalizers = []string{"kubernetes.io/pvc-protection"}
	annotate(meta, selectedNode, "node", o.Node)
	annotate(meta, nodeKey, "", o.Asked == "none")
	annotate(meta, nodeKey, "node", o.Asked == "node")
	annotate(meta, byController, "yes", o.Volume != none)
	var golden *corev1.TypedObjectReference
	if o.Edition != 0 {
		golden = &corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: goldenPrefix + strconv.Itoa(int(o.Edition))}
	}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: meta,
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
			StorageClassName: ptr.To(className), VolumeName: m.keys[o.Volume].Name, DataSourceRef: golden,
		},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.PersistentVolumeClaimPhase(o.Phase)},
	}
}

func (m *model) renderClaim(o *object, meta metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	annotate(meta, stateKey, o.State, o.State != "")
	annotate(meta, prefix+"/force-cleanup", "true", o.Forced)
	annotate(meta, prefix+"/retry", strconv.Itoa(int(o.Retries)), o.Retries > 0)
	annotate(meta, prefix+"/fill-immediately", "true", m.binding == noConsumer)
	meta.Annotations["volume.kubernetes.io/storage-provisioner"] = "csi.example.com"
	for i, point := range gatePoints {
		annotate(meta, string(point)+".gate."+prefix+"/backup", "backup tool", o.Gates>>i&1 != 0)
	}
	pvc := m.renderPVC(o, meta)
	pvc.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: ptr.To(prefix), Kind: "VolumeSource", Name: "seed"}
	if o.Finalizer {
		pvc.Finalizers = append(pvc.Finalizers, finalizer)
	}
	if o.Reason != "" {
		// The condition's times are left out: they only space out reports of progress.
		pvc.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{Type: condition, Reason: o.Reason, Message: o.Message}}
	}
	return pvc
}

// parseClaim takes in a write to the claim.
func parseClaim(o object, pvc *corev1.PersistentVolumeClaim) object {
	o.Finalizer, o.State, o.Node = slices.Contains(pvc.Finalizers, finalizer), pvc.Annotations[stateKey], pvc.Annotations[selectedNode] != ""
	o.Reason, o.Message = "", ""
	if c := announce.ConditionOf(prefix, pvc); c != nil {
		o.Reason, o.Message = c.Reason, c.Message
	}
	return o
}

func (m *model) renderVolume(o *object, meta metav1.ObjectMeta) *corev1.PersistentVolume {
	// Other people's volumes have it too, as most do.
	meta.Annotations["pv.kubernetes.io/provisioned-by"] = "csi.example.com"
	annotate(meta, byController, "yes", o.ByController)
	for key, value := range map[string]string{markKey: o.Mark, holdKey: o.Hold, fromKey: o.From, revisionKey: o.Revision} {
		annotate(meta, key, value, value != "")
	}
	annotate(meta, claimKey, o.KeptFor, o.KeptFor != "")
	if o.Kept {
		meta.Labels = map[string]string{keptKey: "true"}
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: meta,
		Spec:       corev1.PersistentVolumeSpec{StorageClassName: className, Capacity: size, AccessModes: modes, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete},
		Status:     corev1.PersistentVolumeStatus{Phase: corev1.PersistentVolumePhase(o.Phase)},
	}
	if key := map[topology]string{zonal: corev1.LabelTopologyZone, hostTied: corev1.LabelHostname}[m.topology]; key != "" && o.Slot >= firstVolume {
		here := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{nearNode.Labels[key]}}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
		}}
	}
	if m.cache != noCache {
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: m.driver()}
	}
	if o.Retain {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	}
	if key := m.keys[o.Ref]; o.Ref != none {
		volume.Spec.ClaimRef = &corev1.ObjectReference{
			APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: key.Namespace, Name: key.Name, UID: uidOf(o.Ref, o.RefUID),
		}
	}
	return volume
}

// parseVolume takes in a write to a volume.
func (m *model) parseVolume(o object, volume *corev1.PersistentVolume) object {
	a := volume.Annotations
	o.Mark, o.Hold, o.From, o.Revision, o.ByController = a[markKey], a[holdKey], a[fromKey], a[revisionKey], a[byController] != ""
	o.Retain = volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	o.Kept, o.KeptFor = volume.Labels[keptKey] != "", a[claimKey]
	o.Ref, o.RefUID = none, 0
	if ref := volume.Spec.ClaimRef; ref != nil {
		o.Ref, o.RefUID = m.slots[cleanup.KeyOf(owned.Claims, ref.Namespace, ref.Name)], countOf(ref.UID)
	}
	return o
}

func (m *model) renderPod(o *object, meta metav1.ObjectMeta) *corev1.Pod {
	annotate(meta, prefix+"/prime-uid", string(uidOf(prime, o.For)), o.Slot.isWorker())
	if o.Slot == placeholder {
		meta.Annotations[prefix+"/spec"] = m.sources[o.Edition].Spec
	}
	pod := &corev1.Pod{ObjectMeta: meta, Status: corev1.PodStatus{Phase: corev1.PodPhase(o.Phase)}}
	if o.Unschedulable {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable"}}
	}
	if o.Phase == pending {
		return pod
	}
	container := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	if o.Phase != running {
		container = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(o.Exit)}}
	}
	pod.Spec.NodeName, pod.Status.PodIP, pod.Status.ContainerStatuses = "node", "10.0.0.1", []corev1.ContainerStatus{{State: container}}
	return pod
}

func renderJob(o *object, meta metav1.ObjectMeta) *batchv1.Job {
	annotate(meta, turnKey, o.Turn, o.Turn != "")
	job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Suspend: ptr.To(o.Phase == suspended)}}
	switch o.Phase {
	case succeeded:
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	case failed:
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: "BackoffLimitExceeded"}}
	}
	return job
}
