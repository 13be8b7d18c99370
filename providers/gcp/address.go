package gcp

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

func (c *cloud) getAddress(ctx context.Context, name string) (*computepb.Address, error) {
	return get(ctx, c, "read address "+name, c.addresses.Get, &computepb.GetAddressRequest{Project: c.project, Region: c.region, Address: name})
}

// namedAddresses reads the addresses that the annotation names.
func (b *balancer) namedAddresses(ctx context.Context, d *design) (map[corev1.IPFamily]*computepb.Address, error) {
	named := map[corev1.IPFamily]*computepb.Address{}
	for _, name := range d.addressNames {
		address, err := b.cloud.getAddress(ctx, name)
		if isNotFound(err) {
			return nil, refuse(providers.ReasonAddressUnavailable, "annotation %s names %s, but project %s has no such address in %s: reserve it, or correct the name",
				annotationAddresses, name, b.cloud.project, b.cloud.region)
		} else if err != nil {
			return nil, err
		}
		family := familyOf(ipIn(address.GetAddress()))
		if named[family] != nil || !slices.Contains(d.Families, family) {
			return nil, refuse(providers.ReasonAddressUnavailable, "annotation %s names %s, which is an %s address too many: name at most one for each of %v",
				annotationAddresses, name, family, d.Families)
		}
		named[family] = address
	}
	return named, nil
}

// findOrDescribe finds the user's reservation of ip, or describes one to make.
// If a rule of ours already serves at ip, reserving it makes it safe again.
func (b *balancer) findOrDescribe(ctx context.Context, d *design, family corev1.IPFamily, ip netip.Addr, rule *computepb.ForwardingRule) (f *frontend, err error) {
	subnet := nameIn(rule.GetSubnetwork())
	if subnet == "" && (d.internal || family == corev1.IPv6Protocol && !ip.IsValid()) {
		if subnet, err = b.cloud.chooseSubnet(ctx, d, family); err != nil {
			return nil, err
		}
	}
	if ip.IsValid() {
		reserved, err := b.cloud.listAddresses(ctx, nil)
		if err != nil {
			return nil, err
		}
		for _, address := range reserved {
			// The project's other networks may use the same internal IP.
			if ipIn(address.GetAddress()) == ip && (!d.internal || address.GetSubnetwork() == "" || nameIn(address.GetSubnetwork()) == subnet) {
				return &frontend{family: family, address: address}, nil
			}
		}
		if rule == nil {
			if err := b.cloud.checkReservable(ctx, d, ip, subnet); err != nil {
				return nil, err
			}
		}
	}

	address := &computepb.Address{Name: new(b.addressName(family)), Description: b.description(), AddressType: new(d.scheme())}
	if ip.IsValid() {
		address.Address = new(ip.String())
	}
	// The API refuses a subnet for a public range that a rule already has.
	if subnet != "" && (d.internal || !ip.IsValid()) {
		address.Subnetwork = b.cloud.subnetLink(subnet)
	}
	if d.internal {
		address.Purpose = new(purposeShared)
	} else {
		address.NetworkTier = new(cmp.Or(rule.GetNetworkTier(), d.tier, premiumTier))
	}
	if ip.Is6() {
		address.PrefixLength = new(int32(ipv6RangeBits))
	} else if family == corev1.IPv6Protocol {
		address.IpVersion = new("IPV6")
		if !d.internal {
			address.Ipv6EndpointType = new("NETLB")
		}
	}
	return &frontend{family: family, address: address, missing: true}, nil
}

// checkReservable keeps us from reserving the ephemeral address of another balancer, which the API allows.
func (c *cloud) checkReservable(ctx context.Context, d *design, ip netip.Addr, subnet string) error {
	if !d.internal {
		return refuse(providers.ReasonAddressUnavailable, "spec.loadBalancerIP is %v, but project %s has not reserved it in %s: reserve it, or remove the field",
			ip, c.project, c.region)
	}
	rules, err := c.listRules(ctx, nil)
	for _, rule := range rules {
		if ipIn(rule.GetIPAddress()) == ip && nameIn(rule.GetSubnetwork()) == subnet {
			return refuse(providers.ReasonAddressUnavailable, "spec.loadBalancerIP is %v, which is in use by forwarding rule %s: free it, or name another", ip, rule.GetName())
		}
	}
	return err
}

func (b *balancer) reserve(ctx context.Context, d *design, have *inventory, f *frontend) error {
	if !f.missing {
		return nil
	}
	c, name := b.cloud, f.address.GetName()
	err := c.write(ctx, "reserve address "+name, func(id *string) (*compute.Operation, error) {
		return c.addresses.Insert(ctx, &computepb.InsertAddressRequest{Project: c.project, Region: c.region, RequestId: id, AddressResource: f.address})
	})
	if isRejected(err) && !isTaken(err) {
		return refuse(providers.ReasonAddressUnavailable, "%v (ask for a free address of the subnet, or name another subnet)", err)
	} else if err != nil {
		return err
	}
	if f.address, err = c.getAddress(ctx, name); err != nil {
		return err
	}
	f.missing = false
	return b.checkFree(d, have, f)
}

func (c *cloud) deleteAddress(ctx context.Context, name string) error {
	return c.remove(ctx, kindAddress, name, func(id *string) (*compute.Operation, error) {
		return c.addresses.Delete(ctx, &computepb.DeleteAddressRequest{Project: c.project, Region: c.region, RequestId: id, Address: name})
	})
}
