package cache

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
)

var cloning = cluster.Class{Driver: knownDriver}

type status = v1alpha1.VolumeSourceStatus

func TestRefresh(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.source("cache: {keep: 2}")
	one := revisionOf(s.has(s.claim("first", class), "one"))

	if after := s.refresh("same"); after.Revision != one || after.GoldenVolumes != 1 || after.LastRefresh.Failure != "" {
		t.Errorf("a refresh that finds no change leaves %+v", after)
	}
	s.origin.change(func(o *origin) { o.failure = "403 Forbidden" })
	s.refresh("unreachable")
	s.awaitReady(v1alpha1.ReasonRefreshFailed, "403 Forbidden")
	s.origin.change(func(o *origin) { o.data, o.failure, o.broken = "bad", "", "the digest differs" })
	s.refresh("corrupt")
	s.awaitReady(v1alpha1.ReasonRefreshFailed, "the digest differs")
	s.has(s.claim("after-failures", class), "one")
	s.tidy(1, 0)
	s.downloaded(1)

	s.origin.change(func(o *origin) { o.data, o.broken = "two", "" })
	release := s.origin.hold()
	s.annotate(v1alpha1.RefreshAnnotation, "new")
	s.awaitReady(v1alpha1.ReasonRefreshing, "filling volume")
	s.has(s.claim("meanwhile", class), "one")
	release()
	two := s.refresh("new").Revision
	if got := revisionOf(s.has(s.claim("second", class), "two")); got != two {
		t.Errorf("the claim has revision %q, and the source %q", got, two)
	}
	s.has(s.claim("older", class, annotated(v1alpha1.RevisionAnnotation, one)), "one")
	s.tidy(2, 0)

	// The data outgrows the golden volume, and the first revision is one too many.
	s.origin.change(func(o *origin) { o.data, o.bytes = "three", 20<<20 })
	s.refresh("grown")
	s.tidy(2, 0)
	s.has(s.claim("third", class, sized("64Mi")), "three", "by Clone")
	s.AwaitReason(s.claim("evicted", class, annotated(v1alpha1.RevisionAnnotation, one)), populator.ReasonRevisionNotFound, two)
	s.downloaded(3)
}

func TestASchedule(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.source("cache: {storageClassName: " + class + ", expireAfter: 1s}, refresh: {every: 2s}")
	if filled := s.awaitReady(v1alpha1.ReasonCached); filled.Revisions[0].Capacity.String() != "8Mi" || *filled.Bytes != dataBytes {
		t.Errorf("with no claim, the source has %+v", filled)
	}
	s.Until("two refreshes", func() bool { _, looks := s.origin.counts(); return looks >= 3 })
	s.downloaded(1)
	s.origin.change(func(o *origin) { o.data = "two" })
	s.awaitStatus("have only the new revision", func(now *status) bool { return strings.HasSuffix(now.Revision, ",two") && len(now.Revisions) == 1 })

	// Neither a schedule nor a cache setting is content.
	s.source("cache: {storageClassName: " + class + `, keep: 3}, refresh: {schedule: "TZ=Asia/Tokyo 0 3 * * *"}`)
	s.awaitStatus("be due at 3 in Tokyo", func(now *status) bool {
		return now.NextRefresh != nil && now.NextRefresh.UTC().Format("15:04:05") == "18:00:00"
	})
	s.has(s.claim("data", class), "two", "by Clone")
	s.source("cache: {storageClassName: " + class + `}, refresh: {schedule: "0 3 30 2 *"}`)
	s.awaitReady(v1alpha1.ReasonRefreshFailed, "a day that never comes")
	s.downloaded(2)
	s.tidy(1, 0)
}

func TestARevisionExpires(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "Snapshot")
	s.source("cache: {expireAfter: 2s}")
	s.has(s.claim("first", class), "one")
	s.tidy(0, 0)
	s.origin.change(func(o *origin) { o.data = "two" })
	s.has(s.claim("second", class), "two")
}

func TestAfterAnEditClaimsWaitForTheNewContent(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.source("cache: {}")
	defer s.origin.hold()()
	first := s.claim("first", class)
	s.AwaitReason(first, populator.ReasonWaitingForCache, "filling volume")
	s.moveOrigin("two")
	s.source("cache: {}")
	s.has(first, "two")

	s.moveOrigin("three")
	release := s.origin.hold()
	s.source("cache: {}")
	second := s.claim("second", class)
	s.AwaitReason(second, populator.ReasonWaitingForCache, "filling volume")
	release()
	s.has(second, "three")
	s.tidy(2, 0)
}

func TestHooksRunOnceAndGatesBelongToEachClaim(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.source("cache: {}, owner: {user: 999}, hooks: [{name: seed, events: [PostPopulate], image: seed:1, mountPath: /data}]")
	gated := s.claim("gated", class, annotated("pre-bind.gate.volprime.io/review", "me"))
	s.has(s.claim("free", class), "one+hook")
	s.AwaitReason(gated, populator.ReasonWaitingForGate)

	// A copy that is whole holds nothing up.
	s.deleteSource(metav1.DeletePropagationBackground)
	s.awaitSourceGone()
	s.MustKubectl(t, "annotate", "--namespace", s.Namespace, "pvc", gated.Name, "pre-bind.gate.volprime.io/review-")
	s.has(gated, "one+hook")
	s.tidy(0, 0)
	for _, run := range s.Kubelet.Runs(s.Namespace) {
		if security := run.Pod.Spec.SecurityContext; *security.RunAsUser != 999 || *security.RunAsGroup != 999 || *security.FSGroup != 999 {
			t.Errorf("pod %s ran as %+v", run.Pod.Name, security)
		}
	}
}

func TestSizes(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.origin.change(func(o *origin) { o.bytes = 20 << 20 })
	s.source("")
	s.annotate(v1alpha1.InspectAnnotation, "now")
	if known := s.awaitReady(v1alpha1.ReasonResolved); known.SuggestedSize.String() != "40Mi" || *known.Bytes != 20<<20 || !strings.HasSuffix(known.Revision, ",one") {
		t.Errorf("the inspection leaves %+v", known)
	}
	s.AwaitReason(s.claim("small", class), populator.ReasonClaimTooSmall, "ask for 40Mi", "make it again")
	s.tidy(0, 0)

	// With nothing known, the first claim's size is tried, and no larger one until a claim has it.
	s.moveOrigin("two")
	s.origin.change(func(o *origin) { o.bytes = 20 << 20 })
	s.source("cache: {}")
	s.AwaitReason(s.claims[0], populator.ReasonCacheFailing, "too small")
	s.has(s.claim("large", class, sized("64Mi")), "two")
	s.downloaded(1)
}

func TestAFailingCacheSaysWhyAndCanBeRetried(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.origin.change(func(o *origin) { o.failure = "404 Not Found" })
	s.source("cache: {}")
	claim := s.claim("data", class)
	s.AwaitReason(claim, populator.ReasonCacheFailing, "404 Not Found")
	s.awaitReady(v1alpha1.ReasonFailing, "404 Not Found")
	s.origin.change(func(o *origin) { o.failure = "" })
	s.Consistently(t, "no attempt", aWhile, func(context.Context) error {
		if downloads, _ := s.origin.counts(); downloads > 0 {
			return fmt.Errorf("there were %d", downloads)
		}
		return nil
	})
	s.MustKubectl(t, "annotate", "--namespace", s.Namespace, "pvc", claim.Name, "volprime.io/retry=1")
	s.has(claim, "one")
}
