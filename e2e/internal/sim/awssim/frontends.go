package awssim

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// mapping is what a request asks for in one zone.
type mapping struct {
	subnet *subnet
	// At most one of these is set.
	elasticIP *elasticIP
	private   netip.Addr
}

// frontend is a balancer's presence in one zone.
type frontend struct {
	mapping
	// address is where clients reach it. The subnets' blocks are not routed, so
	// it differs from a chosen private address.
	address netip.Addr
}

func (b *balancer) mappings() []mapping {
	return convert(b.frontends, func(f *frontend) mapping { return f.mapping })
}

// readMappings returns a request's subnets in the order of their zones.
func (c *Cloud) readMappings(p params, internal bool) ([]mapping, error) {
	ids, entries := p.strings("Subnets.member"), p.structs("SubnetMappings.member")
	if (len(ids) == 0) == (len(entries) == 0) {
		return nil, invalid("Specify either subnets or subnet mappings")
	}
	for _, entry := range entries {
		ids = append(ids, entry.get("SubnetId"))
	}
	var mappings []mapping
	for i, id := range ids {
		m := mapping{subnet: c.subnets[id]}
		if m.subnet == nil {
			return nil, refuse("SubnetNotFound", "The subnet ID '%s' is not valid", id)
		}
		if entries != nil {
			if err := c.readAddress(&m, entries[i], internal); err != nil {
				return nil, err
			}
		}
		for _, other := range mappings {
			if other.subnet.zone == m.subnet.zone {
				return nil, misconfigured("A load balancer cannot be attached to multiple subnets in the same Availability Zone")
			}
			if m.elasticIP != nil && other.elasticIP == m.elasticIP {
				return nil, invalid("The allocation ID '%s' was specified more than once", m.elasticIP.id)
			}
		}
		mappings = append(mappings, m)
	}
	slices.SortFunc(mappings, func(a, b mapping) int { return strings.Compare(a.subnet.zone, b.subnet.zone) })
	return mappings, nil
}

func (c *Cloud) readAddress(m *mapping, entry params, internal bool) error {
	allocation, private := entry.get("AllocationId"), entry.get("PrivateIPv4Address")
	m.elasticIP = c.elasticIPs[allocation]
	m.private, _ = netip.ParseAddr(private) // No subnet offers the zero value.
	switch {
	case entry.has("IPv6Address") || entry.has("SourceNatIpv6Prefix"):
		return invalid("Chosen IPv6 addresses and prefixes are not simulated")
	case entry.has("AllocationId") && internal:
		return misconfigured("Elastic IP addresses are not supported for internal load balancers")
	case entry.has("AllocationId") && m.elasticIP == nil:
		return refuse("AllocationIdNotFound", "The allocation ID '%s' does not exist", allocation)
	case entry.has("PrivateIPv4Address") && !internal:
		return misconfigured("Private IPv4 addresses can be specified only for internal load balancers")
	case entry.has("PrivateIPv4Address") && !m.subnet.offers(m.private):
		return invalid("The address '%s' is not a usable one in the range %s of subnet %s", private, m.subnet.block, m.subnet.id)
	}
	return nil
}

// checkArrival checks a mapping that the balancer does not have yet.
func (c *Cloud) checkArrival(b *balancer, m mapping) error {
	s := m.subnet
	switch existing := b.frontendIn(s.zone); {
	case existing != nil && existing.subnet == s:
		return misconfigured("The address in subnet %s cannot be changed: specify the subnet with its existing configuration", s.id)
	case existing != nil || c.now.Before(b.vacatedAt[s.zone]):
		return misconfigured("The removal of the existing subnet in %s must be complete before another is added", s.zone)
	case m.elasticIP != nil && m.elasticIP.inUse(c.now):
		return refuse("ResourceInUse", "The allocation IDs are not available for use")
	case s.chosen[m.private]:
		return misconfigured("The address %s is already in use", m.private)
	case s.free < 1 || (s.free < minFreeAddresses && !m.private.IsValid()):
		return refuse("InvalidSubnet", "Not enough IP space available in %s. ELB requires at least %d free IP addresses in each subnet", s.id, minFreeAddresses)
	}
	return nil
}

