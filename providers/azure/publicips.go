package azure

import (
	"context"
	"net/netip"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

// publicIPs reads any public IP, and writes only those that we made.
type publicIPs struct {
	account *account
	cluster cluster
}

func (p publicIPs) client() *armnetwork.PublicIPAddressesClient {
	return p.account.clients.NewPublicIPAddressesClient()
}

func addressOf(ip *armnetwork.PublicIPAddress) netip.Addr {
	return parseAddress(value(ip.Properties).IPAddress)
}

// get returns nil if there is none.
func (p publicIPs) get(ctx context.Context, group, name string) (*armnetwork.PublicIPAddress, error) {
	response, err := p.client().Get(ctx, group, name, nil)
	if err != nil {
		return nil, ignoreGone(describe("publicIPAddresses/read", err))
	}
	return &response.PublicIPAddress, nil
}

func (p publicIPs) list(ctx context.Context, group string) (ips []*armnetwork.PublicIPAddress, err error) {
	for pager := p.client().NewListPager(group, nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, ignoreGone(describe("publicIPAddresses/read", err))
		}
		ips = append(ips, page.Value...)
	}
	return ips, nil
}

// named returns what has the names of the Service's own IPs, whoever made it.
func (p publicIPs) named(ctx context.Context, uid types.UID) (map[family]*armnetwork.PublicIPAddress, error) {
	ips := map[family]*armnetwork.PublicIPAddress{}
	for _, f := range families {
		ip, err := p.get(ctx, p.account.group, p.cluster.nameFor(uid, f))
		if err != nil {
			return nil, err
		}
		if ip != nil {
			ips[f] = ip
		}
	}
	return ips, nil
}

// ownerOf needs the name as well as the tags, which a person may have copied.
func (p publicIPs) ownerOf(ip *armnetwork.PublicIPAddress) (owner providers.Owner, ours bool) {
	uid, name := types.UID(tagValue(ip.Tags, tagServiceUID)), value(ip.Name)
	ours = p.cluster.owns(ip.Tags) && (name == p.cluster.nameFor(uid, ipv4) || name == p.cluster.nameFor(uid, ipv6))
	return ownerFrom(uid, tagValue(ip.Tags, tagService)), ours
}

func (p publicIPs) madeFor(uid types.UID, ip *armnetwork.PublicIPAddress) bool {
	owner, ours := p.ownerOf(ip)
	return ours && owner.UID == uid
}

// ensure makes the Service's own IP if existing is nil, and sets its DNS label unless that is nil.
func (p publicIPs) ensure(ctx context.Context, owner providers.Owner, f family, label *string, existing *armnetwork.PublicIPAddress) (*armnetwork.PublicIPAddress, error) {
	a, name, again := p.account, p.cluster.nameFor(owner.UID, f), false
	err := untilSettled(ctx, a.budget, func() (err error) {
		if again {
			if existing, err = p.get(ctx, a.group, name); err != nil {
				return err
			}
		}
		again = true
		if existing != nil && !p.madeFor(owner.UID, existing) {
			return because(providers.ReasonOwnershipConflict,
				"public IP %s lacks this Service's tags %s and %s: restore them, or delete it", name, tagCluster, tagServiceUID)
		}
		wanted, differs := p.render(owner, f, label, existing)
		if !differs {
			return nil
		}
		written, err := operate(ctx, a.budget, "publicIPAddresses/write", func() (*runtime.Poller[armnetwork.PublicIPAddressesClientCreateOrUpdateResponse], error) {
			return p.client().BeginCreateOrUpdate(ifUnchanged(ctx, value(wanted.Etag)), a.group, name, wanted, nil)
		})
		existing = &written.PublicIPAddress
		return err
	})
	return existing, err
}

func (p publicIPs) render(owner providers.Owner, f family, label *string, existing *armnetwork.PublicIPAddress) (ip armnetwork.PublicIPAddress, differs bool) {
	if existing == nil {
		existing = &armnetwork.PublicIPAddress{
			Location: &p.account.location,
			SKU:      &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
			Tags:     map[string]*string{tagCluster: new(p.cluster.tag()), tagService: new(owner.String()), tagServiceUID: new(string(owner.UID))},
			Properties: &armnetwork.PublicIPAddressPropertiesFormat{
				PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic),
				PublicIPAddressVersion:   new(armnetwork.IPVersion(f.version())),
			},
		}
	}
	ip, properties := *existing, value(existing.Properties)
	ip.Properties = &properties
	differs = !addressOf(existing).IsValid() || hasFailed(properties.ProvisioningState)
	if label != nil && *label != value(value(properties.DNSSettings).DomainNameLabel) {
		properties.DNSSettings, differs = nil, true
		if *label != "" {
			properties.DNSSettings = &armnetwork.PublicIPAddressDNSSettings{DomainNameLabel: label}
		}
	}
	return ip, differs
}

// release deletes the IP if we made it for that Service.
func (p publicIPs) release(ctx context.Context, uid types.UID, ip *armnetwork.PublicIPAddress) error {
	if !p.madeFor(uid, ip) {
		return nil
	}
	return untilSettled(ctx, p.account.budget, func() error {
		_, err := operate(ctx, p.account.budget, "publicIPAddresses/delete", func() (*runtime.Poller[armnetwork.PublicIPAddressesClientDeleteResponse], error) {
			return p.client().BeginDelete(ctx, p.account.group, value(ip.Name), nil)
		})
		return ignoreGone(err)
	})
}
