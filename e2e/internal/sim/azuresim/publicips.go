package azuresim

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

type publicIP struct {
	versioned[*addressSettings]
	// address is set aside at once, but shows only when the IP has been made.
	address netip.Addr
}

type addressSettings struct {
	tags        tags
	ipv6        bool
	zones       []string
	label       string
	idleTimeout int32
	ipTags      []*armnetwork.IPTag
}

var validLabel = regexp.MustCompile(`^[a-z][a-z0-9-]{1,61}[a-z0-9]$`)

func parsePublicIP(n named, body []byte) (*addressSettings, error) {
	model, err := decode[armnetwork.PublicIPAddress](body)
	if err != nil {
		return nil, err
	}
	p, sku := value(model.Properties), value(model.SKU)
	version := valueOr(p.PublicIPAddressVersion, armnetwork.IPVersionIPv4)
	s := &addressSettings{
		tags: model.Tags, ipv6: version == armnetwork.IPVersionIPv6, ipTags: p.IPTags,
		label: value(value(p.DNSSettings).DomainNameLabel), idleTimeout: valueOr(p.IdleTimeoutInMinutes, 4),
	}
	switch {
	case value(sku.Name) != armnetwork.PublicIPAddressSKUNameStandard || value(sku.Tier) == armnetwork.PublicIPAddressSKUTierGlobal:
		return nil, notSimulated("public IPs other than regional Standard ones")
	case model.ExtendedLocation != nil || p.NatGateway != nil || p.LinkedPublicIPAddress != nil || p.DdosSettings != nil:
		return nil, notSimulated("edge zones, NAT gateways, linked addresses and DDoS settings")
	case value(p.PublicIPAllocationMethod) != armnetwork.IPAllocationMethodStatic:
		return nil, invalid("StandardSkuPublicIPAddressesMustBeStatic", "Standard sku publicIp %s must have AllocationMethod set to Static.", n.id)
	case p.PublicIPPrefix != nil:
		return nil, dangling(referenced(p.PublicIPPrefix), n.id)
	case p.DNSSettings != nil && !validLabel.MatchString(s.label):
		return nil, invalid("InvalidDomainNameLabel", "The domain name label %q is invalid. It must match %s.", s.label, validLabel)
	}
	s.zones, err = parseZones(n.id, model.Zones)
	return s, cmp.Or(err, checkEnvelope(n, model.Location, s.tags),
		oneOf(n.id, "publicIPAddressVersion", version, armnetwork.PossibleIPVersionValues()),
		within(n.id, "idleTimeoutInMinutes", int(s.idleTimeout), 4, 30))
}

func (c *Cloud) putPublicIP(r *request) (answer, error) {
	ip := byID(c.publicIPs, r.target().id)
	existed := ip != nil
	if !existed {
		ip = &publicIP{}
		ip.named = r.target()
	}
	goal, err := parsePublicIP(ip.named, r.body)
	if err := cmp.Or(ip.checkWritable(r, existed), err); err != nil {
		return answer{}, err
	}
	for _, other := range c.publicIPs {
		if other != ip && goal.label != "" && other.goal.label == goal.label && other.goal.ipv6 == goal.ipv6 {
			return answer{}, invalid("DnsRecordInUse", "DNS record %s is already used by another public IP.", goal.hostname())
		}
	}
	switch {
	case !existed:
		count := len(c.publicIPs)
		if err := checkQuota("PublicIPCountLimitReached", "public IP addresses for this subscription in this region", count, count+1, c.options.Quotas.PublicIPs); err != nil {
			return answer{}, err
		}
		if ip.address, err = c.allocatePublic(goal.ipv6); err != nil {
			return answer{}, err
		}
		c.publicIPs = append(c.publicIPs, ip)
	case goal.ipv6 != ip.goal.ipv6:
		return answer{}, invalid("PublicIpAddressVersionCannotBeChanged", "The IP version of %s cannot be changed.", ip.id)
	case !slices.Equal(goal.zones, ip.goal.zones):
		return answer{}, invalid("ResourceAvailabilityZonesCannotBeModified", "The zones of %s cannot be changed from %v.", ip.id, ip.goal.zones)
	}
	op := write(c, r, &ip.versioned, goal, c.delays.operation, func(*operation) {
		if ip.settled == nil {
			c.removePublicIP(ip)
		}
	})
	return answer{status: putStatus(existed), body: c.renderPublicIP(ip), started: op}, nil
}

func (c *Cloud) allocatePublic(ipv6 bool) (netip.Addr, error) {
	if ipv6 {
		c.lastIPv6 = c.lastIPv6.Next()
		return c.lastIPv6, nil
	}
	addresses, ok := c.publicIPv4.Take(1)
	if !ok {
		return netip.Addr{}, invalid("PublicIPCountLimitReached", "No address is left in %s.", c.publicIPv4.Prefix)
	}
	return addresses[0], nil
}

