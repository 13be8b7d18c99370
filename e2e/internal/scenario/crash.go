package scenario

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

const (
	markedWithin = 5 * time.Second
	// beyondBalancer is how long requests may go on failing once the balancer has given up on the node.
	beyondBalancer = 2 * time.Second
)

// NodeCrash is a departure with no signal at all.
var NodeCrash = Scenario{
	Name:    "node-crash",
	Summary: "power off a busy node with no warning, the leading controller's if it is one",
	MayLose: true,
	Set:     withFailover,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		node := d.leaderNode()
		if slices.Contains(web.PodNodes(), node) {
			d.Say("picks %s, which runs the leading controller", node)
		} else {
			node = web.PodNodes()[0]
		}
		d.Must(d.Lab.WatchUse(d.ctx, node))
		traffic.WaitUntilServedBy(node)

		crashed := time.Now()
		d.PowerOff(node)
		var doomed []corev1.Pod
		d.WaitUntil("the Service's pods on "+node+" are not ready", func() bool {
			doomed = slices.DeleteFunc(web.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
			return !slices.ContainsFunc(doomed, func(pod corev1.Pod) bool { return readiness(pod).Status == corev1.ConditionTrue })
		})
		marked := time.Since(crashed)
		d.note("cluster", "has the Service's pods on %s not ready, %.1f s after the crash", node, marked.Seconds())

		traffic.waitUntilGivenUp(node)
		result := traffic.Finish()
		lastUse, err := d.Lab.LastUse(d.ctx)
		d.Must(err)
		reaction, outage := lastUse.Sub(crashed), traffic.lastFailure().Sub(crashed)
		d.note("balancer", "sent %s its last new connection %.1f s after the crash", node, reaction.Seconds())
		d.note("client", "began its last failed request %.1f s after the crash", outage.Seconds())

		switch {
		case result.Failed == 0:
			d.Failf("no request failed, so %s cannot have been in use", node)
		case d.Lab.Options.Stock:
		case !slices.ContainsFunc(doomed, markedByFailover):
			d.Failf("failover did not mark the pods on %s\n%s", node, d.Lab.Diagnosis(d.ctx))
		case marked > markedWithin:
			d.Failf("the pods were marked %.1f s after the crash, over %s", marked.Seconds(), markedWithin)
		case outage > reaction+beyondBalancer:
			d.Failf("requests failed for %.1f s, over the balancer's %.1f s plus %s", outage.Seconds(), reaction.Seconds(), beyondBalancer)
		}
		return result
	},
}

// lastFailure returns when the last request that got no answer began.
func (t *Traffic) lastFailure() (last time.Time) {
	for _, outcome := range t.soFar() {
		if outcome.Failed() && outcome.Start.After(last) {
			last = outcome.Start
		}
	}
	return last
}

func readiness(pod corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func markedByFailover(pod corev1.Pod) bool { return readiness(pod).Reason == "LameduckFailover" }
