package cache

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

func TestOneDownloadForEveryWay(t *testing.T) {
	t.Parallel()
	known := cluster.Class{Driver: knownDriver}
	for name, test := range map[string]struct {
		class  cluster.Class
		method string
		edits  []func(*pvc)
		refuse csidriver.Hook
		// words are in each claim's last word. checks is how many pods check a volume.
		words             []string
		checks, snapshots int
	}{
		"a known driver clones":       {class: known, words: []string{"by Clone"}},
		"an unknown one is checked":   {words: []string{"by Clone"}, checks: 3},
		"Block, by a clone":           {class: known, edits: []func(*pvc){block}, words: []string{"by Clone"}},
		"Block, by a copy":            {method: "copy", edits: []func(*pvc){block}, words: []string{"by Copy"}},
		"by one snapshot":             {class: known, method: "Snapshot", words: []string{"by Snapshot"}, snapshots: 1},
		"in a Retain class":           {class: cluster.Class{Driver: knownDriver, Retain: true}, words: []string{"by Clone"}},
		"waiting for consumers":       {class: cluster.Class{Driver: knownDriver, WaitForFirstConsumer: true, Topology: csidriver.Zonal}, words: []string{"by Clone"}},
		"no clones, but snapshots":    {class: cluster.Class{Driver: knownDriver, Clones: csidriver.ClonesUnsupported}, words: []string{"by Snapshot", "does not support"}, snapshots: 1},
		"neither":                     {class: cluster.Class{Clones: csidriver.ClonesUnsupported}, words: []string{"by Copy", "does not support", "no VolumeSnapshotClass"}},
		"an empty volume is bound":    {class: cluster.Class{Clones: csidriver.ClonesIgnored}, words: []string{"by Copy", "an empty volume"}, checks: 3},
		"an empty device is bound":    {class: cluster.Class{Clones: csidriver.ClonesIgnored}, edits: []func(*pvc){block}, words: []string{"by Copy"}, checks: 3},
		"an empty read-only volume":   {class: cluster.Class{Clones: csidriver.ClonesIgnored}, edits: []func(*pvc){readOnly}, words: []string{"by Copy", "failed its check"}, checks: 3},
		"the driver is rate-limiting": {class: known, refuse: csidriver.Fail(codes.ResourceExhausted, "rate exceeded"), words: []string{"by Copy", "rate exceeded"}, snapshots: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			class := s.class(test.class, test.method)
			if test.refuse != nil {
				defer drivers[1].Intercept(class, csidriver.BeforeCreate, csidriver.Copies(test.refuse))()
			}
			s.source("cache: {}")
			release := s.origin.hold()
			claim := func(name string, edits ...func(*pvc)) *pvc {
				claim := s.claim(name, class, append(edits, test.edits...)...)
				if test.class.WaitForFirstConsumer {
					s.consume(claim, "")
				}
				return claim
			}
			first, second := claim("first"), claim("second")
			s.AwaitReason(first, populator.ReasonWaitingForCache, "filling volume")
			s.AwaitReason(second, populator.ReasonWaitingForCache, "filling volume")
			release()
			s.has(second, "one", test.words...)
			revision := revisionOf(s.has(first, "one", test.words...))

			// The origin is not asked again, so a later and larger claim has the same revision.
			s.origin.change(func(o *origin) { o.data = "two" })
			if got := revisionOf(s.has(claim("larger", sized("32Mi")), "one", test.words...)); got != revision || s.awaitReady(v1alpha1.ReasonCached).Revision != revision {
				t.Errorf("the claims have the revisions %q and %q, and the source %q", revision, got, s.awaitReady(v1alpha1.ReasonCached).Revision)
			}
			s.downloaded(1)
			s.tidy(1, test.snapshots)
			checks := 0
			for _, run := range s.Kubelet.Runs(s.Namespace) {
				if run.Pod.Spec.Containers[0].Name == "check" {
					checks++
				}
			}
			if checks != test.checks {
				t.Errorf("%d pods checked a volume, want %d", checks, test.checks)
			}

			// After a restore that failed, external-provisioner keeps its finalizer on the snapshot for up to 5 minutes.
			if test.refuse == nil {
				s.deleteSource(metav1.DeletePropagationBackground)
				s.awaitSourceGone()
				s.tidy(0, 0)
			}
		})
	}
}

func TestWhatNoDriverCanCloneIsCopied(t *testing.T) {
	s := newScene(t)
	zonal := s.class(cluster.Class{Driver: knownDriver, WaitForFirstConsumer: true, Topology: csidriver.NodeLocal, Clones: csidriver.ClonesNearby}, "")
	other := s.class(cluster.Class{}, "")
	s.Apply(t, s.Namespace, fmt.Sprintf("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: %s-delegate}\nprovisioner: volprime.io/delegate\nparameters: {storageClassName: %s}", other, other))
	nodes := s.DedicatedNodes(t, s.Namespace, 2)
	s.source("cache: {}")
	near := s.claim("near", zonal, sized("32Mi"))
	s.consume(near, nodes[0])
	s.has(near, "one", "by Clone")

	defer drivers[1].Intercept(zonal, csidriver.BeforeSnapshot, csidriver.Fail(codes.Internal, "thick volume"))()
	far := s.claim("far", zonal, sized("32Mi"))
	s.consume(far, nodes[1])
	smaller := s.claim("smaller", zonal)
	s.consume(smaller, nodes[0])
	foreign, delegated := s.claim("foreign", other, sized("32Mi")), s.claim("delegated", other+"-delegate")
	s.has(smaller, "one", "by Copy", "smaller than the golden volume")
	s.has(foreign, "one", "by Copy", "another driver")
	s.has(delegated, "one", "by Copy")
	if far = s.has(far, "one", "by Copy", "the clone was refused", "thick volume"); volumeOf(far.Spec.VolumeName).Node != nodes[1] {
		t.Errorf("the far claim's volume is on %s", volumeOf(far.Spec.VolumeName).Node)
	}
	s.downloaded(1)
	s.tidy(1, 0)
}

