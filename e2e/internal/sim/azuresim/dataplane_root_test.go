package azuresim_test

import (
	"net/netip"
	"testing"

	network "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

// dataSpeed gives probes an interval of 0.5 s.
const dataSpeed = 10

// startTwoNodes returns once both are healthy behind a frontend that no security rule opens.
func startTwoNodes(t *testing.T, top *simtest.Topology, quirks azuresim.Quirks) (a *account, node1, node2 *simtest.Node) {
	a = newAccount(t, azuresim.Options{Speedup: dataSpeed, Network: &top.Network, Quirks: quirks})
	top.Run(a)
	node1, node2 = top.StartNode(), top.StartNode()
	address := a.serve(members{node1.Address.String(): "None", node2.Address.String(): "None"})
	for _, n := range []*simtest.Node{node1, node2} {
		a.Launch(n.Name, n.Address)
		n.Serve(address, 80)
	}
	top.Address = netip.AddrPortFrom(address, 80).String()
	a.awaitStates(sim.Healthy, sim.Healthy)
	return a, node1, node2
}

func TestRootDrain(t *testing.T) {
	simtest.InRouter(t, func(top *simtest.Topology) {
		a, node1, node2 := startTwoNodes(t, top, azuresim.Quirks{})
		first, second := node1.Address.String(), node2.Address.String()
		equal(t, "before a security rule", top.AskAfresh("tcp"), "silence")
		a.expect(a.secure("web", securityRule(100, allow, simtest.ClientAddress, "*")), "")
		top.AwaitServers("tcp", "node1", "node2")
		toNode1, toNode2 := top.ConnectTo("tcp", "node1"), top.ConnectTo("tcp", "node2")

		node1.Failing.Store(true)
		top.AwaitServers("tcp", "node2")
		equal(t, "after a failed probe", simtest.Ask(toNode1), simtest.From("node1"))
		if probes, connections := node1.Probes.Load(), node1.ProbeConnections.Load(); probes <= connections {
			t.Errorf("%d probes came over %d connections, so none was reused", probes, connections)
		}

		a.expect(a.fill(members{first: "None", second: "Down"}), "")
		simtest.Eventually(t, "the balancer fails closed", func() bool { return top.AskAfresh("tcp") == "silence" })
		equal(t, "after Down", simtest.Ask(toNode2), simtest.From("node2"))

		a.expect(a.fill(members{first: "None"}), "")
		simtest.Eventually(t, "removal cuts the connection", func() bool { return simtest.Ask(toNode2) == "reset" })
		equal(t, "to an only member that is down", simtest.Ask(toNode1), "reset")

		failOpen := layout()
		failOpen.Properties.Probes[0].Properties.NoHealthyBackendsBehavior = new(network.ProbeNoHealthyBackendsBehaviorAllProbedUp)
		a.expect(a.put(failOpen), "")
		top.AwaitServers("tcp", "node1")
	})
}

func TestRootAUDPFlowMovesWhenItsMemberGoesDown(t *testing.T) {
	simtest.InRouter(t, func(top *simtest.Topology) {
		a, node1, node2 := startTwoNodes(t, top, azuresim.Quirks{})
		datagrams, opening := layout(), securityRule(100, allow, "Internet", "*")
		rule := datagrams.Properties.LoadBalancingRules[0].Properties
		rule.Protocol, rule.EnableTCPReset, opening.Protocol = new(network.TransportProtocolUDP), nil, new(network.SecurityRuleProtocolUDP)
		a.expect(a.put(datagrams), "")
		a.expect(a.secure("web", opening), "")
		top.AwaitServers("udp", "node1", "node2")
		flow := top.ConnectTo("udp", "node1")
		equal(t, "the next datagram", simtest.Ask(flow), simtest.From("node1"))

		a.expect(a.fill(members{node1.Address.String(): "Down", node2.Address.String(): "None"}), "")
		simtest.Eventually(t, "the flow moves", func() bool { return simtest.Ask(flow) == simtest.From("node2") })
	})
}

func TestRootResetsAndSilence(t *testing.T) {
	simtest.InRouter(t, func(top *simtest.Topology) {
		a, node1, node2 := startTwoNodes(t, top, azuresim.Quirks{DownResetsConnections: true})
		a.expect(a.secure("web", securityRule(100, allow, "Internet", "*")), "")
		conn := top.ConnectTo("tcp", "node1")
		a.expect(a.fill(members{node1.Address.String(): "Down", node2.Address.String(): "None"}), "")
		top.AwaitServers("tcp", "node2")
		equal(t, "after Down", simtest.Ask(conn), "reset")
		node2.Unplug()
		a.awaitStates(sim.Draining, sim.Unhealthy)
	})
}
