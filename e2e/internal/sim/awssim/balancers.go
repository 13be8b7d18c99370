package awssim

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const arnPrefix = "arn:aws:elasticloadbalancing:" + Region + ":" + accountID + ":"

var resourceName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?$`)

func isARN(arn, kind string) bool { return strings.HasPrefix(arn, arnPrefix+kind+"/") }

func checkName(name string) error {
	if !resourceName.MatchString(name) {
		return invalid("The name '%s' must have 1 to 32 alphanumeric characters or hyphens, and no hyphen at either end", name)
	}
	return nil
}

// byARN finds an ELB resource. kind is as in the ARN, and code as in the error.
func byARN[T any](all map[string]*T, arn, kind, code string) (*T, error) {
	if !isARN(arn, kind) {
		return nil, invalid("'%s' is not a valid %s ARN", arn, kind)
	}
	if all[arn] == nil {
		return nil, refuse(code, "'%s' not found", arn)
	}
	return all[arn], nil
}

type balancer struct {
	arn, name, hostname string
	scheme              string
	createdAt, activeAt time.Time
	frontends           []*frontend
	// reported is the frontend whose address Report gives.
	reported   *frontend
	groups     []*securityGroup
	attributes attributes
	tags       tags
}

// frontend is a balancer's presence in one zone.
type frontend struct {
	subnet  *subnet
	address netip.Addr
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

func (c *Cloud) balancer(arn string) (*balancer, error) {
	return byARN(c.balancers, arn, "loadbalancer", "LoadBalancerNotFound")
}

func (c *Cloud) balancerNamed(name string) (*balancer, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	for _, b := range c.balancers {
		if b.name == name {
			return b, nil
		}
	}
	return nil, refuse("LoadBalancerNotFound", "Load balancers '[%s]' not found", name)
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
	subnets, subnetsErr := c.readSubnets(p)
	groups, groupsErr := c.readSecurityGroups(p)
	tags, tagsErr := readELBTags(p)
	if err := errors.Join(checkName(name), subnetsErr, groupsErr, tagsErr); err != nil {
		return nil, err
	}
	if b, err := c.balancerNamed(name); err == nil {
		// The same settings succeed whoever owns the balancer, and leave its tags alone.
		same := b.scheme == scheme && slices.Equal(b.groups, groups) &&
			slices.EqualFunc(b.frontends, subnets, func(f *frontend, s *subnet) bool { return f.subnet == s })
		if !same {
			return nil, refuse("DuplicateLoadBalancerName", "A load balancer with the same name '%s' exists, but with different settings", name)
		}
		return elements{members("LoadBalancers", []*balancer{b}, c.renderBalancer)}, nil
	}
	if len(c.balancers) >= c.options.Quotas.LoadBalancers {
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
		groups:     groups,
		attributes: defaultsOf(balancerAttributes),
		tags:       tags,
	}
	if err := c.place(b, subnets); err != nil {
		return nil, err
	}
	c.balancers[b.arn] = b
	return elements{members("LoadBalancers", []*balancer{b}, c.renderBalancer)}, nil
}

func (c *Cloud) deleteBalancer(p params) (elements, error) {
	arn := p.get("LoadBalancerArn")
	if isARN(arn, "loadbalancer") && c.balancers[arn] == nil {
		return nil, nil
	}
	b, err := c.balancer(arn)
	if err != nil {
		return nil, err
	}
	if b.attributes.on(deletionProtection) {
		return nil, refuse("OperationNotPermitted", "Load balancer '%s' cannot be deleted because deletion protection is enabled", arn)
	}
	for _, l := range c.listenersOf(b) {
		c.removeListener(l)
	}
	c.replaceSecurityGroups(b, nil)
	delete(c.balancers, arn)
	return nil, c.place(b, nil)
}

func (c *Cloud) describeBalancers(p params) (elements, error) {
	arns, names := p.strings("LoadBalancerArns.member"), p.strings("Names.member")
	keys, find := arns, c.balancer
	switch {
	case len(arns) > 0 && len(names) > 0:
		return nil, invalid("Load balancer names and load balancer ARNs cannot be specified at the same time")
	case len(arns)+len(names) > maxARNs:
		return nil, invalid("At most %d load balancers may be specified", maxARNs)
	case len(names) > 0:
		keys, find = names, c.balancerNamed
	case len(arns) == 0:
		return elbPage(c, p, "LoadBalancers", simkit.SortedValues(c.balancers), func(b *balancer) string { return b.arn }, c.renderBalancer)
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
		text("Type", "network"), text("Scheme", b.scheme), text("IpAddressType", "ipv4"), text("VpcId", VPC),
		parent("State", text("Code", state)), b.renderZones(), textMembers("SecurityGroups", groupIDs(b.groups)),
	}
}

func (b *balancer) renderZones() element {
	return members("AvailabilityZones", b.frontends, func(f *frontend) elements {
		return elements{text("ZoneName", f.subnet.zone), text("SubnetId", f.subnet.id), parent("LoadBalancerAddresses")}
	})
}