func TestCopiesOfOneGoldenVolumeAreLimitedAndShareItsNode(t *testing.T) {
	s := newScene(t)
	class := s.class(cluster.Class{}, "Copy")
	s.source("cache: {}")
	release := s.holdCopies()
	for i := range 6 {
		s.claim(fmt.Sprint("claim-", i), class)
	}
	senders := s.awaitPods("send", 4)
	s.Consistently(t, "no more senders", aWhile, func(context.Context) error {
		if n := len(s.running("send")); n > 4 {
			return fmt.Errorf("there are %d", n)
		}
		return nil
	})
	for i := range senders {
		if senders[i].Spec.NodeName != senders[0].Spec.NodeName {
			t.Errorf("senders are on %s and %s, but the volume is ReadWriteOnce", senders[0].Spec.NodeName, senders[i].Spec.NodeName)
		}
	}
	release()
	for _, claim := range s.claims {
		s.has(claim, "one")
	}
	s.tidy(1, 0)
}

func TestAWrongMethodIsNamed(t *testing.T) {
	s := newScene(t)
	class := s.class(cluster.Class{}, "rsync")
	s.source("cache: {}")
	claim := s.claim("data", class)
	s.AwaitReason(claim, populator.ReasonUnsupportedClass, `"rsync"`, "Clone, Snapshot or Copy")
	s.MustKubectl(t, "annotate", "--overwrite", "storageclass", class, "volprime.io/cache-method=Copy")
	s.has(claim, "one")
	s.downloaded(1)
}

func TestReadOnlyManyOnGCECanBeShared(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spec      string
		waits     bool
		revisions int
	}{"with no cache": {}, "with a consumer": {waits: true}, "with a cache": {spec: "cache: {}", revisions: 1}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			class := s.class(cluster.Class{Driver: gceDriver, Retain: true, WaitForFirstConsumer: test.waits, Topology: map[bool]csidriver.Topology{true: csidriver.Zonal}[test.waits]}, "")
			s.source(test.spec)
			claim := s.claim("model", class, readOnly)
			if test.waits {
				s.consume(claim, "")
			}
			claim = s.has(claim, "one")
			volume, err := s.Client.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
			s.Check(err)
			if !volume.Spec.CSI.ReadOnly || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || revisionOf(claim)[16:] != ",one" {
				t.Errorf("the volume is %+v, and its revision %q", volume.Spec, revisionOf(claim))
			}
			s.tidy(test.revisions, 0)

			if test.revisions == 0 && !test.waits {
				defer s.origin.hold()()
				aborted := s.claim("aborted", class, readOnly)
				s.AwaitReason(aborted, populator.ReasonFilling)
				s.DeleteClaim(aborted)
				s.AwaitClaimGone(aborted)
				s.Check(s.noTemporaries(t.Context(), 0))
				s.tidy(0, 0)
			}
		})
	}
}

func TestAPlainSourceCostsNoWriteAndNoPod(t *testing.T) {
	s := newScene(t)
	s.source("")
	s.has(s.claim("data", s.class(cluster.Class{}, "")), "one")
	time.Sleep(aWhile)
	source, err := s.get(t.Context())
	s.Check(err)
	if runs := s.Kubelet.Runs(s.Namespace); len(runs) != 1 || len(source.Finalizers) > 0 || len(source.ManagedFields) != 1 {
		t.Errorf("%d pods ran, and the source is %+v", len(runs), source)
	}
}

// It runs alone, as the counters are the controller's.
func TestMetricsCountHitsAndMisses(t *testing.T) {
	s := alone(t)
	class := s.class(cloning, "")
	s.source("cache: {}")
	before := s.metrics()
	for _, name := range []string{"first", "second", "third"} {
		s.has(s.claim(name, class), "one")
	}
	s.refresh("same")
	s.origin.change(func(o *origin) { o.failure = "503" })
	s.refresh("down")
	s.Eventually(t, "the counters to rise", func(context.Context) error {
		after := s.metrics()
		for series, want := range map[string]float64{
			`requests_total{result="miss"}`: 1, `requests_total{result="hit"}`: 2, `copies_total{method="Clone"}`: 3, "saved_bytes_total": 2 * dataBytes,
			`refreshes_total{result="unchanged"}`: 1, `refreshes_total{result="failed"}`: 1, "revisions": 1, "bytes": dataBytes,
		} {
			if got := after[series] - before[series]; got != want {
				return fmt.Errorf("%s rose by %v, want %v", series, got, want)
			}
		}
		return nil
	})
}

// metrics returns the cache's, without the start of their names.
func (s *scene) metrics() map[string]float64 {
	s.T.Helper()
	request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, "http://"+controller.endpoint+"/metrics", http.NoBody)
	s.Check(err)
	reply, err := http.DefaultClient.Do(request)
	s.Check(err)
	defer reply.Body.Close()
	values := map[string]float64{}
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		if line, ours := strings.CutPrefix(lines.Text(), "volprime_cache_"); ours {
			series, value, _ := strings.Cut(line, " ")
			values[series], err = strconv.ParseFloat(value, 64)
			s.Check(err)
		}
	}
	return values
}
