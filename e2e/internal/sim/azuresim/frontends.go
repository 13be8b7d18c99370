package azuresim

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

type frontend struct {
	named
	// serial orders frontends by when they were first made.
	serial  int
	address netip.Addr
	// publicIP is nil on an internal frontend, which has the fields below.
	publicIP   *publicIP
	subnet     *subnet
	allocation armnetwork.IPAllocationMethod
	zones      []string
}

func (f *frontend) internal() bool { return f.publicIP == nil }

func (c *Cloud) parseFrontends(b *balancer, models []*armnetwork.FrontendIPConfiguration) ([]*frontend, error) {
	frontends, err := parseChildren(models, func(m *armnetwork.FrontendIPConfiguration) (*frontend, error) { return c.parseFrontend(b, m) })
	if err != nil {
		return nil, err
	}
	if len(frontends) == 0 && len(b.settled.frontends) > 0 {
		return nil, invalid("LoadBalancerMustHaveFrontendIPConfiguration", "The last frontend of load balancer %s cannot be removed.", b.id)
	}
	if err := c.assignPrivateAddresses(b, frontends); err != nil {
		return nil, err
	}
	for i, f := range frontends {
		if f.internal() != frontends[0].internal() {
			return nil, invalid("LoadBalancerFrontendIPConfigsCannotMixPublicAndPrivate", "Load balancer %s has both public and internal frontends.", b.id)
		}
		if slices.ContainsFunc(frontends[:i], func(other *frontend) bool { return other.address == f.address }) {
			return nil, invalid("PublicIPReferencedByMultipleIPConfigs", "Public IP address %s is referenced by multiple frontends of %s.", f.address, b.id)
		}
	}
	if len(frontends) > 0 && !slices.ContainsFunc(frontends, func(f *frontend) bool { return f.address.Is4() }) {
		return nil, invalid("AtleastOneIpV4RequiredForIpV6LbFrontendIpConfiguration", "Load balancer %s needs an IPv4 frontend beside its IPv6 ones.", b.id)
	}
	return frontends, nil
}

// parseFrontend gives a dynamic frontend that is new only its family's unspecified address.
func (c *Cloud) parseFrontend(b *balancer, model *armnetwork.FrontendIPConfiguration) (*frontend, error) {
	p := value(model.Properties)
	c.frontendsMade++
	f := &frontend{named: b.child(frontendType, value(model.Name)), serial: c.frontendsMade}
	var err error
	if f.zones, err = parseZones(f.id, model.Zones); err != nil {
		return nil, err
	}
	old := byID(b.heldFrontends(), f.id)
	if old != nil {
		f.serial = old.serial
		if !slices.Equal(f.zones, old.zones) {
			return nil, invalid("ResourceAvailabilityZonesCannotBeModified", "The zones of %s cannot be changed from %v.", f.id, old.zones)
		}
	}
	switch {
	case p.GatewayLoadBalancer != nil || p.PublicIPPrefix != nil:
		return nil, notSimulated("frontends with a gateway or an IP prefix")
	case (p.PublicIPAddress == nil) == (p.Subnet == nil):
		return nil, invalid("FrontendIPConfigurationHasNoSubnetOrPublicIP", "Frontend %s must reference either a subnet or a public IP address.", f.id)
	case p.Subnet != nil:
		return f, c.placeInSubnet(f, old, p)
	case len(f.zones) > 0 || p.PrivateIPAddress != nil:
		return nil, invalid("InvalidRequestFormat", "Frontend %s references a public IP address, so it cannot have zones or a private address.", f.id)
	}
	return f, c.attachPublicIP(b, f, value(p.PublicIPAddress.ID))
}

func (c *Cloud) attachPublicIP(b *balancer, f *frontend, id string) error {
	if err := c.authorizeLink(joinPublicIP); err != nil {
		return err
	}
	ip := byID(c.publicIPs, id)
	if ip == nil {
		return dangling(id, f.id)
	}
	if ip.running != nil {
		return contention("ReferencedResourceNotProvisioned", ip.id)
	}
	if owner, user := c.userOf(ip); owner != nil && owner != b {
		return invalid("PublicIPAddressInUse", "Resource %s is referencing public IP address %s that is already allocated to resource %s.", f.id, ip.id, user.id)
	}
	f.publicIP, f.address = ip, ip.address
	return nil
}

