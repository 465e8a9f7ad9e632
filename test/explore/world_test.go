package explore

import (
	"fmt"
	"time"

	"github.com/volprime/volprime/internal/state"
)

// The most PVC' and attempts that one run may need. A run that needs more is reported.
const (
	maxPrimes   = 5
	maxAttempts = 6
)

var events = [...]state.HookEvent{state.PrePopulate, state.PostPopulate, state.PreAbort, state.PostAbort}

// Indexes of events.
const (
	prePopulate = iota
	postPopulate
	preAbort
	postAbort
)

// slot is the address of an object. The model has one claim, so it knows every name in advance.
// UIDs are made from these numbers, and the fixtures hold those: add new slots at the end.
type slot uint8

const (
	none slot = iota
	claim
	prime
	// adminVolume is an administrator's volume that PVC' can bind, and otherVolume one that the claim can.
	adminVolume
	otherVolume
	firstVolume
	firstWorker  = firstVolume + maxPrimes
	placeholder  = firstWorker + maxAttempts
	firstHookPod = placeholder + 1
	firstJob     = firstHookPod + slot(maxPrimes*len(events))
	// transfer is an object that a function filler makes, and that an abort policy stops.
	transfer      = firstJob + slot(maxPrimes*len(events))
	firstTemplate = transfer + 1
	firstSender   = firstTemplate + slot(maxPrimes*len(events))
	slots         = firstSender + maxAttempts
)

func volumeOf(prime uint8) slot { return firstVolume + slot(prime-1) }

func (s slot) isVolume() bool   { return s >= adminVolume && s < firstWorker }
func (s slot) isWorker() bool   { return s >= firstWorker && s < placeholder }
func (s slot) isPod() bool      { return s >= firstWorker && s < firstJob }
func (s slot) isHookPod() bool  { return s >= firstHookPod && s < firstJob }
func (s slot) isJob() bool      { return s >= firstJob && s < transfer }
func (s slot) isTemplate() bool { return s >= firstTemplate && s < firstSender }
func (s slot) isSender() bool   { return s >= firstSender }
func (s slot) isTemporary() bool {
	return s == prime || s >= firstWorker
}

func (s slot) job() slot { return s - firstHookPod + firstJob }
func (s slot) pod() slot { return s - firstJob + firstHookPod }

// hook returns the PVC' and the event that a Job, its pod or its template is for.
func (s slot) hook() (prime uint8, event int) {
	if s.isHookPod() {
		s = s.job()
	} else if s.isTemplate() {
		s -= firstTemplate - firstJob
	}
	return uint8(int(s-firstJob)/len(events) + 1), int(s-firstJob) % len(events)
}

func (s slot) String() string {
	switch {
	case s < firstVolume:
		return [...]string{"", "claim", "PVC'", "the administrator's PV", "another PV"}[s]
	case s.isVolume():
		return fmt.Sprint("PV ", int(s-firstVolume)+1)
	case s.isWorker():
		return fmt.Sprint("worker ", int(s-firstWorker)+1)
	case s == placeholder:
		return "placeholder"
	case s == transfer:
		return "transfer"
	case s.isSender():
		return fmt.Sprint("sender ", int(s-firstSender)+1)
	case s.isHookPod():
		return "pod of " + s.job().String()
	case s.isTemplate():
		return "template of " + (s - firstTemplate + firstJob).String()
	}
	prime, event := s.hook()
	return fmt.Sprint(events[event], " Job ", prime)
}

// set is a set of slots.
type set [2]uint64

func span(from, to slot) (m set) {
	for s := from; s < to; s++ {
		m.add(s)
	}
	return m
}

func (m *set) has(s slot) bool { return m[s/64]>>(s%64)&1 != 0 }
func (m *set) add(s slot)      { m[s/64] |= 1 << (s % 64) }
func (m *set) remove(s slot)   { m[s/64] &^= 1 << (s % 64) }
func (m *set) empty() bool     { return *m == set{} }

// watch is the range of slots that one of the controller's caches holds.
type watch struct {
	name     string
	from, to slot
}

