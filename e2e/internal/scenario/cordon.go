package scenario

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Cordon is a careful operator taking a node away.
var Cordon = Scenario{
	Name:    "cordon",
	Summary: "cordon a node, wait for LoadBalancerDrained, drain it and power it off",
	Play: func(d *Driver) load.Result {
		traffic := d.Deploy().StartLoad()
		node := traffic.BusyNode()

		d.Kubectl("cordon", node)
		d.WaitUntilDrained(node)
		return traffic.drainAndFinish(node)
	},
}

// CordonAll is the start of a pool's upgrade, which must not empty the balancer.
var CordonAll = Scenario{
	Name:    "cordon-all",
	Summary: "cordon every node, and check that half of them stay healthy",
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		nodes := d.Nodes()
		traffic.WaitUntilServedBy(nodes...)
		floorHolds := func() bool { return 2*len(web.Healthy()) >= len(nodes) }
		undecided := func(node string) bool {
			condition := d.Drained(node)
			return condition.Status != corev1.ConditionTrue && condition.Reason != healthprobe.ReasonHeldByFloor
		}

		d.Kubectl(append([]string{"cordon"}, nodes...)...)
		d.WaitUntil("every node is drained or held by the floor", func() bool {
			if !floorHolds() {
				d.Failf("the floor broke: only %v of %d nodes are healthy", web.Healthy(), len(nodes))
			}
			return d.Lab.Options.Stock || !slices.ContainsFunc(nodes, undecided)
		})
		d.Throughout(5*time.Second, "half of the nodes are healthy", floorHolds)
		return traffic.Finish()
	},
}
