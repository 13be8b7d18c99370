package azuresim

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

const (
	adminNone = armnetwork.LoadBalancerBackendAddressAdminStateNone
	adminUp   = armnetwork.LoadBalancerBackendAddressAdminStateUp
	adminDown = armnetwork.LoadBalancerBackendAddressAdminStateDown
)

type pool struct {
	named
	// vnet is set either here or on every member.
	vnet    string
	members []member
}

type member struct {
	named
	address      netip.Addr
	admin        armnetwork.LoadBalancerBackendAddressAdminState
	vnet, subnet string
}

func memberAt(members []member, address netip.Addr) (member, bool) {
	i := slices.IndexFunc(members, func(m member) bool { return m.address == address })
	if i < 0 {
		return member{}, false
	}
	return members[i], true
}

func (c *Cloud) parsePool(b *balancer, name string, model *armnetwork.BackendAddressPool) (*pool, error) {
	properties := value(model.Properties)
	if properties.SyncMode != nil || properties.DrainPeriodInSeconds != nil || len(properties.TunnelInterfaces) > 0 {
		return nil, notSimulated("syncMode, drainPeriodInSeconds and tunnel interfaces")
	}
	p := &pool{named: b.child(poolType, name)}
	old := byID(b.goal.pools, p.id)
	if old != nil {
		p.named = old.named
	}
	var err error
	if p.vnet, err = c.joinVNet(properties.VirtualNetwork, p.id); err != nil {
		return nil, err
	}
	if p.members, err = parseChildren(properties.LoadBalancerBackendAddresses, func(m *armnetwork.LoadBalancerBackendAddress) (member, error) { return c.parseMember(p, m) }); err != nil {
		return nil, err
	}
	seen := map[netip.Addr]bool{}
	for _, m := range p.members {
		switch {
		case seen[m.address]:
			return nil, invalid("DuplicateIpAddressInBackendAddressPool", "Pool %s has the address %s twice.", p.id, m.address)
		case m.address.Is6() != p.members[0].address.Is6():
			return nil, invalid("BackendAddressPoolCannotMixIpVersions", "Pool %s has both IPv4 and IPv6 addresses.", p.id)
		}
		seen[m.address] = true
	}
	return p, cmp.Or(checkName(name),
		checkQuota("BackendAddressCountLimitReached", "addresses per backend pool", len(value(old).members), len(p.members), c.options.Quotas.PoolMembers))
}

func (c *Cloud) joinVNet(r *armnetwork.SubResource, from string) (id string, err error) {
	if r == nil {
		return "", nil
	}
	if !strings.EqualFold(referenced(r), vnet.id) {
		return "", dangling(referenced(r), from)
	}
	return vnet.id, c.authorizeLink(joinVNet)
}

func (c *Cloud) parseMember(p *pool, model *armnetwork.LoadBalancerBackendAddress) (m member, err error) {
	properties := value(model.Properties)
	m = member{named: p.child("loadBalancerBackendAddresses", value(model.Name)), admin: valueOr(properties.AdminState, adminNone)}
	if properties.LoadBalancerFrontendIPConfiguration != nil {
		return m, notSimulated("balancers as pool members")
	}
	if m.vnet, err = c.joinVNet(properties.VirtualNetwork, m.id); err != nil {
		return m, err
	}
	if m.address, err = netip.ParseAddr(value(properties.IPAddress)); err != nil || !c.inVNet(m.address) {
		return m, invalid("BackendAddressIpNotInVirtualNetwork", "%s has ipAddress %q, which is not in virtual network %s.", m.id, value(properties.IPAddress), vnet.id)
	}
	if properties.Subnet != nil {
		s := byID(c.subnets, referenced(properties.Subnet))
		if s == nil || !s.contains(m.address) {
			return m, dangling(referenced(properties.Subnet), m.id)
		}
		m.subnet = s.id
		if err := c.authorizeLink(joinSubnet); err != nil {
			return m, err
		}
	}
	if (p.vnet == "") == (m.vnet+m.subnet == "") {
		return m, invalid("IpBasedLbShouldHaveVnetPropertyEitherOnPoolOrBackendAddressLevel", "Pool %s must name its virtual network either on itself or on every address.", p.id)
	}
	return m, oneOf(m.id, "adminState", m.admin, armnetwork.PossibleLoadBalancerBackendAddressAdminStateValues())
}

