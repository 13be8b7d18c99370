package azuresim

import (
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

const (
	vendorService = "a0123456789abcdef0123456789abcde"
	vendorRule    = "k8s-azure-lb_allow_IPv4_0123456789abcdef"
)

// vendor is what the stock controller made, as it first was.
type vendor struct {
	balancer *balancer
	ip       *publicIP
	rule     *securityRule
	etags    [2]string
}

// VendorUntouched reports whether the vendor's balancer, public IP and security
// rule are all there, and were never written to.
func (c *Cloud) VendorUntouched() bool {
	c.lock()
	defer c.mu.Unlock()
	v := c.vendor
	return v.etags == [2]string{v.balancer.etag, v.ip.etag} && byID(c.securityGroup.goal, v.rule.id) == v.rule
}

// furnish makes the security group and the vendor's resources.
func (c *Cloud) furnish() {
	ip := c.addPublicIP(ResourceGroup, VendorBalancer+"-"+vendorService, &addressSettings{
		idleTimeout: 4, tags: tags{"k8s-azure-service": new("default/vendor"), "k8s-azure-cluster-name": new(c.options.Cluster)},
	})
	b := newBalancer(nameIn(ResourceGroup, balancerType, VendorBalancer))
	l := &layout{
		frontends: []*frontend{{named: b.child(frontendType, vendorService), publicIP: ip, address: ip.address}},
		pools:     []*pool{{named: b.child(poolType, VendorBalancer)}},
	}
	l.rules = []*rule{mustParse(b.parseRule(l, &armnetwork.LoadBalancingRule{
		Name: new(vendorService + "-TCP-80"),
		Properties: &armnetwork.LoadBalancingRulePropertiesFormat{
			FrontendIPConfiguration: reference(l.frontends[0].id), BackendAddressPool: reference(l.pools[0].id),
			Protocol: new(armnetwork.TransportProtocolTCP), FrontendPort: new(int32(80)), EnableFloatingIP: new(true),
		},
	}))}
	b.preexisting, b.goal, b.settled, b.live = true, l, l, l
	c.touch(&b.resource)
	c.balancers = []*balancer{b}

	g := &c.securityGroup
	g.named = nameIn(ResourceGroup, groupType, SecurityGroup)
	c.touch(&g.resource)
	const (
		in, out     = armnetwork.SecurityRuleDirectionInbound, armnetwork.SecurityRuleDirectionOutbound
		allow, deny = armnetwork.SecurityRuleAccessAllow, armnetwork.SecurityRuleAccessDeny
	)
	newRule := func(n named, priority int32, direction armnetwork.SecurityRuleDirection, access armnetwork.SecurityRuleAccess, from, to, ports string) *securityRule {
		return mustParse(c.parseSecurityRule(n, armnetwork.SecurityRulePropertiesFormat{
			Priority: &priority, Direction: &direction, Access: &access, Protocol: new(armnetwork.SecurityRuleProtocolAsterisk),
			SourceAddressPrefix: &from, SourcePortRange: new("*"), DestinationAddressPrefix: &to, DestinationPortRange: &ports,
		}))
	}
	byDefault := func(name string) named { return g.child("defaultSecurityRules", name) }
	g.defaults = []*securityRule{
		newRule(byDefault("AllowVnetInBound"), 65000, in, allow, "VirtualNetwork", "VirtualNetwork", "*"),
		newRule(byDefault("AllowAzureLoadBalancerInBound"), 65001, in, allow, "AzureLoadBalancer", "*", "*"),
		newRule(byDefault("DenyAllInBound"), 65500, in, deny, "*", "*", "*"),
		newRule(byDefault("AllowVnetOutBound"), 65000, out, allow, "VirtualNetwork", "VirtualNetwork", "*"),
		newRule(byDefault("AllowInternetOutBound"), 65001, out, allow, "*", "Internet", "*"),
		newRule(byDefault("DenyAllOutBound"), 65500, out, deny, "*", "*", "*"),
	}
	g.goal = []*securityRule{newRule(g.child(securityType, vendorRule), 500, in, allow, "Internet", ip.address.String(), "80")}
	g.settled = g.goal
	c.vendor = vendor{balancer: b, ip: ip, rule: g.goal[0], etags: [2]string{b.etag, ip.etag}}
}

func mustParse[T any](parsed T, err error) T {
	if err != nil {
		panic(err)
	}
	return parsed
}
