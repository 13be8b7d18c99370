package azuresim

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

type probe struct {
	named
	port, threshold int
	interval        time.Duration
	// path is empty for a TCP probe.
	path     string
	failOpen bool
	// model is the request's, with the defaults filled in.
	model armnetwork.ProbePropertiesFormat
}

var portsClosedToHTTP = []int{19, 21, 25, 70, 110, 119, 143, 220, 993}

func (b *balancer) parseProbe(model *armnetwork.Probe) (*probe, error) {
	m := value(model.Properties)
	m.IntervalInSeconds, m.ProbeThreshold = new(valueOr(m.IntervalInSeconds, 15)), new(valueOr(m.ProbeThreshold, 1))
	m.NumberOfProbes = new(valueOr(m.NumberOfProbes, 1))
	whenAllDown := valueOr(m.NoHealthyBackendsBehavior, armnetwork.ProbeNoHealthyBackendsBehaviorAllProbedDown)
	p := &probe{
		named: b.child(probeType, value(model.Name)), model: m,
		port: int(value(m.Port)), path: value(m.RequestPath), threshold: int(*m.ProbeThreshold),
		interval: time.Duration(*m.IntervalInSeconds) * time.Second,
		failOpen: whenAllDown == armnetwork.ProbeNoHealthyBackendsBehaviorAllProbedUp,
	}
	switch protocol := value(m.Protocol); {
	case protocol == armnetwork.ProbeProtocolHTTPS:
		return nil, notSimulated("HTTPS probes")
	case protocol == armnetwork.ProbeProtocolTCP && p.path != "":
		return nil, invalid("ProbeRequestPathMustBeNull", "Probe %s uses TCP, so it cannot have a request path.", p.id)
	case protocol == armnetwork.ProbeProtocolHTTP && (!strings.HasPrefix(p.path, "/") || strings.ContainsFunc(p.path, func(r rune) bool { return r <= ' ' })):
		return nil, invalid("ProbeRequestPathIsNotValid", "Probe %s uses HTTP, so it needs a request path, which %q is not.", p.id, p.path)
	case protocol == armnetwork.ProbeProtocolHTTP && slices.Contains(portsClosedToHTTP, p.port):
		return nil, invalid("ProbePortIsNotAllowed", "Probe %s cannot use HTTP on port %d.", p.id, p.port)
	}
	return p, cmp.Or(
		oneOf(p.id, "protocol", value(m.Protocol), armnetwork.PossibleProbeProtocolValues()),
		oneOf(p.id, "noHealthyBackendsBehavior", whenAllDown, armnetwork.PossibleProbeNoHealthyBackendsBehaviorValues()),
		within(p.id, "port", p.port, 1, 65535),
		within(p.id, "intervalInSeconds", int(*m.IntervalInSeconds), 5, 2147483646),
		within(p.id, "probeThreshold", p.threshold, 1, 100))
}

func (b *balancer) renderProbe(p *probe) *armnetwork.Probe {
	m := p.model
	m.LoadBalancingRules, m.ProvisioningState = b.backReferences(p.id), b.state()
	return &armnetwork.Probe{ID: &p.id, Name: &p.name, Etag: new(b.etag), Properties: &m}
}

type rule struct {
	named
	frontend *frontend
	// pool is an ID, since a pool write replaces the pool and leaves the rule.
	pool string
	// probe may be nil.
	probe                     *probe
	protocol                  armnetwork.TransportProtocol
	frontendPort, backendPort int
	floating                  bool
	// model is the request's, with the defaults filled in.
	model armnetwork.LoadBalancingRulePropertiesFormat
}

