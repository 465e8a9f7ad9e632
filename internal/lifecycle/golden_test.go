package lifecycle

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// cache gives the source one current golden volume, of a driver in the table.
func (g *given) cache() *Golden {
	g.class.Provisioner, g.CopySlot = "hostpath.csi.k8s.io", SlotHeld
	g.Source.Cache = &Cache{On: true, Wait: announce.Status{Reason: state.WaitingForCache}, Goldens: []Golden{
		{Name: "golden", UID: "golden-uid", Revision: "spec,one", Current: true, Driver: g.class.Provisioner, Capacity: *g.Claim.Spec.Resources.Requests.Storage()},
	}}
	return &g.Source.Cache.Goldens[0]
}

func (g *given) clones() {
	g.state.Work.Copy = &state.Copy{Golden: "golden", UID: "golden-uid", Revision: "spec,one", Way: state.ByClone}
	g.prime.Spec.DataSourceRef = &corev1.TypedObjectReference{Kind: claimKind, Name: "golden"}
}

func chooses(way state.Way) func(*testing.T, Decision) {
	return func(t *testing.T, d Decision) { expect(t, StateOf(prefix, d.Write).Work.Copy.Way, way) }
}

func TestChoosingAGoldenVolume(t *testing.T) {
	const recorded = "wait Provisioning, +finalizer"
	table(t, created, map[string]row{
		"there is none yet": {given: func(g *given) { g.cache().Current = false }, want: "wait WaitingForCache, +finalizer", check: func(t *testing.T, d Decision) {
			expect(t, [2]bool{StateOf(prefix, d.Write).AwaitsCache, d.KeepSlot}, [2]bool{true, false})
		}},
		"it can be cloned":      {given: func(g *given) { g.cache() }, want: recorded, check: chooses(state.ByClone)},
		"it is larger":          {given: func(g *given) { g.cache().Capacity = resource.MustParse("1Pi") }, want: recorded, check: chooses(state.ByCopy)},
		"it has another driver": {given: func(g *given) { g.cache().Driver = "csi.example.com" }, want: recorded, check: chooses(state.ByCopy)},
		"it holds too much":     {given: func(g *given) { g.cache().Size = Size{Least: 1 << 50} }, want: "wait ClaimTooSmall", says: "make it again"},
		"the file system needs the rest": {given: func(g *given) {
			g.class.Parameters, g.Source.Size = map[string]string{"fsType": "ext4"}, Size{Least: g.Claim.Spec.Resources.Requests.Storage().Value() - 1<<10}
			g.cache().Current = false
		}, want: "wait ClaimTooSmall", says: "inspect the source again"},
		"that is told before a consumer comes": {given: func(g *given) {
			g.class.VolumeBindingMode, g.Source.Size = ptr.To(storagev1.VolumeBindingWaitForFirstConsumer), Size{Least: 1 << 50}
		}, want: "wait ClaimTooSmall"},
		"an older one is asked for": {given: func(g *given) {
			g.cache().Current = false
			metav1.SetMetaDataAnnotation(&g.Claim.ObjectMeta, prefix.Revision(), "spec,one")
		}, want: recorded, check: chooses(state.ByClone)},
		"a retired one is asked for": {given: func(g *given) {
			g.cache().Retired = true
			metav1.SetMetaDataAnnotation(&g.Claim.ObjectMeta, prefix.Revision(), "spec,one")
		}, want: "wait RevisionNotFound"},
	})
}

func TestWaitingForAClone(t *testing.T) {
	warned := func(warning string, age time.Duration) func(*given) {
		return func(g *given) {
			g.Warnings, g.prime.CreationTimestamp = map[types.UID]string{primeUID: warning}, metav1.NewTime(now.Add(-age))
		}
	}
	const givesWay = "wait ReplacingVolume, +discard"
	table(t, func(g *given) { begun(g); g.cache(); g.clones() }, map[string]row{
		"it is on its way": {given: warned("", time.Minute), want: "wait Provisioning"},
		"it is made, and not yet Bound": {given: func(g *given) {
			warned("code = Internal", time.Hour)(g)
			g.see(owned.VolumeKey("made"), &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{UID: primeUID}}})
		}, want: "wait ProvisioningFailed"},
		"it takes too long":         {given: warned("", 2*time.Minute), want: givesWay, says: "not made within 2m0s"},
		"it is refused":             {given: warned("rpc error: code = Unimplemented", 0), want: givesWay},
		"it fails, for now":         {given: warned("code = Internal", 10*time.Second), want: "wait ProvisioningFailed"},
		"it keeps failing":          {given: warned("code = Internal", 30*time.Second), want: givesWay},
		"its call is still running": {given: warned("code = DeadlineExceeded", time.Minute), want: "wait ProvisioningFailed", check: keepsSlot(true)},
		"its golden volume is gone": {given: func(g *given) { g.Source.Cache.Goldens = nil }, want: givesWay, says: "golden volume golden is gone"},
	})
}

func TestACopyThatCannotStartLetsItsGoldenVolumeGo(t *testing.T) {
	aged := func(age time.Duration) func(*given) {
		return func(g *given) { g.prime.CreationTimestamp = metav1.NewTime(now.Add(-age)) }
	}
	table(t, func(g *given) {
		begun(g)
		g.cache().Retired = true
		g.state.Work.Copy = &state.Copy{Golden: "golden", UID: "golden-uid", Way: state.ByCopy}
	}, map[string]row{
		"it has time":   {given: aged(time.Minute), want: "wait Provisioning"},
		"it has had it": {given: aged(retiredWait), want: "wait ReplacingVolume, +discard"},
	})
}

func TestAcceptingAClone(t *testing.T) {
	key := func(g *given) cleanup.Key { return cleanup.KeyOf(owned.Claims, g.Namespace, "golden") }
	named := func(uid types.UID) func(*given) {
		return func(g *given) { g.see(key(g), &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{UID: uid}}) }
	}
	table(t, func(g *given) {
		provisioned(g)
		g.cache()
		g.clones()
		g.volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{}
	}, map[string]row{
		"the golden volume is read first": {want: "read volumeclaims"},
		"it is the one": {given: named("golden-uid"), want: "hand over volumes", check: func(t *testing.T, d Decision) {
			expect(t, patched(d).Annotations[prefix.PopulatedRevision()], "spec,one")
		}},
		"another claim has its name": {given: named("stranger"), want: "wait ReplacingVolume, +discard"},
		"the driver is unknown":      {given: func(g *given) { g.Source.Cache.Goldens[0].Driver = "csi.example.com" }, want: "create pods", says: "checking volume"},
	})
}
