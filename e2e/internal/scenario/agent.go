package scenario

import (
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

// longerThanDetection gives a balancer time to act on failing probes.
const longerThanDetection = 15 * time.Second

// AgentKill shows that a serving node does not need its agent alive.
var AgentKill = Scenario{
	Name:       "agent-kill",
	Summary:    "kill the agent of a serving node",
	NeedsChart: true,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		node := traffic.BusyNode()

		d.KillAgent(node)
		traffic.MustKeepUsing(node)
		return traffic.Finish()
	},
}

// AgentFreeze shows that a serving node does not need its agent to answer.
var AgentFreeze = Scenario{
	Name:       "agent-freeze",
	Summary:    "stop the agent of a serving node with SIGSTOP",
	NeedsChart: true,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		node := traffic.BusyNode()

		thaw := d.FreezeAgent(node)
		traffic.MustKeepUsing(node)
		thaw()
		return traffic.Finish()
	},
}

// MustKeepUsing looks for what the count of losses cannot show: a live node
// that leaves the balancer fails no request.
func (t *Traffic) MustKeepUsing(nodes ...string) {
	t.service.driver.Throughout(longerThanDetection, "the balancer keeps "+strings.Join(nodes, ", "), func() bool {
		return t.service.allHealthy(nodes)
	})
	t.WaitUntilServedBy(nodes...)
}
