package explore

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/cleanup"
	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// plan is a decision in the model's terms.
type plan struct {
	requests []request
	actions  []lifecycle.Action
	memory   id
	until    millis
	// writes says that the first request is the write to the claim, and again that the pass goes on after the last.
	writes, again, done bool
	// polls says that the wait rests on an object that no watch follows.
	polls  bool
	status announce.Status
	broken string
}

// decider puts the real lifecycle behind the model.
type decider struct {
	scope   view.Scope
	class   *storagev1.StorageClass
	sources [8]*lifecycle.Source
	keys    [slots]cleanup.Key
	slots   map[cleanup.Key]slot

	rendered  map[rendering]metav1.Object
	ids       map[metav1.Object]id
	keeps     []keeping
	views     table[string, view.View]
	changes   map[change]id
	decisions map[uint64][2]id
	plans     table[string, plan]
	memories  table[string, lifecycle.Memory]
	outcomes  map[outcome]id
}

var seed = maphash.MakeSeed()

func newDecider(s scenario) decider {
	d := decider{
		scope: view.Scope{Kind: schema.GroupKind{Group: prefix, Kind: "VolumeSource"}, Config: lifecycle.Config{
			Identity: owned.Identity{Prefix: prefix, PrimePrefix: s.primePrefix(), SharedNames: s.fixedNamespace, FixedNamespace: s.fixedNamespace},
			// No Event is put off, so that the timer for that hides no lost wake-up.
			Policy: s.policy, IgnoreEdits: s.machinery, MutatesPrime: s.machinery, EveryEvent: true,
			RetryStart: time.Second, RetryMax: time.Second, ProvisionWait: 30 * time.Second,
		}},
		class: &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: s.driver()},
		slots: map[cleanup.Key]slot{}, rendered: map[rendering]metav1.Object{}, ids: map[metav1.Object]id{},
		views: newTable[string, view.View](), changes: map[change]id{}, decisions: map[uint64][2]id{}, outcomes: map[outcome]id{},
		plans: newTable[string, plan](), memories: newTable[string, lifecycle.Memory](),
	}
	if s.function {
		d.scope.Method = lifecycle.ByFunctionWithCleanup
	}
	if s.retain {
		d.class.ReclaimPolicy = ptr.To(corev1.PersistentVolumeReclaimRetain)
	}
	if s.retain && !s.shared {
		d.class.Annotations = map[string]string{"volprime.io/reclaim-unfinished": "true"}
	}
	if s.cache == podCopies {
		metav1.SetMetaDataAnnotation(&d.class.ObjectMeta, "volprime.io/cache-method", "Copy")
	}
	if s.fixedNamespace {
		d.scope.Namespace = s.namespace()
	}
	if s.binding != immediate {
		d.class.VolumeBindingMode = ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	for at := claim; at < slots; at++ {
		d.keys[at] = s.key(at)
		d.slots[d.keys[at]] = at
	}
	for edition := 1; edition < len(d.sources); edition++ {
		source := &lifecycle.Source{Name: "seed", Spec: state.Hash("spec " + strconv.Itoa(edition)), Content: state.Hash("content " + strconv.Itoa(edition))}
		for _, event := range s.hooks {
			hook := state.Hook{Event: events[event], Name: hookName, Timeout: time.Minute, FailurePolicy: cleanup.Fail, Mounts: event != postAbort}
			switch event {
			case prePopulate:
				hook.DeletePolicy = []cleanup.DeletePolicy{cleanup.HookSucceeded}
			case postAbort:
				hook.FailurePolicy = cleanup.Ignore
			}
			source.Hooks = append(source.Hooks, hook)
		}
		if s.function && s.policy {
			source.Objects = []cleanup.Key{d.keys[transfer]}
		}
		if s.cache != noCache {
			source.Cache = s.cacheAt(edition)
		}
		d.sources[edition] = source
	}
	return d
}

