package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
)

// This file holds the steps of a claim whose source has a cache: which golden
// volume it is made from, in which way, and when one way gives way to the next.

const (
	// A driver has driverWait for a clone or a snapshot, and more for its data, which some copy in full.
	driverWait           = 2 * time.Minute
	driverBytesPerSecond = 20e6
	// failingWait is what it has if it reports failures that may pass.
	failingWait = 30 * time.Second
	// retiredAttempts is how often a copy may fail while it keeps a golden volume from being evicted.
	retiredAttempts = 3
	// retiredWait is how long one that cannot start may do so.
	retiredWait = 2 * time.Minute
	// maxWhy bounds the reason for which a way was given up.
	maxWhy = 300
)

// What external-provisioner's Events say of a call that will fail again, and of one that is still running.
// Clones that begin together meet a conflict as it puts its finalizer on their original.
var (
	refusedByDriver = regexp.MustCompile(`does not support|code = (Unimplemented|InvalidArgument|ResourceExhausted|OutOfRange)`)
	runningInDriver = regexp.MustCompile(`code = (DeadlineExceeded|Aborted|Unavailable|Canceled)|the object has been modified`)
)

// awaitGolden passes if the claim downloads, or has recorded the golden volume and the way that it would choose now.
func awaitGolden(p population) outcome {
	cache := p.Source.Cache
	if cache == nil {
		return p.pass()
	}
	asked := strings.TrimSpace(p.annotation(p.Prefix.Revision()))
	i := slices.IndexFunc(cache.Goldens, func(golden Golden) bool {
		return cache.On && !golden.Retired && (asked == "" && golden.Current || golden.Revision == asked)
	})
	if i >= 0 {
		return p.chooseWay(&cache.Goldens[i])
	}
	p.state.Work.Copy, p.state.AwaitsCache = nil, false
	switch {
	case p.Source.Copy != nil:
		return p.decideAgain(announce.Status{})
	case asked != "":
		return p.waitQuietly(announce.Briefly, p.revisionNotFound(asked))
	case !cache.On:
		return p.pass()
	}
	// The state is how the source's controller learns that a golden volume is needed.
	p = p.begun()
	p.state.AwaitsCache = true
	return p.wait(cache.Wait)
}

func (p population) revisionNotFound(asked string) announce.Status {
	var kept []string
	for _, golden := range p.Source.Cache.Goldens {
		if !golden.Retired {
			kept = append(kept, golden.Revision)
		}
	}
	has := "keeps " + cmp.Or(strings.Join(kept, " and "), "none for this volume mode")
	if !p.Source.Cache.On {
		has = "has no cache"
	}
	return announce.Statusf(state.RevisionNotFound, "the annotation %s asks for revision %s, but %s %s %s; change or remove the annotation",
		p.Prefix.Revision(), asked, p.Source.Kind, p.Source.Name, has)
}

// awaitKnownSize passes unless the claim is known to be too small for the source's current data.
func awaitKnownSize(p population) outcome {
	if p.annotation(p.Prefix.Revision()) != "" {
		return p.pass()
	}
	return p.awaitSize(p.Source.Size)
}

func (p population) awaitSize(size Size) outcome {
	request, least := p.Claim.Spec.Resources.Requests.Storage(), size.Least
	if !IsBlock(p.Claim) {
		least = capacity.Least(least, p.PrimeClass())
	}
	// What a golden volume holds fits its size, also where a file system compresses or a class enforces none.
	if request.CmpInt64(least) >= 0 || size.Held > 0 && request.CmpInt64(size.Held) >= 0 {
		return p.pass()
	}
	advice := capacity.Advice(capacity.ForClass(max(size.Suggested, least), p.PrimeClass()), false)
	if size.Held == 0 {
		advice += ". If the data has shrunk since it was measured, inspect the source again"
	}
	p.state.AwaitsCache = false
	return p.wait(announce.Statusf(state.ClaimTooSmall, "the claim is too small: it requests %s, and %s %s holds %s; %s",
		request.String(), p.Source.Kind, p.Source.Name, state.Size(size.Least), advice))
}

