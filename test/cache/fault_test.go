package cache

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

func TestEveryWaitingClaimIsDeleted(t *testing.T) {
	t.Parallel()
	for name, fails := range map[string]bool{"a fill that is getting on is finished": false, "one that fails is given up": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			class := s.class(cluster.Class{Retain: true}, "")
			release, reason, words, revisions := s.origin.hold(), populator.ReasonWaitingForCache, "filling volume", 1
			if fails {
				s.origin.change(func(o *origin) { o.failure = "404" })
				reason, words, revisions = populator.ReasonCacheFailing, "404", 0
			}
			s.source("cache: {}")
			for _, claim := range []*pvc{s.claim("first", class), s.claim("second", class)} {
				s.AwaitReason(claim, reason, words)
				s.DeleteClaim(claim)
				s.AwaitClaimGone(claim)
			}
			release()
			s.tidy(revisions, 0)
		})
	}
}

func TestTheSourceGoesDuringAFill(t *testing.T) {
	s := newScene(t)
	class := s.class(cloning, "")
	release := s.origin.hold()
	s.source("cache: {}")
	claim := s.claim("data", class)
	s.AwaitReason(claim, populator.ReasonWaitingForCache, "filling volume")
	s.deleteSource(metav1.DeletePropagationBackground)
	s.awaitSourceGone()
	s.Check(s.noTemporaries(t.Context(), 0))
	s.AwaitReason(claim, populator.ReasonSourceNotFound)
	s.tidy(0, 0)
	release()
	s.source("")
	s.has(claim, "one")
}

func TestNothingGoesUnderACopy(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		disturb   func(*scene)
		revisions int
	}{
		"the source is deleted":                   {disturb: func(s *scene) { s.deleteSource(metav1.DeletePropagationBackground) }},
		"the source is deleted in the foreground": {disturb: func(s *scene) { s.deleteSource(metav1.DeletePropagationForeground) }},
		"the cache is turned off":                 {disturb: func(s *scene) { s.source("") }},
		"a refresh evicts the revision": {revisions: 1, disturb: func(s *scene) {
			s.origin.change(func(o *origin) { o.data = "two" })
			s.refresh("now")
		}},
		"an edit evicts it": {revisions: 1, disturb: func(s *scene) {
			s.moveOrigin("two")
			s.source("cache: {keep: 1}")
			s.has(s.claim("new", s.class(cloning, "")), "two")
		}},
	} {
		for _, way := range []state.Way{state.ByCopy, state.ByClone, state.BySnapshot} {
			t.Run(name+"/"+string(way), func(t *testing.T) {
				s := newScene(t)
				class := s.class(cloning, string(way))
				s.source("cache: {keep: 1}")
				release, hold := s.holdCopies(), csidriver.NewHold()
				defer drivers[1].Intercept(class, csidriver.BeforeCreate, csidriver.Copies(hold.Hook))()
				claim := s.claim("data", class)
				if way == state.ByCopy {
					s.awaitPods("send", 1)
				} else {
					<-hold.Reached()
				}
				test.disturb(s)
				s.awaitStatus("retire the revision", func(now *status) bool { return now.Revisions[len(now.Revisions)-1].Retired != "" })
				release()
				hold.Release()
				s.has(claim, "one", "by "+string(way))
				s.tidy(test.revisions, 0)
			})
		}
	}
}

func TestALostGoldenVolumeIsFetchedAgain(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(s *scene, golden *pvc){
		"its claim is deleted": func(s *scene, golden *pvc) { s.DeleteClaim(golden) },
		"its node is deleted": func(s *scene, golden *pvc) {
			s.Check(s.Kubelet.DeleteNode(s.T.Context(), volumeOf(golden.Spec.VolumeName).Node))
		},
		"it is written to behind Kubernetes' back": func(_ *scene, golden *pvc) { write(volumeOf(golden.Spec.VolumeName), "junk") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			class := s.class(cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.NodeLocal}, "")
			s.DedicatedNodes(t, s.Namespace, 2)
			s.source("cache: {storageClassName: " + class + "}")
			golden := s.Current(s.Named(s.awaitReady(v1alpha1.ReasonCached).Revisions[0].ClaimName))
			s.origin.change(func(o *origin) { o.data = "two" })
			if lose(s, golden); !strings.Contains(name, "written") {
				s.awaitStatus("give it up", func(now *status) bool { return now.GoldenVolumes == 2 })
			}
			claim := s.claim("data", class)
			s.consume(claim, "")
			s.has(claim, "two")
			s.downloaded(2)
			s.tidy(1, 0)
		})
	}
}

func TestTheGoldenClaimIsDeletedMidway(t *testing.T) {
	t.Parallel()
	t.Run("during its fill", func(t *testing.T) {
		s := newScene(t)
		release := s.origin.hold()
		s.source("cache: {}")
		claim := s.claim("data", s.class(cloning, ""))
		golden := s.Current(s.Named(s.awaitReady(v1alpha1.ReasonFilling, "filling volume").Filling[0].ClaimName))
		s.DeleteClaim(golden)
		s.AwaitClaimGone(golden)
		release()
		s.has(claim, "one")
		s.tidy(1, 0)
	})
	t.Run("during a copy, which ends first", func(t *testing.T) {
		s := newScene(t)
		release := s.holdCopies()
		s.source("cache: {}")
		claim := s.claim("data", s.class(cloning, "Copy"))
		s.awaitPods("send", 1)
		s.DeleteClaim(s.Current(s.Named(s.awaitReady(v1alpha1.ReasonCached).Revisions[0].ClaimName)))
		s.awaitStatus("retire the revision", func(now *status) bool { return now.Revisions[0].Retired != "" })
		release()
		s.has(claim, "one")
		s.tidy(0, 0)
	})
}

