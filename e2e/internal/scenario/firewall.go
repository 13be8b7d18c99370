package scenario

import (
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// agentPort is the chart's default.
const agentPort = 10356

// HostFirewall swallows the probes that the agent redirects to itself.
var HostFirewall = Scenario{
	Name:    "host-firewall",
	Summary: "drain and power off a node whose firewall drops the agent's port",
	Needs:   hasProvider,
	// This drain runs to its deadline, which need only outlast removal from a fast balancer.
	Set: []string{"drainTimeout=45s"},
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		node := traffic.BusyNode()
		d.blockAgentPort(node)
		if d.Lab.Options.Stock {
			return traffic.drainAndFinish(node)
		}

		drain := d.startDrain(node)
		duringDrain := func(what string, happened func() bool) {
			d.WaitUntil(what, func() bool {
				if !drain.isRunning() {
					d.Must(drain.wait())
					d.Failf("the drain ended before %s", what)
				}
				return happened()
			})
		}
		passes := func() bool { return d.Lab.Probe(node, healthprobe.DefaultPort) == http.StatusOK }
		duringDrain("the agent has reported and withdrawn its redirect", func() bool {
			return d.nodeCondition(node, healthprobe.ConditionRedirectFailing).Status == corev1.ConditionTrue &&
				d.nodeCondition(node, healthprobe.ConditionFlows).Reason == healthprobe.ReasonCannotFailProbes && passes()
		})
		d.note("lameduck", "%s passes its probe again: %s", node, d.nodeCondition(node, healthprobe.ConditionRedirectFailing).Message)
		duringDrain(node+" is removed through the cloud's API", func() bool {
			state := web.State(node)
			return state == sim.Draining || state == ""
		})
		d.Must(drain.wait())
		traffic.powerOff(node)
		return traffic.Finish()
	},
}

func (d *Driver) blockAgentPort(node string) {
	if !d.Lab.Options.Stock && d.Lab.Probe(node, agentPort) == 0 {
		d.Failf("no agent answers on port %d of %s", agentPort, node)
	}
	d.Say("has the firewall of %s drop port %d", node, agentPort)
	d.filter(node, "input", fmt.Sprint(`iifname != "lo" tcp dport `, agentPort), "drop")
	if d.Lab.Probe(node, agentPort) != 0 {
		d.Failf("port %d of %s still answers", agentPort, node)
	}
}
