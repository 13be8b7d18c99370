package awssim

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

const (
	tcp = "tcp"
	udp = "udp"

	maxGroupsPerListener = 5
)

// transports holds what each listener or target group protocol carries.
var transports = map[string][]string{"TCP": {tcp}, "TLS": {tcp}, "UDP": {udp}, "TCP_UDP": {tcp, udp}}

// groupProtocols holds the protocols of the groups that each kind of listener can forward to.
var groupProtocols = map[string][]string{"TCP": {"TCP", "TCP_UDP"}, "TLS": {"TCP", "TLS"}, "UDP": {"UDP", "TCP_UDP"}, "TCP_UDP": {"TCP_UDP"}}

type listener struct {
	arn      string
	balancer *balancer
	protocol string
	port     int
	forwards []forward
	tls      tlsSettings
	// certificateList is what a TLS listener offers besides its default certificate.
	certificateList []*certificate
	attributes      attributes
	tags            tags
}

type forward struct {
	group  *targetGroup
	weight int
}

func (l *listener) forwardsTo(g *targetGroup) bool {
	return slices.ContainsFunc(l.forwards, func(f forward) bool { return f.group == g })
}

func (b *balancer) listenerOn(port int) *listener {
	for _, l := range b.listeners {
		if l.port == port {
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
		return l, refuse("UnsupportedProtocol", "The protocol '%s' is not simulated: use TCP, TLS, UDP or TCP_UDP", l.protocol)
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
	if l.tls, err = c.modifiedTLS(l, p); err != nil {
		return l, err
	}
	groups := slices.DeleteFunc(l.balancer.targetGroups(), func(g *targetGroup) bool { return !g.hasListenerBesides(l.arn) })
	for _, f := range l.forwards {
		if err := l.checkGroup(f.group); err != nil {
			return l, err
		}
		if !slices.Contains(groups, f.group) {
			groups = append(groups, f.group)
		}
	}
	if err := l.checkFamilies(l.balancer.addressing); err != nil {
		return l, err
	}
	return l, c.checkTargetQuotas(l.balancer, groups, census{})
}

func (l *listener) checkGroup(g *targetGroup) error {
	switch {
	case !slices.Contains(groupProtocols[l.protocol], g.protocol):
		return refuse("IncompatibleProtocols", "The listener and the target group '%s' have incompatible protocols", g.arn)
	case g.balancer != nil && g.balancer != l.balancer:
		return refuse("TargetGroupAssociationLimit", "Target group '%s' cannot be associated with more than one load balancer", g.arn)
	case l.protocol == "TLS" && g.attributes.on(stickiness):
		return errStickyTLS
	}
	return nil
}

func (g *targetGroup) hasListenerBesides(arn string) bool {
	return g.balancer != nil && slices.ContainsFunc(g.balancer.listeners, func(l *listener) bool { return l.arn != arn && l.forwardsTo(g) })
}

func (c *Cloud) setForwards(l *listener, forwards []forward) {
	for _, f := range slices.Concat(l.forwards, forwards) {
		c.touch(f.group)
	}
	for _, f := range l.forwards {
		if !f.group.hasListenerBesides(l.arn) {
			f.group.balancer, f.group.heldUntil = nil, c.now.Add(c.delays.release.Draw(c.random))
		}
	}
	l.forwards = forwards
	for _, f := range forwards {
		f.group.balancer = l.balancer
	}
}

func (c *Cloud) createListener(p params) (elements, error) {
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	l, listenerErr := c.modifiedListener(listener{balancer: b}, p)
	tags, tagsErr := readELBTags(p)
	if err := errors.Join(listenerErr, tagsErr); err != nil {
		return nil, err
	}
	if existing := b.listenerOn(l.port); existing != nil {
		if existing.protocol != l.protocol || existing.tls != l.tls || !slices.Equal(existing.forwards, l.forwards) {
			return nil, duplicateListener(l.port)
		}
		return renderListeners(existing), nil
	}
	if quota := c.options.Quotas.ListenersPerBalancer; len(b.listeners) >= quota {
		return nil, refuse("TooManyListeners", "The quota of %d listeners per load balancer has been reached", quota)
	}
	created := &listener{
		arn:      strings.Replace(b.arn, ":loadbalancer/", ":listener/", 1) + "/" + c.newID(16),
		balancer: b, protocol: l.protocol, port: l.port, tls: l.tls, attributes: defaultsOf(listenerAttributes), tags: tags,
	}
	c.listeners.add(created.arn, "", created)
	b.listeners = append(b.listeners, created)
	slices.SortFunc(b.listeners, func(x, y *listener) int { return strings.Compare(x.arn, y.arn) })
	c.setForwards(created, l.forwards)
	return renderListeners(created), nil
}

func duplicateListener(port int) error {
	return refuse("DuplicateListener", "A listener already exists on port %d for this load balancer", port)
}

func (c *Cloud) modifyListener(p params) (elements, error) {
	l, err := c.listeners.find(p.get("ListenerArn"))
	if err != nil {
		return nil, err
	}
	next, err := c.modifiedListener(*l, p)
	if err != nil {
		return nil, err
	}
	if cmp.Or(l.balancer.listenerOn(next.port), l) != l {
		return nil, duplicateListener(next.port)
	}
	l.protocol, l.port, l.tls = next.protocol, next.port, next.tls
	if l.protocol != "TLS" {
		l.certificateList = nil
	}
	c.setForwards(l, next.forwards)
	return renderListeners(l), nil
}

func (c *Cloud) deleteListener(p params) (elements, error) {
	l, err := c.listeners.find(p.get("ListenerArn"))
	if err != nil {
		return nil, err
	}
	c.removeListener(l)
	return nil, nil
}

func (c *Cloud) removeListener(l *listener) {
	c.setForwards(l, nil)
	c.listeners.remove(l.arn, "")
	l.balancer.listeners = slices.DeleteFunc(l.balancer.listeners, func(other *listener) bool { return other == l })
}

func (c *Cloud) describeListeners(p params) (elements, error) {
	arns := p.strings("ListenerArns.member")
	if (len(arns) > 0) == p.has("LoadBalancerArn") {
		return nil, invalid("Specify either listener ARNs or a load balancer ARN")
	}
	if len(arns) > 0 {
		found, err := lookUp(arns, c.listeners.find)
		return renderListeners(found...), err
	}
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	return elbPage(c, p, "Listeners", b.listeners, func(l *listener) string { return l.arn }, (*listener).render)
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
	return append(l.tls.render(),
		text("ListenerArn", l.arn), text("LoadBalancerArn", l.balancer.arn), text("Protocol", l.protocol), number("Port", l.port),
		parent("DefaultActions", parent("member", action...)),
	)
}
