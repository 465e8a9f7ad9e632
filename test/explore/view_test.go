package explore

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

// This file runs the engine's own view. A world holds it by id, and each change to it is made once.

// keeping is the scope's answer to whether a cache holds on to an object.
type keeping uint8

const (
	unasked keeping = iota
	dropped
	keptWithClaim
	keptAlways
)

func (m *model) kept(w *world, i id) bool {
	for int(i) >= len(m.keeps) {
		m.keeps = append(m.keeps, unasked)
	}
	if m.keeps[i] == unasked {
		m.keeps[i] = m.askScope(i)
	}
	return m.keeps[i] == keptAlways || m.keeps[i] == keptWithClaim && m.kept(w, inCache(w, claim))
}

func (m *model) askScope(i id) keeping {
	if !m.object(i).exists() || !view.Watched(m.keys[m.object(i).Slot]) {
		return dropped
	}
	switch object := m.render(i, fromCache).(type) {
	case *corev1.PersistentVolumeClaim:
		if !m.scope.KeepsClaim(object, func(string) *storagev1.StorageClass { return m.class }) {
			return dropped
		}
	case *corev1.PersistentVolume:
		switch {
		case !slices.Contains(m.scope.VolumeKeys(object), m.scope.KeyOf(claimNamespace, claimUID)):
			return dropped
		case !m.scope.KeepsVolume(object, func(view.Key) *corev1.PersistentVolumeClaim { return nil }):
			return keptWithClaim
		}
	}
	return keptAlways
}

// change is a view, and something that happens to it.
type change struct {
	view id
	kind changeKind
	// plan and next name a request, and fate is how that went.
	plan id
	next uint8
	fate fate
	// object is what was deleted, or what the request returned.
	object id
}

type changeKind uint8

const (
	departure changeKind = iota
	starting
	response
	endOfPass
)

func (m *model) depart(w *world, last id) {
	if s := m.object(last).Slot; s != claim && s < firstJob || s.isSender() {
		m.changeView(w, change{kind: departure, object: last})
	}
}

// hear takes the response to a request into the view, and into its cache.
func (m *model) hear(w *world, r *request, f fate) {
	if returned := w.api[r.slot]; r.verb != remove && returned != 0 && w.stale.has(r.slot) {
		w.cached[r.slot] = returned
	}
	m.changeView(w, change{kind: response, plan: w.plan, next: w.next, fate: f, object: w.api[r.slot]})
}

func (m *model) endPass(w *world) {
	w.pass = pass{}
	m.changeView(w, change{kind: endOfPass})
}

func (m *model) changeView(w *world, c change) {
	c.view = w.view
	after, known := m.changes[c]
	if !known {
		v := m.cloneView(c.view)
		switch c.kind {
		case departure:
			v.SawDeleted(m.keys[m.object(c.object).Slot], m.render(c.object, fromCache))
		case starting:
			v.Starting(m.plans.values[c.plan].requests[c.next].action)
		case response:
			m.respond(v, &m.plans.values[c.plan].requests[c.next], c)
		case endOfPass:
			v.EndPass()
		}
		after = m.internView(v)
		m.changes[c] = after
	}
	w.view = after
}

func (m *model) respond(v *view.View, r *request, c change) {
	seen := cleanup.Observation{Presence: cleanup.Gone}
	if c.object != 0 {
		seen = cleanup.Observation{Presence: cleanup.Present, Object: m.render(c.object, fromRequest)}
	}
	if r.slot == claim {
		pvc, _ := seen.Object.(*corev1.PersistentVolumeClaim)
		v.GotClaim(pvc)
		return
	}
	if o := m.object(c.object); r.verb == stop && o.UID == r.uid {
		seen.Stop = policyAnswer(o, c.fate == policyErrs, c.fate == patchUnsent && !r.flag)
	}
	v.Succeeded(r.action, seen)
}

// policyAnswer is the abort policy: it asks a transfer to stop, and has no word on anything else.
func policyAnswer(o *object, errs, unsent bool) *cleanup.StopResult {
	switch {
	case o.Slot != transfer:
		return &cleanup.StopResult{}
	case errs:
		return &cleanup.StopResult{Failure: "it erred"}
	}
	patch := &cleanup.Patch{Type: types.MergePatchType, Data: []byte(`{"spec":{"cancel":true}}`)}
	return &cleanup.StopResult{Unsent: unsent, Answer: cleanup.Answer{Patch: patch, Stopped: o.Phase == stopped, Timeout: 2 * time.Second}}
}

func (m *model) cloneView(i id) *view.View {
	v := *m.views.values[i]
	v.Departed, v.Deleted, v.Returned, v.Live = maps.Clone(v.Departed), slices.Clone(v.Deleted), maps.Clone(v.Returned), maps.Clone(v.Live)
	return &v
}

