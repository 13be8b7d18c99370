package scenario

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// WrongProbePort is a mistake that would fail every target of every balancer.
var WrongProbePort = Scenario{
	Name:       "wrong-probe-port",
	Summary:    "helm upgrade to a probe port on which nothing listens",
	NeedsChart: true,
	Needs:      hasProvider,
	Play: func(d *Driver) load.Result {
		const wrongPort = "10257"
		web := d.Deploy()
		traffic := web.StartLoad()
		nodes := d.Nodes()

		d.Upgrade("probe.port=" + wrongPort)
		second := d.Apply(ServiceName("second"))
		web.waitUntilFalse("ProbeUpToDate", "", wrongPort, nodes[0])
		traffic.MustKeepUsing(nodes...)
		second.waitUntilFalse("LoadBalancerReady", "NoHealthyTargets", wrongPort)
		if port := web.Balancer().Probe.Port; port != healthprobe.DefaultPort {
			d.Failf("the live balancer's probe moved to port %d", port)
		}
		return traffic.Finish()
	},
}

// Upgrade changes the chart's values, and waits for its pods.
func (d *Driver) Upgrade(set ...string) {
	d.Say("helm upgrade --set %s", strings.Join(set, ","))
	d.Must(d.Lab.Upgrade(d.ctx, set...))
	d.note("helm", "has finished the upgrade")
}

// waitUntilFalse waits for a condition whose message has all the words. An empty reason matches any.
func (s *Service) waitUntilFalse(kind, reason string, words ...string) {
	var found *metav1.Condition
	s.driver.WaitUntil("Service "+s.Name+" has "+kind+"=False, naming "+strings.Join(words, " and "), func() bool {
		found = meta.FindStatusCondition(s.Object().Status.Conditions, kind)
		return found != nil && found.Status == metav1.ConditionFalse && (reason == "" || found.Reason == reason) &&
			!slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(found.Message, word) })
	})
	s.driver.note("lameduck", "Service %s has %s=False (%s): %s", s.Name, kind, found.Reason, found.Message)
}
