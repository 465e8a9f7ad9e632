package sourcecache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/internal/engine"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// newObserved returns what is known of a source before its own objects are looked at.
func (c *Controller) newObserved(stored *unstructured.Unstructured) *observed {
	o := &observed{
		now: time.Now(), namespace: cmp.Or(stored.GetNamespace(), c.worker.Catalog), copyLabels: c.copyLabels,
		goldens: map[string]*corev1.PersistentVolumeClaim{}, volumes: map[string]*corev1.PersistentVolume{}, pods: map[string]*corev1.Pod{},
		snapshots: map[string]*volumeSnapshot{}, warnings: map[types.UID]string{}, classes: map[string]*storagev1.StorageClass{},
	}
	o.source, o.invalid = volumesource.Read(stored)
	for _, class := range c.classes.List() {
		o.classes[class.Name] = class
	}
	if c.nodes.Available() {
		o.nodes = append([]*corev1.Node{}, c.nodes.List()...)
	}
	return o
}

func (c *Controller) observeCached(ctx context.Context, key types.NamespacedName, stored *unstructured.Unstructured) *observed {
	o := c.newObserved(stored)
	o.addClaims(c.claims.ByKey(key))
	for _, claim := range o.goldens {
		if volume := c.volumes.Get("", claim.Spec.VolumeName); volume != nil {
			o.volumes[volume.Name] = volume
		}
	}
	c.addPods(ctx, o, c.pods.ByKey(o.source.UID))
	for _, snapshot := range c.snapshots.ByKey(o.source.UID) {
		o.addSnapshot(snapshot)
	}
	return o
}

// observeLive reads the source before the claims. So a claim that has not been told of a retirement in that status is among them.
func (c *Controller) observeLive(ctx context.Context, key types.NamespacedName) (*unstructured.Unstructured, *observed, error) {
	stored, err := c.dynamic.Resource(resourceOf(key)).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("reading the source: %w", err)
	}
	o, core := c.newObserved(stored), c.client.CoreV1()
	var claims []*corev1.PersistentVolumeClaim
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := core.PersistentVolumeClaims(o.namespace).List(ctx, options)
		if err != nil {
			return nil, nil, fmt.Errorf("listing claims: %w", err)
		}
		for i := range page.Items {
			if slices.Contains(c.sourceOf(&page.Items[i]), key) {
				claims = append(claims, &page.Items[i])
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	o.addClaims(claims)
	if err := c.addTolerations(ctx, o); err != nil {
		return nil, nil, err
	}
	for _, claim := range o.goldens {
		if claim.Spec.VolumeName == "" {
			continue
		}
		if volume, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}); err == nil {
			o.volumes[volume.Name] = volume
		} else if !apierrors.IsNotFound(err) {
			return nil, nil, fmt.Errorf("reading volume %s: %w", claim.Spec.VolumeName, err)
		}
	}
	own := metav1.ListOptions{LabelSelector: volumesource.SourceLabel + "=" + string(o.source.UID)}
	pods, err := core.Pods(o.namespace).List(ctx, own)
	if err != nil {
		return nil, nil, fmt.Errorf("listing pods: %w", err)
	}
	var listed []*corev1.Pod
	for i := range pods.Items {
		listed = append(listed, &pods.Items[i])
	}
	c.addPods(ctx, o, listed)
	if o.source.Status.GoldenVolumes == 0 {
		return stored, o, nil
	}
	switch snapshots, err := c.dynamic.Resource(snapshotResource).Namespace(o.namespace).List(ctx, own); {
	case err == nil:
		for i := range snapshots.Items {
			c.watchSnapshots()
			o.addSnapshot(&snapshots.Items[i])
		}
	case !apierrors.IsNotFound(err):
		return nil, nil, fmt.Errorf("listing snapshots: %w", err)
	}
	return stored, o, nil
}

func (o *observed) addClaims(claims []*corev1.PersistentVolumeClaim) {
	slices.SortFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, claim := range claims {
		switch {
		case volumesource.IsGolden(claim) && labelOf(claim) == o.source.UID:
			o.goldens[claim.Name] = claim
		case claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil:
			o.users = append(o.users, user{PersistentVolumeClaim: claim, state: lifecycle.StateOf(prefix, claim)})
		}
	}
}

// addTolerations serves the first waiting claim of each class, size and volume mode, as a golden volume is begun for no other.
func (c *Controller) addTolerations(ctx context.Context, o *observed) error {
	seen := map[[3]string]bool{}
	for i, u := range o.users {
		wish := [3]string{u.class(), u.Spec.Resources.Requests.Storage().String(), string(volumesource.ModeOf(u.PersistentVolumeClaim))}
		node := c.nodes.Get("", u.Annotations[state.SelectedNode])
		if !u.state.AwaitsCache || seen[wish] {
			continue
		}
		if seen[wish] = true; node == nil || len(node.Spec.Taints) == 0 {
			continue
		}
		// An inner claim stands in for the one that has the pod.
		named := addressOf(u)
		if namespace, name, inner := strings.Cut(u.Annotations[prefix.Claim()], "/"); inner && (u.Namespace == c.worker.Catalog || u.Namespace == namespace) {
			named = types.NamespacedName{Namespace: namespace, Name: name}
		}
		consumers, err := engine.Consumers(ctx, c.client.CoreV1(), named)
		if err != nil {
			return fmt.Errorf("listing the pods that wait for a claim: %w", err)
		}
		for _, taint := range node.Spec.Taints {
			if slices.ContainsFunc(consumers, func(pod corev1.Pod) bool {
				return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.FromContext(ctx), &taint, true) })
			}) {
				o.users[i].tolerations = append(o.users[i].tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
			}
		}
	}
	return nil
}

// addPods also reads the Events of a pod that is slow to start, as only they tell of a Secret that is missing.
func (c *Controller) addPods(ctx context.Context, o *observed, pods []*corev1.Pod) {
	for _, pod := range pods {
		if pod.Namespace != o.namespace {
			continue
		}
		o.pods[pod.Name] = pod
		if pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName == "" || o.now.Sub(pod.CreationTimestamp.Time) < startPoll {
			continue
		}
		events, err := c.client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,reason=FailedMount,involvedObject.uid=" + string(pod.UID)})
		if err != nil {
			klog.FromContext(ctx).V(4).Info("Doing without a pod's Events", "cause", err.Error())
		} else if n := len(events.Items); n > 0 {
			o.warnings[pod.UID] = events.Items[n-1].Message
		}
	}
}
