package awssim

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

var (
	zones        = []string{ZoneA, ZoneB, ZoneC}
	vpcBlock     = netip.MustParsePrefix("172.31.0.0/16")
	vpcIPv6Block = netip.MustParsePrefix("2001:db8:0:100::/56")
)

const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	// minFreeAddresses is what a subnet needs to take a balancer.
	minFreeAddresses = 8
)

type subnet struct {
	id, zone string
	block    netip.Prefix
	// ipv6Block is the zero value if the subnet has none.
	ipv6Block netip.Prefix
	// public says that the subnet's route table leads to an internet gateway.
	public bool
	free   int
	tags   tags
	// chosen holds the private addresses that callers have picked for balancers.
	chosen map[netip.Addr]bool
}

// family is an IP version as a target group's IpAddressType names it.
type family string

const (
	ipv4 family = "ipv4"
	ipv6 family = "ipv6"
)

func familyOf(address netip.Addr) family {
	if address.Is6() {
		return ipv6
	}
	return ipv4
}

func (f family) everywhere() netip.Prefix {
	if f == ipv6 {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}

// initialSubnets gives each zone a public and a private subnet, and two decoys
// for each of them. The decoys have the lower IDs, so they win any tie.
func initialSubnets(options Options) map[string]*subnet {
	subnets := map[string]*subnet{}
	for _, kind := range []string{"foreign-", "full-", ""} {
		for _, exposure := range []string{"public", "private"} {
			for _, zone := range zones {
				n := len(subnets) + 1
				s := &subnet{
					id:     fmt.Sprintf("subnet-%017x", n),
					zone:   zone,
					block:  netip.PrefixFrom(netip.AddrFrom4([4]byte{172, 31, byte(4 * n), 0}), 22),
					public: exposure == "public",
					free:   1019,
					chosen: map[netip.Addr]bool{},
					tags:   tags{"Name": kind + exposure + "-" + zone},
				}
				switch kind {
				case "foreign-":
					s.tags[clusterTagPrefix+"someone-else"] = "owned"
				case "full-":
					s.free = minFreeAddresses - 1
				}
				if options.IPv6 {
					block := vpcIPv6Block.Addr().As16()
					block[7] = byte(n)
					s.ipv6Block = netip.PrefixFrom(netip.AddrFrom16(block), 64)
				}
				if !options.NoTaggedSubnets {
					s.tags[s.roleTag()] = "1"
				}
				subnets[s.id] = s
			}
		}
	}
	return subnets
}

func (s *subnet) roleTag() string {
	if s.public {
		return "kubernetes.io/role/elb"
	}
	return "kubernetes.io/role/internal-elb"
}

// balancerAddress is the address that security groups see a balancer in this
// subnet send from. AWS reserves the four before it.
func (s *subnet) balancerAddress(f family) netip.Addr {
	block := s.block
	if f == ipv6 {
		block = s.ipv6Block
	}
	return block.Addr().Next().Next().Next().Next()
}

// offers reports whether an address is in the subnet, and not one that AWS reserves.
func (s *subnet) offers(address netip.Addr) bool {
	return s.block.Contains(address.Next()) && !address.Less(s.balancerAddress(ipv4))
}

// nodeSubnet is a zone's usable private subnet.
func (c *Cloud) nodeSubnet(zone string) *subnet {
	for _, s := range slices.Backward(simkit.SortedValues(c.subnets)) {
		if s.zone == zone && !s.public {
			return s
		}
	}
	return nil
}

func (c *Cloud) vpcBlocks() []netip.Prefix {
	if network := c.options.Network; network != nil {
		return []netip.Prefix{vpcBlock, network.Nodes.Masked(), network.Private.Masked()}
	}
	return []netip.Prefix{vpcBlock}
}

func zoneID(zone string) string {
	return fmt.Sprintf("use1-az%d", slices.Index(zones, zone)+1)
}
