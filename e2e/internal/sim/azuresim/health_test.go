package azuresim_test

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"

	network "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

const address1, address2 = "10.0.0.4", "10.0.0.5"

// awaitHealth waits for the health API's state and reason for both nodes.
func (a *account) awaitHealth(first, second string) {
	a.t.Helper()
	want := map[string]string{address1: first, address2: second}
	simtest.Eventually(a.t, fmt.Sprint("the health is ", want), func() bool {
		poller := must(a.NewLoadBalancerLoadBalancingRulesClient().BeginHealth(a.t.Context(), group, lbName, "web", nil))
		got := map[string]string{}
		for _, member := range must(poller.PollUntilDone(a.t.Context(), nil)).LoadBalancerBackendAddresses {
			got[*member.IPAddress] = *member.State + "/" + *member.Reason
		}
		return maps.Equal(got, want)
	})
}

func TestHealth(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.Launch("node1", netip.MustParseAddr(address1))
	a.Launch("node2", netip.MustParseAddr(address2))
	address := a.serve(members{address1: "None", address2: "None"})
	a.awaitStates(sim.Healthy, sim.Healthy)
	report := a.Report().LoadBalancers[0]
	report.Targets = nil
	equal(t, "the report", report, sim.LoadBalancer{Service: "default/web", Address: address.String(), Probe: sim.Probe{Port: simtest.ProbePort, Path: simtest.ProbePath}})

	a.SetProbeAnswer("node1", simtest.ProbePort, false)
	a.awaitStates(sim.Unhealthy, sim.Healthy)
	a.awaitHealth("Down/Down_Probe_HttpStatusCodeError", "Up/Up_Probe_Success")
	a.expect(a.fill(members{address1: "Up", address2: "Down"}), "")
	a.awaitStates(sim.Healthy, sim.Draining)
	a.awaitHealth("Up/Up_Admin", "Down/Down_Admin")

	a.expect(a.fill(members{address1: "None", address2: "Down"}), "")
	failOpen := layout()
	failOpen.Properties.Probes[0].Properties.NoHealthyBackendsBehavior = new(network.ProbeNoHealthyBackendsBehaviorAllProbedUp)
	a.expect(a.put(failOpen), "")
	a.awaitHealth("Up/Up_Probe_AllDownIsUp", "Down/Down_Admin")

	a.expect(a.put(layout()), "")
	a.expect(a.fill(members{address1: "None", address2: "None"}), "")
	block := securityRule(100, deny, "AzureLoadBalancer", "*")
	block.DestinationPortRange = new("10000-11000")
	a.expect(a.secure("block", block), "")
	must(0, a.PowerOff("node1"))
	a.awaitHealth("/", "Down/Down_Probe_TcpProbeTimeout")
}

func TestThresholdSparesOnlySilence(t *testing.T) {
	a := newAccount(t, azuresim.Options{Speedup: brisk})
	a.Launch("node1", netip.MustParseAddr(address1))
	a.Launch("node2", netip.MustParseAddr(address2))
	a.Launch("node3", netip.MustParseAddr("10.0.0.6"))
	a.serve(members{address1: "None", address2: "None"})
	a.awaitStates(sim.Healthy, sim.Healthy)

	// Reaching this threshold would take minutes, even at this speed.
	patient := layout()
	probe := patient.Properties.Probes[0].Properties
	probe.ProbeThreshold, probe.IntervalInSeconds, probe.NumberOfProbes = new(int32(100)), new(int32(400)), new(int32(1))
	a.expect(a.put(patient), "")
	a.expect(a.fill(members{address1: "None", address2: "None", "10.0.0.6": "Up"}), "")
	a.awaitStates(sim.Healthy, sim.Healthy, sim.Healthy)
	a.expect(a.fill(members{address1: "None", address2: "None", "10.0.0.6": "None"}), "")

	must(0, a.PowerOff("node2"))
	a.SetProbeAnswer("node1", simtest.ProbePort, false)
	a.awaitStates(sim.Unhealthy, sim.Healthy, sim.Pending)
}
