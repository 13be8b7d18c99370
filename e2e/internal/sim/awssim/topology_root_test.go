package awssim_test

import (
	"testing"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

// dataSpeed gives probes an interval of 0.5 s.
const dataSpeed = 10

// topology is a client, a router with one balancer, and two healthy nodes.
type topology struct {
	*account
	*simtest.Topology
	stack
	node1, node2 *node
}

type node struct {
	*simtest.Node
	id string
}

func check(err error) { must(0, err) }

func inRouter(t *testing.T, protocol elbtypes.ProtocolEnum, body func(*topology)) {
	simtest.InRouter(t, func(network *simtest.Topology) {
		top := &topology{Topology: network, account: newAccount(t, awssim.Options{Speedup: dataSpeed, Network: &network.Network})}
		network.Run(top.Cloud)
		top.node1, top.node2 = top.startNode(), top.startNode()
		top.stack = top.account.stack("web", protocol)
		top.Address = top.Report().LoadBalancers[0].Address + ":80"
		top.ok(top.register(top.group, top.node1.id, top.node2.id))
		top.awaitStates(sim.Healthy, sim.Healthy)
		body(top)
	})
}

func (top *topology) startNode() *node {
	n := top.StartNode()
	n.Serve(n.Address, nodePort)
	return &node{n, top.launch(n.Name, n.Address.String())}
}

func (top *topology) awaitStates(node1, node2 sim.TargetState) {
	top.t.Helper()
	top.awaitReport(sim.Target{Node: "node1", State: node1}, sim.Target{Node: "node2", State: node2})
}
