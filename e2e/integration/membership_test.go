package integration

import (
	"testing"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

func TestCordoningEveryNodeKeepsATargetAndSaysWhy(t *testing.T) {
	f := newFixture(t, 2)
	f.serving("--drain-timeout=1s")
	f.awaitTargets("web", "node1", "node2")
	f.cordon("node1", true)
	f.awaitNode("node1", "True/DeadlineExceeded")
	f.cordon("node2", true)
	f.awaitNode("node2", "False/HeldByFloor")
	f.awaitEvent(f.node("node2"), "HeldByFloor")
	f.awaitTargets("web", "node2")
}

func TestNodesThatAllTurnNotReadyStayTargets(t *testing.T) {
	f := newFixture(t, 2)
	f.serving()
	f.awaitTargets("web", "node1", "node2")
	for _, node := range []string{"node1", "node2"} {
		f.patchNode(node, `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`, "status")
		f.patchNode(node, `{"spec":{"taints":[{"key":"node.kubernetes.io/unreachable","effect":"NoExecute"}]}}`)
	}
	// Once a later node has joined, the controller has acted on all of that, with no floor in its way.
	f.addNode()
	f.awaitTargets("web", "node1", "node2", "node3")
	for _, node := range []string{"node1", "node2"} {
		if reason := healthprobe.Condition(f.node(node), "LoadBalancerDrained").Reason; reason != "Serving" || f.verdict(node) != nil {
			t.Errorf("%s is %s, with the verdict %+v", node, reason, f.verdict(node))
		}
	}
	if calls := f.cloud.Calls()["DeregisterTargets"]; calls != 0 {
		t.Errorf("%d calls deregistered targets", calls)
	}
}
