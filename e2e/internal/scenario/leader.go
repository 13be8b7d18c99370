package scenario

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// LeaderKill leaves a drain to a successor, who must first wait out the lease.
var LeaderKill = audited(Scenario{
	Name:    "leader-kill",
	Summary: "kill the leading controller mid-drain, and power the node off when the drain ends",
	Needs:   hasAPI,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		d.waitForControllers()
		traffic := web.StartLoad()
		node, _ := d.twoNodesWithoutController()
		traffic.WaitUntilServedBy(node)
		leader, pid := d.leader(), d.leaderPid()

		drain := d.startDrain(node)
		// The webhooks fail open, so an eviction that the leader is judging as it dies gets through.
		d.WaitUntil(node+" fails its probes, and kubectl is between two tries", func() bool {
			return d.Lab.Probe(node, healthprobe.DefaultPort) == http.StatusServiceUnavailable && drain.refused.Load()
		})
		d.Say("kills the leading controller")
		d.Must(syscall.Kill(pid, syscall.SIGKILL))
		if !drain.isRunning() || d.Drained(node).Reason != healthprobe.ReasonDraining {
			d.Failf("the drain of %s ended before the leader died", node)
		}
		d.Must(drain.wait())
		return traffic.finishAfterHandover(node, leader)
	},
})

// LeaderDrain evicts the very process that is running the drain.
var LeaderDrain = audited(Scenario{
	Name:    "leader-drain",
	Summary: "drain the leading controller's own node, and power it off",
	Needs:   hasAPI,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		d.waitForControllers()
		traffic := web.StartLoad()
		leader, node := d.leader(), d.leaderNode()
		traffic.WaitUntilServedBy(node)
		d.note("lameduck", "has its leading controller on %s", node)

		d.Drain(node)
		return traffic.finishAfterHandover(node, leader)
	},
})

// finishAfterHandover powers off a node whose kubectl drain has just ended.
func (t *Traffic) finishAfterHandover(node, formerLeader string) load.Result {
	d := t.service.driver
	condition, leader := d.Drained(node), d.leader()
	t.powerOff(node)
	result := t.Finish()
	if leader == formerLeader || condition.Reason != healthprobe.ReasonDrained {
		d.Failf("no successor had drained %s when kubectl ended: the lease was %q's, and the node was %s", node, leader, condition.Reason)
	}
	return result
}

// waitForControllers outlasts the restarts that an earlier fault may have caused.
func (d *Driver) waitForControllers() {
	d.WaitUntil("every controller is ready, and one leads", func() bool {
		pods := d.controllerPods()
		return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready
		}) && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return strings.HasPrefix(d.leader(), pod.Name+"_") })
	})
}

func (d *Driver) leaderPid() int {
	pid, err := d.Lab.Pid(d.leaderNode(), path.Base(controllerProgram))
	d.Must(err)
	return pid
}

// betweenLooks freezes the leader meanwhile, so that it cannot undo one step before the next.
func (d *Driver) betweenLooks(steps func()) {
	d.waitForControllers()
	pid := d.leaderPid()
	d.Must(syscall.Kill(pid, syscall.SIGSTOP))
	steps()
	d.Must(syscall.Kill(pid, syscall.SIGCONT))
}
