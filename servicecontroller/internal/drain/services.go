package drain

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// balancerOf returns what the Service itself says of its balancer: where probes
// and flows arrive on a node.
func balancerOf(service *corev1.Service, probePort int32) plan.Balancer {
	b := plan.Balancer{Owner: providers.OwnerOf(service), Local: endpoints.IsLocal(service)}
	b.ProbePort = probePort
	if b.Local {
		b.ProbePort = service.Spec.HealthCheckNodePort
	}
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			b.NodePorts = append(b.NodePorts, port.NodePort)
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			if ip, err := netip.ParseAddr(ingress.IP); err == nil && ptr.Deref(ingress.IPMode, "") != corev1.LoadBalancerIPModeProxy {
				b.Addresses = append(b.Addresses, netip.AddrPortFrom(ip, uint16(port.Port)))
			}
		}
	}
	return b
}
