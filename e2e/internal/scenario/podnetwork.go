package scenario

import (
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

const podNetworkCheck = "pod-network"

// BrokenPodNetwork has a node that kube-proxy calls healthy, but that reaches no
// pod. A balancer kept by hand would admit it before its agent had started.
var BrokenPodNetwork = Scenario{
	Name:    "broken-pod-network",
	Summary: "add a node whose pod network does not come up, then repair it",
	Needs:   hasProvider,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		nodePort := int(web.Object().Spec.Ports[0].NodePort)
		node := d.addNodeWithoutPodNetwork()

		if d.Lab.Options.Stock {
			d.WaitUntil("the balancer admits "+node, func() bool { return web.State(node) == sim.Healthy })
		} else {
			d.WaitUntilCheckFails(node, podNetworkCheck)
		}
		d.Throughout(longerThanDetection, node+" reaches no pod, and only a stock balancer uses it", func() bool {
			return d.Lab.Probe(node, nodePort) == 0 && (web.State(node) == sim.Healthy) == d.Lab.Options.Stock
		})

		d.Say("installs the pod network on %s", node)
		d.Must(d.Lab.InstallPodNetwork(d.ctx, node))
		traffic.WaitUntilServedBy(node)
		d.WaitUntil(node+" reports no failing check", func() bool {
			return d.nodeCondition(node, healthprobe.ConditionChecksFailing).Status != corev1.ConditionTrue
		})
		return traffic.Finish()
	},
}

func hasProvider(cloud clouds.Cloud) bool { return cloud.Provide != nil }

func (d *Driver) nodeCondition(node string, kind corev1.NodeConditionType) corev1.NodeCondition {
	return healthprobe.Condition(d.node(node), kind)
}

func (d *Driver) addNodeWithoutPodNetwork() string {
	d.Say("adds a node with no pod network")
	name, err := d.Lab.AddNodeWithoutPodNetwork(d.ctx)
	d.Must(err)
	d.WaitUntil(name+" has a kubelet that misses its network, and a healthy kube-proxy", func() bool {
		node, err := d.Lab.Kube.CoreV1().Nodes().Get(d.ctx, name, metav1.GetOptions{})
		if err != nil || !strings.Contains(healthprobe.Condition(node, corev1.NodeReady).Message, "NetworkPluginNotReady") {
			return false
		}
		own, err := d.Lab.AskOnNode(d.ctx, name, healthprobe.DefaultPort, healthprobe.DefaultPath)
		return err == nil && own.Status == http.StatusOK
	})
	d.note("cluster", "%s has NetworkPluginNotReady, yet its kube-proxy answers 200", name)
	return name
}

// WaitUntilCheckFails waits until both the node's probe and its condition name the local check.
func (d *Driver) WaitUntilCheckFails(node, check string) {
	d.WaitUntil(node+" fails its probe for the check "+check, func() bool {
		reply, err := d.Lab.Ask(d.ctx, node, healthprobe.DefaultPort, healthprobe.DefaultPath, "")
		return err == nil && reply.Status == http.StatusServiceUnavailable && strings.Contains(reply.Body, check)
	})
	d.WaitUntil(node+" reports the check "+check, func() bool { return d.ReportsCheck(node, check) })
	d.note("lameduck", "%s fails its probe: %s", node, d.nodeCondition(node, healthprobe.ConditionChecksFailing).Message)
}

// ReportsCheck reports whether the Node names the local check as failing.
func (d *Driver) ReportsCheck(node, check string) bool {
	condition := d.nodeCondition(node, healthprobe.ConditionChecksFailing)
	return condition.Status == corev1.ConditionTrue && strings.Contains(condition.Message, check)
}
