//go:build linux

package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

// expectCondition waits until the condition's message has the part, or with "" until it is absent.
func (r *rig) expectCondition(conditionType corev1.NodeConditionType, part string) {
	r.t.Helper()
	testnet.Within(r.t, patience, string(conditionType)+" says "+part, func() bool {
		condition := r.api.condition(conditionType)
		return (condition.Status == corev1.ConditionTrue) == (part != "") && strings.Contains(condition.Message, part)
	})
}

func TestRootAFailingCheckFailsProbesOnlyWithTheControllersLeaveAndAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.config.HostRoot, r.config.Checks = t.TempDir(), `[{"name":"marker","file":{"path":"/run/ok"},"period":"100ms"}]`
	r.start()
	r.expectCondition(healthprobe.ConditionChecksFailing, "marker fails: /run/ok is missing")
	r.expect(0, healthz, passes)

	r.orderOn(healthprobe.DefaultPort, healthprobe.AnswerFailCheck, time.Minute)
	if body := r.expect(patience, healthz, fails); !strings.Contains(body, "marker") || strings.Contains(body, "/run/ok") {
		t.Errorf("%s must name the check, and no more", body)
	}

	r.signal(syscall.SIGTERM)
	<-r.exited
	_, patches := r.api.calls()
	r.start().expect(patience, healthz, fails)
	if _, now := r.api.calls(); now != patches {
		t.Errorf("the next agent made %d writes", now-patches)
	}

	testnet.Must(t, os.MkdirAll(filepath.Join(r.config.HostRoot, "run", "ok"), 0o700))
	r.expect(patience, healthz, passes)
	r.expectCondition(healthprobe.ConditionChecksFailing, "")
}

func TestRootThePodNetworkCheckFailsOnlyUntilTheNetworkHasBeenReady(t *testing.T) {
	r := newRig(t)
	r.config.CheckPodNetwork = true
	setReady := func(status corev1.ConditionStatus, message string) {
		r.api.edit(func(node *corev1.Node) {
			for i, condition := range node.Status.Conditions {
				if condition.Type == corev1.NodeReady {
					node.Status.Conditions[i].Status, node.Status.Conditions[i].Message = status, message
				}
			}
		})
	}
	const noPlugin = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"
	setReady(corev1.ConditionFalse, noPlugin)
	r.orderOn(healthprobe.DefaultPort, healthprobe.AnswerFailCheck, time.Minute)
	r.start().expect(patience, healthz, fails)
	r.expectCondition(healthprobe.ConditionChecksFailing, "pod-network")

	setReady(corev1.ConditionTrue, "")
	r.expect(patience, healthz, passes)
	setReady(corev1.ConditionFalse, noPlugin)
	r.expectAlways(time.Second, healthz, passes)
}