// watches lists what each of the controller's caches holds.
var watches = []watch{
	{"claims", claim, adminVolume},
	{"volumes", adminVolume, firstWorker},
	{"pods", firstWorker, firstJob},
	{"Jobs", firstJob, transfer},
	{"PodTemplates", firstTemplate, firstSender},
	// They are in the cache of pods. To let them lag alone only adds orders.
	{"senders", firstSender, slots},
}

// The phases of objects, in Kubernetes' own words.
const (
	pending   = "Pending"
	bound     = "Bound"
	available = "Available"
	released  = "Released"
	running   = "Running"
	succeeded = "Succeeded"
	failed    = "Failed"
	suspended = "Suspended"
	// A transfer is asked to stop by a patch, and its operator then stops it.
	asked   = "Asked"
	stopped = "Stopped"
)

// The ways to delete an owner that wait for the garbage collector.
const (
	foreground = "foreground"
	orphan     = "orphan"
)

// object is as much of an API object as the model varies. Its JSON is in the frozen fixtures.
type object struct {
	Slot slot `json:"-"`
	// UID counts the objects that have had this name. It is 0 if there is none.
	UID      uint8  `json:"uid"`
	Phase    string `json:"phase"`
	Deleting bool   `json:"deleting,omitempty"`
	Cascade  string `json:"cascade,omitempty"`
	// Owned says that it has a reference to its owner, and Foreign that it is not ours at all.
	Owned   bool `json:"owned,omitempty"`
	Foreign bool `json:"foreign,omitempty"`
	// Volume is what a claim is bound to, or what a pod has mounted.
	Volume slot `json:"volume,omitempty"`

	// Of claims. Node is the selected node, and Asked our note of it: "none" with a placeholder.
	Node      bool   `json:"node,omitempty"`
	Asked     string `json:"asked,omitempty"`
	Finalizer bool   `json:"finalizer,omitempty"`
	State     string `json:"state,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	// Gates has a bit for each of gatePoints.
	Gates   uint8 `json:"gates,omitempty"`
	Forced  bool  `json:"forced,omitempty"`
	Retries uint8 `json:"retries,omitempty"`

	// Of volumes. Ref and RefUID are the claimRef.
	Ref          slot   `json:"ref,omitempty"`
	RefUID       uint8  `json:"refUID,omitempty"`
	Retain       bool   `json:"retain,omitempty"`
	ByController bool   `json:"byController,omitempty"`
	Mark         string `json:"mark,omitempty"`
	Hold         string `json:"hold,omitempty"`
	From         string `json:"from,omitempty"`
	Revision     string `json:"revision,omitempty"`
	// Kept is the label of an unfinished volume, and KeptFor the claim that it names.
	Kept    bool   `json:"kept,omitempty"`
	KeptFor string `json:"keptFor,omitempty"`

	// Of pods: the PVC' and the edition of the source that it was made for, and its exit status.
	For           uint8 `json:"for,omitempty"`
	Edition       uint8 `json:"edition,omitempty"`
	Exit          uint8 `json:"exit,omitempty"`
	Unschedulable bool  `json:"unschedulable,omitempty"`
	// Checks says that a worker only compares the volume with a golden one. A PVC' has an Edition if it is a clone.
	Checks bool `json:"checks,omitempty"`
	// Content is the edition that a worker, or the PVC' of a function, says is written.
	Content uint8 `json:"content,omitempty"`
	// Turn is on a Job whose turn has come.
	Turn string `json:"turn,omitempty"`
}

func (o *object) exists() bool { return o.UID != 0 }

// open reports a claim that still wants a volume.
func (o *object) open() bool { return o.exists() && !o.Deleting && o.Volume == none }

var gatePoints = [...]state.GatePoint{state.PreBind, state.PreStop, state.PreRelease}

// The bits of object.Gates.
const (
	preBind = 1 << iota
	preStop
	preRelease
)

// id stands for a value in a table. Equal values have equal ids, and the zero value has 0.
type id uint32

// table keeps worlds small and comparable, by holding their large parts once.
type table[K comparable, V any] struct {
	ids    map[K]id
	values []*V
}

func newTable[K comparable, V any]() table[K, V] {
	var zero K
	return table[K, V]{ids: map[K]id{zero: 0}, values: []*V{new(V)}}
}

func (t *table[K, V]) intern(key K, value V) id {
	known, ok := t.ids[key]
	if !ok {
		kept := value
		known = id(len(t.values))
		t.ids[key], t.values = known, append(t.values, &kept)
	}
	return known
}

type objects [slots]id

// disk is the truth about a volume's storage, which the controller cannot see.
type disk struct {
	Exists bool `json:"exists,omitempty"`
	// Edition is that of the source which has been written to it, and Full says that all of it has.
	Edition uint8 `json:"edition,omitempty"`
	Full    bool  `json:"full,omitempty"`
	// Tainted says that it holds two editions, or has a writer that nobody can see.
	Tainted bool `json:"tainted,omitempty"`
	// Prepared and Finished say that the PrePopulate and PostPopulate hooks have succeeded on it.
	Prepared bool `json:"prepared,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// Given says that the claim has bound it.
	Given bool `json:"given,omitempty"`
}

