package honour

import (
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// AnswerTime is how long a controller has to answer a termination notice.
const AnswerTime = 2 * time.Second

// WithNotice adds whether a notice stands on which the agent may act alone.
func (e Evidence) WithNotice(stands bool, now time.Time) Evidence {
	if !stands {
		e.answerDue = time.Time{}
	} else if e.answerDue.IsZero() {
		e.answerDue = now.Add(AnswerTime)
	}
	return e
}

// AnswerDue returns when the agent stops waiting for a controller, or zero if there is no notice.
func (e Evidence) AnswerDue() time.Time { return e.answerDue }

// Alone returns the ports to fail because no controller has answered a notice.
// It returns none while a verdict is honoured.
func (e Evidence) Alone(now time.Time, kubeProxyPort int32) []int32 {
	decision := e.Decide(now)
	if e.answerDue.IsZero() || now.Before(e.answerDue) || decision.Reason == Honoured {
		return nil
	}
	var ports []int32
	if decision.DependsOnLeader() {
		ports = slices.Clone(e.verdict.ProbePorts)
	}
	var drained string
	if e.node != nil {
		drained = healthprobe.Condition(e.node, healthprobe.ConditionDrained).Reason
	}
	// A balancer that holds the node may have no other target, whatever the rest did.
	held := drained == healthprobe.ReasonHeldByFloor
	inNoBalancer := drained == healthprobe.ReasonDrained && decision.Reason == NoVerdict
	if !held && !inNoBalancer && !slices.Contains(ports, kubeProxyPort) {
		ports = append(ports, kubeProxyPort)
	}
	return ports
}
