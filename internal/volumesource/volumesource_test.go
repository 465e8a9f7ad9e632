package volumesource

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/populator"
)

const (
	inline = "items: [{path: a, inline: b}]\n"
	hook   = "hooks: [{name: h, events: [PostPopulate], image: i}]\n"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func request(t *testing.T, spec string) populator.Request {
	t.Helper()
	var content map[string]any
	check(t, utilyaml.Unmarshal([]byte(spec), &content))
	source := &unstructured.Unstructured{Object: map[string]any{"spec": content}}
	source.SetNamespace("home")
	return populator.Request{Claim: &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "home"}}, Source: source}
}

func planOf(t *testing.T, worker Worker, spec string) populator.Plan {
	t.Helper()
	r := request(t, spec)
	plan, err := Options(worker).Plan(r.Claim, r.Source)
	check(t, err)
	return plan
}

func podOf(t *testing.T, worker Worker, r populator.Request) *corev1.Pod {
	t.Helper()
	pod, err := Options(worker).Filler.(filler).Pod(t.Context(), r)
	check(t, err)
	return pod
}

func TestClaimsThatASourceCannotFillAreRefused(t *testing.T) {
	block := func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
	}
	abroad := func(claim *corev1.PersistentVolumeClaim) { claim.Namespace = "abroad" }
	for _, test := range []struct {
		claim       func(*corev1.PersistentVolumeClaim)
		spec, words string
	}{
		{block, `items: [{http: {url: "http://a/b"}}]`, ""},
		{block, `items: [{oci: {ref: "a.invalid/disk:1"}}]`, ""},
		{block, `items: [{s3: {url: "s3://bucket/a/", include: [disk.img]}}]`, ""},
		{block, `items: [{path: a, inline: b}, {path: c, inline: d}]`, "there are 2 items"},
		{block, `items: [{unpack: Archive, http: {url: "http://a/b"}}]`, "use DiskImage"},
		{block, `items: [{git: {url: "http://a/b"}}]`, "a repository is a tree"},
		{block, `items: [{azureBlob: {url: "https://a/container/b/?x=y"}}]`, "is a prefix"},
		{abroad, inline + "pod: {labels: {}}\nretry: {limit: 1}", ""},
		{abroad, inline + hook, "may not have hooks"},
		{abroad, `items: [{git: {url: "https://a/b", secretRef: {name: s}}}]`, "may not have a secretRef"},
		{abroad, inline + "pod: {serviceAccountName: a}", "may not have pod settings"},
		{abroad, inline + "caBundle: {configMapRef: {name: a}}", "may not have a caBundle"},
		{block, `items: [{path: a, inline: b, fromALaterRelease: true}]`, "fromALaterRelease"},
	} {
		r := request(t, test.spec)
		test.claim(r.Claim)
		_, err := Options(Worker{}).Plan(r.Claim, r.Source)
		if (err == nil) != (test.words == "") || err != nil && !strings.Contains(err.Error(), test.words) {
			t.Errorf("%s: got the error %v, want %q", test.spec, err, test.words)
		}
	}
}

func TestOnlyAnEditOfWhatIsWrittenOrAsWhomNeedsANewVolume(t *testing.T) {
	const web, proxy = `items: [{http: {url: "https://a/b"}}]`, "pod: {env: [{name: HTTPS_PROXY, value: p}]}"
	for _, test := range []struct {
		before, after string
		same          bool
	}{
		{web, `items: [{http: {url: "https://a/b", secretRef: {name: s}}}]`, true},
		{`items: [{s3: {url: "s3://bucket/a", secretRef: {name: s}}}]`, `items: [{s3: {url: "s3://bucket/a", secretRef: {name: t}}}]`, true},
		{inline, inline + "caBundle: {configMapRef: {name: a}}\nretry: {limit: 1}\ncleanup: {stopGracePeriod: 1s}", true},
		{inline, inline + "pod: {serviceAccountName: a, resources: {limits: {memory: 1Gi}}, securityContext: {}}", true},
		{inline + hook, inline + hook + "pod: {resources: {limits: {memory: 1Gi}}}", true},
		{inline, inline + "pod: {nodeSelector: {a: b}}", false},
		{inline + hook, inline + hook + "pod: {serviceAccountName: a}", false},
		{inline, inline + proxy, true},
		{inline + hook, inline + "hooks: [{name: h, events: [PostPopulate], image: i, resources: {limits: {memory: 1Gi}}}]", false},
		{web, `items: [{http: {url: "https://a/c"}}]`, false},
		{`items: [{http: {secretRef: {name: s}}}]`, `items: [{http: {secretRef: {name: t}}}]`, false},
		{inline, inline + "pod: {securityContext: {runAsUser: 70}}", false},
		{inline, inline + hook, false},
		{inline + hook, inline + hook + proxy, false},
	} {
		if same := planOf(t, Worker{}, test.before).Content == planOf(t, Worker{}, test.after).Content; same != test.same {
			t.Errorf("from %s to %s: the content stays the same: %t, want %t", test.before, test.after, same, test.same)
		}
	}
}

