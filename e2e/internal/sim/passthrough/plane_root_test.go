package passthrough_test

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const (
	port     = 80
	nodePort = 30080
)

var (
	vip      = netip.MustParseAddr("203.0.113.7")
	prober   = netip.MustParseAddr("198.51.100.9")
	everyone = passthrough.Rule{Source: netip.MustParsePrefix("0.0.0.0/0"), Ports: passthrough.AllPorts, Allow: true}
)

// balancer is a frontend with two nodes, which at first share its new flows.
type balancer struct {
	*simtest.Topology
	t            *testing.T
	plane        *passthrough.Plane
	frontend     passthrough.Frontend
	node1, node2 *simtest.Node
}

func withBalancer(t *testing.T, protocol passthrough.Protocol, body func(*balancer)) {
	simtest.InRouter(t, func(top *simtest.Topology) {
		plane, err := passthrough.Open(top.Network, 1, prober)
		if err != nil {
			t.Fatal(err)
		}
		b := &balancer{top, t, plane, passthrough.Frontend{Address: vip, Protocol: protocol, Ports: passthrough.Port(port)},
			top.StartNode(), top.StartNode()}
		for _, n := range []*simtest.Node{b.node1, b.node2} {
			n.Serve(vip, port)
			n.Serve(n.Address, nodePort)
		}
		b.Address = fmt.Sprint(vip, ":", port)
		b.apply(backend(b.node1, 1), backend(b.node2, 1))
		body(b)
	})
}

func backend(n *simtest.Node, weight int) passthrough.Backend {
	return passthrough.Backend{Address: n.Address, Weight: weight, Firewall: passthrough.Firewall{everyone}}
}

func (b *balancer) apply(backends ...passthrough.Backend) {
	b.frontend.Backends = backends
	if err := b.plane.Apply([]passthrough.Frontend{b.frontend}); err != nil {
		b.t.Error(err)
	}
}

func (b *balancer) want(what, got, want string) {
	b.t.Helper()
	if got != want {
		b.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestRootABackendWithNoWeightKeepsOnlyItsConnections(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		b.AwaitServers("tcp", "node1", "node2")
		conn := b.ConnectTo("tcp", "node1")
		b.apply(backend(b.node1, 0), backend(b.node2, 1))
		b.AwaitServers("tcp", "node2")
		b.apply(backend(b.node1, 0), backend(b.node2, 0))
		b.want("with no weights", b.AskAfresh("tcp"), "silence")
		b.want("established", simtest.Ask(conn), simtest.From("node1"))
	})
}

func TestRootAConnectionWhoseBackendIsGoneMeetsItsFate(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		for fate, want := range map[passthrough.Fate]string{passthrough.Rehash: "reset", passthrough.Reset: "reset", passthrough.Drop: "silence"} {
			b.frontend.Strays = fate
			b.apply(backend(b.node1, 1), backend(b.node2, 1))
			busy, quiet, other := b.ConnectTo("tcp", "node1"), b.ConnectTo("tcp", "node1"), b.ConnectTo("tcp", "node2")
			b.apply(backend(b.node2, 1))
			b.want(fmt.Sprint("fate ", fate), simtest.Ask(busy), want)
			b.want("on the other node", simtest.Ask(other), simtest.From("node2"))
			b.apply(backend(b.node1, 1), backend(b.node2, 1))
			if fate == passthrough.Rehash {
				want = simtest.From("node1")
			}
			b.want(fmt.Sprint("quiet until the node was back, fate ", fate), simtest.Ask(quiet), want)
		}
	})
}

func TestRootOnlyAnIdleConnectionIsForgotten(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		b.frontend.Idle = 3 * time.Second
		b.apply(backend(b.node1, 1))
		busy, idle := b.ConnectTo("tcp", "node1"), b.ConnectTo("tcp", "node1")
		b.apply(backend(b.node1, 0), backend(b.node2, 1))
		for range 40 {
			time.Sleep(100 * time.Millisecond)
			b.want("busy", simtest.Ask(busy), simtest.From("node1"))
		}
		b.want("idle", simtest.Ask(idle), "reset")
	})
}

func TestRootAUDPFlowMovesOffABackendWithNoWeight(t *testing.T) {
	withBalancer(t, passthrough.UDP, func(b *balancer) {
		b.want("TCP", b.AskAfresh("tcp"), "silence")
		for _, backendPort := range []int{0, nodePort} {
			first, second := backend(b.node1, 1), backend(b.node2, 1<<20)
			first.Port, second.Port = backendPort, backendPort
			b.apply(first)
			flow := b.ConnectTo("udp", "node1")
			b.apply(second, first)
			b.want("with a weight", simtest.Ask(flow), simtest.From("node1"))
			first.Weight = 0
			b.apply(second, first)
			b.want("without", simtest.Ask(flow), simtest.From("node2"))
		}
	})
}

