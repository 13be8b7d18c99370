//go:build linux

package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/answer"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/autoscaler"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/cluster"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/flows"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/honour"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/kubeproxy"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/redirect"
)

// loop gathers evidence, decides and applies. It refreshes the redirect itself,
// so that a redirect never outlives the deciding, and it leaves everything slow
// to other goroutines.
type loop struct {
	config    Config
	client    *cluster.Client
	kubeProxy *kubeproxy.Client
	answers   *answer.Handler
	table     *redirect.Table
	reporter  *flows.Reporter
	notices   notices
	scaleDown autoscaler.Deadline
	vip       vipRelay
	orders    orders

	evidence honour.Evidence
	// node is nil while the Node does not exist. The evidence keeps its last state.
	node     *corev1.Node
	leaseDue time.Time
	logged   string
}

func (l *loop) run(ctx context.Context, events <-chan cluster.NodeEvent) error {
	if err := l.table.Rehearse(); err != nil {
		klog.ErrorS(err, "Cannot use nftables now, and will try again when the node leaves")
	}
	// A cloud that is named outright is asked even with no API server.
	l.notices.start(ctx, "")
	renewals := make(chan time.Time)
	var refresh <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return l.table.Remove()
		case event := <-events:
			l.observe(ctx, event)
		case reading := <-l.notices.readings:
			l.notices.board.Add(reading, time.Now())
		case renewTime := <-renewals:
			l.evidence = l.evidence.WithLease(renewTime, time.Now())
		case <-refresh:
		}

		now := time.Now()
		l.evidence = l.evidence.WithNotice(l.notices.update(l.node, now), now)
		decision := l.evidence.Decide(now)
		orders, garbled := l.evidence.Orders(now, int32(l.config.KubeProxyPort))
		l.orders.log(orders, garbled)
		refresh = l.nextRefresh(decision, orders, now)
		if decision.DependsOnLeader() && !now.Before(l.leaseDue) {
			l.leaseDue = now.Add(honour.LeaseInterval)
			go l.readLease(ctx, renewals)
		}
		l.apply(decision, l.evidence.Alone(now, int32(l.config.KubeProxyPort)), orders)
	}
}

// nextRefresh returns nil while time alone can change nothing.
func (l *loop) nextRefresh(decision honour.Decision, orders []healthprobe.Order, now time.Time) <-chan time.Time {
	if !decision.DependsOnLeader() && l.notices.standing.Reason == "" && len(orders) == 0 {
		return nil
	}
	wait := redirect.RefreshInterval
	if due := l.evidence.AnswerDue(); due.After(now) {
		wait = min(wait, due.Sub(now))
	}
	for _, order := range orders {
		wait = min(wait, order.Until.Sub(now))
	}
	return time.After(wait)
}

func (l *loop) observe(ctx context.Context, event cluster.NodeEvent) {
	l.node = event.Node
	l.scaleDown.Observe(ctx, event.Node)
	switch {
	case event.Node == nil:
		klog.InfoS("The Node does not exist", "node", l.config.NodeName)
		return
	case event.Listed:
		l.evidence = l.evidence.WithListedNode(event.Node)
	default:
		l.evidence = l.evidence.WithWatchedNode(event.Node, time.Now())
	}
	l.notices.observe(ctx, event.Node)
	l.vip.observe(ctx, event.Node)
	l.kubeProxy.SetNode(event.Node)
	l.answers.SetReady()
}

func (l *loop) readLease(ctx context.Context, renewals chan<- time.Time) {
	renewTime, err := l.client.LeaseRenewTime(ctx, l.config.LeaseNamespace, l.config.LeaseName)
	if err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot tell whether a controller leads")
	}
	select {
	case renewals <- renewTime:
	case <-ctx.Done():
	}
}

func (l *loop) apply(decision honour.Decision, alone []int32, orders []healthprobe.Order) {
	var ports []int32
	var reason string
	if verdict := decision.Verdict; verdict != nil {
		ports, reason = verdict.ProbePorts, "node is "+verdict.Signal.String()
	} else if len(alone) > 0 {
		ports = alone
		reason = fmt.Sprintf("node is under the cloud's termination notice (%s) and no controller has answered", l.notices.standing.Reason)
	}
	l.answers.Tell(ports, reason, orders)
	err := l.table.Apply(slices.Concat(ports, portsOf(orders)))
	if err == nil {
		l.orders.takeOver(portsOf(orders))
	}
	l.log(decision, ports, err)

	// Just after a start, the previous agent's report stands until the Lease is read.
	if decision.Reason != honour.LeaderUnknown {
		situation := flows.Situation{Node: l.node, Verdict: decision.Verdict}
		if len(ports) > 0 {
			situation.StepInErr = err
		}
		l.reporter.Tell(situation)
	}
}

// log writes a line when the outcome changes.
func (l *loop) log(decision honour.Decision, ports []int32, err error) {
	outcome := fmt.Sprint(decision.Reason, decision.Err, ports, err)
	if outcome == l.logged {
		return
	}
	l.logged = outcome
	switch {
	case err != nil:
		klog.ErrorS(err, "Cannot change the redirect", "ports", ports)
	case len(ports) > 0 && decision.Verdict == nil:
		klog.InfoS("Failing probes alone, since no controller has answered the termination notice", "ports", ports, "reason", decision.Reason)
	case decision.Err != nil:
		klog.ErrorS(decision.Err, "Leaving probes to kube-proxy", "reason", decision.Reason)
	case len(ports) > 0:
		klog.InfoS("Failing probes", "ports", ports, "signal", decision.Verdict.Signal.String())
	default:
		klog.InfoS("Leaving probes to kube-proxy", "reason", decision.Reason)
	}
}