func (b *balancer) parseRule(l *layout, model *armnetwork.LoadBalancingRule) (*rule, error) {
	m := value(model.Properties)
	for _, flag := range []**bool{&m.EnableFloatingIP, &m.EnableTCPReset, &m.DisableOutboundSnat} {
		*flag = new(value(*flag))
	}
	m.IdleTimeoutInMinutes = new(valueOr(m.IdleTimeoutInMinutes, 4))
	m.LoadDistribution = new(valueOr(m.LoadDistribution, armnetwork.LoadDistributionDefault))
	m.BackendPort = cmp.Or(m.BackendPort, m.FrontendPort)
	r := &rule{
		named: b.child(ruleType, value(model.Name)), model: m, protocol: value(m.Protocol), floating: *m.EnableFloatingIP,
		frontendPort: int(value(m.FrontendPort)), backendPort: int(value(m.BackendPort)),
	}
	if err := r.resolve(l); err != nil {
		return nil, err
	}
	switch {
	case r.protocol == armnetwork.TransportProtocolAll || value(m.EnableConnectionTracking):
		return nil, notSimulated("HA ports and UDP connection tracking")
	case r.floating && r.frontend.internal() && r.frontend.address.Is6():
		return nil, invalid("FloatingIpNotSupportedForInternalIpV6", "Rule %s cannot use floating IP with an internal IPv6 frontend.", r.id)
	}
	return r, cmp.Or(
		oneOf(r.id, "protocol", r.protocol, []armnetwork.TransportProtocol{armnetwork.TransportProtocolTCP, armnetwork.TransportProtocolUDP}),
		oneOf(r.id, "loadDistribution", *m.LoadDistribution, armnetwork.PossibleLoadDistributionValues()),
		within(r.id, "frontendPort", r.frontendPort, 1, 65534),
		within(r.id, "backendPort", r.backendPort, 1, 65535),
		within(r.id, "idleTimeoutInMinutes", int(*m.IdleTimeoutInMinutes), 4, 100))
}

func (r *rule) resolve(l *layout) error {
	m := r.model
	if r.frontend = byID(l.frontends, referenced(m.FrontendIPConfiguration)); r.frontend == nil {
		return dangling(referenced(m.FrontendIPConfiguration), r.id)
	}
	if r.probe = byID(l.probes, referenced(m.Probe)); r.probe == nil && m.Probe != nil {
		return dangling(referenced(m.Probe), r.id)
	}
	for _, given := range append([]*armnetwork.SubResource{m.BackendAddressPool}, m.BackendAddressPools...) {
		switch p := byID(l.pools, referenced(given)); {
		case given == nil:
		case p == nil:
			return dangling(referenced(given), r.id)
		case r.pool != "" && r.pool != p.id:
			return invalid("InvalidRequestFormat", "Rule %s names two pools in backendAddressPool and backendAddressPools.", r.id)
		default:
			r.pool = p.id
		}
	}
	return nil
}

func (l *layout) checkRules() error {
	type endpoint struct {
		id       string
		protocol armnetwork.TransportProtocol
		port     int
	}
	users := map[endpoint]*rule{}
	for _, r := range l.rules {
		front, back := endpoint{r.frontend.id, r.protocol, r.frontendPort}, endpoint{r.pool, r.protocol, r.backendPort}
		if other := users[front]; other != nil {
			return invalid("RulesUseSameFrontendPortProtocolAndIPConfig", "Rules %s and %s use the same frontend, protocol and port.", other.id, r.id)
		}
		if other := users[back]; other != nil && r.pool != "" && (!r.floating || !other.floating) {
			return invalid("RulesOfSameLoadBalancerTypeUseSameBackendPortProtocolAndIPConfig", "Rules %s and %s use the same pool, protocol and backend port without floating IP.", other.id, r.id)
		}
		if members := l.membersOf(r); len(members) > 0 && members[0].address.Is6() != r.frontend.address.Is6() {
			return invalid("LoadBalancingRuleIpVersionMismatch", "Rule %s joins a frontend and a pool of different IP versions.", r.id)
		}
		users[front], users[back] = r, r
	}
	return nil
}

func (b *balancer) renderRule(r *rule) *armnetwork.LoadBalancingRule {
	m := r.model
	m.FrontendIPConfiguration, m.Probe, m.ProvisioningState = reference(r.frontend.id), reference(value(r.probe).id), b.state()
	if r.pool != "" {
		m.BackendAddressPool, m.BackendAddressPools = reference(r.pool), []*armnetwork.SubResource{reference(r.pool)}
	}
	return &armnetwork.LoadBalancingRule{ID: &r.id, Name: &r.name, Etag: new(b.etag), Properties: &m}
}
