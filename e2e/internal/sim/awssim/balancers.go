package awssim

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

type balancer struct {
	arn, name, hostname string
	scheme              string
	createdAt, activeAt time.Time
	addressing
	frontends []*frontend
	// reported is the frontend whose address Report gives.
	reported *frontend
	// vacatedAt is when the removal of each zone's last subnet is complete.
	vacatedAt  map[string]time.Time
	listeners  []*listener // in the order of their ARNs
	groups     []*securityGroup
	attributes attributes
	tags       tags
}

func (b *balancer) internal() bool { return b.scheme == "internal" }

func (b *balancer) frontendIn(zone string) *frontend {
	for _, f := range b.frontends {
		if f.subnet.zone == zone {
			return f
		}
	}
	return nil
}

// maySend reports whether the balancer's security groups let traffic out to a machine.
func (b *balancer) maySend(m *machine, f family, protocol string, port int) bool {
	return len(b.groups) == 0 || anyContains(outbound.peers(b.groups, m.groups, f, protocol, port), m.addressIn(f))
}

func (c *Cloud) createBalancer(p params) (elements, error) {
	name, scheme := p.get("Name"), p.getOr("Scheme", "internet-facing")
	switch {
	case strings.HasPrefix(name, "internal-"):
		return nil, invalid("The load balancer name '%s' cannot begin with 'internal-'", name)
	case p.get("Type") != "network":
		return nil, invalid("Only the type 'network' is simulated")
	case scheme != "internet-facing" && scheme != "internal":
		return nil, invalid("The scheme '%s' must be 'internet-facing' or 'internal'", scheme)
	}
	mappings, subnetsErr := c.readMappings(p, scheme == "internal")
	addressing, addressingErr := addressing{}.modified(p, mappings)
	groups, groupsErr := c.readSecurityGroups(p)
	tags, tagsErr := readELBTags(p)
	if err := errors.Join(checkName(name), subnetsErr, addressingErr, groupsErr, tagsErr); err != nil {
		return nil, err
	}
	if b, err := c.balancers.named(name); err == nil {
		// The same settings succeed whoever owns the balancer, and leave its tags alone.
		same := b.scheme == scheme && b.addressing == addressing && slices.Equal(b.groups, groups) && slices.Equal(b.mappings(), mappings)
		if !same {
			return nil, refuse("DuplicateLoadBalancerName", "A load balancer with the same name '%s' exists, but with different settings", name)
		}
		return elements{members("LoadBalancers", []*balancer{b}, c.renderBalancer)}, nil
	}
	if len(c.balancers.sorted) >= c.options.Quotas.LoadBalancers {
		return nil, refuse("TooManyLoadBalancers", "The quota of %d network load balancers has been reached", c.options.Quotas.LoadBalancers)
	}
	id := c.newID(16)
	b := &balancer{
		arn:        arnPrefix + "loadbalancer/net/" + name + "/" + id,
		name:       name,
		hostname:   name + "-" + id + ".elb." + Region + ".amazonaws.com",
		scheme:     scheme,
		createdAt:  time.Now(),
		activeAt:   c.now.Add(c.delays.provisioning.Draw(c.random)),
		addressing: addressing,
		vacatedAt:  map[string]time.Time{},
		groups:     groups,
		attributes: defaultsOf(balancerAttributes),
		tags:       tags,
	}
	b.attributes[denyInternetIPv6] = strconv.FormatBool(b.internal())
	if err := c.place(b, mappings); err != nil {
		return nil, err
	}
	c.balancers.add(b.arn, name, b)
	return elements{members("LoadBalancers", []*balancer{b}, c.renderBalancer)}, nil
}

func (c *Cloud) deleteBalancer(p params) (elements, error) {
	arn := p.get("LoadBalancerArn")
	if c.balancers.lacks(arn) {
		return nil, nil
	}
	b, err := c.balancers.find(arn)
	if err != nil {
		return nil, err
	}
	if b.attributes.on(deletionProtection) {
		return nil, refuse("OperationNotPermitted", "Load balancer '%s' cannot be deleted because deletion protection is enabled", arn)
	}
	for _, l := range slices.Clone(b.listeners) {
		c.removeListener(l)
	}
	c.replaceSecurityGroups(b, nil)
	c.balancers.remove(arn, b.name)
	return nil, c.place(b, nil)
}

func (c *Cloud) describeBalancers(p params) (elements, error) {
	arns, names := p.strings("LoadBalancerArns.member"), p.strings("Names.member")
	keys, find := arns, c.balancers.find
	switch {
	case len(arns) > 0 && len(names) > 0:
		return nil, invalid("Load balancer names and load balancer ARNs cannot be specified at the same time")
	case len(arns)+len(names) > maxARNs:
		return nil, invalid("At most %d load balancers may be specified", maxARNs)
	case len(names) > 0:
		keys, find = names, c.balancers.named
	case len(arns) == 0:
		return elbPage(c, p, "LoadBalancers", c.balancers.sorted, func(b *balancer) string { return b.arn }, c.renderBalancer)
	}
	found, err := lookUp(keys, find)
	return elements{members("LoadBalancers", found, c.renderBalancer)}, err
}

func (c *Cloud) renderBalancer(b *balancer) elements {
	state := "active"
	if c.now.Before(b.activeAt) {
		state = "provisioning"
	}
	return elements{
		text("LoadBalancerArn", b.arn), text("LoadBalancerName", b.name), text("DNSName", b.hostname),
		text("CanonicalHostedZoneId", "Z26RNL4JYFTOTI"), text("CreatedTime", b.createdAt.UTC().Format(time.RFC3339)),
		text("Type", "network"), text("Scheme", b.scheme), b.renderType(), b.renderSourceNAT(), text("VpcId", VPC),
		parent("State", text("Code", state)), b.renderZones(), textMembers("SecurityGroups", groupIDs(b.groups)),
	}
}
