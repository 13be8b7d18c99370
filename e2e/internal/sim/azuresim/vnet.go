package azuresim

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// reservedAtStart is how many of a subnet's first addresses Azure keeps. It also keeps the last.
const reservedAtStart = 4

var vnet = nameIn(ResourceGroup, networkType, VNet)

type subnet struct {
	named
	// prefixes supply frontends from the first of each family.
	prefixes []netip.Prefix
}

func initialSubnets(network *sim.Network) []*subnet {
	nodes := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}
	balancers := netip.MustParsePrefix("172.31.128.0/17")
	if network != nil {
		// Clients route only Private here, so each subnet gets half of it.
		private := network.Private.Masked()
		nodes = []netip.Prefix{netip.PrefixFrom(private.Addr(), private.Bits()+1), network.Nodes.Masked()}
		balancers = netip.PrefixFrom(lastOf(private), private.Bits()+1).Masked()
	}
	return []*subnet{
		{vnet.child(subnetType, NodeSubnet), append(nodes, netip.MustParsePrefix("fd00:10::/64"))},
		{vnet.child(subnetType, BalancerSubnet), []netip.Prefix{balancers, netip.MustParsePrefix("fd00:11::/64")}},
		{vnet.child(subnetType, FullSubnet), []netip.Prefix{netip.MustParsePrefix("172.30.0.0/29")}},
	}
}

func lastOf(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}

func (s *subnet) contains(address netip.Addr) bool {
	return anyContains(s.prefixes, address)
}

func (s *subnet) reserves(address netip.Addr) bool {
	return slices.ContainsFunc(s.prefixes, func(prefix netip.Prefix) bool {
		first := prefix.Addr()
		for range reservedAtStart {
			first = first.Next()
		}
		return prefix.Contains(address) && (address.Less(first) || address == lastOf(prefix))
	})
}

// allocate counts down, away from the addresses that machines will be given.
func (s *subnet) allocate(ipv6 bool, taken map[netip.Addr]bool) (netip.Addr, error) {
	i := slices.IndexFunc(s.prefixes, func(prefix netip.Prefix) bool { return prefix.Addr().Is6() == ipv6 })
	if i < 0 {
		return netip.Addr{}, invalid("SubnetHasNoPrefixOfIpVersion", "Subnet %s has no %s address prefix.", s.id, versionOf(ipv6))
	}
	for address := lastOf(s.prefixes[i]).Prev(); s.name != FullSubnet && !s.reserves(address); address = address.Prev() {
		if !taken[address] {
			return address, nil
		}
	}
	return netip.Addr{}, invalid("SubnetIsFull", "Subnet %s with address prefix %s does not have enough capacity for 1 IP addresses.", s.name, s.prefixes[i])
}

func (s *subnet) checkFree(address netip.Addr, taken map[netip.Addr]bool) error {
	switch {
	case !s.contains(address):
		return invalid("PrivateIPAddressNotInSubnet", "Private static IP address %s does not belong to the range of subnet %s.", address, s.id)
	case s.reserves(address):
		return invalid("PrivateIPAddressInReservedRange", "Private static IP address %s falls within the reserved range of subnet %s.", address, s.id)
	case taken[address] || s.name == FullSubnet:
		return invalid("PrivateIPAddressInUse", "Private IP address %s is already allocated to another resource.", address)
	}
	return nil
}

func versionOf(ipv6 bool) armnetwork.IPVersion {
	if ipv6 {
		return armnetwork.IPVersionIPv6
	}
	return armnetwork.IPVersionIPv4
}

func (c *Cloud) inVNet(address netip.Addr) bool {
	return slices.ContainsFunc(c.subnets, func(s *subnet) bool { return s.contains(address) })
}

func (s *subnet) render() *armnetwork.Subnet {
	properties := &armnetwork.SubnetPropertiesFormat{ProvisioningState: new(armnetwork.ProvisioningStateSucceeded)}
	if prefixes := pointers(convert(s.prefixes, netip.Prefix.String)); len(prefixes) == 1 {
		properties.AddressPrefix = prefixes[0]
	} else {
		properties.AddressPrefixes = prefixes
	}
	if s.name == NodeSubnet {
		properties.NetworkSecurityGroup = &armnetwork.SecurityGroup{ID: new(nameIn(ResourceGroup, groupType, SecurityGroup).id)}
	}
	return &armnetwork.Subnet{ID: &s.id, Name: &s.name, Properties: properties}
}

func checkVNet(r *request) error {
	if !strings.EqualFold(r.target().id, vnet.id) {
		return notFound(r.target())
	}
	return nil
}

func (c *Cloud) getVirtualNetwork(r *request) (answer, error) {
	if err := checkVNet(r); err != nil {
		return answer{}, err
	}
	var space []string
	for _, s := range c.subnets {
		space = append(space, convert(s.prefixes, netip.Prefix.String)...)
	}
	return found(armnetwork.VirtualNetwork{
		ID: &vnet.id, Name: &vnet.name, Location: new(Location),
		Properties: &armnetwork.VirtualNetworkPropertiesFormat{
			AddressSpace:      &armnetwork.AddressSpace{AddressPrefixes: pointers(space)},
			Subnets:           convert(c.subnets, (*subnet).render),
			ProvisioningState: new(armnetwork.ProvisioningStateSucceeded),
		},
	})
}

func (c *Cloud) getSubnet(r *request) (answer, error) {
	if err := checkVNet(r); err != nil {
		return answer{}, err
	}
	wanted := vnet.child(subnetType, r.names[1])
	s := byID(c.subnets, wanted.id)
	if s == nil {
		return answer{}, childNotFound(wanted)
	}
	return found(s.render())
}

func (c *Cloud) listSubnets(r *request) (answer, error) {
	if err := checkVNet(r); err != nil {
		return answer{}, err
	}
	return page(r, c.options.PageSize, c.subnets, (*subnet).render)
}