func (c *Cloud) placeInSubnet(f, old *frontend, p armnetwork.FrontendIPConfigurationPropertiesFormat) error {
	f.allocation = valueOr(p.PrivateIPAllocationMethod, armnetwork.IPAllocationMethodDynamic)
	version := valueOr(p.PrivateIPAddressVersion, armnetwork.IPVersionIPv4)
	if err := cmp.Or(c.authorizeLink(joinSubnet),
		oneOf(f.id, "privateIPAllocationMethod", f.allocation, armnetwork.PossibleIPAllocationMethodValues()),
		oneOf(f.id, "privateIPAddressVersion", version, armnetwork.PossibleIPVersionValues())); err != nil {
		return err
	}
	if f.subnet = byID(c.subnets, value(p.Subnet.ID)); f.subnet == nil {
		return dangling(value(p.Subnet.ID), f.id)
	}
	switch {
	case f.allocation == armnetwork.IPAllocationMethodStatic:
		address, err := netip.ParseAddr(value(p.PrivateIPAddress))
		if err != nil || address.IsUnspecified() || versionOf(address.Is6()) != version {
			return invalid("InvalidPrivateIPAddressFormat", "Frontend %s has private IP address %q, which is not an %s address.", f.id, value(p.PrivateIPAddress), version)
		}
		f.address = address
	case old != nil && old.subnet == f.subnet && versionOf(old.address.Is6()) == version:
		f.address = old.address
	case version == armnetwork.IPVersionIPv6:
		f.address = netip.IPv6Unspecified()
	default:
		f.address = netip.IPv4Unspecified()
	}
	return nil
}

func (c *Cloud) assignPrivateAddresses(b *balancer, frontends []*frontend) (err error) {
	taken := map[netip.Addr]bool{}
	for _, m := range c.nodes {
		taken[m.address], taken[m.ipv6] = true, true
	}
	// A machine that was launched on a frontend's address does not take it away.
	for _, f := range b.heldFrontends() {
		delete(taken, f.address)
	}
	for _, other := range without(c.balancers, b.id) {
		for _, f := range other.heldFrontends() {
			taken[f.address] = true
		}
	}
	for _, f := range frontends {
		if f.internal() && !f.address.IsUnspecified() {
			if err := f.subnet.checkFree(f.address, taken); err != nil {
				return err
			}
			taken[f.address] = true
		}
	}
	for _, f := range b.heldFrontends() {
		taken[f.address] = true
	}
	for _, f := range frontends {
		if f.address.IsUnspecified() {
			if f.address, err = f.subnet.allocate(f.address.Is6(), taken); err != nil {
				return err
			}
			taken[f.address] = true
		}
	}
	return nil
}

func (b *balancer) renderFrontend(f *frontend) *armnetwork.FrontendIPConfiguration {
	properties := &armnetwork.FrontendIPConfigurationPropertiesFormat{
		PrivateIPAllocationMethod: new(cmp.Or(f.allocation, armnetwork.IPAllocationMethodDynamic)),
		LoadBalancingRules:        b.backReferences(f.id),
		ProvisioningState:         b.state(),
	}
	model := &armnetwork.FrontendIPConfiguration{ID: &f.id, Name: &f.name, Etag: new(b.etag), Properties: properties}
	if !f.internal() {
		properties.PublicIPAddress = &armnetwork.PublicIPAddress{ID: &f.publicIP.id}
		return model
	}
	if len(f.zones) > 0 {
		model.Zones = pointers(f.zones)
	}
	properties.Subnet = &armnetwork.Subnet{ID: &f.subnet.id}
	properties.PrivateIPAddress, properties.PrivateIPAddressVersion = new(f.address.String()), new(versionOf(f.address.Is6()))
	return model
}
