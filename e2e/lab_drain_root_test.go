package e2e_test

import (
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

func probe(d *scenario.Driver, node string) int { return d.Lab.Probe(node, healthprobe.DefaultPort) }

func waitUntilOut(d *scenario.Driver, service *scenario.Service, node string) {
	d.WaitUntil(node+" has left the target group", func() bool {
		state := service.State(node)
		return state == "" || state == sim.Draining
	})
}

// testCordonAndUncordon has Lameduck's own balancer and a hand-made one in front
// of the same pods. Two other nodes meanwhile do without their agents.
func testCordonAndUncordon(t *testing.T, d *scenario.Driver) {
	const node = "node3"
	// A driver narrates one load.
	bound := bindHandMadeBalancer(t, drive(t, d.Lab))
	web := d.Deploy()
	bound.waitUntilReady()
	services, loads := []*scenario.Service{web, bound.Service}, []*scenario.Traffic{web.StartLoad(), bound.StartLoad()}
	for _, traffic := range loads {
		traffic.WaitUntilServedBy(node, "node1", "node2")
	}

	d.Kubectl("cordon", node)
	d.KillAgent("node1")
	thaw := d.FreezeAgent("node2")
	loads[0].MustKeepUsing("node1", "node2")
	thaw()
	d.WaitUntilDrained(node)
	if reason := d.Drained(node).Reason; reason != healthprobe.ReasonDrained {
		t.Errorf("the drain ended with %s, want %s", reason, healthprobe.ReasonDrained)
	}
	if status := probe(d, node); status != http.StatusServiceUnavailable {
		t.Errorf("a drained node answers its probe with %d, want 503", status)
	}
	for _, service := range services {
		waitUntilOut(d, service, node)
	}

	d.Kubectl("uncordon", node)
	for i, service := range services {
		service.WaitUntilServing()
		loads[i].WaitUntilServedBy(node)
	}
	if reason := d.Drained(node).Reason; reason != healthprobe.ReasonServing {
		t.Errorf("a node that returned is %s, want %s", reason, healthprobe.ReasonServing)
	}
	var finishing sync.WaitGroup
	for _, traffic := range loads {
		finishing.Go(func() { wantLossless(t, traffic.Finish()) })
	}
	finishing.Wait()
	bound.unbind()
}

func testCordonAll(t *testing.T, d *scenario.Driver) {
	wantLossless(t, scenario.CordonAll.Play(d))
	nodes, held := d.Nodes(), 0
	for _, node := range nodes {
		if d.Drained(node).Reason == healthprobe.ReasonHeldByFloor {
			held++
		}
	}
	if held == 0 || held == len(nodes) {
		t.Errorf("the floor holds %d of %d nodes, want some but not all", held, len(nodes))
	}
	d.Kubectl(append([]string{"uncordon"}, nodes...)...)
}

func testAgentFaultsWhileDraining(t *testing.T, d *scenario.Driver) {
	const node = "node3"
	d.Deploy()
	agentAnswers := func() {
		d.WaitUntil("the agent fails the probe", func() bool { return probe(d, node) == http.StatusServiceUnavailable })
	}
	kubeProxyAnswersWithin := func(limit time.Duration) {
		began := time.Now()
		d.WaitUntil("kube-proxy answers", func() bool { return probe(d, node) == http.StatusOK })
		if took := time.Since(began); took > limit {
			t.Errorf("kube-proxy answered again after %s, want %s at most", took, limit)
		}
	}
	// The hold pod will run the same program.
	agent := d.AgentPid(node)
	d.Kubectl("cordon", node)
	agentAnswers()

	// The redirect expires in 3 s, and a probe sent just before takes 1 s to time out.
	d.Must(syscall.Kill(agent, syscall.SIGSTOP))
	kubeProxyAnswersWithin(5 * time.Second)
	d.Must(syscall.Kill(agent, syscall.SIGCONT))
	agentAnswers()

	// The kernel drops the table with its owner, well before any expiry.
	d.Must(syscall.Kill(agent, syscall.SIGKILL))
	kubeProxyAnswersWithin(1500 * time.Millisecond)
	agentAnswers()
	d.Kubectl("uncordon", node)
}

func testUnstoppableDepartures(t *testing.T, d *scenario.Driver) {
	const tainted = "node4"
	web := d.Apply()
	// A node with no pod of the application, so that only its departure is under test.
	deleted := d.AddNode()
	web.WaitUntilServing()
	traffic := web.StartLoad()
	traffic.WaitUntilServedBy(tainted, deleted)

	d.Kubectl("taint", "node", tainted, "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
	d.Kubectl("delete", "node", deleted)
	waitUntilOut(d, web, tainted)
	waitUntilOut(d, web, deleted)
	d.WaitUntilDrained(tainted)
	wantLossless(t, traffic.Finish())

	d.Kubectl("taint", "node", tainted, "ToBeDeletedByClusterAutoscaler-")
	d.WaitUntil(tainted+" is being admitted again", func() bool {
		state := web.State(tainted)
		return state == sim.Pending || state == sim.Healthy
	})
}
