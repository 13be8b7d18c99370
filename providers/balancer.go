package providers

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Spec is the balancer that a Service asks for, in no cloud's terms.
type Spec struct {
	Owner Owner
	Ports []Port
	// Internal is what the neutral annotation says, or nil if it is absent.
	Internal *bool
	// SourceRanges are the clients to admit, masked and sorted. A Service that
	// restricts none has the /0 of each of its families; empty means closed.
	SourceRanges []netip.Prefix
	Families     []corev1.IPFamily
	// RequireAllFamilies forbids serving only some of Families.
	RequireAllFamilies bool
	// Local is externalTrafficPolicy: Local.
	Local bool
	// ClientIPAffinity is sessionAffinity: ClientIP.
	ClientIPAffinity bool
	// RequestedIP is loadBalancerIP.
	RequestedIP string
	Probe       healthprobe.Probe
	// DrainTimeout is how long a leaving target's connections must survive.
	DrainTimeout time.Duration
	// NodeSelector is a label selector for the nodes that may be targets, or
	// empty for all. A provider only narrows it, and the controller applies it.
	NodeSelector string
	// Annotations are the Service's, for the keys that only one cloud knows.
	Annotations map[string]string
	// Warnings name what the Service asks for and will not get.
	Warnings []string
}

// Port is one listener and the node port behind it. Only for a Passthrough
// provider can NodePort be zero.
type Port struct {
	Name     string
	Protocol corev1.Protocol
	Port     int32
	NodePort int32
}

// Plan is a Spec that a provider accepted, with that cloud's defaults and
// warnings filled in and Internal set.
type Plan struct {
	Spec
	// Timing is what Observe will state once the balancer is built. Pods are
	// given time to outlive it, so a provider that leaves it zero gets none.
	Timing Timing
	// ProxyProtocol means that connections will start with a PROXY header, the probes' too.
	ProxyProtocol bool
	// Published is set by the caller of Ensure if the Service already shows an
	// address. Its balancer is then never rolled back, whatever stale reads say.
	Published bool
}

// Status says where clients reach a balancer.
type Status struct {
	// Ingress is ready for the Service's status, with ipMode set on every IP.
	Ingress []corev1.LoadBalancerIngress
	// Provisioning means that the cloud is still building the balancer.
	Provisioning bool
	// Warnings name what was found in the cloud that may cost connections.
	Warnings []string
}
