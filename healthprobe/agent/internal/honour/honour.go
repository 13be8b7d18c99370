// Package honour decides whether the agent obeys the verdict on its Node, or acts alone.
// It does no I/O and reads no clock.
package honour

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// LeaseInterval is how often the Lease must be read while a verdict stands.
const LeaseInterval = 10 * time.Second

// comparableFor is how long a reading of the Lease can date the next one. After
// a longer gap a changed renewTime may be as old as the gap.
const comparableFor = 3 * LeaseInterval

// Reason says why a verdict is honoured or not.
type Reason string

// The reasons.
const (
	NoVerdict     Reason = "NoVerdict"
	Garbled       Reason = "GarbledVerdict"
	SignalGone    Reason = "SignalGone"
	LeaderUnknown Reason = "LeaderUnknown"
	LeaderSilent  Reason = "LeaderSilent"
	Honoured      Reason = "Honoured"
)

// Decision is what to do about the verdict.
type Decision struct {
	Reason Reason
	// Verdict is set if and only if the reason is Honoured.
	Verdict *healthprobe.Verdict
	// Err is set if and only if the reason is Garbled.
	Err error
}

// DependsOnLeader reports whether a verdict stands, so that time and the Lease matter.
func (d Decision) DependsOnLeader() bool {
	return d.Reason == Honoured || d.Reason == LeaderUnknown || d.Reason == LeaderSilent
}

// Evidence is what the agent has seen. The zero value has seen nothing.
type Evidence struct {
	node    *corev1.Node
	verdict *healthprobe.Verdict
	garbled error

	leaseAsked  bool
	renewTime   time.Time // by the leader's clock
	leaseReadAt time.Time // by ours
	leaderSeen  time.Time // by ours

	answerDue time.Time
}

// WithListedNode adds a Node whose verdict may have been written at any time.
func (e Evidence) WithListedNode(node *corev1.Node) Evidence {
	e.node = node
	e.verdict, e.garbled = usableVerdict(node)
	return e
}

// WithWatchedNode adds a change to the Node that has just happened. Only a
// leader writes verdicts, so a new one is proof of a leader.
func (e Evidence) WithWatchedNode(node *corev1.Node, now time.Time) Evidence {
	before := e.node
	e = e.WithListedNode(node)
	if e.verdict != nil && before != nil && before.UID == node.UID &&
		before.Annotations[healthprobe.VerdictAnnotation] != node.Annotations[healthprobe.VerdictAnnotation] {
		e.leaderSeen = now
	}
	return e
}

// WithLease adds a reading of the Lease's renewTime, which is zero if the
// Lease could not be read. The leader's clock is trusted only when there is no
// recent reading to compare with.
func (e Evidence) WithLease(renewTime, now time.Time) Evidence {
	e.leaseAsked = true
	if renewTime.IsZero() {
		return e
	}
	if !renewTime.Equal(e.renewTime) {
		seen := now
		if e.leaseReadAt.IsZero() || now.Sub(e.leaseReadAt) > comparableFor {
			seen = now.Add(-max(0, now.Sub(renewTime)))
		}
		if seen.After(e.leaderSeen) {
			e.leaderSeen = seen
		}
	}
	e.renewTime, e.leaseReadAt = renewTime, now
	return e
}

// Decide honours the verdict while its signal remains and a controller has led lately.
func (e Evidence) Decide(now time.Time) Decision {
	switch {
	case e.garbled != nil:
		return Decision{Reason: Garbled, Err: e.garbled}
	case e.verdict == nil:
		return Decision{Reason: NoVerdict}
	case !e.verdict.Signal.PresentOn(e.node):
		return Decision{Reason: SignalGone}
	case now.Sub(e.leaderSeen) < healthprobe.LeaderSilence:
		return Decision{Reason: Honoured, Verdict: e.verdict}
	case !e.leaseAsked:
		return Decision{Reason: LeaderUnknown}
	default:
		return Decision{Reason: LeaderSilent}
	}
}

func usableVerdict(node *corev1.Node) (*healthprobe.Verdict, error) {
	verdict, err := healthprobe.VerdictOn(node)
	if verdict == nil {
		return nil, err
	}
	for _, port := range slices.Concat(verdict.ProbePorts, verdict.TrafficPorts) {
		if port < 1 || port > math.MaxUint16 {
			return nil, fmt.Errorf("node %s: annotation %s names port %d, which is not from 1 to 65535, remove it",
				node.Name, healthprobe.VerdictAnnotation, port)
		}
	}
	return verdict, nil
}
