package standin

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// A Pod is a pod in the hands of a Script. Its methods may be called from any goroutine, also after the script has
// returned. Each returns once the API server has the change. They wait while the API server or the node is
// unreachable, and do nothing to a pod that has ended or is gone. An ended pod is never restarted.
type Pod struct {
	// Pod is as it was when it reached the node. Do not change it.
	*corev1.Pod
	// Volumes names the PVs that the pod's containers mount.
	Volumes []string

	ip          string
	kubelet     *Kubelet
	deleted     context.Context
	markDeleted context.CancelFunc
	run         Run

	mu     sync.Mutex
	latest *corev1.Pod
}

func newPod(k *Kubelet, object *corev1.Pod) *Pod {
	k.lastIP = k.lastIP.Next()
	p := &Pod{Pod: object, ip: k.lastIP.String(), kubelet: k, latest: object}
	p.deleted, p.markDeleted = context.WithCancel(k.ctx)
	return p
}

// Deleted is closed when someone deletes the pod, or the cluster stops.
func (p *Pod) Deleted() <-chan struct{} { return p.deleted.Done() }

// live is the pod's whole life on its node.
func (p *Pod) live() {
	if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
		defer time.AfterFunc(time.Duration(*seconds)*time.Second, p.exceedDeadline).Stop()
	}
	p.kubelet.awaitNode(p.Spec.NodeName)
	if !ended(p.Pod) && p.mountVolumes() {
		p.run = Run{Pod: p.Pod, Volumes: p.Volumes}
		p.kubelet.begin(&p.run)(p)
	}
	<-p.Deleted()
	p.UpdateStatus(func(status *corev1.PodStatus) {
		reason := "Error"
		if status.Phase == corev1.PodPending {
			reason = "ContainerStatusUnknown" // as a kubelet says of a container that it never made
		}
		p.terminate(status, exitKilled, reason, "")
	})
	p.persist(func(ctx context.Context) error {
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(p.UID))
		err := p.kubelet.client.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, *options)
		if apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
}

// mountVolumes waits for the claims that the pod's containers use. It is false if the pod is deleted first.
func (p *Pod) mountVolumes() bool {
	for _, volume := range p.Spec.Volumes {
		var name string
		switch {
		case !p.uses(volume.Name):
			continue
		case volume.PersistentVolumeClaim != nil:
			name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name = p.Name + "-" + volume.Name
		default:
			continue
		}
		// As a real kubelet does, ask the server: a cache could still show an earlier claim of that name.
		_ = wait.PollUntilContextCancel(p.deleted, retryInterval, true, func(ctx context.Context) (bool, error) {
			claim, err := p.kubelet.client.CoreV1().PersistentVolumeClaims(p.Namespace).Get(ctx, name, metav1.GetOptions{})
			mountable := err == nil && claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil
			if mountable {
				p.Volumes = append(p.Volumes, claim.Spec.VolumeName)
			}
			return mountable, nil
		})
	}
	return p.deleted.Err() == nil
}

func (p *Pod) uses(volume string) bool {
	return slices.ContainsFunc(slices.Concat(p.Spec.InitContainers, p.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume }) ||
			slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume })
	})
}

// UpdateStatus makes any change to the pod's status. The function may be called more than once.
func (p *Pod) UpdateStatus(change func(*corev1.PodStatus)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pods, stale := p.kubelet.client.CoreV1().Pods(p.Namespace), false
	p.persist(func(ctx context.Context) error {
		for {
			if stale {
				live, err := pods.Get(ctx, p.Name, metav1.GetOptions{})
				if err != nil || live.UID != p.UID {
					return err
				}
				p.latest = live
			}
			if ended(p.latest) {
				return nil
			}
			next := p.latest.DeepCopy()
			if next.Status.StartTime == nil {
				next.Status.StartTime = &metav1.Time{Time: time.Now()}
			}
			change(&next.Status)
			// The record comes first, so that whoever sees the success in the API finds it recorded.
			p.record(next.Status.Phase == corev1.PodSucceeded && next.DeletionTimestamp == nil)
			written, err := pods.UpdateStatus(ctx, next, metav1.UpdateOptions{})
			if err == nil {
				p.latest = written
				return nil
			}
			if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
				p.record(false)
			}
			if stale = true; !apierrors.IsConflict(err) {
				return err
			}
		}
	})
}

func (p *Pod) record(succeeded bool) {
	p.kubelet.mu.Lock()
	defer p.kubelet.mu.Unlock()
	p.run.Succeeded = succeeded
}

const retryInterval = 200 * time.Millisecond

// persist repeats a request until it succeeds, or never can.
func (p *Pod) persist(request func(context.Context) error) {
	_ = wait.PollUntilContextCancel(p.kubelet.ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		p.kubelet.awaitNode(p.Spec.NodeName)
		err := request(ctx)
		if apierrors.IsInvalid(err) {
			klog.ErrorS(err, "The API server refused what a script asked for", "pod", klog.KObj(p))
			return true, nil
		}
		return err == nil || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), nil
	})
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
