package volumesource

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/populator"
)

// Where the worker finds its inputs.
const (
	filesDir      = "/etc/volprime"
	secretsDir    = "/run/volprime/secrets"
	configMapsDir = "/run/volprime/config-maps"
	scratchDir    = "/tmp"
	// googleTokenDir is the folder that Google's guide to workload identity federation puts in a credential file.
	googleTokenDir = "/var/run/service-account"

	sourceFile = "source.json"
	caFile     = "ca.pem"
)

// memoryLimit leaves room for the largest window that a decoder accepts.
const memoryLimit = "768Mi"

// pod returns the worker that writes a spec's items to the volume.
func (w Worker) pod(spec *v1alpha1.VolumeSourceSpec, block bool) (*corev1.Pod, error) {
	pod := w.program(spec, "fill", "fill", "--target", targetPath(block))
	if listen(pod, spec); block {
		w.openDevices(pod)
	}
	return pod, w.giveSource(pod, spec)
}

// diskGroup owns block devices on nearly every Linux, and stock containerd leaves a device its owner.
const diskGroup = 6

// openDevices lets a pod open the devices that it is given, unless the source or the platform chooses its groups.
func (w Worker) openDevices(pod *corev1.Pod) {
	if security := pod.Spec.SecurityContext; !w.PlatformAssignsIDs && len(security.SupplementalGroups) == 0 {
		security.SupplementalGroups = []int64{diskGroup}
	}
}

func targetPath(block bool) string {
	if block {
		return populator.DefaultDevicePath
	}
	return populator.DefaultMountPath
}

// program returns a pod that runs volprime, as the spec's user, in a container of the given name.
func (w Worker) program(spec *v1alpha1.VolumeSourceSpec, name string, args ...string) *corev1.Pod {
	template := w.template(spec, corev1.ResourceRequirements{
		Requests: smallRequests(), Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)},
	})
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	container := &pod.Spec.Containers[0]
	container.Name, container.Image = name, w.Image
	container.SecurityContext.ReadOnlyRootFilesystem = ptr.To(true)
	if asRoot(pod.Spec.SecurityContext) {
		// These let it keep an archive's owners, and Pod Security "baseline" allows them.
		container.SecurityContext.Capabilities.Add = []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"}
	}
	container.Args = slices.Concat(args, []string{"--termination-log", corev1.TerminationMessagePathDefault})
	return pod
}

// giveSource gives a pod the items, and all that it needs to reach them.
func (w Worker) giveSource(pod *corev1.Pod, spec *v1alpha1.VolumeSourceSpec) error {
	container := &pod.Spec.Containers[0]
	container.Args = append(container.Args, "--source", path.Join(filesDir, sourceFile), "--secrets", secretsDir, "--config-maps", configMapsDir, "--scratch", scratchDir)
	manifest, err := manifestOf(spec)
	if err != nil {
		return err
	}
	files := map[string]string{sourceFile: manifest}
	if w.Defaults.CACertificates != "" {
		files[caFile] = w.Defaults.CACertificates
		container.Args = append(container.Args, "--ca-file", path.Join(filesDir, caFile))
	}
	if err := carry(pod, files); err != nil {
		return err
	}
	mount(pod, "scratch", scratchDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	for i, name := range secretNames(spec) {
		mount(pod, fmt.Sprint("secret-", i), path.Join(secretsDir, name), corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}})
	}
	if mayFederateWithGoogle(spec) {
		// The API server refuses a token for this audience.
		token := &corev1.ServiceAccountTokenProjection{Audience: "sts.googleapis.com", Path: "token"}
		mount(pod, "google-token", googleTokenDir, corev1.VolumeSource{
			Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
		})
	}
	if spec.CABundle != nil {
		name := spec.CABundle.ConfigMapRef.Name
		mount(pod, "ca-bundle", path.Join(configMapsDir, name), corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		})
	}
	return nil
}

// mayFederateWithGoogle reports whether a Secret, which the controller cannot read, may hold an external account that
// trades the service account's token. Google, unlike AWS and Azure, has no webhook that would add one.
func mayFederateWithGoogle(spec *v1alpha1.VolumeSourceSpec) bool {
	return spec.Pod.ServiceAccountName != "" && slices.ContainsFunc(spec.Items, func(item v1alpha1.Item) bool {
		return item.GCS != nil && item.GCS.SecretRef != nil
	})
}

func mount(pod *corev1.Pod, name, dir string, source corev1.VolumeSource) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
}

// manifestOf returns a VolumeSource with only what the worker reads.
func manifestOf(spec *v1alpha1.VolumeSourceSpec) (string, error) {
	source := v1alpha1.VolumeSource{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.Kind},
		Spec:     v1alpha1.VolumeSourceSpec{Items: spec.Items, CABundle: spec.CABundle},
	}
	if account := spec.Pod.ServiceAccountName; account != "" {
		// Without it the worker stays anonymous.
		source.Spec.Pod = &v1alpha1.PodSettings{ServiceAccountName: account}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(source); err != nil {
		return "", fmt.Errorf("encoding the source for the worker: %w", err)
	}
	return text.String(), nil
}