// chooseWay records the first way that may work, and passes once PVC' can be made by it.
func (p population) chooseWay(golden *Golden) outcome {
	p.state.AwaitsCache, p.state.Work.Copy = false, nil
	if out := p.awaitSize(golden.Size); out.kind != passed {
		return out
	}
	ways, err := drivers.Ways(p.ClaimClass(), p.PrimeClass())
	if err != nil {
		return p.refuse("%s", err.Error())
	}
	choice := state.Copy{Golden: golden.Name, UID: golden.UID, Revision: golden.Revision, Bytes: golden.Size.Least}
	var whys []string
	for _, choice.Way = range ways {
		why := p.whyNot(choice.Way, golden)
		if why == "" {
			break
		}
		whys = append(whys, why)
	}
	if out := awaitBinder(p); out.kind != passed {
		return out
	}
	choice.Why = cmp.Or(strings.Join(slices.Compact(whys), ", and "), "that is the first way for StorageClass "+p.ClaimClass().Name)
	p = p.begun()
	if p.state.Work.Copy = &choice; p.Source.Copy == nil || *p.Source.Copy != choice {
		p.state.Work.SnapshotBy = time.Time{}
		return p.decideAgain(p.provisioning())
	}
	if choice.Way != state.BySnapshot || golden.RestoreSize != nil {
		return p.pass()
	}
	// A claim that is made before its snapshot is ready waits out the provisioner's backoff.
	if p.state.Work.SnapshotBy = p.deadline(p.state.Work.SnapshotBy, driverTime(golden)); p.Now.Before(p.state.Work.SnapshotBy) {
		return p.wakeAt(p.state.Work.SnapshotBy).wait(announce.Statusf(state.WaitingForCache, "waiting for the snapshot of golden volume %s", golden.Name))
	}
	return p.refused("the snapshot was not ready in time", state.BySnapshot).decideAgain(p.provisioning())
}

// whyNot says what keeps the claim's volume from being made in a way, or returns "".
func (p population) whyNot(way state.Way, golden *Golden) string {
	request, least := p.Claim.Spec.Resources.Requests.Storage(), golden.Capacity
	if way == state.BySnapshot && golden.RestoreSize != nil && golden.RestoreSize.Cmp(least) > 0 {
		least = *golden.RestoreSize
	}
	switch provisioner := p.PrimeClass().Provisioner; {
	case way == state.ByCopy:
		return ""
	case p.state.Refused[way] != "":
		return p.state.Refused[way]
	case golden.Driver == "":
		return "the golden volume has no CSI driver"
	case !drivers.SameDriver(provisioner, golden.Driver):
		return "the golden volume has another driver"
	case request.Cmp(least) < 0:
		return "the claim is smaller than the golden volume's " + quantity(least)
	case request.Cmp(least) > 0 && drivers.CopiesAtExactSize(provisioner):
		return "the driver copies only at the golden volume's size, " + quantity(least)
	case way == state.BySnapshot:
		return announce.Tidy(golden.SnapshotFailure, maxWhy)
	default:
		return ""
	}
}

func quantity(q resource.Quantity) string { return q.String() }

func driverTime(golden *Golden) time.Duration {
	return driverWait + time.Duration(golden.Size.Least/driverBytesPerSecond)*time.Second
}

// refused records that ways have failed for this claim.
func (p population) refused(why string, ways ...state.Way) population {
	refused := map[state.Way]string{}
	maps.Copy(refused, p.state.Refused)
	for _, way := range ways {
		refused[way] = announce.Tidy(why, maxWhy)
	}
	p.state.Refused = refused
	return p
}

// giveWay starts again, at once, on a volume that is made in the next way.
func (p population) giveWay(why string) outcome {
	why = "the " + noun(p.state.Work.Copy.Way) + " " + why
	return p.refused(why, p.state.Work.Copy.Way).replaceVolume(why)
}

func noun(way state.Way) string {
	return map[state.Way]string{state.ByClone: "clone", state.BySnapshot: "restore", state.ByCopy: "copy"}[way]
}

// madeByDriver reports a PVC' that is a clone of a golden volume, or a restore of its snapshot.
func (p population) madeByDriver() bool {
	return p.state.Work.Copy != nil && p.state.Work.Copy.Way != state.ByCopy
}

