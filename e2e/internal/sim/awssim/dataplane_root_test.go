package awssim_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/pires/go-proxyproto"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

// awaitProbes lets the probers of a node take so many more turns each.
func (top *topology) awaitProbes(n *node, rounds int32) {
	top.t.Helper()
	enough := n.Probes.Load() + 4*rounds
	simtest.Eventually(top.t, "more probes arrive", func() bool { return n.Probes.Load() >= enough })
}

func TestRootAnUnhealthyTargetsConnectionsAreResetByDefault(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		top.AwaitServers("tcp", "node1", "node2")
		busy, idle, other := top.ConnectTo("tcp", "node1"), top.ConnectTo("tcp", "node1"), top.ConnectTo("tcp", "node2")
		top.node1.Failing.Store(true)
		top.AwaitServers("tcp", "node2")
		equal(t, "on the failed node", simtest.Ask(busy), "reset")
		top.node1.Failing.Store(false)
		top.AwaitServers("tcp", "node1", "node2")
		equal(t, "idle until the node recovered", simtest.Ask(idle), "reset")
		equal(t, "on the other node", simtest.Ask(other), simtest.From("node2"))
	})
}

func TestRootConnectionsLastThroughTheUnhealthyInterval(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		top.ok(top.setAttributes(top.group, resetUnhealthy, "false", unhealthyInterval, "3600"))
		conn := top.ConnectTo("tcp", "node1")
		top.node1.Failing.Store(true)
		top.AwaitServers("tcp", "node2")
		equal(t, "state", top.health(top.group, top.node1.id), "unhealthy.draining Target.FailedHealthChecks")
		equal(t, "within the interval", simtest.Ask(conn), simtest.From("node1"))
		top.ok(top.setAttributes(top.group, unhealthyInterval, "1"))
		simtest.Eventually(t, "the connection is reset", func() bool { return simtest.Ask(conn) == "reset" })
	})
}

func TestRootDeregistrationCutsOnlyWithTermination(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		top.ok(top.setAttributes(top.group, deregistrationDelay, "0"))
		first, second := top.ConnectTo("tcp", "node1"), top.ConnectTo("tcp", "node2")
		top.ok(top.deregister(top.group, top.node1.id))
		top.AwaitServers("tcp", "node2")
		top.ok(top.setAttributes(top.group, resetDeregistered, "true"))
		top.ok(top.deregister(top.group, top.node2.id))
		simtest.Eventually(t, "the second connection is reset", func() bool { return simtest.Ask(second) == "reset" })
		equal(t, "without termination", simtest.Ask(first), simtest.From("node1"))
		equal(t, "with no targets", top.AskAfresh("tcp"), "silence")
		must(top.elb.DeleteLoadBalancer(t.Context(), &elb.DeleteLoadBalancerInput{LoadBalancerArn: top.balancer}))
		simtest.Eventually(t, "deleting the balancer ends the first", func() bool { return simtest.Ask(first) == "reset" })
	})
}

func TestRootABalancerWithNoHealthyTargetFailsOpen(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		conn := top.ConnectTo("tcp", "node2")
		top.node1.Failing.Store(true)
		top.AwaitServers("tcp", "node2")
		top.node2.Failing.Store(true)
		top.AwaitServers("tcp", "node1", "node2")
		top.awaitStates(sim.Unhealthy, sim.Unhealthy)
		equal(t, "on the last node to fail", simtest.Ask(conn), simtest.From("node2"))
	})
}