func (m *model) internView(v *view.View) id {
	var parts []string
	for key, last := range v.Departed {
		parts = append(parts, fmt.Sprint("departed", uint8(m.slots[key]), m.ids[last]))
	}
	for _, uid := range v.Deleted {
		parts = append(parts, string(uid))
	}
	for key, seen := range v.Returned {
		part := fmt.Sprint("returned", key, m.ids[seen.Object], v.Live[key])
		if stop := seen.Stop; stop != nil {
			part += fmt.Sprint("judged", stop.Failure, stop.Unsent)
		}
		parts = append(parts, part)
	}
	for key := range v.Live {
		parts = append(parts, fmt.Sprint("live", key))
	}
	if v.ClaimLive {
		parts = append(parts, fmt.Sprint("claim", m.ids[v.Claim]))
	}
	if slices.Sort(parts); len(parts) == 0 {
		return 0
	}
	return m.views.intern(fmt.Sprint(parts), *v)
}

// inputs is all that a snapshot is made from.
type inputs struct {
	cached       objects
	view, memory id
	now          millis
	call         call
	// edition is 0 if the source is gone.
	edition, abandoned                   uint8
	classGone, nodeGone, toldTerminating bool
}

func (m *model) inputs(w *world) *inputs {
	in := &m.scratchInputs
	*in = inputs{
		view: w.view, memory: w.memory, now: w.now, call: w.call, edition: w.edition, abandoned: w.abandoned,
		classGone: w.classGone, nodeGone: w.node == nodeGone, toldTerminating: w.toldTerminating,
	}
	if w.sourceGone {
		in.edition = 0
	}
	// Cleanup must not need the source or the class. Only a Retain class has a word to say in it.
	if !m.wanted(w) {
		in.edition, in.classGone = 0, in.classGone || !m.retain
	}
	for s := claim; s < slots; s++ {
		if i := inCache(w, s); i != 0 && m.kept(w, i) {
			in.cached[s] = i
		}
	}
	return in
}

func (m *model) cachedObjects(in *inputs) view.Cached {
	cached := view.Cached{Objects: map[cleanup.Key]metav1.Object{}}
	for s, i := range in.cached {
		if i != 0 && slot(s) == claim {
			cached.Claim, _ = m.render(i, fromCache).(*corev1.PersistentVolumeClaim)
		} else if i != 0 {
			cached.Objects[m.keys[s]] = m.render(i, fromCache)
		}
	}
	return cached
}

// snapshot adds to the view's own what the engine does.
func (m *model) snapshot(in *inputs, v *view.View, cached view.Cached) lifecycle.Snapshot {
	s := v.Snapshot(&m.scope, m.scope.KeyOf(claimNamespace, claimUID), cached, surroundings{m, in})
	s.Now, s.Crowd, s.NoCondition, s.Slot, s.CopySlot = in.now.time(), announce.Crowd(m.crowd), m.machinery, lifecycle.SlotHeld, lifecycle.SlotHeld
	s.Call, s.Memory, s.NamespacePhase = m.renderCall(in.call), *m.memories.values[in.memory], corev1.NamespaceActive
	if in.toldTerminating {
		s.NamespacePhase = corev1.NamespaceTerminating
	}
	if s.Source = m.sources[in.edition]; s.Source == nil {
		s.SourceProblem = announce.Status{Reason: state.SourceNotFound, Message: "the source was not found"}
	}
	return s
}

// surroundings is the view.Cluster of a world.
type surroundings struct {
	m  *model
	in *inputs
}

func (s surroundings) SeesNodes() bool { return s.m.topology != anywhere }

func (s surroundings) Abandoned(uid types.UID) bool {
	return uid == uidOf(prime, countOf(uid)) && s.in.abandoned>>countOf(uid)&1 != 0
}

func (s surroundings) Class(string) *storagev1.StorageClass {
	if s.in.classGone {
		return nil
	}
	return s.m.class
}

func (s surroundings) Node(name string) *corev1.Node {
	if !s.SeesNodes() || name != nearNode.Name || s.in.nodeGone {
		return nil
	}
	return nearNode
}

func (s surroundings) Nodes() []*corev1.Node {
	if s.in.nodeGone {
		return []*corev1.Node{farNode}
	}
	return []*corev1.Node{nearNode, farNode}
}

// sight is what a decision was made from, in the model's terms.
type sight struct {
	objects objects
	now     millis
	// judged says that the abort policy has answered for the transfer.
	judged bool
}

func (m *model) sightOf(in *inputs, s *lifecycle.Snapshot) *sight {
	seen := &sight{now: in.now, judged: s.Objects[m.keys[transfer]].Stop != nil}
	for key, observation := range s.Objects {
		seen.objects[m.slots[key]] = m.ids[observation.Object]
	}
	seen.objects[claim] = m.ids[s.Claim]
	return seen
}
