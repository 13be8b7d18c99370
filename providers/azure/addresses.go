package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

func changeRefused(format string, args ...any) error {
	return because(providers.ReasonAddressChangeRefused,
		"%s, which would change the Service's address: undo the edit, or move the clients to a second Service", fmt.Sprintf(format, args...))
}

// vetRefusal returns what stands in the way of the new addresses, in place of a
// refusal that will have the old ones deleted.
func (p *provider) vetRefusal(ctx context.Context, d *design, err error) error {
	refusal, found := errors.AsType[*providers.Error](err)
	if _, consent := annotation.ReplaceAddress.Of(d.Annotations); !consent || !found || refusal.Reason != providers.ReasonAddressChangeRefused {
		return err
	}
	if *d.Internal {
		_, obstacle := p.privateFrontend(ctx, d, tenant{})
		return cmp.Or(obstacle, err)
	}
	for _, f := range d.served {
		if _, obstacle := p.choosePublicIP(ctx, d, f, tenant{}, nil); obstacle != nil {
			return obstacle
		}
	}
	return err
}

// privateFrontend returns the internal frontend that the Service has or should get.
func (p *provider) privateFrontend(ctx context.Context, d *design, t tenant) (frontend, error) {
	requested := d.addresses[ipv4]
	if current, found := t.frontends[ipv4]; found {
		if subnet := lastSegment(current.subnet); d.subnet != "" && !strings.EqualFold(d.subnet, subnet) {
			return frontend{}, changeRefused("annotation %s asks for a move from subnet %s to %s", annotationSubnet, subnet, d.subnet)
		}
		if requested.IsValid() && requested != current.address {
			return frontend{}, changeRefused("the Service has %s and asks for %s", current.address, requested)
		}
		return current, nil
	}

	a, name := p.account, cmp.Or(d.subnet, p.account.subnet)
	cure := fmt.Sprintf("name a subnet of virtual network %s in annotation %s, or in subnetName in the cloud config", a.vnet, annotationSubnet)
	if name == "" {
		return frontend{}, because(providers.ReasonNoSubnets, "an internal balancer needs a subnet: %s", cure)
	}
	subnet, err := a.clients.NewSubnetsClient().Get(ctx, a.vnetGroup, a.vnet, name, nil)
	if err = describe("virtualNetworks/subnets/read", err); gone(err) {
		return frontend{}, because(providers.ReasonNoSubnets, "there is no subnet %s: %s", name, cure)
	} else if err != nil {
		return frontend{}, err
	}
	properties := value(subnet.Properties)
	holdsRequested := func(text *string) bool {
		prefix, err := netip.ParsePrefix(value(text))
		return err == nil && prefix.Contains(requested)
	}
	if requested.IsValid() && !holdsRequested(properties.AddressPrefix) && !slices.ContainsFunc(properties.AddressPrefixes, holdsRequested) {
		return frontend{}, because(providers.ReasonAddressUnavailable, "%s is not in subnet %s: ask for an address that is, or %s", requested, name, cure)
	}
	return frontend{name: frontendName(d.Owner, ipv4), subnet: a.vnetID() + "/subnets/" + name, address: requested}, nil
}

// choosePublicIP returns the IP that the Service has or asks for, or nil if one
// must be made. own is what has the name of the one that we would make.
func (p *provider) choosePublicIP(ctx context.Context, d *design, f family, t tenant, own *armnetwork.PublicIPAddress) (*armnetwork.PublicIPAddress, error) {
	current, found := t.frontends[f]
	if !found {
		if !d.chooses(f) || own != nil && d.accepts(f, own) {
			return own, nil
		}
		return p.findPublicIP(ctx, d, f)
	}

	id, err := arm.ParseResourceID(current.publicIP)
	if err != nil {
		return nil, fmt.Errorf("frontend %s has no public IP: %w", current.name, err)
	}
	ip := own
	if own == nil || !strings.EqualFold(value(own.ID), current.publicIP) {
		if ip, err = p.ips.get(ctx, id.ResourceGroupName, id.Name); err != nil {
			return nil, err
		}
	}
	if ip == nil {
		return nil, fmt.Errorf("public IP %s of frontend %s cannot be found", id.Name, current.name)
	}
	moved := d.ipNames[f] != "" && d.ipGroup != "" && !strings.EqualFold(d.ipGroup, id.ResourceGroupName)
	if moved || !d.accepts(f, ip) {
		return nil, changeRefused("the Service has public IP %s (%s) and asks for %s", id.Name, addressOf(ip), d.requested(f))
	}
	return ip, nil
}

// accepts is true unless the Service asks for another IP.
func (d *design) accepts(f family, ip *armnetwork.PublicIPAddress) bool {
	return (d.ipNames[f] == "" || strings.EqualFold(d.ipNames[f], value(ip.Name))) &&
		(!d.addresses[f].IsValid() || d.addresses[f] == addressOf(ip))
}

func (d *design) requested(f family) string {
	if !d.addresses[f].IsValid() {
		return d.ipNames[f]
	}
	return strings.TrimSpace(d.ipNames[f] + " " + d.addresses[f].String())
}

// findPublicIP looks for an IP of the user's, and checks that a new frontend can take it.
func (p *provider) findPublicIP(ctx context.Context, d *design, f family) (ip *armnetwork.PublicIPAddress, err error) {
	group := cmp.Or(d.ipGroup, p.account.group)
	if d.ipNames[f] != "" {
		ip, err = p.ips.get(ctx, group, d.ipNames[f])
	} else {
		var all []*armnetwork.PublicIPAddress
		all, err = p.ips.list(ctx, group)
		if i := slices.IndexFunc(all, func(ip *armnetwork.PublicIPAddress) bool { return d.accepts(f, ip) }); i >= 0 {
			ip = all[i]
		}
	}
	if err != nil {
		return nil, err
	}
	if ip == nil || !d.accepts(f, ip) {
		return nil, because(providers.ReasonAddressUnavailable,
			"resource group %s has no public IP %s: create it, or name its group in annotation %s", group, d.requested(f), annotationGroup)
	}
	if flaw := flawOf(ip, f, p.account.location); flaw != "" {
		return nil, because(providers.ReasonAddressUnavailable, "public IP %s %s, or ask for another", value(ip.Name), flaw)
	}
	return ip, nil
}

// flawOf says why an IP cannot be used and what to do, or nothing.
func flawOf(ip *armnetwork.PublicIPAddress, f family, location string) string {
	properties := value(ip.Properties)
	switch user := cmp.Or(value(value(properties.IPConfiguration).ID), value(value(properties.NatGateway).ID)); {
	case user != "":
		return "is in use by " + user + ": detach it"
	case tagValue(ip.Tags, tagServiceUID) != "":
		return "was made for another Service, and would be deleted with it: remove its tag " + tagServiceUID
	case value(value(ip.SKU).Name) != armnetwork.PublicIPAddressSKUNameStandard:
		return "is not of the Standard SKU: change that"
	case regionName(value(ip.Location)) != location:
		return "is not in region " + location + ": make one there"
	case !addressOf(ip).IsValid() || familyOf(addressOf(ip)) != f:
		return fmt.Sprintf("has no %s address: make one that has", f.version())
	}
	return ""
}