func (m *model) renderCall(c call) lifecycle.Call {
	out := lifecycle.Call{
		Cleanup: c.cleanup, Prime: uidOf(prime, c.prime), Attempt: int(c.attempt), Source: m.sources[c.edition],
		Running: c.running, Cancelled: c.cancelled, Done: c.done, Failures: int(c.failures), Ended: c.ended.time(),
	}
	if c.failed {
		out.Failure = "it failed"
	} else if c.prime != 0 && !c.running && !c.done {
		out.Again = out.Ended.Add(time.Second)
	}
	return out
}

// planFor returns the decision, and the view as taking the snapshot leaves it. As
// lifecycle.Next is pure, it is called once for the same inputs.
func (m *model) planFor(in *inputs) (plan, view id) {
	fingerprint := maphash.Comparable(seed, *in)
	known, ok := m.decisions[fingerprint]
	if !ok {
		v, cached := m.cloneView(in.view), m.cachedObjects(in)
		snapshot := m.snapshot(in, v, cached)
		seen := m.sightOf(in, &snapshot)
		if m.mutant.snapshot != nil {
			m.mutant.snapshot(&snapshot)
		}
		p := m.parse(seen, lifecycle.Next(snapshot))
		p.polls = v.Unwatched(cached)
		if m.mutant.plan != nil {
			m.mutant.plan(&p)
		}
		known = [2]id{m.plans.intern(p.identity(), p), m.internView(v)}
		m.decisions[fingerprint] = known
	}
	return known[0], known[1]
}

func (p *plan) identity() string {
	text := fmt.Append(nil, p.memory, p.until, p.polls, p.again, p.done, p.status, p.broken)
	for _, r := range p.requests {
		text = fmt.Append(text, uint8(r.verb), uint8(r.slot), r.uid, r.before, r.after, r.flag, r.call, ";")
		if r.action != nil {
			text = fmt.Append(text, r.action.Key())
		}
	}
	return string(text)
}

func (m *model) parse(v *sight, d lifecycle.Decision) plan {
	p := plan{actions: d.Actions, memory: m.internMemory(d.Memory), done: d.Done && len(d.Actions) == 0, again: len(d.Actions) > 0 || d.Again, writes: d.Write != nil}
	if !p.again && d.Status.Reason != "" {
		p.status = d.Status
	}
	if until := d.Until.Sub(epoch).Milliseconds(); !p.again && !p.done && !d.Until.IsZero() && until < int64(2*horizon) {
		p.until, p.again = millis(until), millis(until) <= v.now
	}
	if d.Write != nil {
		after := m.intern(parseClaim(*m.object(v.objects[claim]), d.Write))
		p.requests = append(p.requests, request{verb: write, slot: claim, before: v.objects[claim], after: after})
	}
	for _, action := range d.Actions {
		r, ok := m.parseAction(v, action)
		if !ok {
			p.broken = "the model has no place for the action: " + action.Key().String()
			return p
		}
		p.requests = append(p.requests, r)
	}
	p.broken = m.checkDecision(v, &p, d)
	return p
}

