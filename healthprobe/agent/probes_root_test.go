//go:build linux

package agent_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/redirect"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

const (
	passes = http.StatusOK
	fails  = http.StatusServiceUnavailable
)

func TestRootStepsInAndOutInBothFamilies(t *testing.T) {
	r := newRig(t).start()
	r.expect(patience, healthz, passes)
	if reads, patches := r.api.calls(); r.node.HasTable("lameduck") || reads+patches > 0 {
		t.Errorf("a serving node has a table, or made %d Lease reads and %d patches", reads, patches)
	}

	r.drain()
	r.expect(patience, healthz, fails)
	for _, ip := range []string{testnet.NodeIPv4, testnet.NodeIPv6} {
		for target, fromKubeProxy := range map[string]string{
			url(ip, healthprobe.DefaultPort, "/healthz"): `"lastUpdated":"2026-01-01T00:00:00Z"`,
			url(ip, servicePort, "/livez"):               `"name":"web"`,
		} {
			if body := r.expect(patience, target, fails); !strings.Contains(body, fromKubeProxy) || !strings.Contains(body, `"reason":"node is cordoned"`) {
				t.Errorf("%s: %s lacks the reason or %s", target, body, fromKubeProxy)
			}
		}
		r.expect(0, url(ip, healthprobe.DefaultPort, "/livez"), passes)
		r.expect(0, url(ip, agent.DefaultPort, "/livez"), passes)
		r.expect(0, url(ip, otherPort, "/healthz"), passes)
	}

	r.uncordon()
	r.expect(patience, healthz, passes)
	r.expect(0, url(testnet.NodeIPv6, servicePort, "/"), passes)
	testnet.Within(t, patience, "the table is gone", func() bool { return !r.node.HasTable("lameduck") })
}

func TestRootKubeProxyAnswersAsSoonAsTheAgentHasEnded(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t).start()
			r.drain()
			r.expect(patience, healthz, fails)
			r.signal(signal)
			<-r.exited
			r.expect(0, healthz, passes)
			if r.node.HasTable("lameduck") {
				t.Error("the table is left over")
			}
			if signal == syscall.SIGTERM && r.exitErr != nil {
				t.Errorf("the agent ended with %v", r.exitErr)
			}

			r.start()
			r.expect(patience, healthz, fails)
		})
	}
}

func TestRootAFrozenAgentStepsOutAndThenInAgain(t *testing.T) {
	r := newRig(t).start()
	r.drain()
	r.expect(patience, healthz, fails)
	r.signal(syscall.SIGSTOP)
	time.Sleep(redirect.Lifetime + 200*time.Millisecond)
	r.expect(0, healthz, passes)
	r.signal(syscall.SIGCONT)
	r.expect(patience, healthz, fails)
}

// keptAlive returns a transport and the number of connections that it has made.
func keptAlive(t *testing.T, from testnet.Host) (*http.Transport, *atomic.Int32) {
	dials := new(atomic.Int32)
	transport := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return from.Dial(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return transport, dials
}

func TestRootKeptAliveProbesMoveOverAndOtherConnectionsStay(t *testing.T) {
	r := newRig(t).start()
	healthz6 := url(testnet.NodeIPv6, healthprobe.DefaultPort, "/healthz")
	r.expect(patience, healthz6, passes)
	clients := []struct {
		name, url         string
		from              testnet.Host
		status, dialsMade int
		transport         *http.Transport
		dials             *atomic.Int32
	}{
		{name: "IPv4 probe", from: r.balancer, url: healthz, status: fails, dialsMade: 2},
		{name: "IPv6 probe", from: r.balancer, url: healthz6, status: fails, dialsMade: 2},
		{name: "probe of another port", from: r.balancer, url: url(testnet.NodeIPv4, otherPort, "/"), status: passes, dialsMade: 1},
		{name: "the node's own probe", from: r.node, url: healthz, status: passes, dialsMade: 1},
	}
	for i := range clients {
		c := &clients[i]
		c.transport, c.dials = keptAlive(t, c.from)
		for range 2 {
			if status, body := probe(c.transport, c.url); status != passes || c.dials.Load() != 1 {
				t.Fatalf("%s before the drain: %d %s over %d connections", c.name, status, body, c.dials.Load())
			}
		}
	}

	r.drain()
	r.expect(patience, healthz, fails)
	for _, c := range clients {
		if status, body := probe(c.transport, c.url); status != c.status || int(c.dials.Load()) != c.dialsMade {
			t.Errorf("%s: got %d %s over %d connections, want %d over %d", c.name, status, body, c.dials.Load(), c.status, c.dialsMade)
		}
	}

	r.uncordon()
	r.expect(patience, healthz, passes)
	if status, body := probe(clients[0].transport, healthz); status != passes {
		t.Errorf("after the uncordon the kept-alive prober got %d %s", status, body)
	}
}

func TestRootNoProbePassesOverManyRefreshesWhileTheAPIServerHangs(t *testing.T) {
	r := newRig(t).start()
	r.api.locked(func() { r.api.stalled = true })
	r.drain()
	r.expect(patience, healthz, fails)
	// Every change to the Node refreshes the set.
	go func() {
		for range 200 {
			r.api.edit(func(*corev1.Node) {})
			time.Sleep(5 * time.Millisecond)
		}
	}()
	r.expectAlways(2*redirect.Lifetime, healthz, fails)
}

func TestRootStepsOutWhenTheLeaderHasBeenSilentForAMinute(t *testing.T) {
	r := newRig(t)
	r.drain()
	r.api.locked(func() { r.api.renewTime = time.Now().Add(4*time.Second - healthprobe.LeaderSilence) })
	r.start()
	r.expect(patience, healthz, fails)
	r.expectFlows(healthprobe.ReasonNewFlows)
	r.expect(patience, healthz, passes)
	r.expectFlows("")
	if reads, _ := r.api.calls(); reads != 1 {
		t.Errorf("the Lease was read %d times in under 10 s", reads)
	}
}

func TestRootADeletedNodeStaysOutUntilANewOneRegisters(t *testing.T) {
	r := newRig(t).start()
	r.drain()
	r.expect(patience, healthz, fails)
	r.api.locked(func() { r.api.publish(watch.Deleted, r.api.node) })
	r.expectAlways(500*time.Millisecond, healthz, fails)
	r.api.locked(func() { r.api.publish(watch.Added, newNode("second")) })
	r.expect(patience, healthz, passes)
}

func TestRootAGarbledVerdictDrainsNothing(t *testing.T) {
	r := newRig(t).start()
	r.drain()
	r.expect(patience, healthz, fails)
	r.api.edit(func(node *corev1.Node) { node.Annotations[healthprobe.VerdictAnnotation] = "{" })
	r.expect(patience, healthz, passes)
	r.expectFlows("")
}

func TestRootLiftsTheAutoscalersDelayWithNoController(t *testing.T) {
	r := newRig(t).start()
	r.api.edit(func(node *corev1.Node) {
		node.Annotations = map[string]string{healthprobe.AutoscalerDelayAnnotation: "100ms"}
		node.Spec.Taints = []corev1.Taint{{Key: healthprobe.AutoscalerTaint}}
	})
	testnet.Within(t, patience, "the annotation is gone", func() (gone bool) {
		r.api.locked(func() { gone = len(r.api.node.Annotations) == 0 })
		return gone
	})
}