func TestNoPodMayWriteToAGoldenVolume(t *testing.T) {
	s := newScene(t)
	s.source("cache: {storageClassName: " + s.class(cloning, "") + "}")
	pod := cluster.Pod("writer", "true", s.Current(s.Named(s.awaitReady(v1alpha1.ReasonCached).Revisions[0].ClaimName)))
	if _, err := s.Client.CoreV1().Pods(s.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "readOnly: true") {
		t.Errorf("a writer gets %v", err)
	}
	pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true
	s.CreatePod(pod)
}

func TestQuotaHasNoRoomForTheGoldenVolume(t *testing.T) {
	s := newScene(t)
	s.quota(s.Namespace, corev1.ResourcePersistentVolumeClaims, "1")
	s.source("cache: {}")
	claim := s.claim("data", s.class(cloning, ""))
	s.AwaitReason(claim, populator.ReasonCacheFailing, "exceeded quota")
	s.quota(s.Namespace, corev1.ResourcePersistentVolumeClaims, "4")
	s.has(claim, "one")
	s.tidy(1, 0)
}

var (
	stormClaims = flag.Int("storm.claims", 16, "how many claims the storm makes")
	stormSeed   = flag.Uint64("storm.seed", 1, "the seed of the storm")
)

func (s *scene) deleteGoldenClaims() {
	s.T.Helper()
	source, err := s.get(s.T.Context())
	s.Check(err)
	var names []string
	for i := range source.Status.Filling {
		names = append(names, source.Status.Filling[i].ClaimName)
	}
	for i := range source.Status.Revisions {
		names = append(names, source.Status.Revisions[i].ClaimName)
	}
	for _, name := range names {
		s.MustKubectl(s.T, "delete", "pvc", name, "--namespace", s.home, "--wait=false", "--ignore-not-found")
	}
}

// TestStorm kills the controller again and again while claims come and go, by every way and from the catalog, the origins change,
// sources are edited and deleted, golden claims are lost, quotas run out, and a driver limits its clones.
func TestStorm(t *testing.T) {
	random := rand.New(rand.NewPCG(*stormSeed, 0))
	var scenes []*scene
	var specs []string
	for i, class := range []struct {
		cluster.Class
		method string
	}{{cluster.Class{Retain: true}, ""}, {cloning, "Snapshot"}, {cluster.Class{}, "Copy"}, {cluster.Class{Driver: knownDriver, Retain: true}, ""}} {
		s, more := alone(t), ""
		if i == 3 {
			s, more = s.inCatalog(), ", namespaceSelector: {}"
		}
		s.class(class.Class, class.method)
		s.source("cache: {keep: 1}" + more)
		scenes, specs = append(scenes, s), append(specs, "cache: {keep: 1}"+more)
	}
	limit := csidriver.RateLimit(1, 5*time.Second)
	defer drivers[1].Intercept(scenes[3].classes[0], csidriver.BeforeCreate, func(ctx context.Context, volume csidriver.Volume) error {
		// After a refused restore, the provisioner holds the snapshot for minutes.
		if volume.ClonedFrom == "" {
			return nil
		}
		return limit(ctx, volume)
	})()
	deleted := map[*pvc]bool{}
	for i := range *stormClaims {
		s := scenes[i%len(scenes)]
		s.claim(fmt.Sprint("claim-", i), s.classes[0])
		time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
		switch victim := s.claims[random.IntN(len(s.claims))]; random.IntN(9) {
		case 0:
			// The volume of a Bound claim in a Retain class would rightly stay.
			if now, err := s.GetClaim(t.Context(), victim); err == nil && now.Spec.VolumeName == "" && i%len(scenes) != 0 && i%len(scenes) != 3 {
				s.DeleteClaim(victim)
				deleted[victim] = true
			}
		case 1:
			s.origin.change(func(o *origin) { o.data = fmt.Sprint("data-", i) })
			s.annotate(v1alpha1.RefreshAnnotation, fmt.Sprint(i))
		case 2:
			s.moveOrigin(fmt.Sprint("edit-", i))
			s.source(specs[i%len(scenes)])
		case 3:
			s.deleteSource(metav1.DeletePropagationBackground)
			s.awaitSourceGone()
			s.source(specs[i%len(scenes)])
		case 4:
			s.deleteGoldenClaims()
		case 5:
			s.quota(s.Namespace, corev1.ResourcePersistentVolumeClaims, "0")
			s.annotate(v1alpha1.RefreshAnnotation, fmt.Sprint(i))
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			s.quota(s.Namespace, corev1.ResourcePersistentVolumeClaims, "10k")
		default:
			controller.kill()
			s.Check(controller.start(context.WithoutCancel(t.Context())))
		}
	}
	for i, s := range scenes {
		for _, claim := range s.claims {
			if deleted[claim] {
				s.AwaitClaimGone(claim)
			} else {
				// Whichever revision it got, it holds the one that it names.
				s.has(claim, state.ItemsOfRevision(revisionOf(s.AwaitFinished(claim)))[0])
			}
		}
		s.refresh("last")
		s.has(s.claim("last", s.classes[0]), s.origin.data)
		snapshots := map[int]int{1: 1}[i]
		// Where clones are limited, a snapshot is made only if one was refused.
		if i == 3 && s.awaitStatus("keep one revision", func(now *status) bool { return len(now.Revisions) == 1 }).Revisions[0].Snapshot != nil {
			snapshots = 1
		}
		s.tidy(1, snapshots)
		s.deleteSource(metav1.DeletePropagationBackground)
		s.awaitSourceGone()
		s.tidy(0, 0)
	}
}
