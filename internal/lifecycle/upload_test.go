package lifecycle

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func sharedStorage(g *given) {
	g.class.Provisioner, g.class.Parameters = "nfs.csi.k8s.io", map[string]string{"subDir": "all", "onDelete": "retain"}
}

func TestAnUploadClearsOnlyWhatIsItsOwn(t *testing.T) {
	clears := func(want bool) func(*testing.T, Decision) {
		return func(t *testing.T, d Decision) {
			worker, _ := d.Actions[0].(CreateWorker)
			expect(t, worker.Source.Clear, want)
		}
	}
	table(t, func(g *given) { planned(g); g.Source.Upload, g.state.Work.Written = true, true }, map[string]row{
		"after an earlier worker":    {want: "create pods", check: clears(true)},
		"not at first":               {given: func(g *given) { g.state.Work.Written = false }, want: "create pods", check: clears(false)},
		"not for a download":         {given: func(g *given) { g.Source.Upload = false }, want: "create pods", check: clears(false)},
		"not on shared storage":      {given: sharedStorage, want: "create pods", check: clears(false)},
		"not on storage that may be": {given: func(g *given) { g.retain(keeps) }, want: "create pods", check: clears(false)},
		"but on any device": {given: func(g *given) {
			g.retain(keeps)
			block := ptr.To(corev1.PersistentVolumeBlock)
			g.Claim.Spec.VolumeMode, g.prime.Spec.VolumeMode, g.volume.Spec.VolumeMode = block, block, block
		}, want: "create pods", check: clears(true)},
	})
	table(t, func(g *given) {
		working(g)
		g.exit(0, "")
		g.Source.Upload, g.worker.Status.Conditions = true, []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	}, map[string]row{
		"a worker that was evicted as it ended is followed": {want: "wait Retrying"},
		"on a new volume, if its own cannot be cleared":     {given: func(g *given) { g.retain(keeps) }, want: "wait ReplacingVolume, +discard"},
	})
}
