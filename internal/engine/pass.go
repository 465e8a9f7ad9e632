package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/internal/engine/view"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/lifecycle/announce"
	"github.com/volprime/volprime/internal/state"
)

const (
	// maxRounds ends a pass that keeps finding work, so that other claims get a turn.
	maxRounds = 500
	// unwatchedPoll is how often a wait is checked that no watch would end.
	unwatchedPoll = 5 * time.Second
	// namespacePoll is how often an abort that a hook holds up looks whether its namespace is terminating.
	namespacePoll = time.Minute
)

var (
	// errStale says that a write met a newer object than the cache had.
	errStale = errors.New("the cache is behind")
	// errStopping ends a pass at a stop. The next leader goes on from there.
	errStopping = errors.New("the populator is stopping")
	// errOutOfRounds says that a pass did not come to rest, as when something undoes what it does.
	errOutOfRounds = errors.New("the pass ran out of rounds without coming to a wait")
)

// pass is one reconcile of one claim: it observes, decides and acts until there
// is nothing to do but wait.
type pass struct {
	*Engine
	task     *task
	snapshot lifecycle.Snapshot
	// namespaceChecked says that this pass has asked whether the namespace is terminating.
	namespaceChecked bool
	// events are sent at the end, so that they delay nothing.
	events []event
	// failure is the latest action that failed. The claim names it, and it is tried again.
	failure error
}

func (e *Engine) processNext(ctx context.Context) bool {
	key, stopped := e.queue.Get()
	if stopped {
		return false
	}
	defer e.queue.Done(key)
	if !e.working.Load() {
		return false
	}
	p := &pass{Engine: e, task: e.tasks.get(key)}
	defer p.task.look((*view.View).EndPass)
	logger := e.claimLogger(klog.FromContext(ctx), key)
	ctx = klog.NewContext(ctx, logger)

	decision, err := p.run(ctx)
	switch {
	case err == nil:
		e.queue.Forget(key)
		p.settle(ctx, decision)
	case errors.Is(err, errStopping):
		err = nil
	case errors.Is(err, errStale):
		logger.V(4).Info("Waiting for the cache to catch up")
		e.queue.AddRateLimited(key)
		err = nil
	case e.working.Load():
		p.complain(ctx, err)
		if claim := p.snapshot.Claim; claim != nil && !e.config.Begun(claim) {
			// Admission may refuse its finalizer for good.
			e.releaseSlots(key)
		}
		e.queue.AddRateLimited(key)
	}
	p.sendEvents(ctx)
	if e.config.OnSync != nil && p.task.claim != nil && e.config.Names(p.task.claim) {
		e.config.OnSync(key.UID, decision.Status.Reason, decision.Done, errors.Join(err, p.failure, p.task.takeCallErr()))
	}
	return true
}

// claimLogger names the claim in every line. Of an orphan's claim only the UID is known.
func (e *Engine) claimLogger(logger klog.Logger, key view.Key) klog.Logger {
	if claim := e.cachedClaim(key); claim != nil {
		logger = logger.WithValues("claim", klog.KObj(claim))
	}
	return logger.WithValues("claimUID", key.UID)
}

// run returns the decision to wait, or to be done.
func (p *pass) run(ctx context.Context) (_ lifecycle.Decision, err error) {
	logger := klog.FromContext(ctx)
	defer rescue(logger, &err)
	for range maxRounds {
		p.observe()
		decision := lifecycle.Next(p.snapshot)
		if err := p.store(ctx, decision); errors.Is(err, errNoStatus) {
			continue
		} else if err != nil {
			return lifecycle.Decision{}, err
		}
		due := !decision.Done && !decision.Until.IsZero() && !p.now().Before(decision.Until)
		if len(decision.Actions) == 0 && !decision.Again && !due {
			return decision, nil
		}
		for _, action := range decision.Actions {
			logger.V(4).Info("Decided", "action", action.Key().String(), "step", decision.Status.Reason)
			if ok, err := p.try(ctx, action); err != nil {
				return lifecycle.Decision{}, err
			} else if !ok {
				break
			}
		}
		if !p.working.Load() {
			return lifecycle.Decision{}, errStopping
		}
	}
	return lifecycle.Decision{}, errOutOfRounds
}

// observe takes a snapshot. It makes no request.
func (p *pass) observe() {
	task, cached := p.task, p.cached(p.task.key)
	var s lifecycle.Snapshot
	task.look(func(v *view.View) { s = v.Snapshot(&p.config.Scope, task.key, cached, p.Engine) })
	if prime := view.Prime(&s); prime != nil {
		task.prime = prime
	}
	task.claim, task.class = cmp.Or(s.Claim, task.claim), cmp.Or(s.PrimeClass(), task.class)
	if claim := s.Claim; claim != nil && p.config.Names(claim) && (claim.Spec.VolumeName == "" || p.config.Begun(claim)) {
		s.Source, s.SourceProblem = p.sourceOf(claim)
	}
	s.Started, s.Now = p.began, p.now()
	s.Crowd, s.Slot, s.NoCondition, s.Memory = p.tasks.crowd(task), p.slots.state(task.key), p.noStatus.active(s.Now), task.memory
	if s.Source != nil && s.Source.Cache != nil {
		if made := lifecycle.StateOf(s.Prefix, s.Claim).Work.Copy; made != nil && p.copies.holds(task.key, lifecycle.CopyGroup(made)) {
			s.CopySlot = p.copies.state(task.key)
		}
	}
	s.Call, s.Progress = task.latest()
	s.TenantLeaves = p.tenantLeaves(s.Claim)
	if task.terminating {
		s.NamespacePhase = corev1.NamespaceTerminating
	} else if p.namespaceChecked {
		s.NamespacePhase = corev1.NamespaceActive
	}
	p.snapshot = s
}

