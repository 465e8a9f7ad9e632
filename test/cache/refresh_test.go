package cache

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/populator"
)

func TestARefreshDuringTheFirstFillIsNotLost(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	release := s.origin.hold()
	s.source("cache: {}")
	s.claim("first", class)
	s.Until("the download to begin", func() bool { downloads, _ := s.origin.counts(); return downloads == 1 })
	s.origin.change(func(o *origin) { o.data = "two" })
	s.annotate(v1alpha1.RefreshAnnotation, "now")
	s.awaitStatus("have the origin's answer", func(now *status) bool { return now.LastRefresh != nil && now.LastRefresh.Revision != "" })
	release()
	if after := s.refresh("now"); !strings.HasSuffix(after.Revision, ",two") {
		t.Errorf("the refresh ends at %q", after.Revision)
	}
	s.has(s.claim("second", class), "two")
	s.downloaded(2)
}

func TestWhatHappensDuringARefresh(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		disturb func(s *scene, golden *pvc)
		// want is what the next claim gets, unless the source is gone.
		want      string
		revisions int
	}{
		"its golden claim is deleted": {want: "two", revisions: 2, disturb: func(s *scene, golden *pvc) { s.DeleteClaim(golden) }},
		"the source is edited":        {want: "three", revisions: 2, disturb: func(s *scene, _ *pvc) { s.moveOrigin("three"); s.source("cache: {}") }},
		"the source is deleted":       {disturb: func(s *scene, _ *pvc) { s.deleteSource(metav1.DeletePropagationBackground); s.awaitSourceGone() }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			class := s.class(cloning, "")
			s.source("cache: {}")
			s.has(s.claim("first", class), "one")
			s.origin.change(func(o *origin) { o.data = "two" })
			release := s.origin.hold()
			s.annotate(v1alpha1.RefreshAnnotation, "now")
			golden := s.Current(s.Named(s.awaitReady(v1alpha1.ReasonRefreshing, "filling volume").Filling[0].ClaimName))
			test.disturb(s, golden)
			s.AwaitClaimGone(golden)
			if release(); test.want != "" {
				s.refresh("now")
				s.has(s.claim("second", class), test.want)
			}
			s.tidy(test.revisions, 0)
		})
	}
}

func TestARefreshGivesBackTheQuotaThatItCannotUse(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	s.source("cache: {}")
	s.has(s.claim("first", class), "one")
	// There is room for the next golden claim, and none for its temporary claim.
	s.quota(s.Namespace, corev1.ResourcePersistentVolumeClaims, "3")
	s.origin.change(func(o *origin) { o.data = "two" })
	s.refresh("now")
	s.awaitReady(v1alpha1.ReasonRefreshFailed, "exceeded quota")
	s.tidy(1, 0)
}

func TestAnEntryWithdrawsWhatItWasEditedAwayFrom(t *testing.T) {
	s := newScene(t).inCatalog()
	class := s.class(cloning, "")
	s.source(everyone + ", cache: {}")
	// Tenants cannot ask for an inspection, and need a size.
	s.awaitStatus("suggest a size", func(now *status) bool { return now.SuggestedSize != nil })
	raw := revisionOf(s.has(s.claim("first", class), "one"))
	s.source(everyone + ", cache: {}, hooks: [{name: scrub, events: [PostPopulate], image: scrub:1, mountPath: /data}]")
	s.tidy(0, 0)
	s.AwaitReason(s.claim("raw", class, annotated(v1alpha1.RevisionAnnotation, raw)), populator.ReasonRevisionNotFound)
}

func TestAKeptRevisionIsReadAsTheUserWhoWroteIt(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "Copy")
	s.source("cache: {}, owner: {user: 999}")
	old := revisionOf(s.has(s.claim("first", class), "one"))
	s.source("cache: {}, owner: {user: 1000}")
	s.has(s.claim("old", class, annotated(v1alpha1.RevisionAnnotation, old)), "one")
	for _, run := range s.Kubelet.Runs(s.Namespace) {
		if security := run.Pod.Spec.SecurityContext; *security.RunAsUser != 999 || *security.RunAsGroup != 999 {
			t.Errorf("pod %s ran as %d:%d", run.Pod.Name, *security.RunAsUser, *security.RunAsGroup)
		}
	}
}