// checkGolden passes unless PVC' was to be made from a golden volume that is gone, or should have been and was not.
func checkGolden(p population) outcome {
	switch work := p.state.Work; {
	case p.own().Prime() == nil || work.Filled != nil || p.Source == nil || p.Source.Cache == nil:
		return p.pass()
	case work.Copy != nil && p.Source.Golden == nil:
		return p.restarted().replaceVolume("golden volume " + work.Copy.Golden + " is gone")
	case work.Copy != nil && p.Source.Golden.Retired && work.Attempt == nil && p.state.Failures >= retiredAttempts:
		return p.restarted().replaceVolume("golden volume " + work.Copy.Golden + " is retired, and copying it keeps failing")
	case work.Copy != nil && p.Source.Golden.Retired && !p.madeByDriver() && !slices.ContainsFunc(p.own().Senders(), started):
		return awaitRetiredCopy(p)
	case work.Copy == nil && work.Content == "" && p.Source.Cache.On:
		return p.replaceVolume("the source has a cache")
	default:
		return p.pass()
	}
}

// awaitRetiredCopy passes until a copy that has not started has held up the removal of its golden volume for too long.
func awaitRetiredCopy(p population) outcome {
	since := p.own().Prime().CreationTimestamp.Time
	if p.state.RetryAt.After(since) {
		since = p.state.RetryAt
	}
	if due := since.Add(p.Crowd.Stretch(retiredWait)); p.Now.Before(due) {
		return p.wakeAt(due).pass()
	}
	return p.restarted().replaceVolume("golden volume " + p.state.Work.Copy.Golden + " is retired, and its copy has not started")
}

// awaitDriver passes unless a clone or a restore has been refused, or has had its time.
func awaitDriver(p population) outcome {
	prime := p.own().Prime()
	if !p.madeByDriver() || p.own().HasVolume(prime) || p.Source == nil {
		return p.pass()
	}
	warning, limit := p.Warnings[prime.UID], driverTime(p.Source.Golden)
	// The provisioner answers a wrong zone, or a rate limit, by giving the node back. Another way may work on that node.
	if gaveBack := prime.Annotations[p.Prefix.Node()] != "" && prime.Annotations[state.SelectedNode] == ""; gaveBack || refusedByDriver.MatchString(warning) {
		p.state.Work.ProvisionBy = p.Now
		return p.giveWay("was refused (" + cmp.Or(warning, "the driver could not make it on node "+prime.Annotations[p.Prefix.Node()]) + ")")
	}
	if warning != "" && !runningInDriver.MatchString(warning) {
		limit = failingWait
	}
	if due := prime.CreationTimestamp.Add(p.Crowd.Stretch(limit)); p.Now.Before(due) {
		return p.wakeAt(due).pass()
	}
	return p.giveWay(words("was not made within "+limit.String(), warning))
}

// failCheck answers a check that has not found the golden volume's data in a clone or a restore.
func (p population) failCheck(end podEnd) outcome {
	prime := p.own().Prime()
	blank := end.status == report.ExitEmpty || end.status == report.ExitDiffers && IsBlock(prime)
	if !blank || slices.Equal(prime.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}) {
		return p.giveWay("failed its check: " + end.cause)
	}
	// A driver that ignores one data source ignores the other, and this volume is as good as a new one.
	inPlace := *p.state.Work.Copy
	inPlace.Way, inPlace.Why = state.ByCopy, fmt.Sprintf("the driver made an empty volume in place of a %s", noun(inPlace.Way))
	p = p.refused(inPlace.Why, state.ByClone, state.BySnapshot).attemptEnded()
	p.state.Work.Copy, p.state.Cause = &inPlace, inPlace.Why
	return p.decideAgain(p.filling(""))
}

// confirmGolden passes unless another claim has taken the golden volume's name, and may have been copied in its place.
func confirmGolden(p population) outcome {
	recorded := p.state.Work.Copy
	if recorded == nil {
		return p.pass()
	}
	key := cleanup.KeyOf(owned.Claims, p.Namespace, recorded.Golden)
	if !p.Live[key] {
		return p.read(key)
	}
	if now := p.Objects[key].Object; now != nil && now.GetUID() != recorded.UID {
		return p.loseVolume("golden volume " + recorded.Golden + " was replaced by another claim")
	}
	return p.pass()
}

// copyResult is the result of a population whose volume was made from a golden one.
func copyResult(made *state.Copy) state.Result {
	how := map[state.Way]string{
		state.ByClone: "a CSI clone of the golden volume", state.BySnapshot: "a restore of the golden volume's snapshot", state.ByCopy: "a copy of the golden volume inside the cluster",
	}[made.Way]
	return state.Result{Revision: made.Revision, How: fmt.Sprintf("by %s, %s, because %s", made.Way, how, made.Why)}
}
