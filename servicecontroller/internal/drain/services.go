package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// Wishes is what one Service asks of the drain loop. Zero values ask nothing.
type Wishes struct {
	NodeSelector  string
	FloorPercent  *int
	DrainTimeout  time.Duration
	ProxyProtocol bool
}

// balancerOf returns what the Service itself says of its balancer: where probes
// and flows arrive on a node.
func balancerOf(service *corev1.Service, probePort int32) plan.Balancer {
	b := plan.Balancer{Owner: providers.OwnerOf(service), Local: endpoints.IsLocal(service)}
	b.ProbePort, b.PublishesNotReady = probePort, service.Spec.PublishNotReadyAddresses
	if b.Local {
		b.ProbePort = service.Spec.HealthCheckNodePort
	}
	b.NodePorts, b.Addresses = endpoints.Entrances(service)
	return b
}
