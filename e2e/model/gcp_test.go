package model

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

// discovery is the path of the document against which requests are checked.
var discovery string

var gcp = &cloud{
	name: "gcp", provide: providerOf("gcp"),
	open: func(seed uint64) account {
		c := gcpsim.New(gcpsim.Options{Cluster: cluster, Seed: seed, Discovery: discovery})
		return account{
			simulator: c, terminate: c.Terminate,
			launch: func(node string, address netip.Addr, zone int) (sim.Machine, error) {
				return c.LaunchIn(node, address, gcpsim.Placement{Zone: []string{gcpsim.ZoneA, gcpsim.ZoneB}[zone]})
			},
			admits: func(service, _ string, client netip.Addr, port corev1.ServicePort) bool {
				return c.Admits(namespace+"/"+service, client, string(port.Protocol), int(port.Port))
			},
		}
	},
	nodeAddress: func(host byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 100, host}) },
	classify: func(r *http.Request, _ []byte) (string, bool) {
		// After the project comes a scope, then a collection, and perhaps a name and a verb.
		parts := strings.Split(r.URL.Path, "/")[6:]
		if strings.Contains(r.URL.Path, "/regions/") || strings.Contains(r.URL.Path, "/zones/") {
			parts = parts[1:]
		}
		name := r.Method + " " + parts[0]
		if len(parts) == 3 {
			name = parts[2]
		}
		return name, r.Method != http.MethodGet && name != "listNetworkEndpoints"
	},
	authorization: func([]byte) string { return "Bearer " + gcpsim.Token },
	refusal: func(_ []byte, throttled bool) reply {
		status, reason := http.StatusServiceUnavailable, "backendError"
		if throttled {
			status, reason = http.StatusForbidden, "rateLimitExceeded"
		}
		return refusal(status, "application/json", fmt.Sprintf(`{"error":{"code":%d,"message":"Injected.","errors":[{"reason":%q}]}}`, status, reason))
	},
	lookAlikes: []handWrite{
		gcpAddress("lameduck-"+digest(cluster+"\x00"+squattedUID)+"-ipv4", "by hand"),
		gcpAddress("lameduck-"+digest(cluster+"\x00"+ghostUID)+"-ipv4", "by hand"),
		gcpAddress("lameduck-copy", `{"lameduck.dev/cluster":"`+cluster+`","lameduck.dev/service":"shop/ghost","lameduck.dev/service-uid":"`+ghostUID+`"}`),
	},
	settings: []setting{
		{evidence: `"sessionAffinity":"CLIENT_IP"`},
		{key: "networking.gke.io/internal-load-balancer-allow-global-access", on: "true", evidence: `"allowGlobalAccess":true`, applies: internal},
		{key: "networking.gke.io/weighted-load-balancing", on: "pods-per-node", evidence: "WEIGHTED_MAGLEV",
			applies: func(s *corev1.Service) bool { return !internal(s) && s.Spec.HealthCheckNodePort != 0 }},
	},
	parts: func(services []*corev1.Service) map[string]int {
		n := len(services)
		parts := map[string]int{"address": n, "healthCheck": n, "backendService": n, "firewall": 3 * n}
		for _, s := range services {
			parts["forwardingRule"] += protocolCount(s)
		}
		return parts
	},
}

func gcpAddress(name, description string) handWrite {
	return handWrite{http.MethodPost, "/compute/v1/projects/" + gcpsim.Project + "/regions/" + gcpsim.Region + "/addresses", fmt.Sprintf(`{"name":%q,"description":%q}`, name, description)}
}