// parseInlinePool reads a pool from a balancer write, where Quirks decide what
// becomes of its members.
func (c *Cloud) parseInlinePool(b *balancer, model *armnetwork.BackendAddressPool) (*pool, error) {
	p, err := c.parsePool(b, value(model.Name), model)
	if err != nil {
		return nil, err
	}
	quirks, old := c.options.Quirks, value(byID(b.settled.pools, p.id))
	if listed := value(model.Properties).LoadBalancerBackendAddresses != nil; listed && !quirks.DropInlineAddresses {
		return p, nil
	}
	p.members = slices.DeleteFunc(slices.Clone(old.members), func(m member) bool {
		_, echoed := memberAt(p.members, m.address)
		return quirks.DropUnechoedMembers && !echoed
	})
	if len(p.members) > 0 {
		p.vnet = old.vnet
	}
	return p, nil
}

func (c *Cloud) putPool(r *request) (answer, error) {
	b, err := c.findBalancer(r)
	if err != nil {
		return answer{}, err
	}
	existed := byID(b.goal.pools, b.child(poolType, r.names[1]).id) != nil
	model, err := decode[armnetwork.BackendAddressPool](r.body)
	if err := cmp.Or(b.checkWritable(r, existed), err); err != nil {
		return answer{}, err
	}
	p, err := c.parsePool(b, r.names[1], &model)
	if err != nil {
		return answer{}, err
	}
	goal := *b.goal
	goal.pools = with(goal.pools, p)
	if err := c.checkLayout(b, &goal); err != nil {
		return answer{}, err
	}
	op := c.writeLayout(r, b, &goal, c.delays.poolWrite)
	return answer{status: putStatus(existed), body: b.renderPool(p), started: op}, nil
}

func (c *Cloud) deletePool(r *request) (answer, error) {
	b, err := c.findBalancer(r)
	if err != nil {
		return answer{}, err
	}
	p := byID(b.goal.pools, b.child(poolType, r.names[1]).id)
	if err := b.checkWritable(r, p != nil); err != nil {
		return answer{}, err
	}
	if p == nil {
		return noContent()
	}
	if users := b.goal.rulesUsing(p.id); len(users) > 0 {
		return answer{}, dangling(p.id, users[0].id)
	}
	goal := *b.goal
	goal.pools = without(goal.pools, p.id)
	return accepted(c.writeLayout(r, b, &goal, c.delays.poolWrite))
}

func (c *Cloud) getPool(r *request) (answer, error) {
	b, err := c.findBalancer(r)
	if err != nil {
		return answer{}, err
	}
	wanted := b.child(poolType, r.names[1])
	p := byID(b.goal.pools, wanted.id)
	if p == nil {
		return answer{}, childNotFound(wanted)
	}
	return found(b.renderPool(p))
}

func (c *Cloud) listPools(r *request) (answer, error) {
	b := byID(c.balancers, r.target().id)
	if b == nil {
		return answer{}, notFound(r.target())
	}
	return page(r, c.options.PageSize, b.goal.pools, b.renderPool)
}

func (b *balancer) renderPool(p *pool) *armnetwork.BackendAddressPool {
	return &armnetwork.BackendAddressPool{ID: &p.id, Name: &p.name, Etag: new(b.etag), Properties: &armnetwork.BackendAddressPoolPropertiesFormat{
		VirtualNetwork:     reference(p.vnet),
		LoadBalancingRules: b.backReferences(p.id),
		ProvisioningState:  b.state(),
		LoadBalancerBackendAddresses: convert(p.members, func(m member) *armnetwork.LoadBalancerBackendAddress {
			return &armnetwork.LoadBalancerBackendAddress{Name: &m.name, Properties: &armnetwork.LoadBalancerBackendAddressPropertiesFormat{
				IPAddress: new(m.address.String()), AdminState: &m.admin, VirtualNetwork: reference(m.vnet), Subnet: reference(m.subnet),
			}}
		}),
	}}
}

// Members returns the admin state of each address in each pool of a balancer in
// ResourceGroup, as of the last write that succeeded.
func (c *Cloud) Members(balancer string) map[string]map[string]string {
	c.lock()
	defer c.mu.Unlock()
	b := byID(c.balancers, nameIn(ResourceGroup, balancerType, balancer).id)
	if b == nil {
		return nil
	}
	pools := map[string]map[string]string{}
	for _, p := range b.settled.pools {
		pools[p.name] = map[string]string{}
		for _, m := range p.members {
			pools[p.name][m.address.String()] = string(m.admin)
		}
	}
	return pools
}
