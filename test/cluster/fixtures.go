package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/test/csidriver"
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// nameFor returns a new DNS label that recalls the test.
func (c *Cluster) nameFor(t testing.TB) string {
	name := notInNames.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return c.unique(strings.TrimRight(name[:min(len(name), 40)], "-"))
}

// Namespace makes a namespace for one test, ready for pods. When the test ends it is deleted, without waiting. If the
// test failed, its claims, pods and Events are logged first.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := c.nameFor(t)
	_, err := c.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		if t.Failed() {
			state, err := c.Kubectl(ctx, "", "get", "--namespace="+name, "persistentvolumeclaims,pods,jobs,events")
			t.Logf("namespace %s:\n%s%v", name, state, err)
		}
		_ = c.Client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{}) // The test may have deleted it.
	})
	check(t, c.awaitNamespace(t.Context(), name))
	return name
}

func (c *Cluster) awaitNamespace(ctx context.Context, name string) error {
	return c.Await(ctx, "namespace "+name+" to take pods", func(ctx context.Context) error {
		if _, err := c.Client.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{}); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().ConfigMaps(name).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return err
	})
}

// A Class describes a StorageClass of a test driver. The zero value binds at once, and deletes its volumes.
type Class struct {
	WaitForFirstConsumer bool
	// Retain classes say that their unfinished volumes may be deleted, unless Unvouched is set too.
	Retain, Unvouched bool
	Topology          csidriver.Topology
	// Ext4 is csidriver.ParameterExt4.
	Ext4 bool
	// Clones is how it treats a claim with a data source.
	Clones csidriver.Clones
	// Expandable allows volume expansion, for which StorageClass starts external-resizer.
	Expandable bool
	// Driver is DriverName if empty.
	Driver     string
	Parameters map[string]string
}

// Object returns the StorageClass, not yet created.
func (class Class) Object(name string) *storagev1.StorageClass {
	object := &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: name},
		Provisioner: cmp.Or(class.Driver, DriverName),
		Parameters: map[string]string{
			csidriver.ParameterClass: name, csidriver.ParameterTopology: string(class.Topology), csidriver.ParameterExt4: strconv.FormatBool(class.Ext4),
		},
	}
	if class.Clones != "" {
		object.Parameters[csidriver.ParameterClones] = string(class.Clones)
	}
	maps.Copy(object.Parameters, class.Parameters)
	if class.Expandable {
		object.AllowVolumeExpansion = ptr.To(true)
	}
	if class.WaitForFirstConsumer {
		object.VolumeBindingMode = ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	if class.Retain {
		object.ReclaimPolicy = ptr.To(corev1.PersistentVolumeReclaimRetain)
	}
	if class.Retain && !class.Unvouched {
		object.Annotations = map[string]string{"volprime.io/reclaim-unfinished": "true"}
	}
	return object
}

// StorageClass makes a class for one test, and returns its name, by which the driver's hooks and listings are scoped.
func (c *Cluster) StorageClass(t testing.TB, class Class) string {
	t.Helper()
	name := c.nameFor(t)
	_, err := c.Client.StorageV1().StorageClasses().Create(t.Context(), class.Object(name), metav1.CreateOptions{})
	check(t, err)
	if class.Expandable {
		check(t, c.startResizer(t.Context(), cmp.Or(class.Driver, DriverName)))
	}
	return name
}

// Apply runs `kubectl apply` on a manifest in a namespace, and fails the test if that fails.
func (c *Cluster) Apply(t testing.TB, namespace, manifest string) {
	t.Helper()
	_, err := c.Kubectl(t.Context(), manifest, "apply", "--namespace="+namespace, "--filename=-")
	check(t, err)
}

// MustKubectl is Kubectl with no input, and fails the test if kubectl fails.
func (c *Cluster) MustKubectl(t testing.TB, args ...string) string {
	t.Helper()
	stdout, err := c.Kubectl(t.Context(), "", args...)
	check(t, err)
	return stdout
}

// Claim returns a ReadWriteOnce Filesystem claim for 16 MiB, not yet created.
func Claim(name, class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("16Mi")}},
		},
	}
}

// Pod returns a pod, not yet created, that runs a shell script once in BusyboxImage. It runs as user and group 1000,
// with no fsGroup, and meets Pod Security `restricted`. Each claim appears at /<its name>: as a folder, or as a
// device if it is a Block claim.
func Pod(name, script string, claims ...*corev1.PersistentVolumeClaim) *corev1.Pod {
	container := corev1.Container{
		Name: "main", Image: BusyboxImage, Command: []string{"/bin/sh", "-ec", script},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: ptr.To(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	var volumes []corev1.Volume
	for i, claim := range claims {
		volume := fmt.Sprint("volume-", i)
		volumes = append(volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
		if ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
			container.VolumeDevices = append(container.VolumeDevices, corev1.VolumeDevice{Name: volume, DevicePath: "/" + claim.Name})
		} else {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: "/" + claim.Name})
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container}, Volumes: volumes,
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: ptr.To[int64](1),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsUser: ptr.To[int64](1000), RunAsGroup: ptr.To[int64](1000), RunAsNonRoot: ptr.To(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
}

// PodOutput waits for a pod on the real kubelet to end, and returns its log. The error says if the pod failed.
func (c *Cluster) PodOutput(ctx context.Context, namespace, name string) (string, error) {
	pods := c.Client.CoreV1().Pods(namespace)
	var pod *corev1.Pod
	err := c.Await(ctx, "pod "+name+" to end", func(ctx context.Context) (err error) {
		if pod, err = pods.Get(ctx, name, metav1.GetOptions{}); err == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return fmt.Errorf("it is %s", pod.Status.Phase)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	log, err := pods.GetLogs(name, &corev1.PodLogOptions{}).DoRaw(ctx)
	if pod.Status.Phase == corev1.PodFailed {
		err = fmt.Errorf("pod %s failed: %s%s", name, pod.Status.Message, log)
	}
	return string(log), err
}