func TestRootTheFirstFirewallRuleToMatchJudgesANewFlow(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		conn, client := b.ConnectTo("tcp", "node1"), netip.MustParsePrefix(simtest.ClientAddress+"/24")
		served := simtest.From("node1")
		for _, c := range []struct {
			firewall    passthrough.Firewall
			backendPort int
			want        string
		}{
			{nil, 0, "silence"},
			{passthrough.Firewall{{Source: client, Ports: passthrough.Port(port)}, everyone}, 0, "silence"},
			{passthrough.Firewall{{Source: client, Ports: passthrough.Port(port + 1)}, everyone}, 0, served},
			{passthrough.Firewall{{Source: netip.MustParsePrefix("::/0"), Ports: passthrough.AllPorts}, everyone}, 0, served},
			{passthrough.Firewall{{Source: client, Ports: passthrough.Port(port), Allow: true}}, nodePort, "silence"},
			{passthrough.Firewall{{Source: client, Ports: passthrough.Port(nodePort), Allow: true}}, nodePort, served},
		} {
			b.apply(backend(b.node1, 0), passthrough.Backend{Address: b.node1.Address, Weight: 1, Port: c.backendPort, Firewall: c.firewall})
			b.want(fmt.Sprint(c), b.AskAfresh("tcp"), c.want)
			b.want("established", simtest.Ask(conn), served)
			if admits := c.firewall.Admits(client.Addr(), max(port, c.backendPort)); admits != (c.want == served) {
				t.Errorf("%v: Admits says %v", c, admits)
			}
		}
	})
}

func TestRootAffinityKeepsAClientOnOneBackend(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		b.frontend.ByClient, b.frontend.Ports = true, passthrough.AllPorts
		b.apply(backend(b.node1, 1), backend(b.node2, 1))
		if b.AskAfresh("tcp") == simtest.From("node1") {
			b.AwaitServers("tcp", "node1")
		} else {
			b.AwaitServers("tcp", "node2")
		}
	})
}

func TestRootChangesLoseNoPacket(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		b.frontend.Idle, b.frontend.Strays = time.Minute, passthrough.Reset
		b.apply(backend(b.node1, 1))
		conn := b.ConnectTo("tcp", "node1")
		changing, stop := context.WithCancel(t.Context())
		var changes sync.WaitGroup
		defer changes.Wait()
		changes.Go(func() {
			defer stop()
			for i := range 50 {
				b.apply(backend(b.node1, i%2), backend(b.node2, 1-i%2))
			}
		})
		for ; changing.Err() == nil; time.Sleep(time.Millisecond) {
			if reply := b.AskAfresh("tcp"); reply != simtest.From("node1") {
				b.want("new", reply, simtest.From("node2"))
			}
			b.want("established", simtest.Ask(conn), simtest.From("node1"))
		}
		if err := b.plane.Close(); err != nil {
			t.Fatal(err)
		}
		if reply := b.AskAfresh("tcp"); reply == simtest.From("node1") {
			t.Error("a closed plane still forwards")
		}
	})
}

func TestRootAProbeReachesTheChosenNodeFromTheProbersAddress(t *testing.T) {
	withBalancer(t, passthrough.TCP, func(b *balancer) {
		var sender simkit.Prober
		defer sender.Close()
		send := func(to netip.Addr, port uint16, via netip.Addr) string {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			answer := sender.Send(ctx, simkit.Probe{To: netip.AddrPortFrom(to, port), From: prober, Via: via, Path: simtest.ProbePath, KeepAlive: true})
			if answer.Outcome != simkit.Answered {
				return map[simkit.Outcome]string{simkit.Silent: "silent", simkit.Refused: "refused"}[answer.Outcome]
			}
			return fmt.Sprint(answer.Header.Get("Node"), " ", answer.Status, " ", answer.Header.Get("Prober"))
		}
		b.node2.Failing.Store(true)
		for range 3 {
			b.want("through node1", send(vip, simtest.ProbePort, b.node1.Address), "node1 200 "+prober.String())
		}
		b.want("connections", fmt.Sprint(b.node1.ProbeConnections.Load()), "1")
		b.want("through node2", send(vip, simtest.ProbePort, b.node2.Address), "node2 503 "+prober.String())
		b.want("to node1 itself", send(b.node1.Address, simtest.ProbePort, netip.Addr{}), "node1 200 "+prober.String())
		b.want("to a closed port", send(vip, 1, b.node1.Address), "refused")
		b.node1.Unplug()
		b.want("unplugged", send(vip, simtest.ProbePort, b.node1.Address), "silent")
	})
}
