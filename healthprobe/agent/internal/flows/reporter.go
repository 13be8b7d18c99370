//go:build linux

package flows

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 15 * time.Second
)

// Situation is what the reporter must know.
type Situation struct {
	// Node is nil if there is none to write to.
	Node *corev1.Node
	// Verdict is the one being honoured, or nil.
	Verdict *healthprobe.Verdict
	// StepInErr is why the verdict's probes cannot be failed.
	StepInErr error
}

// Conditions writes a Node's conditions, and fails with a conflict if the Node has changed.
type Conditions interface {
	SetCondition(context.Context, *corev1.Node, corev1.NodeCondition) error
	RemoveCondition(context.Context, *corev1.Node, corev1.NodeConditionType) error
}

// Reporter keeps healthprobe.ConditionFlows current.
type Reporter struct {
	conditions Conditions
	host       Host
	situations chan Situation

	watch *watch
	// outdated is the version of the Node that is known to have a successor.
	outdated string
	retryAt  time.Time
	backoff  time.Duration
}

// NewReporter returns a reporter that does nothing until it runs and is told a situation.
func NewReporter(conditions Conditions, host Host) *Reporter {
	return &Reporter{conditions: conditions, host: host, situations: make(chan Situation, 1)}
}

// Tell replaces the situation and never blocks. Only one goroutine may call it.
func (r *Reporter) Tell(situation Situation) {
	select {
	case <-r.situations:
	default:
	}
	r.situations <- situation
}

// Run counts and reports until the context ends. With no verdict it sleeps.
func (r *Reporter) Run(ctx context.Context) {
	var situation Situation
	var wake <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case situation = <-r.situations:
		case <-wake:
		}
		settled := r.publish(ctx, situation.Node, r.find(situation))
		switch {
		case !settled:
			wake = time.After(countInterval)
		case r.watch != nil:
			wake = time.After(time.Until(r.watch.due))
		default:
			wake = nil
		}
	}
}

func (r *Reporter) find(situation Situation) finding {
	switch {
	case situation.Node == nil || situation.Verdict == nil:
		r.watch = nil
		return finding{}
	case situation.StepInErr != nil:
		r.watch = nil
		return unknown(healthprobe.ReasonCannotFailProbes, situation.StepInErr.Error())
	case !r.watch.follows(situation.Verdict):
		r.watch = newWatch(r.host, situation.Verdict)
	}
	r.watch.update(situation.Verdict)
	return r.watch.finding
}

// publish makes the Node's condition say so, and returns false if it must be tried again.
func (r *Reporter) publish(ctx context.Context, node *corev1.Node, want finding) bool {
	if node == nil {
		return true
	}
	have := healthprobe.Condition(node, healthprobe.ConditionFlows)
	if (have.Status == want.status && have.Reason == want.reason) || node.ResourceVersion == r.outdated {
		return true
	}
	if time.Now().Before(r.retryAt) {
		return false
	}
	var err error
	if want == (finding{}) {
		err = r.conditions.RemoveCondition(ctx, node, healthprobe.ConditionFlows)
	} else {
		err = r.conditions.SetCondition(ctx, node, condition(have, want, metav1.Now()))
	}
	switch {
	case err == nil:
		klog.InfoS("Updated the flows condition", "from", have.Reason, "to", want.reason)
	case !apierrors.IsConflict(err) && ctx.Err() == nil:
		r.backoff = min(max(2*r.backoff, firstRetry), lastRetry)
		r.retryAt = time.Now().Add(r.backoff)
		klog.ErrorS(err, "Cannot update the flows condition", "to", want.reason, "retryIn", r.backoff)
		return false
	}
	r.outdated, r.backoff = node.ResourceVersion, 0
	return true
}

func condition(have corev1.NodeCondition, want finding, now metav1.Time) corev1.NodeCondition {
	transition := now
	if have.Status == want.status {
		transition = have.LastTransitionTime
	}
	return corev1.NodeCondition{
		Type: healthprobe.ConditionFlows, Status: want.status, Reason: want.reason, Message: want.message,
		LastHeartbeatTime: now, LastTransitionTime: transition,
	}
}
