package explore

// binding says when a volume is provisioned.
type binding uint8

const (
	immediate binding = iota
	firstConsumer
	// noConsumer is a WaitForFirstConsumer class with fill-immediately, which needs a placeholder.
	noConsumer
)

// topology says from where a volume can be reached. With any but the first, the controller sees nodes.
type topology uint8

const (
	anywhere topology = iota
	zonal
	hostTied
)

// scenario is a claim, its class and the populator's options.
type scenario struct {
	name string
	// retain is a class whose annotation lets unfinished volumes go, unless their storage is shared.
	retain, shared bool
	topology       topology
	binding        binding
	// function is a function filler with a cleanup function. With policy it makes an object that the policy stops.
	function, policy bool
	// fixedNamespace also names PVC' as other populators do.
	fixedNamespace bool
	// machinery adds what that package does: it ignores edits, mutates PVC', and may not write the condition.
	machinery bool
	cache     caching
	// crowd is how many other claims wait for Kubernetes.
	crowd int
	gates uint8
	hooks []int
	// abort deletes the claim in mid-fill at no fault's cost, so that every fault can hit the abort.
	abort bool
	// from, if set, keeps pairs of faults to the part of the run that the scenario is about, unless the search is deep.
	from   func(*model, *world) bool
	mutant mutant
}

// mixed has every option in few scenarios. The fixtures refer to scenarios by name.
var mixed = []scenario{
	{name: "retain", retain: true},
	{name: "function-first-consumer-fixed-namespace", function: true, binding: firstConsumer, fixedNamespace: true},
	{name: "post-populate-hook", hooks: []int{postPopulate}, gates: preBind, from: filling},
	{name: "abort-hooks", abort: true, hooks: []int{preAbort, postAbort}, gates: preStop | preRelease, from: filling},
	{name: "abort-policy", abort: true, function: true, policy: true, from: filling},
}

// plain has the other options one by one.
var plain = []scenario{
	{name: "delete"},
	{name: "first-consumer", binding: firstConsumer},
	{name: "placeholder", binding: noConsumer, retain: true},
	{name: "function", function: true, retain: true},
	{name: "fixed-namespace", fixedNamespace: true, retain: true},
	{name: "pre-populate-hook", hooks: []int{prePopulate}},
	{name: "shared-storage", retain: true, shared: true},
	{name: "host", binding: firstConsumer, topology: hostTied},
	{name: "zone-in-a-crowd", binding: firstConsumer, topology: zonal, crowd: 30},
	{name: "machinery-pod", machinery: true, fixedNamespace: true, retain: true},
	{name: "machinery-function", machinery: true, fixedNamespace: true, function: true},
}

// fromGolden has the ways in which a volume is made from a golden one.
var fromGolden = []scenario{
	{name: "cache-clone", cache: trustedClones, retain: true},
	{name: "cache-empty-clone", cache: emptyClones},
	{name: "cache-copy", cache: podCopies},
}

// filling reports whether a worker, or the fill function, is at work.
func filling(m *model, w *world) bool {
	return m.some(w, firstWorker, placeholder, func(pod *object) bool { return pod.Phase == running }) || w.call.running && !w.call.cleanup
}
