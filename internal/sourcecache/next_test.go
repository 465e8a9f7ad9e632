package sourcecache

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/internal/volumesource"
)

// These are the decisions that turn on time, or on a moment that a real cluster does not hold still for. test/cache has the rest.

var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// cached is a source whose one revision was filled an hour ago, on the host "node".
func cached() *observed {
	source := &volumesource.Source{
		ObjectMeta: metav1.ObjectMeta{Name: "data", UID: "source", Finalizers: []string{Finalizer}},
		Spec:       v1alpha1.VolumeSourceSpec{Cache: &v1alpha1.Cache{}, Pod: &v1alpha1.PodSettings{}},
	}
	filled := metav1.NewTime(now.Add(-time.Hour))
	source.Status.Revisions = []v1alpha1.Revision{{
		Revision: "spec,one", Current: true, ClaimUID: "uid", FillTime: filled, CheckTime: filled, UseTime: filled,
		GoldenVolume: v1alpha1.GoldenVolume{ClaimName: "golden", Content: source.Content(), VolumeMode: corev1.PersistentVolumeFilesystem},
	}}
	here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"node"}}
	return &observed{
		now: now, source: source,
		goldens: map[string]*corev1.PersistentVolumeClaim{"golden": {ObjectMeta: metav1.ObjectMeta{Name: "golden", UID: "uid"}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}},
		volumes: map[string]*corev1.PersistentVolume{"pv": {Spec: corev1.PersistentVolumeSpec{
			ClaimRef:     &corev1.ObjectReference{UID: "uid"},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{here}}}}},
		}}},
	}
}

func (o *observed) revision() *v1alpha1.Revision { return &o.source.Status.Revisions[0] }

func (o *observed) user(stored state.State) {
	o.users = append(o.users, user{state: stored, PersistentVolumeClaim: &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: ptr.To("class"), Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}})
}

func (o *observed) hostDown(since time.Duration) {
	o.nodes = []*corev1.Node{{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelHostname: "node"}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now.Add(-since))}}},
	}}
}

// fills adds a golden volume that was begun a while ago, and whose claim says reason.
func (o *observed) fills(since time.Duration, class string, reason state.Reason) {
	begun := metav1.NewTime(now.Add(-since))
	o.source.Status.Filling = []v1alpha1.Filling{{FailingSince: &begun, GoldenVolume: v1alpha1.GoldenVolume{
		ClaimName: "next", Content: o.source.Content(), VolumeMode: corev1.PersistentVolumeFilesystem, StorageClassName: class,
		Capacity: resource.MustParse("1Gi"), AsOf: metav1.NewMicroTime(begun.Time), Demanded: true,
	}}}
	o.goldens["next"] = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "next", CreationTimestamp: begun}, Status: corev1.PersistentVolumeClaimStatus{
		Conditions: []corev1.PersistentVolumeClaimCondition{{Type: "volprime.io/Populated", Reason: string(reason)}},
	}}
}

// blocked leaves only a golden volume whose worker has been blocked for an hour, its claim, and one of a class and size.
func (o *observed) blocked(class, size string) *v1alpha1.Filling {
	o.source.Status.Revisions, o.goldens = nil, map[string]*corev1.PersistentVolumeClaim{}
	o.fills(time.Hour, "class", state.WorkerBlocked)
	o.user(state.State{AwaitsCache: true})
	o.user(state.State{AwaitsCache: true})
	o.users[1].Spec.StorageClassName, o.users[1].Spec.Resources.Requests[corev1.ResourceStorage] = &class, resource.MustParse(size)
	return &o.source.Status.Filling[0]
}

// answered adds a refresh that found other data at the origin.
func (o *observed) answered() {
	o.source.Status.LastRefresh = &v1alpha1.Check{Content: o.source.Content(), StartTime: metav1.NewMicroTime(now.Add(-30 * time.Minute)), Revision: "spec,two"}
}

func summary(d decision) string {
	var parts []string
	for i := range d.status.Revisions {
		parts = append(parts, map[bool]string{true: "kept", false: "retired"}[d.status.Revisions[i].Retired == ""])
	}
	for _, wish := range d.create {
		parts = append(parts, "create "+string(wish.kind))
	}
	for _, unwanted := range d.remove {
		parts = append(parts, "delete "+string(unwanted.kind))
	}
	if !d.finalizer {
		parts = append(parts, "no finalizer")
	}
	return strings.Join(append(parts, d.status.Conditions[0].Reason), ", ")
}