func TestRootSecurityGroupsDropSilently(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		dropped := func() bool { return top.AskAfresh("tcp") == "silence" }
		conn := top.ConnectTo("tcp", "node1")
		top.ok(top.authorize(top.stack.securityGroup, permit("tcp", 80, "192.0.2.128/25")))
		top.ok(top.revoke(top.stack.securityGroup, permit("tcp", 80, "0.0.0.0/0")))
		simtest.Eventually(t, "the balancer's group drops the client", dropped)
		top.ok(top.authorize(top.stack.securityGroup, permit("tcp", 80, simtest.ClientAddress+"/32")))
		top.AwaitServers("tcp", "node1", "node2")
		top.ok(top.revoke(awssim.NodeSecurityGroup, permit("tcp", nodePort, top.stack.securityGroup)))
		simtest.Eventually(t, "the nodes' group drops the client", dropped)
		equal(t, "an established connection", simtest.Ask(conn), simtest.From("node1"))
		top.ok(top.revoke(awssim.NodeSecurityGroup, permit("tcp", probePort, top.stack.securityGroup)))
		top.awaitStates(sim.Unhealthy, sim.Unhealthy)
	})
}

func TestRootAUDPFlowMovesOffAnUnhealthyTarget(t *testing.T) {
	inRouter(t, "UDP", func(top *topology) {
		top.AwaitServers("udp", "node1", "node2")
		equal(t, "TCP to a UDP listener", top.AskAfresh("tcp"), "silence")
		flow := top.ConnectTo("udp", "node1")
		top.node1.Failing.Store(true)
		simtest.Eventually(t, "the flow moves", func() bool { return simtest.Ask(flow) == simtest.From("node2") })
	})
}

func TestRootOnlyProbesFindOutAboutAPowerOff(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		check(top.PowerOff("node1"))
		top.awaitProbes(top.node1, 4)
		top.AwaitServers("tcp", "node1", "node2")
		if probes, connections := top.node1.Probes.Load(), top.node1.ProbeConnections.Load(); connections < probes/2 || connections > probes*3/4 {
			t.Errorf("%d probes came over %d connections, but half should be kept alive", probes, connections)
		}
		top.node1.Failing.Store(true)
		top.AwaitServers("tcp", "node2")
	})
}

func TestRootAZoneWithoutTargetsServesOnlyAcrossZones(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		top.AwaitServers("tcp", "node1", "node2")
		top.Address = "203.0.113.2:80" // The second zone's.
		equal(t, "within the zone", top.AskAfresh("tcp"), "silence")
		top.ok(top.setBalancerAttribute(top.balancer, crossZone, "true"))
		top.AwaitServers("tcp", "node1", "node2")
	})
}

func TestRootAttributesChangeHowClientsAppear(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		top.ok(top.setAttributes(top.group, "stickiness.enabled", "true", "preserve_client_ip.enabled", "false"))
		var reply string
		simtest.Eventually(t, "a node sees the gateway", func() bool {
			reply = top.AskAfresh("tcp")
			return reply == "node1 10.1.0.1" || reply == "node2 10.1.0.1"
		})
		for range 30 {
			equal(t, "a sticky client's node", top.AskAfresh("tcp"), reply)
		}
	})
}

func TestRootThePROXYHeaderStartsProbesAndConnections(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		// The router is the one host on which this test can listen.
		listener := must(net.Listen("tcp", fmt.Sprint(top.Network.Gateway, ":", nodePort)))
		defer listener.Close()
		target := top.launch("router", top.Network.Gateway.String())
		top.ok(top.setAttributes(top.group, "proxy_protocol_v2.enabled", "true", deregistrationDelay, "0", resetDeregistered, "true"))
		simtest.Eventually(t, "nodes that cannot read the header fail", func() bool {
			return strings.HasPrefix(top.health(top.group, top.node1.id), "unhealthy")
		})
		top.ok(top.deregister(top.group, top.node1.id, top.node2.id))
		top.ok(top.register(top.group, target))
		go answerWithHeader(&proxyproto.Listener{Listener: listener})

		conn := top.ConnectTo("tcp", "to="+top.Address)
		top.ok(top.deregister(top.group, target))
		simtest.Eventually(t, "a relayed connection is cut like any other", func() bool { return simtest.Ask(conn) == "reset" })
	})
}