// millis is a time, counted from epoch.
type millis uint32

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func (t millis) time() time.Time { return epoch.Add(time.Duration(t) * time.Millisecond) }

// world is one state of the cluster and the controller.
type world struct {
	api objects
	// made counts the objects that were ever made under each name.
	made  [slots]uint8
	disks [maxPrimes]disk
	now   millis
	// creating is the set of volumes whose CreateVolume is in flight.
	creating set
	// late is a create that has timed out, and is yet to land.
	late      id
	lateSince millis

	// edition counts the source's edits, from 1.
	edition                            uint8
	sourceGone, classGone, terminating bool
	// adminRetains is the policy that the administrator's volume was found with.
	adminRetains bool
	node         nodeState

	history
	schedule
	process
}

// nodeState is how it stands with the node that volumes are made for.
type nodeState uint8

const (
	nodeReady nodeState = iota
	nodeFull
	nodeGone
)

// history is what the invariants must know of the way that a run has come.
type history struct {
	// landedLate holds the objects that a timed-out create has made.
	landedLate set
	// stripped says that somebody removed our finalizer.
	stripped bool
	// classWent says that the class has been deleted, which may leave a volume in doubt.
	classWent bool
	// nodeWent says that the node has been gone, so that no volume was to be expected for it.
	nodeWent bool
	// held says that we have put a hold on the administrator's volume.
	held bool
	// outbid says that the binder has turned down a volume of ours, as its PVC' had bound another.
	outbid bool
	// swapped says that somebody has put a copy in the place of PVC'.
	swapped bool
	// overdue says that the create of a worker has landed 10 s or more after it timed out.
	overdue bool
	// undercut says that something has happened which lets an abort's hooks be skipped.
	undercut bool
	// hooksRun has a bit for each abort event whose hook has started.
	hooksRun uint8
	// dirty says that the fill function has been called since the cleanup function last succeeded.
	dirty bool
}

// schedule holds the liberties that a fault has given to the order of steps.
type schedule struct {
	// stale is the set of slots whose cache is behind. arming is a part of it that has yet to miss a change.
	stale, arming set
	// paused lets the cluster move before the controller's next step, though that is in mid-pass.
	paused bool
	// slow lets time pass although the cluster has work to do.
	slow bool
	// waited counts how often time has passed while something lagged.
	waited uint8
}

// model is a scenario, and the tables that its worlds point into.
type model struct {
	scenario
	objects table[object, object]
	decider
	// scratch keeps edits from allocating.
	scratch       object
	scratchInputs inputs
	// broken is the invariant that the latest step broke.
	broken string
	// story collects a description of each step while a trace is replayed.
	story *[]string
}

func newModel(s scenario) *model {
	return &model{scenario: s, objects: newTable[object, object](), decider: newDecider(s)}
}

// start returns the world in which the claim has just been created.
func (m *model) start() world {
	w := world{edition: 1}
	m.create(&w, object{Slot: claim, Phase: pending, Gates: m.gates})
	return w
}

func (m *model) object(i id) *object          { return m.objects.values[i] }
func (m *model) get(w *world, s slot) *object { return m.objects.values[w.api[s]] }
func (m *model) intern(o object) id           { return m.objects.intern(o, o) }

// require notes a broken invariant.
func (m *model) require(holds bool, otherwise string) {
	if !holds && m.broken == "" {
		m.broken = otherwise
	}
}
