package gcpsim_test

import (
	"net/netip"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

func TestRootConnectionsFollowProbesAndDrains(t *testing.T) {
	simtest.InRouter(t, func(top *simtest.Topology) {
		p := newProject(t, gcpsim.Options{Network: &top.Network, Speedup: 5})
		first, second := top.StartNode(), top.StartNode()
		top.Run(p)
		p.build()
		p.admitProbers()
		p.patchService(`'connectionDraining':{'drainingTimeoutSec':3600}`)
		// Probes are addressed to the balancer, which the nodes do not answer for yet.
		p.awaitTargets(sim.Unhealthy, sim.Unhealthy)
		vip := netip.MustParseAddr(p.Report().LoadBalancers[0].Address)
		top.Address = vip.String() + ":80"
		first.Serve(vip, 80)
		second.Serve(vip, 80)
		p.awaitTargets(sim.Healthy, sim.Healthy)
		equal(t, "with no firewall rule for clients", top.AskAfresh("tcp"), "silence")
		p.post(firewalls, `{'name':'clients','network':'$network','allowed':[{'IPProtocol':'tcp','ports':['80']}]}`)
		top.AwaitServers("tcp", "node1", "node2")

		held := top.ConnectTo("tcp", "node1")
		first.Failing.Store(true)
		top.AwaitServers("tcp", "node2")
		equal(t, "on an unhealthy node", simtest.Ask(held), simtest.From("node1"))
		if first.ProbeConnections.Load() >= first.Probes.Load() {
			t.Error("no prober kept its connection alive")
		}
		second.Failing.Store(true)
		top.AwaitServers("tcp", "node1", "node2")

		held = top.ConnectTo("tcp", "node1")
		p.send("POST", groups+"/web/detachNetworkEndpoints", node1)
		top.AwaitServers("tcp", "node2")
		equal(t, "on a draining node", simtest.Ask(held), simtest.From("node1"))

		p.post(groups+"/web/attachNetworkEndpoints", node1)
		p.patchService(`'connectionDraining':{'drainingTimeoutSec':0}`)
		held = top.ConnectTo("tcp", "node1")
		p.post(groups+"/web/detachNetworkEndpoints", node1)
		simtest.Eventually(t, "the connection is reset after the drain", func() bool { return simtest.Ask(held) == "reset" })
	})
}

func TestRootUDPFlowsLeaveAnUnhealthyNode(t *testing.T) {
	simtest.InRouter(t, func(top *simtest.Topology) {
		p := newProject(t, gcpsim.Options{Network: &top.Network, Speedup: 5})
		first, second := top.StartNode(), top.StartNode()
		top.Run(p)
		p.build()
		p.admitProbers()
		p.post(firewalls, `{'name':'clients','network':'$network','allowed':[{'IPProtocol':'udp','ports':['80']}]}`)
		vip := netip.MustParseAddr(p.Report().LoadBalancers[0].Address)
		top.Address = vip.String() + ":80"
		first.Serve(vip, 80)
		second.Serve(vip, 80)
		p.awaitTargets(sim.Healthy, sim.Healthy)
		equal(t, "with a rule for TCP alone", top.AskAfresh("udp"), "silence")
		p.post(rules, `{'name':'udp','IPAddress':'web','IPProtocol':'UDP','allPorts':true,'backendService':'$service'}`)
		top.AwaitServers("udp", "node1", "node2")

		flow := top.ConnectTo("udp", "node1")
		first.Failing.Store(true)
		simtest.Eventually(t, "the flow moves", func() bool { return simtest.Ask(flow) == simtest.From("node2") })
	})
}
