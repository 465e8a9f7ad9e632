package volumesource

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/populator"
)

// This file holds the pods that move data from one claim to another.

const (
	// port is where a worker waits for its senders, or for an upload.
	port = "7380"
	// keyVariable holds the key by which a worker and its senders know each other.
	keyVariable = "VOLPRIME_COPY_KEY"
	// inputVolume is the name under which a pod has the claim that it reads.
	inputVolume = "input"
)

// listen has a worker wait for the data of the items that are sent to it.
func listen(pod *corev1.Pod, spec *v1alpha1.VolumeSourceSpec) {
	container := &pod.Spec.Containers[0]
	if spec.Uploads() {
		// The right to forward a port is then the only way in.
		container.Args = append(container.Args, "--listen", net.JoinHostPort("127.0.0.1", port))
	} else if slices.ContainsFunc(spec.Items, func(item v1alpha1.Item) bool { return item.PersistentVolumeClaim != nil }) {
		container.Args = append(container.Args, "--listen", ":"+port)
		giveKey(container)
	}
}

func giveKey(container *corev1.Container) {
	container.Env = mergeEnv(container.Env, []corev1.EnvVar{{Name: keyVariable, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + state.Prefix(Prefix).CopyKey() + "']"},
	}}})
}

// withoutCredentials returns a spec for a pod that never talks to the origin.
func withoutCredentials(spec v1alpha1.VolumeSourceSpec) *v1alpha1.VolumeSourceSpec {
	pod := *spec.Pod
	pod.Env = nil
	spec.Items, spec.CABundle, spec.Pod = nil, nil, &pod
	return &spec
}

// asWriterOf returns such a spec for a pod that has the IDs with which a golden volume was written.
func (s *Source) asWriterOf(golden *v1alpha1.GoldenVolume) *v1alpha1.VolumeSourceSpec {
	spec := withoutCredentials(s.Spec)
	if golden.Content != s.Content() {
		security := cmp.Or(spec.Pod.SecurityContext.DeepCopy(), &corev1.PodSecurityContext{})
		security.RunAsUser, security.RunAsGroup, security.FSGroup, security.RunAsNonRoot = golden.User, golden.Group, golden.Group, nil
		spec.Owner, spec.Pod.SecurityContext = nil, security
	}
	return spec
}

// readerOf returns the spec for a pod that mounts a golden volume.
func (s *Source) readerOf(golden *v1alpha1.GoldenVolume) *v1alpha1.VolumeSourceSpec {
	spec := s.asWriterOf(golden)
	spec.Pod.Tolerations = slices.Concat(spec.Pod.Tolerations, golden.Tolerations)
	return spec
}

// copyPod returns the worker of a claim whose volume is made from a golden one.
func (w Worker) copyPod(plan *lifecycle.Source, block bool) (*corev1.Pod, error) {
	source, err := Read(plan.Object)
	if err != nil {
		return nil, err
	}
	revision := source.revision(plan.Golden.Name)
	spec := source.asWriterOf(&revision.GoldenVolume)
	if !plan.Check {
		spec.Items = []v1alpha1.Item{{PersistentVolumeClaim: &v1alpha1.ClaimSource{Name: plan.Golden.Name}}}
		return w.pod(spec, block)
	}
	pod := w.program(spec, "check", slices.Concat([]string{"survey", "--target", targetPath(block)}, expecting(revision))...)
	if block {
		w.openDevices(pod)
	} else {
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: populator.TargetVolume, MountPath: targetPath(block), ReadOnly: true}}
	}
	return pod, nil
}

func (w Worker) senderPod(plan *lifecycle.Source, sender lifecycle.Sender, workerIP string, block bool) (*corev1.Pod, error) {
	source, err := Read(plan.Object)
	if err != nil {
		return nil, err
	}
	args := []string{"send", "--from", targetPath(block), "--item", strconv.Itoa(sender.Item), "--to", net.JoinHostPort(workerIP, port)}
	spec := withoutCredentials(source.Spec)
	if plan.Golden != nil {
		revision := source.revision(plan.Golden.Name)
		spec, args = source.readerOf(&revision.GoldenVolume), append(args, expecting(revision)...)
	} else if path := source.Spec.Items[sender.Item].PersistentVolumeClaim.Path; path != "" {
		args = append(args, "--path="+populator.Literal(path))
	}
	if sender.InUse {
		args = append(args, "--in-use")
	}
	pod := w.program(spec, "send", args...)
	giveKey(&pod.Spec.Containers[0])
	w.read(pod, inputVolume, sender.Claim, targetPath(block), block)
	return pod, nil
}

// expecting returns the flags that have a volume compared with a revision.
func expecting(revision *v1alpha1.Revision) []string {
	flags := []string{"--expect=" + revision.Fingerprint}
	if revision.VolumeMode == corev1.PersistentVolumeBlock {
		flags = append(flags, "--length", strconv.FormatInt(ptr.Deref(revision.DiskBytes, 0), 10))
	}
	return flags
}

// read gives a pod a claim, read-only. The kubelet then leaves the files' group as it is.
func (w Worker) read(pod *corev1.Pod, volume, claim, path string, block bool) {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim, ReadOnly: true}}
	// A pod that names one claim in two volumes never starts.
	if i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	}); i >= 0 {
		volume = pod.Spec.Volumes[i].Name
	} else {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: source})
	}
	container := &pod.Spec.Containers[0]
	if block {
		w.openDevices(pod)
		container.VolumeDevices = append(container.VolumeDevices, corev1.VolumeDevice{Name: volume, DevicePath: path})
	} else {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: path, ReadOnly: true})
	}
}
