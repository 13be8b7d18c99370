package azure

import (
	"maps"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// share is all that one Service should have on a balancer. With no frontend, it leaves.
type share struct {
	uid       types.UID
	frontends map[family]frontend
	rules     map[family][]rule
	probe     probe
}

// shareOn returns the design's rules on those frontends.
func (d *design) shareOn(frontends map[family]frontend) share {
	s := share{uid: d.Owner.UID, frontends: frontends, rules: map[family][]rule{}, probe: d.probe}
	for _, f := range d.served {
		for _, port := range d.Ports {
			r := rule{
				name: ruleName(s.uid, f, port), frontend: frontends[f].name, pool: poolFor(f, d.NodeSelector), probe: d.probe.name(),
				protocol: armnetwork.TransportProtocolUDP, distribution: armnetwork.LoadDistributionDefault,
				port: port.Port, backendPort: port.Port, idleMinutes: minIdleMinutes, floating: true, noSNAT: true,
			}
			if port.Protocol == corev1.ProtocolTCP {
				r.protocol, r.reset, r.idleMinutes = armnetwork.TransportProtocolTCP, !d.noReset, d.idleMinutes
			}
			if d.ClientIPAffinity {
				r.distribution = armnetwork.LoadDistributionSourceIP
			}
			s.rules[f] = append(s.rules[f], r)
		}
	}
	return s
}

// shareOf returns what a Service has.
func (l *layout) shareOf(uid types.UID) share {
	t := l.tenants[uid]
	s := share{uid: uid, frontends: t.frontends, rules: t.rules}
	for _, rules := range t.rules {
		s.probe = l.probes[rules[0].probe]
	}
	return s
}

func (s share) ruleCount() int { return tenant{rules: s.rules}.ruleCount() }

// has ignores the frontends' addresses, which are never changed.
func (l *layout) has(s share) bool {
	t := l.tenants[s.uid]
	sameRules := func(a, b []rule) bool {
		return len(a) == len(b) && !slices.ContainsFunc(a, func(r rule) bool { return !slices.Contains(b, r) })
	}
	return maps.EqualFunc(t.frontends, s.frontends, func(a, b frontend) bool { return a.name == b.name }) &&
		maps.EqualFunc(t.rules, s.rules, sameRules) &&
		(len(s.rules) == 0 || !l.failed && !l.idlePool && l.probes[s.probe.name()] == s.probe)
}

// checkRoom takes the number of rules in use, and returns it with the Service's new count.
func checkRoom(used int, t tenant, wanted int) (int, error) {
	others := used - t.ruleCount()
	if wanted > t.ruleCount() && others+wanted > maxRules {
		return used, because(providers.ReasonQuotaExceeded,
			"the Service needs %d load-balancing rules, but others use %d of the %d that Azure allows a node: remove ports or Services", wanted, others, maxRules)
	}
	return others + wanted, nil
}

// render returns the children of the balancer with that ID once it has the
// shares. All else is echoed, the pools' members above all.
func (l *layout) render(id string, shares []share) *armnetwork.LoadBalancerPropertiesFormat {
	p := value(l.resource.Properties)
	p.FrontendIPConfigurations, p.LoadBalancingRules = slices.Clone(p.FrontendIPConfigurations), slices.Clone(p.LoadBalancingRules)
	p.Probes, p.BackendAddressPools = slices.Clone(p.Probes), slices.Clone(p.BackendAddressPools)
	for _, s := range shares {
		p.FrontendIPConfigurations = slices.DeleteFunc(p.FrontendIPConfigurations, func(child *armnetwork.FrontendIPConfiguration) bool {
			owner, f, ours := parseFrontend(value(child.Name))
			return ours && owner.UID == s.uid && s.frontends[f].name != value(child.Name)
		})
		p.LoadBalancingRules = slices.DeleteFunc(p.LoadBalancingRules, func(child *armnetwork.LoadBalancingRule) bool {
			uid, _, ours := parseRule(value(child.Name))
			return ours && uid == s.uid
		})
		for _, f := range families {
			if wanted, found := s.frontends[f]; found && l.tenants[s.uid].frontends[f].name != wanted.name {
				p.FrontendIPConfigurations = append(p.FrontendIPConfigurations, wanted.resource())
			}
			for _, r := range s.rules[f] {
				p.LoadBalancingRules = append(p.LoadBalancingRules, r.resource(id))
			}
		}
		if len(s.rules) > 0 {
			p.Probes = slices.DeleteFunc(p.Probes, func(child *armnetwork.Probe) bool { return value(child.Name) == s.probe.name() })
			p.Probes = append(p.Probes, s.probe.resource())
		}
	}
	matchToRules(&p)
	return &p
}

// namesInUse returns the pools and probes that any kind of rule refers to.
func namesInUse(p *armnetwork.LoadBalancerPropertiesFormat) map[string]bool {
	used := map[string]bool{}
	for _, child := range p.LoadBalancingRules {
		r := value(child.Properties)
		used[nameIn(r.BackendAddressPool)], used[nameIn(r.Probe)] = true, true
	}
	for _, child := range p.OutboundRules {
		used[nameIn(value(child.Properties).BackendAddressPool)] = true
	}
	for _, child := range p.InboundNatRules {
		used[nameIn(value(child.Properties).BackendAddressPool)] = true
	}
	return used
}

// matchToRules adds the pools that rules need, and drops our pools and probes that nothing needs.
func matchToRules(p *armnetwork.LoadBalancerPropertiesFormat) {
	used := namesInUse(p)
	p.Probes = slices.DeleteFunc(p.Probes, func(child *armnetwork.Probe) bool {
		return probePattern.MatchString(value(child.Name)) && !used[value(child.Name)]
	})
	p.BackendAddressPools = slices.DeleteFunc(p.BackendAddressPools, func(child *armnetwork.BackendAddressPool) bool {
		return poolName(value(child.Name)).ours() && !used[value(child.Name)]
	})
	for _, name := range slices.Sorted(maps.Keys(used)) {
		isPool := func(child *armnetwork.BackendAddressPool) bool { return value(child.Name) == name }
		if poolName(name).ours() && !slices.ContainsFunc(p.BackendAddressPools, isPool) {
			p.BackendAddressPools = append(p.BackendAddressPools, &armnetwork.BackendAddressPool{Name: &name})
		}
	}
}

func (f frontend) resource() *armnetwork.FrontendIPConfiguration {
	var p armnetwork.FrontendIPConfigurationPropertiesFormat
	switch {
	case f.publicIP != "":
		p.PublicIPAddress = &armnetwork.PublicIPAddress{ID: &f.publicIP}
	case f.address.IsValid():
		p.Subnet, p.PrivateIPAllocationMethod = &armnetwork.Subnet{ID: &f.subnet}, new(armnetwork.IPAllocationMethodStatic)
		p.PrivateIPAddress = new(f.address.String())
	default:
		p.Subnet, p.PrivateIPAllocationMethod = &armnetwork.Subnet{ID: &f.subnet}, new(armnetwork.IPAllocationMethodDynamic)
	}
	return &armnetwork.FrontendIPConfiguration{Name: &f.name, Properties: &p}
}

func (r rule) resource(balancerID string) *armnetwork.LoadBalancingRule {
	child := func(kind, name string) *armnetwork.SubResource {
		return &armnetwork.SubResource{ID: new(balancerID + "/" + kind + "/" + name)}
	}
	return &armnetwork.LoadBalancingRule{Name: &r.name, Properties: &armnetwork.LoadBalancingRulePropertiesFormat{
		FrontendIPConfiguration: child("frontendIPConfigurations", r.frontend),
		BackendAddressPool:      child("backendAddressPools", string(r.pool)),
		Probe:                   child("probes", r.probe),
		Protocol:                &r.protocol,
		FrontendPort:            &r.port,
		BackendPort:             &r.backendPort,
		LoadDistribution:        &r.distribution,
		IdleTimeoutInMinutes:    &r.idleMinutes,
		EnableFloatingIP:        &r.floating,
		EnableTCPReset:          &r.reset,
		DisableOutboundSnat:     &r.noSNAT,
	}}
}

func (p probe) resource() *armnetwork.Probe {
	whenAllFail := armnetwork.ProbeNoHealthyBackendsBehaviorAllProbedDown
	if p.failOpen {
		whenAllFail = armnetwork.ProbeNoHealthyBackendsBehaviorAllProbedUp
	}
	return &armnetwork.Probe{Name: new(p.name()), Properties: &armnetwork.ProbePropertiesFormat{
		Protocol: new(armnetwork.ProbeProtocolHTTP), Port: &p.port, RequestPath: &p.path,
		IntervalInSeconds: &p.seconds, ProbeThreshold: &p.threshold, NoHealthyBackendsBehavior: &whenAllFail,
	}}
}

func (m members) resource(vnetID string) armnetwork.BackendAddressPool {
	p := &armnetwork.BackendAddressPoolPropertiesFormat{VirtualNetwork: &armnetwork.SubResource{ID: &vnetID}}
	for _, instance := range slices.Sorted(maps.Keys(m)) {
		p.LoadBalancerBackendAddresses = append(p.LoadBalancerBackendAddresses, &armnetwork.LoadBalancerBackendAddress{
			Name: new(string(instance)),
			Properties: &armnetwork.LoadBalancerBackendAddressPropertiesFormat{
				IPAddress: new(m[instance].address.String()), AdminState: new(m[instance].state),
			},
		})
	}
	return armnetwork.BackendAddressPool{Properties: p}
}

// withPool returns the layout after a write to one pool, whose ETag is the balancer's.
func (l *layout) withPool(written *armnetwork.BackendAddressPool, c cluster) *layout {
	resource, p := l.resource, value(l.resource.Properties)
	p.BackendAddressPools = append(slices.DeleteFunc(slices.Clone(p.BackendAddressPools), func(child *armnetwork.BackendAddressPool) bool {
		return value(child.Name) == value(written.Name)
	}), written)
	resource.Properties, resource.Etag = &p, written.Etag
	return readLayout(resource, c)
}
