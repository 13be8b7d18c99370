package awssim

import (
	"errors"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type targetGroup struct {
	arn, name, protocol string
	targetType          string
	family              family
	port                int
	check               healthCheck
	attributes          attributes
	tags                tags
	roster
	// balancer is the one whose listeners forward to this group, if any.
	balancer *balancer
	// heldUntil is when the listener that last let go of the group is really gone.
	heldUntil time.Time
}

func (g *targetGroup) carriesUDP() bool { return slices.Contains(transports[g.protocol], udp) }

func (g *targetGroup) crossesZones(b *balancer) bool {
	return g.attributes.on(crossZone) || (g.attributes[crossZone] == followBalancer && b.attributes.on(crossZone))
}

func (g *targetGroup) policy() drainPolicy {
	return drainPolicy{
		resetUnhealthy:    g.attributes.on(resetUnhealthy),
		unhealthyInterval: seconds(g.attributes.number(unhealthyDrainSeconds)),
		resetDeregistered: g.attributes.on(resetDeregistered),
	}
}

// targetGroup finds a group, with its targets up to date.
func (c *Cloud) targetGroup(arn string) (*targetGroup, error) {
	g, err := c.targetGroups.find(arn)
	if err == nil {
		c.touch(g)
	}
	return g, err
}

func (c *Cloud) createTargetGroup(p params) (elements, error) {
	name, protocol := p.get("Name"), p.get("Protocol")
	targetType, addressType := p.getOr("TargetType", "instance"), family(p.getOr("IpAddressType", "ipv4"))
	switch {
	case transports[protocol] == nil:
		return nil, invalid("The protocol '%s' is not simulated: use TCP, TLS, UDP or TCP_UDP", protocol)
	case p.get("VpcId") != VPC:
		return nil, invalid("The VPC ID '%s' is not found", p.get("VpcId"))
	case targetType != "instance" && targetType != "ip":
		return nil, invalid("The target type '%s' is not simulated: use instance or ip", targetType)
	case addressType != ipv4 && addressType != ipv6:
		return nil, invalid("The IP address type '%s' must be 'ipv4' or 'ipv6'", addressType)
	case addressType == ipv6 && !c.options.IPv6:
		return nil, invalid("An IPv6 target group needs a VPC with an IPv6 CIDR block")
	}
	port, portErr := p.integer("Port", 0, 1, 65535)
	check, checkErr := defaultCheck.modified(p)
	tags, tagsErr := readELBTags(p)
	if err := errors.Join(checkName(name), portErr, checkErr, tagsErr); err != nil {
		return nil, err
	}
	if g, err := c.targetGroups.named(name); err == nil {
		if g.protocol != protocol || g.port != port || g.check != check || g.targetType != targetType || g.family != addressType {
			return nil, refuse("DuplicateTargetGroupName", "A target group with the same name '%s' exists, but with different settings", name)
		}
		return renderTargetGroups(g), nil
	}
	if len(c.targetGroups.sorted) >= c.options.Quotas.TargetGroups {
		return nil, refuse("TooManyTargetGroups", "The quota of %d target groups has been reached", c.options.Quotas.TargetGroups)
	}
	g := &targetGroup{
		arn:  arnPrefix + "targetgroup/" + name + "/" + c.newID(16),
		name: name, protocol: protocol, port: port, check: check, targetType: targetType, family: addressType,
		attributes: defaultsOf(groupAttributes), tags: tags,
	}
	if g.carriesUDP() {
		g.attributes[resetDeregistered] = "true"
	} else if targetType == "ip" {
		g.attributes[preserveClientIP] = "false"
	}
	c.targetGroups.add(g.arn, name, g)
	return renderTargetGroups(g), nil
}

func (c *Cloud) modifyTargetGroup(p params) (elements, error) {
	g, err := c.targetGroup(p.get("TargetGroupArn"))
	if err != nil {
		return nil, err
	}
	check, err := g.check.modified(p)
	if err != nil {
		return nil, err
	}
	g.check = check
	return renderTargetGroups(g), nil
}

func (c *Cloud) deleteTargetGroup(p params) (elements, error) {
	arn := p.get("TargetGroupArn")
	if c.targetGroups.lacks(arn) {
		return nil, nil
	}
	g, err := c.targetGroup(arn)
	if err != nil {
		return nil, err
	}
	if g.balancer != nil || c.now.Before(g.heldUntil) {
		return nil, refuse("ResourceInUse", "Target group '%s' is currently in use by a listener or a rule", arn)
	}
	c.targetGroups.remove(arn, g.name)
	return nil, nil
}

func (c *Cloud) describeTargetGroups(p params) (elements, error) {
	arns, names := p.strings("TargetGroupArns.member"), p.strings("Names.member")
	keys, find := arns, c.targetGroups.find
	if len(names) > 0 {
		keys, find = names, c.targetGroups.named
	}
	switch {
	case len(arns) > 0 && len(names) > 0, len(keys) > 0 && p.has("LoadBalancerArn"):
		return nil, invalid("Specify only one of a load balancer ARN, target group names and target group ARNs")
	case len(keys) > maxARNs:
		return nil, invalid("At most %d target groups may be specified", maxARNs)
	case len(keys) > 0:
		found, err := lookUp(keys, find)
		return renderTargetGroups(found...), err
	}
	groups := c.targetGroups.sorted
	if p.has("LoadBalancerArn") {
		b, err := c.balancers.find(p.get("LoadBalancerArn"))
		if err != nil {
			return nil, err
		}
		groups = b.targetGroups()
	}
	return elbPage(c, p, "TargetGroups", groups, func(g *targetGroup) string { return g.arn }, (*targetGroup).render)
}

// targetGroups lists the groups that the balancer's listeners forward to, in the order of their ARNs.
func (b *balancer) targetGroups() []*targetGroup {
	groups := map[string]*targetGroup{}
	for _, l := range b.listeners {
		for _, f := range l.forwards {
			groups[f.group.arn] = f.group
		}
	}
	return simkit.SortedValues(groups)
}

func renderTargetGroups(groups ...*targetGroup) elements {
	return elements{members("TargetGroups", groups, (*targetGroup).render)}
}

func (g *targetGroup) render() elements {
	var balancers []string
	if g.balancer != nil {
		balancers = []string{g.balancer.arn}
	}
	return append(g.check.render(),
		text("TargetGroupArn", g.arn), text("TargetGroupName", g.name), text("Protocol", g.protocol), number("Port", g.port),
		text("VpcId", VPC), text("TargetType", g.targetType), text("IpAddressType", string(g.family)), textMembers("LoadBalancerArns", balancers))
}
