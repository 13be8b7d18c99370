//go:build linux

package agent_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

// acceptTraffic holds each connection until its client closes it.
func (r *rig) acceptTraffic() {
	listener := r.node.Listen(hostPort("", trafficPort))
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}()
		}
	}()
}

func (r *rig) connect(from testnet.Host, network, ip string) net.Conn {
	r.t.Helper()
	conn, err := from.Dial(r.t.Context(), network, hostPort(ip, trafficPort))
	testnet.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestRootFlowsGoFromNewToOpenToNone(t *testing.T) {
	r := newRig(t).start()
	r.acceptTraffic()
	long := r.connect(r.balancer, "tcp", testnet.NodeIPv6)
	r.connect(r.node, "tcp", testnet.NodeIPv4)

	r.drain()
	r.expectFlows(healthprobe.ReasonNewFlows)
	r.expectFlows(healthprobe.ReasonOpenFlows)
	testnet.Must(t, long.Close())
	r.expectFlows(healthprobe.ReasonNoFlows)

	testnet.Must(t, r.connect(r.balancer, "tcp", testnet.NodeIPv4).Close())
	r.expectFlows(healthprobe.ReasonNewFlows)
	r.expectFlows(healthprobe.ReasonNoFlows)

	r.api.edit(removeFlows)
	r.expectFlows(healthprobe.ReasonNoFlows)

	_, err := r.connect(r.balancer, "udp", testnet.NodeIPv4).Write([]byte("x"))
	testnet.Must(t, err)
	r.expectFlows(healthprobe.ReasonNewFlows)

	r.uncordon()
	r.expectFlows("")
	if _, patches := r.api.calls(); patches != 8 {
		t.Errorf("8 transitions took %d patches", patches)
	}
	if r.api.condition(corev1.NodeReady).Status != corev1.ConditionTrue {
		t.Error("the Ready condition was changed")
	}
}

func TestRootALeftoverConditionIsRemoved(t *testing.T) {
	r := newRig(t)
	r.api.edit(func(node *corev1.Node) {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: healthprobe.ConditionFlows, Status: corev1.ConditionFalse, Reason: healthprobe.ReasonNoFlows,
		})
	})
	r.start().expectFlows("")
}

func TestRootWithoutKubeProxyProbesFailAndFlowsAreNotVisible(t *testing.T) {
	r := newRig(t).start()
	testnet.Must(t, r.kubeProxy.Close())
	r.drain()
	r.expect(patience, healthz, fails)
	r.expectFlows(healthprobe.ReasonFlowsNotVisible)
}

func TestRootWithoutTheCapabilityTheAgentSaysSo(t *testing.T) {
	r := newRig(t).startWith()
	r.drain()
	r.expectFlows(healthprobe.ReasonCannotFailProbes)
	if got := r.api.condition(healthprobe.ConditionFlows); got.Status != corev1.ConditionUnknown || !strings.Contains(got.Message, "NET_ADMIN") {
		t.Errorf("the condition does not name the cure: %+v", got)
	}
	r.expectAlways(100*time.Millisecond, healthz, passes)
}
