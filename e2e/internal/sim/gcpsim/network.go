package gcpsim

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// The types of an address, the schemes of a balancer, and the access types of a
// subnet's IPv6 range.
const (
	external = "EXTERNAL"
	internal = "INTERNAL"
)

// rangeBits is the size of the IPv6 range of a machine or a balancer.
const rangeBits = 96

var zones = []string{ZoneA, ZoneB, ZoneC}

// location is a region or a zone.
type location struct {
	meta
	Status string   `json:"status"`
	Zones  []string `json:"zones,omitempty"`
}

type network struct {
	meta
	AutoCreateSubnetworks bool     `json:"autoCreateSubnetworks"`
	Subnetworks           []string `json:"subnetworks"`
}

type subnet struct {
	meta
	Network            string       `json:"network"`
	IPCidrRange        netip.Prefix `json:"ipCidrRange"`
	GatewayAddress     netip.Addr   `json:"gatewayAddress"`
	Purpose            string       `json:"purpose"`
	StackType          string       `json:"stackType"`
	IPv6AccessType     string       `json:"ipv6AccessType,omitempty"`
	ExternalIPv6Prefix netip.Prefix `json:"externalIpv6Prefix,omitzero"`
	InternalIPv6Prefix netip.Prefix `json:"internalIpv6Prefix,omitzero"`

	pool simkit.AddressPool
}

func (c *Cloud) addRegion() {
	region := &location{Status: "UP"}
	c.add(region, "compute#region", regionLink)
	for _, name := range zones {
		zone := &location{Status: "UP"}
		c.add(zone, "compute#zone", zoneLink(name))
		zone.Region = regionLink
		region.Zones = append(region.Zones, zone.SelfLink)
	}
}

func (c *Cloud) addNetwork() {
	vpc := &network{}
	c.add(vpc, "compute#network", linkBase+"projects/"+c.networkProject()+"/global/networks/"+Network)
	for i, name := range []string{NodeSubnet, OtherSubnet, ExternalIPv6Subnet, InternalIPv6Subnet} {
		s := &subnet{
			Network: vpc.SelfLink, Purpose: "PRIVATE", StackType: "IPV4_ONLY",
			IPCidrRange: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i)}), 16),
		}
		switch name {
		case ExternalIPv6Subnet:
			s.StackType, s.IPv6AccessType, s.ExternalIPv6Prefix = "IPV4_IPV6", external, netip.MustParsePrefix("2001:db8:0:1::/64")
		case InternalIPv6Subnet:
			s.StackType, s.IPv6AccessType, s.InternalIPv6Prefix = "IPV4_IPV6", internal, netip.MustParsePrefix("fd20:0:0:1::/64")
		}
		if name == c.options.Subnet && c.options.Network != nil {
			s.IPCidrRange = c.options.Network.Private.Masked()
		}
		s.GatewayAddress, s.pool.Prefix = s.IPCidrRange.Addr().Next(), s.IPCidrRange
		s.pool.Claim(s.GatewayAddress)
		c.add(s, "compute#subnetwork", c.subnetLink(name))
		vpc.Subnetworks = append(vpc.Subnetworks, s.SelfLink)
	}
}

func (c *Cloud) networkProject() string {
	if c.options.SharedVPC {
		return HostProject
	}
	return Project
}

func (c *Cloud) subnetLink(name string) string {
	return linkBase + "projects/" + c.networkProject() + "/regions/" + Region + "/subnetworks/" + name
}

func (s *subnet) ipv6Prefix() netip.Prefix {
	if s.IPv6AccessType == external {
		return s.ExternalIPv6Prefix
	}
	return s.InternalIPv6Prefix
}

// offers reports whether a balancer could have the address, or the range that
// starts there. The first two and the last two IPv4 addresses are Google's.
func (s *subnet) offers(ip netip.Addr) bool {
	if ip.Is6() {
		return s.ipv6Prefix().Contains(ip) && netip.PrefixFrom(ip, rangeBits).Masked().Addr() == ip
	}
	return s.IPCidrRange.Contains(ip.Prev().Prev()) && s.IPCidrRange.Contains(ip.Next().Next())
}

// allocate picks a free address: a public one if it is external and IPv4, and
// otherwise one of the subnet's. What was freed is not picked again soon.
func (c *Cloud) allocate(exposure string, ipv6 bool, s *subnet) (netip.Addr, error) {
	if ipv6 {
		return c.allocateRange(s), nil
	}
	pool := &c.public
	if exposure == internal {
		pool = &s.pool
	}
	// The resources are the record of what is taken. The pool only rotates.
	for {
		picked, ok := pool.Take(1)
		if !ok {
			return netip.Addr{}, fail("IP_SPACE_EXHAUSTED", "IP space of '%s' is exhausted.", pool.Prefix)
		}
		defer pool.Release(picked[0])
		if !c.taken(picked[0]) {
			return picked[0], nil
		}
	}
}

func (c *Cloud) allocateRange(s *subnet) netip.Addr {
	for {
		c.ipv6Ranges++
		bytes := s.ipv6Prefix().Addr().As16()
		binary.BigEndian.PutUint32(bytes[8:], c.ipv6Ranges)
		if ip := netip.AddrFrom16(bytes); !c.taken(ip) {
			return ip
		}
	}
}

func (c *Cloud) taken(ip netip.Addr) bool {
	return c.reservation(ip) != nil || len(c.rulesAt(ip)) > 0 || c.onMachine(ip)
}

func (c *Cloud) onMachine(ip netip.Addr) bool {
	return slices.ContainsFunc(all[*machine](c), func(m *machine) bool { return m.address == ip || m.ipv6 == ip })
}

// spell writes an address as Google does, with no "::" in an IPv6 one.
func spell(ip netip.Addr) string {
	if !ip.Is6() {
		return ip.String()
	}
	b := ip.As16()
	text := fmt.Sprintf("%x", binary.BigEndian.Uint16(b[:]))
	for i := 2; i < len(b); i += 2 {
		text += fmt.Sprintf(":%x", binary.BigEndian.Uint16(b[i:]))
	}
	return text
}

func inUse(ip netip.Addr) error {
	return fail("IP_IN_USE_BY_ANOTHER_RESOURCE", "IP '%s' is already being used by another resource.", spell(ip))
}
