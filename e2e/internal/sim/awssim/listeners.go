package awssim

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const (
	tcp = "tcp"
	udp = "udp"

	maxGroupsPerListener = 5
)

// transports holds what each listener or target group protocol carries.
var transports = map[string][]string{"TCP": {tcp}, "UDP": {udp}, "TCP_UDP": {tcp, udp}}

type listener struct {
	arn      string
	balancer *balancer
	protocol string
	port     int
	forwards []forward
	tags     tags
}

type forward struct {
	group  *targetGroup
	weight int
}

func (c *Cloud) listener(arn string) (*listener, error) {
	return byARN(c.listeners, arn, "listener", "ListenerNotFound")
}

func (c *Cloud) listenersOf(b *balancer) []*listener {
	return slices.DeleteFunc(simkit.SortedValues(c.listeners), func(l *listener) bool { return l.balancer != b })
}

func (c *Cloud) listenerOn(b *balancer, port int) *listener {
	for _, l := range c.listeners {
		if l.balancer == b && l.port == port {
			return l
		}
	}
	return nil
}

func (c *Cloud) readForwards(p params) ([]forward, error) {
	given := p.structs("DefaultActions.member")
	if len(given) != 1 || given[0].get("Type") != "forward" {
		return nil, refuse("InvalidLoadBalancerAction", "A network load balancer's listener takes exactly one action, of the type 'forward'")
	}
	action := given[0]
	entries := action.structs("ForwardConfig.TargetGroups.member")
	switch {
	case len(entries) == 0:
		entries = given
	case len(entries) > maxGroupsPerListener:
		return nil, invalid("An action may have at most %d target groups", maxGroupsPerListener)
	case action.has("TargetGroupArn") && (len(entries) > 1 || entries[0].get("TargetGroupArn") != action.get("TargetGroupArn")):
		return nil, invalid("TargetGroupArn and ForwardConfig must name the same single target group")
	}
	var forwards []forward
	for _, entry := range entries {
		group, groupErr := c.targetGroup(entry.get("TargetGroupArn"))
		weight, weightErr := entry.integer("Weight", 1, 0, 999)
		if err := errors.Join(groupErr, weightErr); err != nil {
			return nil, err
		}
		forwards = append(forwards, forward{group, weight})
	}
	return forwards, nil
}

// modifiedListener returns l with the request's changes.
func (c *Cloud) modifiedListener(l listener, p params) (listener, error) {
	l.protocol = p.getOr("Protocol", l.protocol)
	if transports[l.protocol] == nil {
		return l, refuse("UnsupportedProtocol", "The protocol '%s' is not simulated: use TCP, UDP or TCP_UDP", l.protocol)
	}
	var err error
	if l.port, err = p.integer("Port", l.port, 1, 65535); err != nil {
		return l, err
	}
	if p.has("DefaultActions") || l.forwards == nil {
		if l.forwards, err = c.readForwards(p); err != nil {
			return l, err
		}
	}
	groups := c.targetGroupsOf(l.balancer)
	if old := c.listeners[l.arn]; old != nil {
		groups = slices.DeleteFunc(groups, func(g *targetGroup) bool { return !c.forwardedTo(g, old) })
	}
	for _, f := range l.forwards {
		if f.group.protocol != l.protocol && f.group.protocol != "TCP_UDP" {
			return l, refuse("IncompatibleProtocols", "The listener and the target group '%s' have incompatible protocols", f.group.arn)
		}
		if f.group.balancer != nil && f.group.balancer != l.balancer {
			return l, refuse("TargetGroupAssociationLimit", "Target group '%s' cannot be associated with more than one load balancer", f.group.arn)
		}
		if !slices.Contains(groups, f.group) {
			groups = append(groups, f.group)
		}
	}
	return l, c.checkTargetQuotas(l.balancer, groups, nil)
}

// forwardedTo reports whether any listener but except forwards to the group.
func (c *Cloud) forwardedTo(g *targetGroup, except *listener) bool {
	for _, l := range c.listeners {
		if l != except && slices.ContainsFunc(l.forwards, func(f forward) bool { return f.group == g }) {
			return true
		}
	}
	return false
}

