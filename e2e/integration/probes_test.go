package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func onLoopback(node *corev1.Node) {
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
}

// healthServer answers every path but /healthz with 404, and returns its port.
func (f *fixture) healthServer() int {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(mux)
	f.Cleanup(server.Close)
	return int(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
}

func TestAProbeMovesOnlyToWhereNodesAnswerWhileOtherEditsApply(t *testing.T) {
	f := newFixture(t, 0)
	f.addNode(onLoopback)
	first, second := f.healthServer(), f.healthServer()
	service := f.createService("web")
	controller := f.start(fmt.Sprint("--probe-port=", first))
	f.awaitService("web", "True/Ready")
	controller.stop(syscall.SIGTERM)

	controller = f.start(fmt.Sprint("--probe-port=", second), "--probe-path=/wrong")
	f.expectIn(f.awaitCondition("web", "ProbeUpToDate", "False/ProbeUnanswered"), fmt.Sprint("/wrong on port ", second), "node1", "probe.path")
	f.awaitEvent(service, "ProbeUnanswered")
	f.patchService("web", `{"spec":{"ports":[{"name":"http","port":8080}]}}`)
	await(f, "the new port open", true, f.admits(8080))
	if probe := f.balancer("web").Probe; probe.Port != first || probe.Path != "/healthz" {
		t.Fatalf("the probe moved to %+v", probe)
	}
	controller.stop(syscall.SIGTERM)

	f.start(fmt.Sprint("--probe-port=", second))
	await(f, "the probe's port", second, func() int { return f.balancer("web").Probe.Port })
	f.awaitCondition("web", "ProbeUpToDate", "")

	f.cloud.SetProbeAnswer("node1", second, false)
	f.expectIn(f.awaitService("web", "False/NoHealthyTargets"), fmt.Sprint("port ", second), "firewall")
}

func TestAPortIsRelayedForAsLongAsItsBalancerSendsProxyHeaders(t *testing.T) {
	f := newFixture(t, 1)
	relayed := func() string {
		return must(admin.CoreV1().ConfigMaps(systemNamespace).Get(t.Context(), "lameduck-relay", metav1.GetOptions{})).Data["ports"]
	}
	f.createService("web", func(s *corev1.Service) {
		s.Annotations = map[string]string{"service.beta.kubernetes.io/aws-load-balancer-proxy-protocol": "*"}
	})
	f.start("--relay-configmap=lameduck-system/lameduck-relay")
	f.awaitService("web", "True/Ready")
	await(f, "the relayed ports", "10256", relayed)

	f.cloud.Deny("ModifyTargetGroupAttributes")
	f.patchService("web", `{"metadata":{"annotations":null}}`)
	f.awaitService("web", "False/PermissionDenied")
	// A second port shows that the list has been worked out since.
	port := f.createService("ingress", local, func(s *corev1.Service) {
		s.Annotations = map[string]string{"service.beta.kubernetes.io/aws-load-balancer-proxy-protocol": "*"}
	}).Spec.HealthCheckNodePort
	await(f, "the relayed ports", fmt.Sprint("10256,", port), relayed)

	f.cloud.Allow("ModifyTargetGroupAttributes")
	f.deleteService("ingress")
	await(f, "the relayed ports", "", relayed)
}

func TestANodeThatWasAddedWhileHealthCannotBeReadIsNotDrainedAtOnce(t *testing.T) {
	f := newFixture(t, 3)
	f.serving()
	f.cloud.Deny("DescribeTargetHealth")
	refused := f.cloud.Calls()["DescribeTargetHealth"]
	f.addNode()
	f.awaitTargets("web", "node1", "node2", "node3", "node4")
	await(f, "two readings refused", true, func() bool { return f.cloud.Calls()["DescribeTargetHealth"] >= refused+2 })
	f.cordon("node4", true)
	f.awaitNode("node4", "False/Draining")
}