func TestThePlanHasTheWorkersNodeSelector(t *testing.T) {
	worker := Worker{Defaults: Defaults{NodeSelector: map[string]string{"pool": "fill", "zone": "a"}}}
	got := planOf(t, worker, inline+"pod: {nodeSelector: {zone: b}}").NodeSelector
	if len(got) != 2 || got["pool"] != "fill" || got["zone"] != "b" {
		t.Errorf("got %v, want the source's over the defaults", got)
	}
}

func TestContentKeepsItsStoredForm(t *testing.T) {
	const want = `{"items":[{"path":"a","inline":"b"}],"securityContext":{},"hooks":[{"name":"h","events":["PostPopulate"],"image":"i"}]}`
	if got := planOf(t, Worker{}, inline+hook).Content; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWorkerHasTheSourcesSettingsOverTheClustersOverOurs(t *testing.T) {
	defaults, err := ParseDefaults([]byte(`
env: [{name: HTTP_PROXY, value: cluster}, {name: NO_PROXY, value: cluster}]
resources: {limits: {cpu: 20m}}
tolerations: [{key: cluster}]
labels: {a: cluster, b: cluster}
priorityClassName: cluster`))
	check(t, err)
	got := podOf(t, Worker{Image: "volprime", Defaults: defaults}, request(t, `
items: [{http: {url: "https://a/b?c&d", secretRef: {name: login}}}]
cleanup: {stopGracePeriod: 1500ms}
pod:
  serviceAccountName: cloud
  securityContext: {runAsUser: 70}
  resources: {requests: {memory: 1Gi}}
  env: [{name: HTTP_PROXY, value: source}]
  tolerations: [{key: source}]
  labels: {a: source}`))
	want := parse[*corev1.Pod](t, `
metadata:
  labels: {a: source, b: cluster}
  annotations:
    worker.volprime.io/source.json: |
      {"kind":"VolumeSource","apiVersion":"volprime.io/v1alpha1","metadata":{},"spec":{"items":[{"http":{"url":"https://a/b?c&d","secretRef":{"name":"login"}}}],"pod":{"serviceAccountName":"cloud"}}}
spec:
  restartPolicy: Never
  serviceAccountName: cloud
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 2
  priorityClassName: cluster
  tolerations: [{key: cluster}, {key: source}]
  securityContext: {runAsUser: 70, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: fill
    image: volprime
    args: [fill, --target, /mnt, --termination-log, /dev/termination-log, --source, /etc/volprime/source.json, --secrets, /run/volprime/secrets,
      --config-maps, /run/volprime/config-maps, --scratch, /tmp]
    env: [{name: NO_PROXY, value: cluster}, {name: HTTP_PROXY, value: source}]
    resources: {requests: {cpu: 20m, memory: 1Gi}, limits: {cpu: 20m, memory: 1Gi}}
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    volumeMounts: [{name: files, mountPath: /etc/volprime}, {name: scratch, mountPath: /tmp}, {name: secret-0, mountPath: /run/volprime/secrets/login}]
  volumes:
  - {name: files, downwardAPI: {items: [{path: source.json, fieldRef: {fieldPath: "metadata.annotations['worker.volprime.io/source.json']"}}]}}
  - {name: scratch, emptyDir: {}}
  - {name: secret-0, secret: {secretName: login}}`)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the worker (-want +got):\n%s", diff)
	}
}

func TestHookInheritsThePodsSettings(t *testing.T) {
	got := planOf(t, Worker{PlatformAssignsIDs: true}, inline+`
retry: {limit: 2, attemptTimeout: 1h}
pod: {securityContext: {runAsUser: 0}, env: [{name: A, value: pod}, {name: B, value: pod}], nodeSelector: {zone: a}}
hooks:
- {name: h, events: [PrePopulate, PreAbort], weight: -8, image: i, command: [c], args: [a], env: [{name: A, value: hook}],
  mountPath: /data, timeout: 10m, backoffLimit: 3, deletePolicy: [HookSucceeded], failurePolicy: Ignore}`)
	got.Content = "" // Other tests cover it.
	want := populator.Plan{RetryLimit: ptr.To[int32](2), AttemptTimeout: time.Hour, NodeSelector: map[string]string{"zone": "a"}, Hooks: []populator.Hook{{
		Name: "h", Events: []populator.HookEvent{populator.PrePopulate, populator.PreAbort}, Weight: -8, MountPath: "/data",
		Timeout: 10 * time.Minute, DeletePolicy: []cleanup.DeletePolicy{cleanup.HookSucceeded}, FailurePolicy: cleanup.Ignore,
		Job: parse[*batchv1.Job](t, `
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {zone: a}
      securityContext: {runAsUser: 0, runAsNonRoot: false, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
      - {name: hook, image: i, command: [c], args: [a], env: [{name: B, value: pod}, {name: A, value: hook}],
        resources: {requests: {cpu: 50m, memory: 64Mi}}, securityContext: {allowPrivilegeEscalation: false},
        terminationMessagePolicy: FallbackToLogsOnError}`),
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the plan (-want +got):\n%s", diff)
	}
}
