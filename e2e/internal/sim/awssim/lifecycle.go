package awssim

import (
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// A target's health changes when quorum of its probers have each reached the
// threshold. Half of them keep their connection alive, so neither kind of
// prober can decide alone.
const (
	probers = 4
	quorum  = 3
	// maxThreshold is the longest streak that a health check can ask for.
	maxThreshold = 10
)

type health int

const (
	unknown health = iota
	passing
	failing
)

type thresholds struct{ healthy, unhealthy int }

// drainPolicy is what a target group does with established connections.
type drainPolicy struct {
	resetUnhealthy    bool
	unhealthyInterval time.Duration
	resetDeregistered bool
}

// delayed is a value whose changes take effect later, in the order made.
type delayed[T comparable] struct {
	value   T
	since   time.Time
	pending []change[T]
}

type change[T comparable] struct {
	at    time.Time
	value T
}

func (d *delayed[T]) set(at time.Time, value T) { d.pending = append(d.pending, change[T]{at, value}) }

func (d *delayed[T]) advance(now time.Time) {
	for len(d.pending) > 0 && !now.Before(d.pending[0].at) {
		if next := d.pending[0]; next.value != d.value {
			d.value, d.since = next.value, simkit.Latest(d.since, next.at)
		}
		d.pending = d.pending[1:]
	}
}

// lifecycle is one target's state machine. It reads no clock and does no I/O.
type lifecycle struct {
	// inUse says that a listener forwards to the target's group in its zone.
	inUse bool
	// readyAt is when registration completes and probing starts.
	readyAt time.Time
	// streaks holds each prober's run of passes, or of failures if negative.
	streaks [probers]int
	// detected is the probers' verdict, and failedAt when it last left passing.
	detected health
	failedAt time.Time

	deregistered bool
	// After deregistration new connections stop at stopAt, and the API forgets
	// the target at drainedAt. Either may come first.
	stopAt, drainedAt time.Time

	// member and routed are the data plane's view, which lags.
	member delayed[bool]
	routed delayed[health]
	// epoch rises each time the established connections are cut.
	epoch int
	// isCut says that they have been cut for the present failure.
	isCut bool
}

// start begins a registration, which undoes a deregistration only at readyAt.
func (l *lifecycle) start(now, readyAt time.Time) {
	l.routed.set(simkit.Latest(now, l.stopAt), unknown)
	l.member.set(readyAt, true)
	l.inUse, l.deregistered, l.readyAt = true, false, readyAt
	l.streaks, l.detected, l.failedAt = [probers]int{}, unknown, time.Time{}
}

// idle takes the target out of use. Its connections last.
func (l *lifecycle) idle() {
	*l = lifecycle{deregistered: l.deregistered, stopAt: l.stopAt, drainedAt: l.drainedAt, epoch: l.epoch}
}

func (l *lifecycle) deregister(stopAt, drainedAt time.Time) {
	if !l.deregistered {
		l.deregistered, l.stopAt, l.drainedAt = true, stopAt, drainedAt
		l.member.set(stopAt, false)
	}
}

// observe counts one probe. If that changes the verdict, the data plane follows
// after the time that propagation returns.
func (l *lifecycle) observe(now time.Time, prober int, passed bool, limits thresholds, propagation func() time.Duration) {
	if passed {
		l.streaks[prober] = max(l.streaks[prober], 0) + 1
	} else {
		l.streaks[prober] = min(l.streaks[prober], 0) - 1
	}
	var up, down int
	for _, streak := range l.streaks {
		if streak >= limits.healthy {
			up++
		} else if -streak >= limits.unhealthy {
			down++
		}
	}
	verdict := l.detected
	switch {
	case down >= quorum:
		verdict = failing
	case up >= quorum, passed && l.detected == unknown:
		verdict = passing
	}
	if verdict == l.detected {
		return
	}
	if l.detected == passing {
		l.failedAt = now
	}
	l.detected = verdict
	l.routed.set(now.Add(propagation()), verdict)
}

// unanimous reports whether every prober has seen this result often enough for any threshold.
func (l *lifecycle) unanimous(passed bool) bool {
	if passed {
		return slices.Min(l.streaks[:]) >= maxThreshold
	}
	return slices.Max(l.streaks[:]) <= -maxThreshold
}

// clone shares nothing with l.
func (l *lifecycle) clone() lifecycle {
	clone := *l
	clone.member.pending, clone.routed.pending = slices.Clone(l.member.pending), slices.Clone(l.routed.pending)
	return clone
}

// propagate lets the data plane catch up.
func (l *lifecycle) propagate(now time.Time) {
	l.member.advance(now)
	l.routed.advance(now)
}

// settle cuts the connections that are due, and reports whether the target is
// gone for good. failOpen says that its group is forwarding to it regardless.
func (l *lifecycle) settle(now time.Time, policy drainPolicy, failOpen bool) (gone bool) {
	failed := l.routed.value == failing
	if l.deregistered && !now.Before(simkit.Latest(l.stopAt, l.drainedAt)) {
		if policy.resetDeregistered || failed {
			l.epoch++
		}
		return true
	}
	intervalOver := !l.deregistered && !now.Before(l.routed.since.Add(policy.unhealthyInterval))
	switch {
	case !failed || failOpen:
		l.isCut = false
	case !l.isCut && (policy.resetUnhealthy || intervalOver):
		l.isCut = true
		l.epoch++
	}
	return false
}

// status is a target's state and reason in the health API.
type status struct{ state, reason string }

var (
	statusNotRegistered = status{"unused", "Target.NotRegistered"}
	statusNotInUse      = status{"unused", "Target.NotInUse"}
	statusStopped       = status{"unused", "Target.InvalidState"}
	statusRegistering   = status{"initial", "Elb.RegistrationInProgress"}
	statusChecking      = status{"initial", "Elb.InitialHealthChecking"}
	statusHealthy       = status{"healthy", ""}
	statusUnhealthy     = status{"unhealthy", "Target.FailedHealthChecks"}
	statusFailDraining  = status{"unhealthy.draining", "Target.FailedHealthChecks"}
	statusDraining      = status{"draining", "Target.DeregistrationInProgress"}
)

func (l *lifecycle) status(now time.Time, policy drainPolicy) status {
	switch {
	case l.deregistered && l.inUse && now.Before(l.drainedAt):
		return statusDraining
	case l.deregistered:
		return statusNotRegistered
	case !l.inUse:
		return statusNotInUse
	case now.Before(l.readyAt):
		return statusRegistering
	case l.detected == unknown:
		return statusChecking
	case l.detected == passing:
		return statusHealthy
	case !policy.resetUnhealthy && now.Before(l.failedAt.Add(policy.unhealthyInterval)):
		return statusFailDraining
	}
	return statusUnhealthy
}