func TestNext(t *testing.T) {
	copying := func(way state.Way) state.State {
		return state.State{Work: state.Work{Copy: &state.Copy{Golden: "golden", Way: way}}}
	}
	for name, test := range map[string]struct {
		given func(*observed)
		want  string
		// in is how soon it is decided again, if that matters.
		in time.Duration
	}{
		"nothing is due":            {func(*observed) {}, "kept, Cached", 167*time.Hour + time.Second},
		"it expires":                {func(o *observed) { o.now = now.Add(168 * time.Hour) }, "retired, WaitingForClaim", 0},
		"but not under a copy":      {func(o *observed) { o.now = now.Add(168 * time.Hour); o.user(copying(state.ByCopy)) }, "kept, Cached", 0},
		"a retired one goes":        {func(o *observed) { o.revision().Retired = "old" }, "delete claim, WaitingForClaim", 0},
		"unless a claim came first": {func(o *observed) { o.revision().Retired = "old"; o.user(copying(state.ByClone)) }, "retired, WaitingForClaim", 0},
		"its snapshot goes first": {func(o *observed) {
			o.revision().Retired, o.snapshots = "old", map[string]*volumeSnapshot{"golden": {}}
		}, "delete snapshot, WaitingForClaim", 0},
		"a claim wants a snapshot": {func(o *observed) { o.user(copying(state.BySnapshot)) }, "kept, create snapshot, Cached", 0},
		"its host is down":         {func(o *observed) { o.hostDown(time.Minute) }, "kept, Cached", 4 * time.Minute},
		"and stays down":           {func(o *observed) { o.hostDown(5 * time.Minute) }, "delete claim, WaitingForClaim", 0},
		"another claim has its name": {func(o *observed) {
			o.goldens["golden"].UID = "stranger"
			o.user(state.State{AwaitsCache: true})
		}, "create claim, delete claim, Filling", 0},
		"a doubt from the future starts no pod": {func(o *observed) {
			o.user(state.State{Suspect: &state.Suspicion{Golden: "golden", At: now.Add(time.Hour)}})
		}, "kept, Cached", 0},
		"a class with shared storage holds none": {func(o *observed) {
			o.source.Status.Revisions, o.goldens = nil, nil
			o.classes = map[string]*storagev1.StorageClass{"class": {Provisioner: "nfs.csi.k8s.io", Parameters: map[string]string{"subDir": "all"}}}
			o.user(state.State{AwaitsCache: true})
		}, "Failing", 0},
		"a deleted source waits for its claim": {func(o *observed) {
			o.source.DeletionTimestamp, o.source.Status.Revisions = ptr.To(metav1.NewTime(now)), nil
			o.goldens["golden"].DeletionTimestamp = o.source.DeletionTimestamp
		}, "Removing", 0},
		"a refresh is held up": {func(o *observed) { o.answered(); o.fills(time.Minute, "class", state.WorkerBlocked) }, "kept, RefreshFailed", 9 * time.Minute},
		"and is given up":      {func(o *observed) { o.answered(); o.fills(refreshWait, "class", state.WorkerBlocked) }, "kept, delete claim, RefreshFailed", 0},
		"the first class has no provisioner": {func(o *observed) {
			o.source.Status.Revisions, o.goldens = nil, map[string]*corev1.PersistentVolumeClaim{}
			o.fills(time.Minute, "dead", state.Provisioning)
			o.user(state.State{AwaitsCache: true})
			o.user(state.State{AwaitsCache: true})
			o.users[0].Spec.StorageClassName = ptr.To("dead")
		}, "create claim, delete claim, Filling", 0},
		"its worker is blocked, and another class may do": {func(o *observed) { o.blocked("other", "1Gi") }, "create claim, delete claim, Filling", 0},
		"another size would not":                          {func(o *observed) { o.blocked("class", "2Gi") }, "Failing", 0},
		"it has only just been blocked": {func(o *observed) {
			o.blocked("other", "1Gi").FailingSince = ptr.To(metav1.NewTime(now))
		}, "Failing", startedWait},
		"it has begun to download": {func(o *observed) {
			o.blocked("other", "1Gi")
			o.goldens["next"].UID = "next"
			o.goldens["next"].Annotations = map[string]string{prefix.State(): `{"v":1,"claim":"next","attempts":1,"work":{"written":true}}`}
		}, "Failing", 0},
		"a class that retains is not tried for ever": {func(o *observed) {
			o.blocked("other", "1Gi").Tries = 1
			o.classes = map[string]*storagev1.StorageClass{"class": {ReclaimPolicy: ptr.To(corev1.PersistentVolumeReclaimRetain)}}
		}, "Failing", 0},
		"a volume mode that no claim has used is not refreshed": {func(o *observed) {
			o.answered()
			device := *o.revision()
			device.VolumeMode, device.Demanded = corev1.PersistentVolumeBlock, true
			o.source.Status.Revisions = append(o.source.Status.Revisions, device)
		}, "retired, kept, create claim, Refreshing", 0},
		"a refresh is due later": {func(o *observed) { o.source.Spec.Refresh = &v1alpha1.Refresh{Schedule: " @DAILY "} }, "kept, Cached", 12 * time.Hour},
		"one was missed":         {func(o *observed) { o.source.Spec.Refresh = &v1alpha1.Refresh{Schedule: "30 11 * * *"} }, "kept, create pod, Refreshing", 0},
	} {
		t.Run(name, func(t *testing.T) {
			o := cached()
			test.given(o)
			before := fmt.Sprint(o.source.Status)
			decided := next(o)
			if got := summary(decided); got != test.want || test.in != 0 && decided.until.Sub(o.now) != test.in {
				t.Errorf("got %q and %s, want %q and %s", got, decided.until.Sub(o.now), test.want, test.in)
			}
			if fmt.Sprint(o.source.Status) != before {
				t.Error("what was observed has changed")
			}
			if len(decided.remove) > 0 && !decided.restsOnAbsence(o.source) {
				t.Error("it would delete on the word of a cache")
			}
		})
	}
}
