package awssim

import "slices"

// addressing is the IP versions of a balancer.
type addressing struct {
	dualStack bool
	// sourceNAT says that it has an IPv6 prefix in each subnet, from which to pass on IPv4 datagrams.
	sourceNAT bool
}

func (a addressing) renderType() element {
	if a.dualStack {
		return text("IpAddressType", "dualstack")
	}
	return text("IpAddressType", "ipv4")
}

func (a addressing) renderSourceNAT() element {
	if a.sourceNAT {
		return text("EnablePrefixForIpv6SourceNat", "on")
	}
	return text("EnablePrefixForIpv6SourceNat", "off")
}

// modified returns a with the request's changes, for a balancer in these subnets.
func (a addressing) modified(p params, mappings []mapping) (addressing, error) {
	kind, nat := p.getOr("IpAddressType", a.renderType().text), p.getOr("EnablePrefixForIpv6SourceNat", a.renderSourceNAT().text)
	a = addressing{dualStack: kind == "dualstack", sourceNAT: nat == "on"}
	switch {
	case kind != "ipv4" && !a.dualStack:
		return a, invalid("The IP address type '%s' must be 'ipv4' or 'dualstack'", kind)
	case nat != "off" && !a.sourceNAT:
		return a, invalid("The value '%s' of EnablePrefixForIpv6SourceNat must be 'on' or 'off'", nat)
	case a.sourceNAT && !a.dualStack:
		return a, invalid("A prefix for IPv6 source NAT needs the IP address type 'dualstack'")
	case a.dualStack && slices.ContainsFunc(mappings, func(m mapping) bool { return !m.subnet.ipv6Block.IsValid() }):
		return a, invalid("The IP address type 'dualstack' needs subnets with an IPv6 CIDR block")
	}
	return a, nil
}

// nextAddressing is modified for a balancer that may have listeners.
func (b *balancer) nextAddressing(p params, mappings []mapping) (addressing, error) {
	next, err := b.modified(p, mappings)
	if err != nil {
		return next, err
	}
	for _, l := range b.listeners {
		if err := l.checkFamilies(next); err != nil {
			return next, err
		}
	}
	return next, nil
}

// checkFamilies checks that the listener's groups suit a balancer with this addressing.
func (l *listener) checkFamilies(a addressing) error {
	targets := l.forwards[0].group.family
	dualStackUDP := a.dualStack && slices.Contains(transports[l.protocol], udp)
	switch {
	case slices.ContainsFunc(l.forwards, func(f forward) bool { return f.group.family != targets }):
		return misconfigured("The target groups of one listener must have the same IP address type")
	case targets == ipv6 && !a.dualStack:
		return misconfigured("IPv6 target groups can be used only with a dualstack load balancer")
	case dualStackUDP && targets != ipv6:
		return misconfigured("A %s listener of a dualstack load balancer needs IPv6 target groups", l.protocol)
	case dualStackUDP && !a.sourceNAT:
		return misconfigured("A %s listener of a dualstack load balancer needs EnablePrefixForIpv6SourceNat to be 'on'", l.protocol)
	}
	return nil
}

func (c *Cloud) setIPAddressType(p params) (elements, error) {
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	next, err := b.nextAddressing(p, b.mappings())
	if err != nil {
		return nil, err
	}
	b.addressing = next
	return elements{b.renderType()}, nil
}
