// Package standin plays the parts of a cluster that need root or take time: nodes with their kubelets, and a
// provisioner. It runs no container. A test says in a Script what each pod does.
package standin

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// A Script plays one pod. It is called in a goroutine of its own, once the pod is on a node and its claims are Bound.
//
// When it returns the pod stays as it is. A deleted pod goes only after its script has returned, and is killed then if
// it still runs. So a pod is slow to stop for as long as its script waits after Deleted.
type Script func(*Pod)

// A Run is the record of one pod that the kubelet took on.
type Run struct {
	// Pod is as it was at the start.
	Pod *corev1.Pod
	// Volumes names the PVs that the pod's containers mount. A claim that the pod only names is not among them.
	Volumes []string
	// Succeeded says that the pod exited with 0 before anyone deleted it.
	Succeeded bool
}

// A Kubelet is the kubelet of all stand-in nodes.
type Kubelet struct {
	ctx    context.Context
	client kubernetes.Interface

	mu      sync.Mutex
	scripts map[string]Script
	pods    map[types.UID]*Pod
	runs    []*Run
	lastIP  netip.Addr
	// unreachable has, for each such node, a channel that is closed when it is back.
	unreachable map[string]chan struct{}

	nodesMu sync.Mutex
	nodes   map[string]bool
	drivers []string
}

// StartKubelet runs a kubelet, with no nodes yet, until the context ends.
func StartKubelet(ctx context.Context, client kubernetes.Interface) (*Kubelet, error) {
	k := &Kubelet{
		ctx: ctx, client: client, lastIP: netip.MustParseAddr("127.1.0.0"),
		scripts: map[string]Script{}, pods: map[types.UID]*Pod{}, unreachable: map[string]chan struct{}{}, nodes: map[string]bool{},
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "spec.nodeName!=" }))
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { k.observe(object.(*corev1.Pod)) },
		UpdateFunc: func(before, object any) {
			if before.(*corev1.Pod).UID != object.(*corev1.Pod).UID {
				k.forget(before.(*corev1.Pod))
			}
			k.observe(object.(*corev1.Pod))
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			k.forget(object.(*corev1.Pod))
		},
	})
	if err != nil {
		return nil, fmt.Errorf("watching pods: %w", err)
	}
	factory.Start(ctx.Done())
	return k, nil
}

// Script sets what the pods of a namespace do from now on. The empty namespace stands for all that have no script of
// their own. With no script at all, a pod runs until it is deleted.
func (k *Kubelet) Script(namespace string, script Script) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.scripts[namespace] = script
}

// Runs lists, in order, the pods that were taken on in a namespace, or in all if it is empty.
func (k *Kubelet) Runs(namespace string) []Run {
	k.mu.Lock()
	defer k.mu.Unlock()
	var runs []Run
	for _, run := range k.runs {
		if namespace == "" || run.Pod.Namespace == namespace {
			runs = append(runs, *run)
		}
	}
	return runs
}

// Started returns the pod of that name once its script has been called, or nil.
func (k *Kubelet) Started(namespace, name string) *Pod {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, pod := range k.pods {
		if pod.Namespace == namespace && pod.Name == name && slices.Contains(k.runs, &pod.run) {
			return pod
		}
	}
	return nil
}

// Mounted says whether any pod has mounted the PV.
func (k *Kubelet) Mounted(volume string) bool {
	return slices.ContainsFunc(k.Runs(""), func(run Run) bool { return slices.Contains(run.Volumes, volume) })
}

// Filled says whether a pod that mounted the PV has succeeded. Any pod counts, so leave consumers running, or look at Runs.
func (k *Kubelet) Filled(volume string) bool {
	return slices.ContainsFunc(k.Runs(""), func(run Run) bool { return run.Succeeded && slices.Contains(run.Volumes, volume) })
}

func (k *Kubelet) observe(object *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	pod, ok := k.pods[object.UID]
	if !ok {
		pod = newPod(k, object)
		k.pods[object.UID] = pod
		defer func() { go pod.live() }()
	}
	if object.DeletionTimestamp != nil {
		pod.markDeleted()
	}
}

func (k *Kubelet) forget(object *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if pod, ok := k.pods[object.UID]; ok {
		pod.markDeleted()
		delete(k.pods, object.UID)
	}
}

// begin records a run, and returns the script to play.
func (k *Kubelet) begin(run *Run) Script {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs = append(k.runs, run)
	for _, namespace := range []string{run.Pod.Namespace, ""} {
		if script := k.scripts[namespace]; script != nil {
			return script
		}
	}
	return (*Pod).Run
}
