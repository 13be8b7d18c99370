package gcpsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxBackends = 50
	anyProtocol = "UNSPECIFIED"
	subsetting  = "CONSISTENT_HASH_SUBSETTING"
)

type backendService struct {
	meta
	LoadBalancingScheme string    `json:"loadBalancingScheme"`
	Protocol            string    `json:"protocol"`
	Network             string    `json:"network,omitempty"`
	HealthChecks        []string  `json:"healthChecks"`
	Backends            []backend `json:"backends,omitempty"`
	SessionAffinity     string    `json:"sessionAffinity"`
	LocalityLbPolicy    string    `json:"localityLbPolicy,omitempty"`
	TimeoutSec          int       `json:"timeoutSec"`
	ConnectionDraining  struct {
		DrainingTimeoutSec int `json:"drainingTimeoutSec"`
	} `json:"connectionDraining"`
	ConnectionTrackingPolicy struct {
		TrackingMode string `json:"trackingMode,omitempty"`
		Persistence  string `json:"connectionPersistenceOnUnhealthyBackends,omitempty"`
	} `json:"connectionTrackingPolicy,omitzero"`
	Subsetting struct {
		Policy string `json:"policy"`
	} `json:"subsetting,omitzero"`
	LogConfig *logConfig `json:"logConfig,omitempty"`
}

type backend struct {
	Group         string `json:"group"`
	BalancingMode string `json:"balancingMode"`
	Description   string `json:"description,omitempty"`
}

func (*backendService) traits(q Quotas) traits {
	return traits{
		kind: "compute#backendService", quota: "BACKEND_SERVICES", limit: q.BackendServices,
		fixed: []string{"loadBalancingScheme", "network"}, fingerprinted: true,
	}
}

func (s *backendService) uses(other resource) bool {
	link := other.base().SelfLink
	return slices.Contains(s.HealthChecks, link) || slices.ContainsFunc(s.Backends, func(b backend) bool { return b.Group == link })
}

func (s *backendService) admit(r *request) error {
	s.LoadBalancingScheme, s.SessionAffinity = cmp.Or(s.LoadBalancingScheme, external), cmp.Or(s.SessionAffinity, "NONE")
	s.TimeoutSec = cmp.Or(s.TimeoutSec, 30)
	if err := s.checkSettings(); err != nil {
		return err
	}
	if s.Network != "" {
		if _, err := resolve[*network](r, "network", &s.Network, "networks", useNetwork); err != nil {
			return err
		}
	}
	if _, err := resolve[*healthCheck](r, "healthChecks[0]", &s.HealthChecks[0], "healthChecks", useHealthCheck); err != nil {
		return err
	}
	for _, f := range all[*forwardingRule](r.Cloud) {
		if f.uses(s) && !s.carries(f.IPProtocol) {
			return invalid("protocol", s.Protocol, "It must match the protocol of '"+relative(f.SelfLink)+"'.")
		}
	}
	return s.admitBackends(r)
}

func (s *backendService) checkSettings() error {
	byScheme := cmp.Or(
		oneOf("network", s.Network, ""),
		oneOf("localityLbPolicy", s.LocalityLbPolicy, "", "MAGLEV", "WEIGHTED_MAGLEV"),
		oneOf("subsetting.policy", s.Subsetting.Policy, "", "NONE"),
	)
	if s.LoadBalancingScheme == internal {
		byScheme = oneOf("localityLbPolicy", s.LocalityLbPolicy, "", "WEIGHTED_GCP_RENDEZVOUS")
	}
	if tracking := s.ConnectionTrackingPolicy; tracking.Persistence == "ALWAYS_PERSIST" && tracking.TrackingMode == "PER_SESSION" {
		return invalid("connectionTrackingPolicy.trackingMode", tracking.TrackingMode, "ALWAYS_PERSIST needs PER_CONNECTION.")
	}
	return cmp.Or(
		oneOf("loadBalancingScheme", s.LoadBalancingScheme, external, internal),
		oneOf("protocol", s.Protocol, "TCP", "UDP", anyProtocol),
		oneOf("sessionAffinity", s.SessionAffinity, "NONE", "CLIENT_IP", "CLIENT_IP_PROTO", "CLIENT_IP_PORT_PROTO"),
		between("connectionDraining.drainingTimeoutSec", s.ConnectionDraining.DrainingTimeoutSec, 0, 3600),
		between("healthChecks", len(s.HealthChecks), 1, 1),
		between("backends", len(s.Backends), 0, maxBackends),
		byScheme,
	)
}

func (s *backendService) admitBackends(r *request) error {
	for i := range s.Backends {
		b, field := &s.Backends[i], fmt.Sprintf("backends[%d].", i)
		b.BalancingMode = cmp.Or(b.BalancingMode, "CONNECTION")
		_, err := resolve[*endpointGroup](r, field+"group", &b.Group, "networkEndpointGroups", useEndpointGroup)
		if err := cmp.Or(err, oneOf(field+"balancingMode", b.BalancingMode, "CONNECTION")); err != nil {
			return err
		}
		if slices.ContainsFunc(s.Backends[:i], func(earlier backend) bool { return earlier.Group == b.Group }) {
			return invalid(field+"group", b.Group, "The group is given twice.")
		}
	}
	return nil
}

func (s *backendService) carries(protocol string) bool {
	return s.Protocol == anyProtocol || s.Protocol == protocol
}

func (s *backendService) weighted() bool { return strings.HasPrefix(s.LocalityLbPolicy, "WEIGHTED_") }

func (s *backendService) hashesClientAlone() bool {
	return s.SessionAffinity == "CLIENT_IP" || s.SessionAffinity == "CLIENT_IP_PROTO"
}

// persists reports whether TCP connections stay on an unhealthy backend.
func (s *backendService) persists() bool {
	tracking := s.ConnectionTrackingPolicy
	return tracking.Persistence != "NEVER_PERSIST" && (tracking.TrackingMode != "PER_SESSION" || !s.hashesClientAlone())
}