func (m *model) parseAction(v *sight, action lifecycle.Action) (r request, ok bool) {
	r.action = action
	edition := func(source *lifecycle.Source) uint8 {
		if source.Golden != nil {
			return editionOf(source.Golden.Name)
		}
		return uint8(slices.Index(m.sources[:], source))
	}
	content := func(hash string) uint8 {
		return uint8(max(slices.IndexFunc(m.sources[:], func(source *lifecycle.Source) bool { return source != nil && source.Content == hash }), 0))
	}
	r.slot = m.slots[action.Key().Object]
	var made object
	making := func(creation lifecycle.Creation) object {
		return object{Slot: r.slot, Phase: pending, Owned: !m.fixedNamespace && !creation.Stamp.Unowned}
	}
	switch a := action.(type) {
	case lifecycle.ReadClaim:
		r.verb, r.slot = read, claim
	case lifecycle.Cleanup:
		r.verb, ok = map[cleanup.Verb]verb{cleanup.Read: read, cleanup.Delete: remove, cleanup.Stop: stop, cleanup.Resume: resume}[a.Verb]
		if a.Verb == cleanup.Read && (a.Action.Key == owned.NodeKey(nearNode.Name) || strings.HasPrefix(a.Action.Key.Name, goldenPrefix)) {
			return r, true // Neither has a slot. A node is read only once it is gone, and a golden volume only to see that no other claim has its name.
		}
		r.uid = countOf(a.UID)
		r.flag = a.Sent || ptr.Deref(a.Options.PropagationPolicy, "") == metav1.DeletePropagationForeground
		return r, ok && r.slot != none
	case lifecycle.PatchVolume:
		r.verb = write
		if r.before = v.objects[r.slot]; r.before == 0 {
			return r, false
		}
		r.after = m.intern(m.parseVolume(*m.object(r.before), a.After))
		return r, equality.Semantic.DeepEqual(m.render(r.after, origin(a.After.ResourceVersion)), a.After)
	case lifecycle.CreatePrime:
		made = making(a.Creation)
		made.Node, made.Content = a.Prime.Annotations[selectedNode] != "", content(a.Prime.Annotations[contentKey])
		if golden := a.Prime.Spec.DataSourceRef; golden != nil {
			made.Edition = editionOf(golden.Name)
		}
		if node, noted := a.Prime.Annotations[nodeKey]; noted {
			made.Asked = map[string]string{"": "none", "node": "node"}[node]
		}
	case lifecycle.CreatePlaceholder:
		made = making(a.Creation)
		made.Edition = edition(a.Source)
	case lifecycle.CreateWorker:
		made = making(a.Creation)
		made.For, made.Edition, made.Content, made.Checks = countOf(a.Prime), edition(a.Source), content(a.Content), a.Source.Check
	case lifecycle.CreateSender:
		made = making(a.Creation)
		made.Edition = edition(a.Source)
	case lifecycle.ParkHook:
		made = making(a.Creation)
	case lifecycle.CreateHook:
		made = making(a.Creation)
		made.Turn = a.Annotations[turnKey]
	case lifecycle.Disown:
		r.verb, r.uid = disown, countOf(a.UID)
	case lifecycle.NoteContent:
		r.verb, r.uid, r.call.edition = note, countOf(a.UID), content(a.Content)
	case lifecycle.CallFill:
		r.verb, r.call = callFiller, call{running: true, prime: countOf(a.Prime), attempt: uint8(a.Attempt), edition: edition(a.Source)}
		return r, true
	case lifecycle.CallCleanup:
		r.verb, r.call = callFiller, call{running: true, cleanup: true, prime: countOf(a.Prime)}
		return r, true
	case lifecycle.CancelCall:
		r.verb = cancelCall
		return r, true
	}
	if made.Slot != none {
		r.verb, r.slot, r.after = create, made.Slot, m.intern(made)
	}
	return r, r.slot != none
}

func (m *model) internMemory(memory lifecycle.Memory) id {
	// What was told is read only where there is no condition.
	if !m.machinery {
		memory.Told.Told = announce.Status{}
	}
	if len(memory.Failures) == 0 {
		memory.Failures = nil
	}
	key, err := json.Marshal(memory)
	if err != nil {
		panic(err)
	}
	return m.memories.intern(string(key), memory)
}

// outcome is all that Memory.After, or Memory.Unwritten, is called with.
type outcome struct {
	memory, plan id
	now          millis
	next         uint8
	answer       answer
}

func (m *model) remember(w *world, r *request, got answer) id {
	key := outcome{w.memory, w.plan, w.now, w.next, got}
	known, ok := m.outcomes[key]
	if !ok {
		var result lifecycle.Result
		if got != accepted {
			result = lifecycle.Result{Error: "it failed", Refused: got == denied}
		}
		memory := *m.memories.values[w.memory]
		var after lifecycle.Memory
		if r.action == nil {
			after = memory.Unwritten(lifecycle.Decision{Actions: m.plans.values[w.plan].actions})
		} else {
			after = memory.After(r.action, result, w.now.time())
		}
		if known = w.memory; !reflect.DeepEqual(after, memory) {
			known = m.internMemory(after)
		}
		m.outcomes[key] = known
	}
	return known
}