func (c *Cloud) setForwards(l *listener, forwards []forward) {
	for _, f := range l.forwards {
		if !c.forwardedTo(f.group, l) {
			f.group.balancer, f.group.heldUntil = nil, c.now.Add(c.delays.release.Draw(c.random))
		}
	}
	l.forwards = forwards
	for _, f := range forwards {
		f.group.balancer = l.balancer
	}
}

func (c *Cloud) createListener(p params) (elements, error) {
	b, err := c.balancer(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	l, listenerErr := c.modifiedListener(listener{balancer: b}, p)
	tags, tagsErr := readELBTags(p)
	if err := errors.Join(listenerErr, tagsErr); err != nil {
		return nil, err
	}
	if existing := c.listenerOn(b, l.port); existing != nil {
		if existing.protocol != l.protocol || !slices.Equal(existing.forwards, l.forwards) {
			return nil, duplicateListener(l.port)
		}
		return renderListeners(existing), nil
	}
	if quota := c.options.Quotas.ListenersPerBalancer; len(c.listenersOf(b)) >= quota {
		return nil, refuse("TooManyListeners", "The quota of %d listeners per load balancer has been reached", quota)
	}
	created := &listener{
		arn:      strings.Replace(b.arn, ":loadbalancer/", ":listener/", 1) + "/" + c.newID(16),
		balancer: b, protocol: l.protocol, port: l.port, tags: tags,
	}
	c.listeners[created.arn] = created
	c.setForwards(created, l.forwards)
	return renderListeners(created), nil
}

func duplicateListener(port int) error {
	return refuse("DuplicateListener", "A listener already exists on port %d for this load balancer", port)
}

func (c *Cloud) modifyListener(p params) (elements, error) {
	l, err := c.listener(p.get("ListenerArn"))
	if err != nil {
		return nil, err
	}
	next, err := c.modifiedListener(*l, p)
	if err != nil {
		return nil, err
	}
	if cmp.Or(c.listenerOn(l.balancer, next.port), l) != l {
		return nil, duplicateListener(next.port)
	}
	l.protocol, l.port = next.protocol, next.port
	c.setForwards(l, next.forwards)
	return renderListeners(l), nil
}

func (c *Cloud) deleteListener(p params) (elements, error) {
	l, err := c.listener(p.get("ListenerArn"))
	if err != nil {
		return nil, err
	}
	c.removeListener(l)
	return nil, nil
}

func (c *Cloud) removeListener(l *listener) {
	c.setForwards(l, nil)
	delete(c.listeners, l.arn)
}

func (c *Cloud) describeListeners(p params) (elements, error) {
	arns := p.strings("ListenerArns.member")
	if (len(arns) > 0) == p.has("LoadBalancerArn") {
		return nil, invalid("Specify either listener ARNs or a load balancer ARN")
	}
	if len(arns) > 0 {
		found, err := lookUp(arns, c.listener)
		return renderListeners(found...), err
	}
	b, err := c.balancer(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	return elbPage(c, p, "Listeners", c.listenersOf(b), func(l *listener) string { return l.arn }, (*listener).render)
}

func renderListeners(listeners ...*listener) elements {
	return elements{members("Listeners", listeners, (*listener).render)}
}

func (l *listener) render() elements {
	action := elements{text("Type", "forward"), parent("ForwardConfig", members("TargetGroups", l.forwards, func(f forward) elements {
		return elements{text("TargetGroupArn", f.group.arn), number("Weight", f.weight)}
	}))}
	if len(l.forwards) == 1 {
		action = append(action, text("TargetGroupArn", l.forwards[0].group.arn))
	}
	return elements{
		text("ListenerArn", l.arn), text("LoadBalancerArn", l.balancer.arn), text("Protocol", l.protocol), number("Port", l.port),
		parent("DefaultActions", parent("member", action...)),
	}
}
