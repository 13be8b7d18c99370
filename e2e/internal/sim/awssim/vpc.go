package awssim

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

var (
	zones    = []string{ZoneA, ZoneB, ZoneC}
	vpcBlock = netip.MustParsePrefix("172.31.0.0/16")
)

const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	// minFreeAddresses is what a subnet needs to take a balancer.
	minFreeAddresses = 8
)

type subnet struct {
	id, zone string
	block    netip.Prefix
	// public says that the subnet's route table leads to an internet gateway.
	public bool
	free   int
	tags   tags
}

// initialSubnets gives each zone a public and a private subnet, and two decoys
// for each of them. The decoys have the lower IDs, so they win any tie.
func initialSubnets(roleTags bool) map[string]*subnet {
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
					tags:   tags{"Name": kind + exposure + "-" + zone},
				}
				switch kind {
				case "foreign-":
					s.tags[clusterTagPrefix+"someone-else"] = "owned"
				case "full-":
					s.free = minFreeAddresses - 1
				}
				if roleTags {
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
func (s *subnet) balancerAddress() netip.Addr {
	return s.block.Addr().Next().Next().Next().Next()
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
