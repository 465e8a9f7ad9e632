package explore

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

// This file holds what the model has for a claim whose source has a cache. Each edition of the
// source has a golden volume, and keeps that of the edition before it as a retired one.

// caching says how volumes are made from a golden one.
type caching uint8

const (
	noCache caching = iota
	// trustedClones are those of a driver in the table.
	trustedClones
	// emptyClones are those of an unknown driver, which ignores the data source.
	emptyClones
	// podCopies are asked for by the class.
	podCopies
)

func (s scenario) driver() string {
	if s.cache == trustedClones {
		return "hostpath.csi.k8s.io"
	}
	return "csi.example.com"
}

const goldenPrefix = state.GoldenPrefix + "seed-"

func (s scenario) cacheAt(edition int) *lifecycle.Cache {
	cache := &lifecycle.Cache{On: true}
	for kept := edition; kept >= max(edition-1, 1); kept-- {
		n := strconv.Itoa(kept)
		cache.Goldens = append(cache.Goldens, lifecycle.Golden{
			Name: goldenPrefix + n, UID: types.UID("golden-" + n), Revision: n, Current: kept == edition, Retired: kept != edition,
			Driver: s.driver(), Capacity: resource.MustParse("1Gi"), SnapshotFailure: "there is none",
		})
	}
	return cache
}

// editionOf returns the edition that a golden volume holds.
func editionOf(golden string) uint8 {
	edition, _ := strconv.ParseUint(strings.TrimPrefix(golden, goldenPrefix), 10, 8)
	return uint8(edition)
}

func senderOf(worker slot) slot { return worker - firstWorker + firstSender }

// senderSteps schedules, runs and ends a sender.
func (m *model) senderSteps(x *branching, sender *object) {
	s := sender.Slot
	switch {
	case sender.Phase == pending:
		if x.step("the kubelet starts", s) {
			m.setPhase(x.to, s, running)
		}
	case sender.Phase == running && (sender.Deleting || m.get(x.from, s-firstSender+firstWorker).Phase == succeeded):
		if x.step("exit status 0 ends", s) {
			m.setPhase(x.to, s, succeeded)
		}
	case sender.Deleting && x.step("the kubelet removes", s):
		m.remove(x.to, s)
	}
}

// copySteps ends a running worker that checks a clone, or that is being sent to.
func (m *model) copySteps(x *branching, worker *object) {
	s, sender := worker.Slot, m.get(x.from, senderOf(worker.Slot))
	switch {
	case worker.Checks:
		if !x.step("the check is completed by", s) {
			return
		}
		m.setPhase(x.to, s, succeeded)
		if worker.Volume < firstVolume || !x.from.disks[worker.Volume-firstVolume].Full {
			m.edit(x.to, s, func(o *object) { o.Phase, o.Exit = failed, report.ExitEmpty })
		}
	case sender.Phase == running && !sender.Deleting && x.step("the copy is completed by", s):
		m.require(sender.Edition == worker.Edition, "only a filled volume: a sender reads another golden volume than its worker was made for")
		m.completes(x.to, worker)
		m.setPhase(x.to, s, succeeded)
	}
}

func (m *model) cacheMishaps(x *branching) {
	if m.cache != noCache && !x.from.sourceGone && x.step("every golden volume is lost, and another filled", none) {
		x.to.edition += 2
		m.wakeForClaim(x.to)
	}
}