func (c *Cloud) poolOf(b *balancer) *simkit.AddressPool {
	if b.internal() {
		return &c.private
	}
	return &c.public
}

// place gives a balancer exactly these mappings. It keeps its address in those that it has.
func (c *Cloud) place(b *balancer, mappings []mapping) error {
	current, needed := b.mappings(), 0
	added := slices.DeleteFunc(slices.Clone(mappings), func(m mapping) bool { return slices.Contains(current, m) })
	for _, m := range added {
		if err := c.checkArrival(b, m); err != nil {
			return err
		}
		if m.elasticIP == nil {
			needed++
		}
	}
	addresses, ok := c.poolOf(b).Take(needed)
	if !ok {
		return misconfigured("The simulated network has no addresses left in %s", c.poolOf(b).Prefix)
	}
	for _, g := range b.targetGroups() {
		c.touch(g)
	}
	b.frontends = slices.DeleteFunc(b.frontends, func(f *frontend) bool {
		kept := slices.Contains(mappings, f.mapping)
		if !kept {
			c.vacate(b, f)
		}
		return !kept
	})
	for _, m := range added {
		f := &frontend{mapping: m}
		if m.elasticIP != nil {
			f.address, m.elasticIP.associated = m.elasticIP.address, true
		} else {
			f.address, addresses = addresses[0], addresses[1:]
		}
		if m.private.IsValid() {
			m.subnet.chosen[m.private] = true
		}
		m.subnet.free--
		b.frontends = append(b.frontends, f)
	}
	slices.SortFunc(b.frontends, func(x, y *frontend) int { return strings.Compare(x.subnet.zone, y.subnet.zone) })
	if len(b.frontends) > 0 && !slices.Contains(b.frontends, b.reported) {
		b.reported = b.frontends[max(0, slices.IndexFunc(b.frontends, c.hasMachines))]
	}
	return nil
}

func (c *Cloud) vacate(b *balancer, f *frontend) {
	done := c.now.Add(c.delays.release.Draw(c.random))
	b.vacatedAt[f.subnet.zone] = done
	f.subnet.free++
	delete(f.subnet.chosen, f.private)
	if f.elasticIP != nil {
		f.elasticIP.associated, f.elasticIP.heldUntil = false, done
	} else {
		c.poolOf(b).Release(f.address)
	}
}

func (c *Cloud) hasMachines(f *frontend) bool {
	return slices.ContainsFunc(c.fleet, func(m *machine) bool { return m.running && m.subnet.zone == f.subnet.zone })
}

func (c *Cloud) setSubnets(p params) (elements, error) {
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	mappings, err := c.readMappings(p, b.internal())
	if err != nil {
		return nil, err
	}
	next, err := b.nextAddressing(p, mappings)
	if err != nil {
		return nil, err
	}
	if err := c.place(b, mappings); err != nil {
		return nil, err
	}
	b.addressing = next
	return elements{b.renderZones(), b.renderType(), b.renderSourceNAT()}, nil
}

func (b *balancer) renderZones() element {
	return members("AvailabilityZones", b.frontends, func(f *frontend) elements {
		addresses := parent("LoadBalancerAddresses")
		if f.elasticIP != nil {
			addresses.children = elements{parent("member", text("AllocationId", f.elasticIP.id), text("IpAddress", f.address.String()))}
		} else if f.private.IsValid() {
			addresses.children = elements{parent("member", text("PrivateIPv4Address", f.private.String()))}
		}
		return elements{text("ZoneName", f.subnet.zone), text("SubnetId", f.subnet.id), addresses}
	})
}
