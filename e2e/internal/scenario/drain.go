package scenario

import (
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

const transferLength = 40 * time.Second

// NodeDrain is what most scripts do to a node.
var NodeDrain = Scenario{
	Name:    "node-drain",
	Summary: "kubectl drain a node, and power it off at once",
	Play: func(d *Driver) load.Result {
		traffic := d.Deploy().StartLoad()
		return traffic.drainAndFinish(traffic.busyLeader())
	},
}

// EmptyNodeDrain gives kubectl no pod of the user's to wait for.
var EmptyNodeDrain = Scenario{
	Name:    "empty-node-drain",
	Summary: "the same for a node that has no pod to evict",
	Play: func(d *Driver) load.Result {
		node := d.emptyNode()
		traffic := d.Deploy(notOn(node)).StartLoad()
		traffic.WaitUntilServedBy(node)
		d.mustBeEmpty(node)
		return traffic.drainAndFinish(node)
	},
}

// LocalDrain evicts a pod that closes its listener at once, on a node that
// cannot pass its connections on.
var LocalDrain = Scenario{
	Name:    "local-drain",
	Summary: "the same under Local, for pods with no preStop hook",
	Play: func(d *Driver) load.Result {
		traffic := d.Deploy(Local, noPreStop).StartLoad()
		return traffic.drainAndFinish(traffic.BusyNode())
	},
}

// DaemonSetDrain leaves a ready endpoint on the node until the power goes.
var DaemonSetDrain = Scenario{
	Name:    "daemonset-drain",
	Summary: "the same under Local, for a DaemonSet",
	Play: func(d *Driver) load.Result {
		traffic := d.Deploy(Local, asDaemonSet).StartLoad()
		return traffic.drainAndFinish(traffic.BusyNode())
	},
}

// LongConnection has a connection that no pod's grace period protects.
var LongConnection = Scenario{
	Name:    "long-connection",
	Summary: "drain a node while it relays a 40 s transfer to a pod elsewhere",
	Play: func(d *Driver) load.Result {
		traffic := d.Deploy().StartLoad()
		node := traffic.BusyNode()
		traffic.relayThrough(node, transferLength)
		return traffic.drainAndFinish(node)
	},
}

func (t *Traffic) drainAndFinish(node string) load.Result {
	t.service.driver.Drain(node)
	t.powerOff(node)
	return t.Finish()
}

// busyLeader is like BusyNode, but prefers the node of the leading controller,
// whose successor must then carry on with the drain.
func (t *Traffic) busyLeader() string {
	d := t.service.driver
	node := d.leaderNode()
	if !slices.Contains(t.service.PodNodes(), node) {
		return t.BusyNode()
	}
	t.WaitUntilServedBy(node)
	d.note("lameduck", "has its leading controller on %s", node)
	return node
}
