package haproxy

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func webService() *corev1.Service {
	service := &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{
		{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080},
		{Protocol: corev1.ProtocolUDP, Port: 53, NodePort: 30053},
	}}}
	service.Namespace, service.Name = "default", "web"
	return service
}

var twoMachines = []machine{{"node1", netip.MustParseAddr("10.240.0.11")}, {"node2", netip.MustParseAddr("10.240.0.12")}}

func TestEachServiceIsProbedInItsOwnWay(t *testing.T) {
	local := webService()
	local.Spec.ExternalTrafficPolicy, local.Spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyLocal, 31000
	proxied := webService()
	proxied.Annotations = map[string]string{ProxyAnnotation: "true"}
	for want, service := range map[string]*corev1.Service{
		"server node2 10.240.0.12:30080 check port 10256\n": webService(),
		"server node2 10.240.0.12:30080 check port 31000\n": local,
		"check port 10256 send-proxy check-send-proxy\n":    proxied,
	} {
		config := configFor("/dir", []balancer{balancerFor(service)}, twoMachines)
		if !strings.Contains(config, want) || strings.Contains(config, "30053") {
			t.Errorf("want %q and no UDP port in:\n%s", want, config)
		}
	}
}

func TestAReloadKeepsHealthAndStartsNewServersDown(t *testing.T) {
	const running = "3 default_web_30080_10256 1 node1 10.240.0.11 2 0 1 1 20 15 3 2 6 0 0 0 - 30080 -"
	state := stateFor("1\n# be_id be_name srv_id srv_name\n"+running+"\n\n", []balancer{balancerFor(webService())}, twoMachines)
	lines := strings.Split(strings.TrimSpace(state), "\n")
	if len(lines) != 3 || lines[1] != running || !strings.Contains(lines[2], " node2 10.240.0.12 0 ") {
		t.Errorf("want node1 as it was and node2 stopped, got:\n%s", state)
	}
}

func TestAServiceKeepsItsAddressAndSharesNone(t *testing.T) {
	addresses := netip.MustParsePrefix("198.51.100.0/30")
	first, second := netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("198.51.100.2")
	others := []balancer{{service: "default/old", address: second}}
	if got := addressFor("default/old", others, addresses); got != second {
		t.Errorf("a Service at %s moved to %s", second, got)
	}
	if got := addressFor("default/new", others, addresses); got != first {
		t.Errorf("a new Service got %s, want %s", got, first)
	}
	if got := addressFor("default/extra", append(others, balancer{service: "default/new", address: first}), addresses); got.IsValid() {
		t.Errorf("a full range gave %s", got)
	}
}
