package gcpsim_test

import (
	"net/netip"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const node1 = `{'networkEndpoints':[{'instance':'node1'}]}`

// listedHealth is the endpoints' states in their group's list.
func (p project) listedHealth() (states []string) {
	for _, item := range p.send("POST", groups+"/web/listNetworkEndpoints", `{'healthStatus':'SHOW'}`).Items {
		for _, health := range item.Healths {
			states = append(states, health.HealthState)
		}
	}
	return states
}

func TestProbesNeedAFirewallRuleAndAForwardingRule(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	p.awaitTargets(sim.Unhealthy, sim.Unhealthy)
	p.admitProbers()
	p.awaitTargets(sim.Healthy, sim.Healthy)
	p.patchService(`'localityLbPolicy':'WEIGHTED_MAGLEV'`)
	p.SetProbeAnswer("node1", 10256, false)
	p.awaitTargets(sim.Unhealthy, sim.Healthy)
	statuses := p.send("POST", services+"/web/getHealth", `{'group':'$group'}`).HealthStatus
	equal(t, "getHealth", []string{statuses[0].HealthState, statuses[0].Weight, statuses[1].HealthState, statuses[1].Weight}, []string{"UNHEALTHY", "0", "HEALTHY", "1"})
	must(t, p.PowerOff("node2"))
	p.awaitTargets(sim.Unhealthy, sim.Unhealthy)
	p.do("DELETE", rules+"/web", ``)
	equal(t, "health with no forwarding rule", p.listedHealth(), nil)
}

func TestADetachStaysOpenUntilItIsCancelled(t *testing.T) {
	p := newProject(t, gcpsim.Options{Speedup: 50})
	p.build()
	p.admitProbers()
	p.patchService(`'connectionDraining':{'drainingTimeoutSec':3600}`)
	p.awaitTargets(sim.Healthy, sim.Healthy)
	detach := p.send("POST", groups+"/web/detachNetworkEndpoints", node1)
	equal(t, "while draining", p.listedHealth(), []string{"DRAINING", "HEALTHY"})
	equal(t, "after a whole wait", p.send("POST", pathOf(detach)+"/wait", ``).Status, "RUNNING")

	p.SetProbeAnswer("node1", 10256, false)
	simtest.Eventually(t, "the failing probe hides the drain", func() bool { return p.listedHealth()[0] == "UNHEALTHY" })
	p.awaitTargets(sim.Draining, sim.Healthy)
	p.SetProbeAnswer("node1", 10256, true)
	p.post(groups+"/web/attachNetworkEndpoints", node1)
	equal(t, "after an attach", p.get(pathOf(detach)).Status, "DONE")
	p.awaitTargets(sim.Healthy, sim.Healthy)
}

func TestAnEndpointLeavesWhenDrainedOrDeleted(t *testing.T) {
	p := newProject(t, gcpsim.Options{})
	p.build()
	p.post(groups+"/web/detachNetworkEndpoints", node1)
	equal(t, "after the detach", p.get(groups+"/web").Size, 1)
	p.refused("not a member", "POST", groups+"/web/detachNetworkEndpoints", node1)

	must(t, p.PowerOff("node2"))
	equal(t, "with a stopped machine", p.get(groups+"/web").Size, 1)
	p.Launch("node2", netip.MustParseAddr("10.1.0.12"))
	equal(t, "with a new machine of the same name", p.get(groups+"/web").Size, 0)

	must(t, p.Terminate("node1"))
	p.refused("cannot be found", "POST", groups+"/web/attachNetworkEndpoints", node1)
}