func (c *Cloud) removePublicIP(ip *publicIP) {
	c.publicIPs = without(c.publicIPs, ip.id)
	c.publicIPv4.Release(ip.address)
}

func (c *Cloud) deletePublicIP(r *request) (answer, error) {
	ip := byID(c.publicIPs, r.target().id)
	if ip == nil {
		return noContent()
	}
	if err := ip.checkWritable(r, true); err != nil {
		return answer{}, err
	}
	if _, f := c.userOf(ip); f != nil {
		return answer{}, invalid("PublicIPAddressCannotBeDeleted", "Public IP address %s can not be deleted since it is still allocated to resource %s.", ip.id, f.id)
	}
	op := write(c, r, &ip.versioned, ip.goal, c.delays.operation, func(op *operation) {
		if op.status == succeeded {
			c.removePublicIP(ip)
		}
	})
	op.deletes = true
	return accepted(op)
}

// userOf finds the frontend that has an IP, is getting it or is letting it go.
func (c *Cloud) userOf(ip *publicIP) (*balancer, *frontend) {
	for _, b := range c.balancers {
		for _, f := range b.heldFrontends() {
			if f.publicIP == ip {
				return b, f
			}
		}
	}
	return nil, nil
}

func (c *Cloud) getPublicIP(r *request) (answer, error) {
	ip := byID(c.publicIPs, r.target().id)
	if ip == nil {
		return answer{}, notFound(r.target())
	}
	c.noteRead(&ip.resource)
	return found(c.renderPublicIP(ip))
}

func (c *Cloud) listPublicIPs(r *request) (answer, error) {
	return page(r, c.options.PageSize, c.publicIPs, c.renderPublicIP)
}

func (s *addressSettings) hostname() string { return s.label + "." + Location + ".cloudapp.azure.com" }

func (c *Cloud) renderPublicIP(ip *publicIP) armnetwork.PublicIPAddress {
	s := ip.goal
	properties := &armnetwork.PublicIPAddressPropertiesFormat{
		PublicIPAddressVersion:   new(versionOf(s.ipv6)),
		PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic),
		IdleTimeoutInMinutes:     &s.idleTimeout,
		IPTags:                   s.ipTags,
		ProvisioningState:        ip.state(),
	}
	if ip.settled != nil {
		properties.IPAddress = new(ip.address.String())
	}
	if s.label != "" {
		properties.DNSSettings = &armnetwork.PublicIPAddressDNSSettings{DomainNameLabel: &s.label, Fqdn: new(s.hostname())}
	}
	if _, f := c.userOf(ip); f != nil {
		properties.IPConfiguration = &armnetwork.IPConfiguration{ID: &f.id}
	}
	return armnetwork.PublicIPAddress{
		ID: &ip.id, Name: &ip.name, Type: new(namespace + "/" + publicIPType), Etag: new(ip.etag),
		Location: new(Location), Tags: s.tags, Zones: pointers(s.zones), Properties: properties,
		SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard), Tier: new(armnetwork.PublicIPAddressSKUTierRegional)},
	}
}

// AddPublicIP makes an IP as a user would, with no tags, and returns its
// address. It panics if the group is unknown or the name is taken.
func (c *Cloud) AddPublicIP(group, name string, ipv6 bool) netip.Addr {
	c.lock()
	defer c.mu.Unlock()
	return c.addPublicIP(group, name, &addressSettings{ipv6: ipv6, idleTimeout: 4}).address
}

func (c *Cloud) addPublicIP(group, name string, settings *addressSettings) *publicIP {
	ip := &publicIP{}
	ip.named, ip.preexisting, ip.goal, ip.settled = nameIn(group, publicIPType, name), true, settings, settings
	if !slices.Contains(c.groups, group) || byID(c.publicIPs, ip.id) != nil {
		panic(fmt.Sprintf("azuresim: %s exists already, or its group does not", ip.id))
	}
	var err error
	if ip.address, err = c.allocatePublic(settings.ipv6); err != nil {
		panic(err)
	}
	c.touch(&ip.resource)
	c.publicIPs = append(c.publicIPs, ip)
	return ip
}

// PublicIP returns an IP's tags, and whether it exists.
func (c *Cloud) PublicIP(group, name string) (tags map[string]string, exists bool) {
	c.lock()
	defer c.mu.Unlock()
	ip := byID(c.publicIPs, nameIn(group, publicIPType, name).id)
	if ip == nil {
		return nil, false
	}
	return ip.goal.tags.plain(), true
}
