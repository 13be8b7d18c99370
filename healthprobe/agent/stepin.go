//go:build linux

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/answer"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/checks"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/cluster"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/flows"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/honour"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/redirect"
)

// task is all that the loop has decided.
type task struct {
	node     *corev1.Node
	decision honour.Decision
	duty     answer.Duty
	failures checks.Failures
	// garbled is why the Node's orders cannot be read.
	garbled error
	// informed says that the agent knows all that a predecessor could.
	informed bool
}

// stepIn carries a task out, and reports how that went.
type stepIn struct {
	ports                        *ports
	table                        *redirect.Table
	reporter                     *flows.Reporter
	checksReport, redirectReport *cluster.Keeper

	// passing are the redirected ports that need not fail.
	passing []int32
	logged  string
}

// apply returns only the errors that end the agent.
func (s *stepIn) apply(t task) error {
	s.ports.answers.Tell(t.duty)
	if s.ports.inherited && !t.informed && !s.ports.open {
		return nil
	}
	if err := s.ports.claim(); err != nil {
		return err
	}
	if s.ports.open {
		s.report(t, s.redirect(t.duty))
	}
	return s.ports.announce()
}

func (s *stepIn) due(t task) time.Duration {
	if !s.ports.open && t.informed {
		return portRetry
	}
	if s.ports.awaitsKubeProxysPort() {
		return min(bindRetry, cmp.Or(s.table.Due(), bindRetry))
	}
	return s.table.Due()
}

// redirect returns why the duty's failing ports cannot be failed.
func (s *stepIn) redirect(duty answer.Duty) error {
	ports := duty.Ports()
	if s.ports.standingIn {
		ports = slices.DeleteFunc(ports, func(port int32) bool { return port == int32(s.ports.config.KubeProxyPort) })
	}
	fails := func(port int32) bool { return slices.Contains(duty.Failing, port) }
	s.table.Relaying = len(duty.Relayed) > 0
	if err := s.table.Apply(ports); err != nil {
		s.passing = nil
		if slices.ContainsFunc(ports, fails) {
			return err
		}
		return nil
	}

	before := s.passing
	s.passing = slices.DeleteFunc(ports, fails)
	if fresh := slices.DeleteFunc(slices.Clone(s.passing), func(port int32) bool { return slices.Contains(before, port) }); len(fresh) > 0 {
		if err := redirect.HangUp(fresh); err != nil {
			klog.ErrorS(err, "Kept-alive probes will be reset instead of closed", "ports", fresh)
		}
	}
	return nil
}

func (s *stepIn) report(t task, cannotFail error) {
	fault := s.table.Fault()
	s.log(t, fault)
	s.checksReport.Tell(t.node, t.failures.Condition())
	s.redirectReport.Tell(t.node, faultCondition(fault))
	// Just after a start, the previous agent's report stands until the Lease is read.
	if t.decision.Reason != honour.LeaderUnknown {
		s.reporter.Tell(flows.Situation{Node: t.node, Verdict: t.decision.Verdict, StepInErr: cannotFail})
	}
}

func faultCondition(fault error) corev1.NodeCondition {
	if fault == nil {
		return corev1.NodeCondition{}
	}
	reason := "NFTablesUnusable"
	if errors.Is(fault, redirect.ErrSwallowed) {
		reason = "HostFirewall"
	}
	return corev1.NodeCondition{
		Type: healthprobe.ConditionRedirectFailing, Status: corev1.ConditionTrue, Reason: reason,
		Message: "Drains go through the cloud's API alone, and pods get no handover: " + fault.Error(),
	}
}

// log writes a line when the outcome changes.
func (s *stepIn) log(t task, fault error) {
	orders := map[int32]healthprobe.Answer{}
	for _, order := range t.duty.Orders {
		orders[order.Port] = order.Answer
	}
	err := errors.Join(fault, t.decision.Err, t.garbled)
	outcome := fmt.Sprint(t.decision.Reason, t.duty.Failing, t.duty.Reason, orders, t.duty.Relayed, err)
	if outcome == s.logged {
		return
	}
	s.logged = outcome
	switch {
	case err != nil:
		klog.ErrorS(err, "Cannot do all that is asked", "verdict", t.decision.Reason, "ports", t.duty.Ports())
	case len(t.duty.Ports()) == 0:
		klog.InfoS("Leaving probes to kube-proxy", "verdict", t.decision.Reason)
	default:
		klog.InfoS("Answering probes", "verdict", t.decision.Reason, "failing", t.duty.Failing, "because", t.duty.Reason, "orders", orders, "relayed", t.duty.Relayed)
	}
}
