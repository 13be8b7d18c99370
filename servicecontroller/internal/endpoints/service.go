package endpoints

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// IsLocal reports whether the Service's balancer uses only nodes with endpoints.
// A NodePort Service has no port on which a balancer could learn which they are.
func IsLocal(service *corev1.Service) bool { return service.Spec.HealthCheckNodePort != 0 }

// Entrances returns where the Service's flows can arrive on a node: its node
// ports, and those addresses of its balancer that packets keep.
func Entrances(service *corev1.Service) (nodePorts []int32, addresses []netip.AddrPort) {
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			nodePorts = append(nodePorts, port.NodePort)
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			if ip, err := netip.ParseAddr(ingress.IP); err == nil && ptr.Deref(ingress.IPMode, "") != corev1.LoadBalancerIPModeProxy {
				addresses = append(addresses, netip.AddrPortFrom(ip, uint16(port.Port)))
			}
		}
	}
	return nodePorts, addresses
}