// answerWithHeader answers each byte with the two ends that the connection's header names.
func answerWithHeader(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			client := netip.MustParseAddrPort(conn.RemoteAddr().String()).Addr()
			for message := make([]byte, 1); ; fmt.Fprintf(conn, "to=%s %s", conn.LocalAddr(), client) {
				if _, err := conn.Read(message); err != nil {
					return
				}
			}
		}()
	}
}

func TestRootRewritingTheRulesLosesNoConnection(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		top.AwaitServers("tcp", "node1", "node2")
		conn := top.ConnectTo("tcp", "node1")
		for change := range 30 {
			top.ok(top.authorize(top.stack.securityGroup, permit("tcp", 80, fmt.Sprintf("10.9.%d.0/24", change))))
			for start := time.Now(); time.Since(start) < 60*time.Millisecond; time.Sleep(time.Millisecond) {
				if reply := top.AskAfresh("tcp"); reply != simtest.From("node1") && reply != simtest.From("node2") {
					t.Fatalf("a new connection during change %d: %s", change, reply)
				}
				equal(t, "an established connection", simtest.Ask(conn), simtest.From("node1"))
			}
		}
	})
}

func TestRootAnInternalBalancerServesClientsAndNodes(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		input, group := top.balancerInput("inner", top.stack.securityGroup), top.targetGroup("inner", "TCP")
		input.Scheme, input.Subnets = "internal", top.subnets("private-*")
		must(top.listen(must(top.elb.CreateLoadBalancer(t.Context(), input)).LoadBalancers[0].LoadBalancerArn, "TCP", 80, group))
		top.ok(top.register(group, top.node2.id))
		report := top.Report().LoadBalancers[0]
		equal(t, "balancer", fmt.Sprint(report.Address, " ", report.Internal), "10.2.0.1 true")
		top.Address = report.Address + ":80"
		top.AwaitServers("tcp", "node2")
		top.SendFrom(top.node1.Node)
		equal(t, "from the nodes' subnet", top.AskAfresh("tcp"), "node2 10.1.0.1")
	})
}

func TestRootAPublicBalancerInPrivateSubnetsIsUnreachable(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		moveTo := func(subnet string) {
			for _, name := range []string{"public-*b", subnet} {
				input := &elb.SetSubnetsInput{LoadBalancerArn: top.balancer, Subnets: top.subnets(name)}
				simtest.Eventually(t, "the balancer is in "+name, func() bool { return code(top.elb.SetSubnets(t.Context(), input)) == "" })
			}
			top.Address = top.Report().LoadBalancers[0].Address + ":80"
			top.awaitStates(sim.Healthy, sim.Healthy)
		}
		top.SetRateLimitPercent(10000)
		moveTo("private-*a")
		top.awaitProbes(top.node1, 2)
		equal(t, "in a private subnet", top.AskAfresh("tcp"), "silence")
		moveTo("public-*a")
		top.AwaitServers("tcp", "node1", "node2")
	})
}

func TestRootOldConnectionsOutliveAListenersSwitchButNotAWeightOfZero(t *testing.T) {
	inRouter(t, "TCP", func(top *topology) {
		old, next := top.ConnectTo("tcp", "node1"), top.targetGroup("next", "TCP")
		switchTo := func(actions []elbtypes.Action) {
			must(top.elb.ModifyListener(t.Context(), &elb.ModifyListenerInput{ListenerArn: top.listener, DefaultActions: actions}))
		}
		top.ok(top.register(next, top.node2.id))
		switchTo(forwardTo(next))
		top.AwaitServers("tcp", "node2")
		equal(t, "after the switch", simtest.Ask(old), simtest.From("node1"))
		switchTo([]elbtypes.Action{{Type: "forward", ForwardConfig: &elbtypes.ForwardActionConfig{TargetGroups: []elbtypes.TargetGroupTuple{
			{TargetGroupArn: top.group, Weight: new(int32(0))}, {TargetGroupArn: next, Weight: new(int32(5))},
		}}}})
		simtest.Eventually(t, "the old connection is reset", func() bool { return simtest.Ask(old) == "reset" })
		top.AwaitServers("tcp", "node2")
	})
}
