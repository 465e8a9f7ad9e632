package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/cluster/standin"
)

// A Scene is one test's namespace in a cluster. Its methods fail the test where they cannot do what they say.
type Scene struct {
	*Cluster
	T         *testing.T
	Namespace string
	// Prefix is that of the populator under test. It begins as the ready-made one's.
	Prefix string
}

// Scene makes a namespace for the test, as Namespace does.
func (c *Cluster) Scene(t *testing.T) Scene {
	t.Helper()
	return Scene{Cluster: c, T: t, Namespace: c.Namespace(t), Prefix: v1alpha1.GroupName}
}

// NewNamespace makes a further namespace for the test.
func (s Scene) NewNamespace() string {
	s.T.Helper()
	return s.Cluster.Namespace(s.T)
}

// In returns the same scene in another namespace.
func (s Scene) In(namespace string) Scene {
	s.Namespace = namespace
	return s
}

// Check fails the test on an error.
func (s Scene) Check(err error) {
	s.T.Helper()
	check(s.T, err)
}

// Until waits for a condition. The words complete "waiting for".
func (s Scene) Until(what string, condition func() bool) {
	s.T.Helper()
	s.Eventually(s.T, what, func(context.Context) error {
		if !condition() {
			return errors.New("it is not so")
		}
		return nil
	})
}

// Source returns the manifest of a VolumeSource. The spec is YAML, which is indented here.
func Source(name, spec string) string {
	return fmt.Sprintf("apiVersion: volprime.io/v1alpha1\nkind: VolumeSource\nmetadata: {name: %s}\nspec:\n  %s\n",
		name, strings.ReplaceAll(strings.TrimSpace(spec), "\n", "\n  "))
}

// ApplySource creates or edits a VolumeSource.
func (s Scene) ApplySource(name, spec string) {
	s.T.Helper()
	s.Apply(s.T, s.Namespace, Source(name, spec))
}

// CreatePod makes a pod in the namespace.
func (s Scene) CreatePod(pod *corev1.Pod) {
	s.T.Helper()
	_, err := s.Client.CoreV1().Pods(s.Namespace).Create(s.T.Context(), pod, metav1.CreateOptions{})
	s.Check(err)
}

// AwaitPod waits until a pod exists and the condition returns nil.
func (s Scene) AwaitPod(name string, condition func(*corev1.Pod) error) {
	s.T.Helper()
	s.Eventually(s.T, "pod "+name, func(ctx context.Context) error {
		pod, err := s.Client.CoreV1().Pods(s.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return condition(pod)
	})
}

// AwaitPhase waits until a pod is in a phase.
func (s Scene) AwaitPhase(name string, phase corev1.PodPhase) {
	s.T.Helper()
	s.AwaitPod(name, func(pod *corev1.Pod) error {
		if pod.Status.Phase != phase {
			return fmt.Errorf("it is %s, not %s", pod.Status.Phase, phase)
		}
		return nil
	})
}

// EndPod waits until a stand-in node has started a pod, and ends it with an exit status and a termination message.
func (s Scene) EndPod(name string, code int32, message string) {
	s.T.Helper()
	var pod *standin.Pod
	s.Until("pod "+name+" to start", func() bool {
		pod = s.Kubelet.Started(s.Namespace, name)
		return pod != nil
	})
	pod.Exit(code, message)
}

// Events returns the Events about the object of a name that fit the further field selectors, such as "type=Warning".
func (s Scene) Events(name string, fields ...string) []corev1.Event {
	s.T.Helper()
	selector := strings.Join(append([]string{"involvedObject.name=" + name}, fields...), ",")
	events, err := s.Client.CoreV1().Events(s.Namespace).List(s.T.Context(), metav1.ListOptions{FieldSelector: selector})
	s.Check(err)
	return events.Items
}

// AwaitEvent waits for one of Events to have the words in its message, and returns it.
func (s Scene) AwaitEvent(name, words string, fields ...string) (event corev1.Event) {
	s.T.Helper()
	s.Eventually(s.T, fmt.Sprintf("an Event about %s with %q and %v", name, words, fields), func(context.Context) error {
		events := s.Events(name, fields...)
		at := slices.IndexFunc(events, func(e corev1.Event) bool { return strings.Contains(e.Message, words) })
		if at < 0 {
			return fmt.Errorf("there are %d with other words", len(events))
		}
		event = events[at]
		return nil
	})
	return event
}

// Background runs a controller until stop is called or the test ends. Its log is shown if the test fails.
func (s Scene) Background(run func(context.Context) error) (stop func(), log func() string) {
	logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.Verbosity(2), ktesting.BufferLogs(true)))
	log = logger.GetSink().(ktesting.Underlier).GetBuffer().String
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), logger))
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			s.T.Errorf("the controller ended with: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	s.T.Cleanup(func() {
		if stop(); s.T.Failed() {
			s.T.Logf("the controller's log:\n%s", log())
		}
	})
	return stop, log
}
