package awssim

import (
	"slices"
	"strings"
)

const maxBalancerGroups = 5

// readSubnets returns a request's subnets in the order of their zones.
func (c *Cloud) readSubnets(p params) ([]*subnet, error) {
	if family := p.getOr("IpAddressType", "ipv4"); family != "ipv4" {
		return nil, invalid("The IP address type '%s' needs subnets with an IPv6 CIDR block", family)
	}
	ids, mappings := p.strings("Subnets.member"), p.structs("SubnetMappings.member")
	if (len(ids) == 0) == (len(mappings) == 0) {
		return nil, invalid("Specify either subnets or subnet mappings")
	}
	for _, mapping := range mappings {
		if mapping.has("AllocationId") {
			return nil, refuse("AllocationIdNotFound", "The allocation ID '%s' does not exist", mapping.get("AllocationId"))
		}
		if mapping.has("PrivateIPv4Address") || mapping.has("IPv6Address") {
			return nil, invalid("Chosen addresses are not simulated")
		}
		ids = append(ids, mapping.get("SubnetId"))
	}
	var subnets []*subnet
	for _, id := range ids {
		s := c.subnets[id]
		if s == nil {
			return nil, refuse("SubnetNotFound", "The subnet ID '%s' is not valid", id)
		}
		if slices.ContainsFunc(subnets, func(other *subnet) bool { return other.zone == s.zone }) {
			return nil, refuse("InvalidConfigurationRequest", "A load balancer cannot be attached to multiple subnets in the same Availability Zone")
		}
		subnets = append(subnets, s)
	}
	slices.SortFunc(subnets, func(a, b *subnet) int { return strings.Compare(a.zone, b.zone) })
	return subnets, nil
}

// place moves a balancer into exactly these subnets. It keeps its address in
// those that it is already in.
func (c *Cloud) place(b *balancer, subnets []*subnet) error {
	pool := &c.public
	if b.internal() {
		pool = &c.private
	}
	var added []*subnet
	for _, s := range subnets {
		if f := b.frontendIn(s.zone); f != nil && f.subnet == s {
			continue
		}
		if s.free < minFreeAddresses {
			return refuse("InvalidSubnet", "Not enough IP space available in %s. ELB requires at least %d free IP addresses in each subnet", s.id, minFreeAddresses)
		}
		added = append(added, s)
	}
	addresses, ok := pool.Take(len(added))
	if !ok {
		return refuse("InvalidConfigurationRequest", "The simulated network has no addresses left in %s", pool.Prefix)
	}
	var frontends []*frontend
	for _, f := range b.frontends {
		if slices.Contains(subnets, f.subnet) {
			frontends = append(frontends, f)
			continue
		}
		f.subnet.free++
		pool.Release(f.address)
	}
	for i, s := range added {
		s.free--
		frontends = append(frontends, &frontend{subnet: s, address: addresses[i]})
	}
	slices.SortFunc(frontends, func(a, b *frontend) int { return strings.Compare(a.subnet.zone, b.subnet.zone) })
	b.frontends = frontends
	if len(frontends) > 0 && !slices.Contains(frontends, b.reported) {
		b.reported = frontends[max(0, slices.IndexFunc(frontends, c.hasMachines))]
	}
	return nil
}

func (c *Cloud) hasMachines(f *frontend) bool {
	for _, m := range c.machines {
		if m.running && m.subnet.zone == f.subnet.zone {
			return true
		}
	}
	return false
}

func (c *Cloud) setSubnets(p params) (elements, error) {
	b, err := c.balancer(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	subnets, err := c.readSubnets(p)
	if err != nil {
		return nil, err
	}
	if err := c.place(b, subnets); err != nil {
		return nil, err
	}
	return elements{b.renderZones(), text("IpAddressType", "ipv4")}, nil
}

func (c *Cloud) readSecurityGroups(p params) ([]*securityGroup, error) {
	ids := p.strings("SecurityGroups.member")
	if len(ids) > maxBalancerGroups {
		return nil, refuse("InvalidConfigurationRequest", "A load balancer may have at most %d security groups", maxBalancerGroups)
	}
	slices.Sort(ids)
	return lookUp(ids, func(id string) (*securityGroup, error) {
		if c.securityGroups[id] == nil {
			return nil, refuse("InvalidSecurityGroup", "Security group '%s' does not exist", id)
		}
		return c.securityGroups[id], nil
	})
}

func (c *Cloud) setSecurityGroups(p params) (elements, error) {
	b, err := c.balancer(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	groups, err := c.readSecurityGroups(p)
	switch {
	case err != nil:
		return nil, err
	case len(b.groups) == 0:
		return nil, refuse("InvalidConfigurationRequest", "A network load balancer that was created without security groups cannot be given any")
	case len(groups) == 0:
		return nil, refuse("InvalidConfigurationRequest", "A network load balancer that was created with security groups must keep at least one")
	}
	c.replaceSecurityGroups(b, groups)
	return elements{textMembers("SecurityGroupIds", groupIDs(groups))}, nil
}

func (c *Cloud) replaceSecurityGroups(b *balancer, groups []*securityGroup) {
	for _, g := range b.groups {
		g.heldUntil = c.now.Add(c.delays.release.Draw(c.random))
	}
	b.groups = groups
}
