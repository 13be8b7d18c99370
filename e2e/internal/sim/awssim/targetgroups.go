package awssim

import (
	"errors"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type targetGroup struct {
	arn, name, protocol string
	port                int
	check               healthCheck
	attributes          attributes
	tags                tags
	targets             []*target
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

func (c *Cloud) targetGroup(arn string) (*targetGroup, error) {
	return byARN(c.targetGroups, arn, "targetgroup", "TargetGroupNotFound")
}

func (c *Cloud) targetGroupNamed(name string) (*targetGroup, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	for _, g := range c.targetGroups {
		if g.name == name {
			return g, nil
		}
	}
	return nil, refuse("TargetGroupNotFound", "One or more target groups not found")
}

func (c *Cloud) createTargetGroup(p params) (elements, error) {
	name, protocol := p.get("Name"), p.get("Protocol")
	switch {
	case transports[protocol] == nil:
		return nil, invalid("The protocol '%s' is not simulated: use TCP, UDP or TCP_UDP", protocol)
	case p.get("VpcId") != VPC:
		return nil, invalid("The VPC ID '%s' is not found", p.get("VpcId"))
	case p.getOr("TargetType", "instance") != "instance" || p.getOr("IpAddressType", "ipv4") != "ipv4":
		return nil, invalid("Only IPv4 targets of the type 'instance' are simulated")
	}
	port, portErr := p.integer("Port", 0, 1, 65535)
	check, checkErr := defaultCheck.modified(p)
	tags, tagsErr := readELBTags(p)
	if err := errors.Join(checkName(name), portErr, checkErr, tagsErr); err != nil {
		return nil, err
	}
	if g, err := c.targetGroupNamed(name); err == nil {
		if g.protocol != protocol || g.port != port || g.check != check {
			return nil, refuse("DuplicateTargetGroupName", "A target group with the same name '%s' exists, but with different settings", name)
		}
		return renderTargetGroups(g), nil
	}
	if len(c.targetGroups) >= c.options.Quotas.TargetGroups {
		return nil, refuse("TooManyTargetGroups", "The quota of %d target groups has been reached", c.options.Quotas.TargetGroups)
	}
	g := &targetGroup{
		arn:  arnPrefix + "targetgroup/" + name + "/" + c.newID(16),
		name: name, protocol: protocol, port: port, check: check,
		attributes: defaultsOf(groupAttributes), tags: tags,
	}
	if g.carriesUDP() {
		g.attributes[resetDeregistered] = "true"
	}
	c.targetGroups[g.arn] = g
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
	if isARN(arn, "targetgroup") && c.targetGroups[arn] == nil {
		return nil, nil
	}
	g, err := c.targetGroup(arn)
	if err != nil {
		return nil, err
	}
	if g.balancer != nil || c.now.Before(g.heldUntil) {
		return nil, refuse("ResourceInUse", "Target group '%s' is currently in use by a listener or a rule", arn)
	}
	delete(c.targetGroups, arn)
	return nil, nil
}

func (c *Cloud) describeTargetGroups(p params) (elements, error) {
	arns, names := p.strings("TargetGroupArns.member"), p.strings("Names.member")
	keys, find := arns, c.targetGroup
	if len(names) > 0 {
		keys, find = names, c.targetGroupNamed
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
	groups := simkit.SortedValues(c.targetGroups)
	if p.has("LoadBalancerArn") {
		b, err := c.balancer(p.get("LoadBalancerArn"))
		if err != nil {
			return nil, err
		}
		groups = c.targetGroupsOf(b)
	}
	return elbPage(c, p, "TargetGroups", groups, func(g *targetGroup) string { return g.arn }, (*targetGroup).render)
}

func (c *Cloud) targetGroupsOf(b *balancer) []*targetGroup {
	return slices.DeleteFunc(simkit.SortedValues(c.targetGroups), func(g *targetGroup) bool { return g.balancer != b })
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
		text("VpcId", VPC), text("TargetType", "instance"), text("IpAddressType", "ipv4"), textMembers("LoadBalancerArns", balancers))
}