// store makes a decision's write, if it has one, and then lets the rest of it take effect.
func (p *pass) store(ctx context.Context, decision lifecycle.Decision) error {
	if decision.Write != nil {
		if err := p.writeClaim(ctx, decision.Write); err != nil {
			if !errors.Is(err, errStale) && !errors.Is(err, errNoStatus) {
				p.task.memory = p.task.memory.Unwritten(decision)
			}
			return err
		}
	}
	p.task.memory = decision.Memory
	if decision.FailedAttempt != "" {
		klog.FromContext(ctx).Info("An attempt to fill the volume failed", "cause", decision.FailedAttempt)
	}
	for _, told := range decision.Events {
		p.noteEvent(ctx, told, nil)
	}
	// An inner claim is counted with the user's.
	if claim := p.snapshot.Claim; claim == nil || len(p.config.PrimeKeys(claim)) == 0 {
		p.metrics.observe(p.task, p.snapshot, decision)
	}
	return nil
}

// try carries out an action and remembers its result. An error ends the pass.
func (p *pass) try(ctx context.Context, action lifecycle.Action) (ok bool, err error) {
	err = p.act(ctx, action)
	if errors.Is(err, errStale) || ctx.Err() != nil {
		return false, cmp.Or(ctx.Err(), err)
	}
	var result lifecycle.Result
	if err == nil {
		p.metrics.acted(p.snapshot, action)
	} else {
		p.failure = err
		p.task.terminating = p.task.terminating || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		result = lifecycle.Result{Error: clusterWords(err), Refused: refused(err), Permanent: isPermanent(err)}
		if _, disowns := action.(lifecycle.Disown); result.Refused && !disowns {
			// That is the cluster's or the user's to mend, and the claim says so.
			klog.FromContext(ctx).V(2).Info("Refused", "action", action.Key().String(), "cause", result.Error)
		} else {
			klog.FromContext(ctx).Error(err, "A request failed", "action", action.Key().String())
		}
	}
	p.task.memory = p.task.memory.After(action, result, p.now())
	return err == nil, nil
}

// settle arranges what follows a pass that came to its end.
func (p *pass) settle(ctx context.Context, decision lifecycle.Decision) {
	key, claim, logger := p.task.key, p.snapshot.Claim, klog.FromContext(ctx)
	p.tasks.setRoutine(p.task, !decision.Done && announce.Routine(decision.Status.Reason))
	if decision.Done || !decision.KeepSlot {
		p.releaseSlots(key)
	}
	if decision.Done {
		if decision.Write != nil {
			logger.V(4).Info("Done", "reason", decision.Status.Reason, "message", decision.Status.Message)
		}
		p.task.cancelCall()
		p.tasks.forget(key)
		if claim != nil && claim.Spec.VolumeName != "" && !p.config.Begun(claim) && len(p.config.PrimeKeys(claim)) == 0 {
			p.claims.Drop(claim)
			p.forgetRelated(key)
		}
		return
	}
	if p.task.logged != decision.Status {
		p.task.logged = decision.Status
		if logger := logger.V(4); logger.Enabled() {
			phase := lifecycle.Abort
			if claim != nil {
				phase = lifecycle.PhaseOf(p.config.Prefix, cmp.Or(decision.Write, claim))
			}
			logger.Info("Waiting", "reason", decision.Status.Reason, "message", decision.Status.Message, "phase", phase)
		}
	}
	if !decision.Until.IsZero() {
		p.queue.AddAfter(key, decision.Until.Sub(p.now()))
	}
	cached := p.cached(key)
	p.task.look(func(v *view.View) {
		if v.Unwatched(cached) {
			p.queue.AddAfter(key, unwatchedPoll)
		}
	})
	if p.namespaceChecked {
		p.queue.AddAfter(key, namespacePoll)
	}
	if p.snapshot.Method == lifecycle.ByPod {
		p.followLog(ctx)
	}
}

// complain reports a failure that the claim cannot be made to show.
func (p *pass) complain(ctx context.Context, err error) {
	klog.FromContext(ctx).Error(err, "Cannot go on with the claim; will try again")
	var status apierrors.APIStatus
	if errors.As(err, &status) && p.task.complaint != err.Error() {
		p.task.complaint = err.Error()
		p.events = append(p.events, event{Event: announce.Event{Warning: true, Reason: string(state.RequestFailed), Message: err.Error()}})
	}
}
