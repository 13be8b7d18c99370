package awssim

import (
	"net/netip"
	"slices"
	"strings"
)

// hashSlots is the range of the hash that spreads connections over targets.
const hashSlots = 1 << 16

// path is the way that some connections took. They live as long as it does.
type path struct {
	listener *listener
	port     int
	frontend *frontend
	group    *targetGroup
	target   *target
	epoch    int
}

// route sends a share of the new connections to one address down one path.
type route struct {
	path
	transport string
	// The route takes connections whose hash is in [firstSlot, endSlot).
	firstSlot, endSlot int
	// sources are the clients that both layers of security groups admit.
	sources []netip.Prefix
}

// routes is where a balancer sends new connections now. It drops all others.
func (c *Cloud) routes(b *balancer) []route {
	if c.now.Before(b.activeAt) {
		return nil
	}
	var routes []route
	for _, l := range b.listeners {
		for _, f := range b.frontends {
			// Without a route to an internet gateway, a public address is dead.
			if !b.internal() && !f.subnet.public {
				continue
			}
			for _, transport := range transports[l.protocol] {
				routes = append(routes, l.routes(f, transport)...)
			}
		}
	}
	return routes
}

func (l *listener) routes(f *frontend, transport string) []route {
	var total, before int
	for _, fw := range l.forwards {
		total += fw.weight
	}
	var routes []route
	for _, fw := range l.forwards {
		if fw.weight == 0 {
			continue
		}
		first, width := hashSlots*before/total, hashSlots*(before+fw.weight)/total-hashSlots*before/total
		before += fw.weight
		targets, _ := fw.group.choices(f.subnet.zone)
		for i, t := range targets {
			r := route{
				path:      path{l, l.port, f, fw.group, t, t.epoch},
				transport: transport,
				firstSlot: first + width*i/len(targets),
				endSlot:   first + width*(i+1)/len(targets),
			}
			if r.sources = r.admittedSources(ipv4, transport); r.firstSlot < r.endSlot {
				routes = append(routes, r)
			}
		}
	}
	return routes
}

// admittedSources returns the clients of one family that get through.
func (p path) admittedSources(clients family, transport string) []netip.Prefix {
	b, m, targets := p.listener.balancer, p.target.machine, p.group.family
	if m.replaced || !b.maySend(m, targets, transport, p.target.port) {
		return nil
	}
	atBalancer := []netip.Prefix{clients.everywhere()}
	if len(b.groups) > 0 {
		atBalancer = inbound.peers(b.groups, nil, clients, transport, p.port)
	}
	atNode := inbound.peers(m.groups, b.groups, targets, transport, p.target.port)
	switch {
	case p.group.attributes.on(preserveClientIP) && clients == targets:
		return intersect(atBalancer, atNode)
	case anyContains(atNode, p.frontend.subnet.balancerAddress(targets)):
		return atBalancer
	}
	return nil
}

// carries reports whether the connections that took a path are still served.
func (c *Cloud) carries(p path) bool {
	b := p.listener.balancer
	return p.epoch == p.target.epoch && !c.targetGroups.lacks(p.group.arn) &&
		!c.listeners.lacks(p.listener.arn) && p.listener.port == p.port &&
		slices.Contains(b.frontends, p.frontend) && b.frontendIn(p.target.machine.subnet.zone) != nil &&
		!slices.Contains(p.listener.forwards, forward{group: p.group, weight: 0})
}

// Admits reports whether a client's connection to a Service's port would get
// through the listener, the balancer's security groups and those of every
// registered node, of which there must be one. It ignores health and delays.
// The service is namespace/name, or the name of a balancer. The protocol is TCP
// or UDP, in either case.
func (c *Cloud) Admits(service string, client netip.Addr, protocol string, port int) bool {
	c.lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.listeners.sorted, func(l *listener) bool {
		named := l.balancer.tags[serviceTag] == service || l.balancer.name == service
		return named && l.port == port && l.admits(c.fleet, client, strings.ToLower(protocol))
	})
}

func (l *listener) admits(fleet []*machine, client netip.Addr, transport string) bool {
	if !slices.Contains(transports[l.protocol], transport) || (client.Is6() && !l.balancer.dualStack) {
		return false
	}
	reached := false
	for _, fw := range l.forwards {
		for e, t := range fw.group.all(fleet) {
			f := l.balancer.frontendIn(e.machine.subnet.zone)
			if t.deregistered || f == nil || fw.weight == 0 || !e.machine.running {
				continue
			}
			p := path{listener: l, port: l.port, frontend: f, group: fw.group, target: &target{endpoint: e}}
			if (!l.balancer.internal() && !f.subnet.public) || !anyContains(p.admittedSources(familyOf(client), transport), client) {
				return false
			}
			reached = true
		}
	}
	return reached
}
