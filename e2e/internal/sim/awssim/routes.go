package awssim

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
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
	for _, l := range c.listenersOf(b) {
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
			if r.sources = r.admittedSources(transport); r.firstSlot < r.endSlot {
				routes = append(routes, r)
			}
		}
	}
	return routes
}

func (p path) admittedSources(transport string) []netip.Prefix {
	b, m := p.listener.balancer, p.target.machine
	if m.replaced {
		return nil
	}
	atBalancer := []netip.Prefix{everywhere}
	if len(b.groups) > 0 {
		atBalancer = admitted(b.groups, nil, transport, p.port)
	}
	atNode := admitted(m.groups, b.groups, transport, p.target.port)
	switch {
	case p.group.attributes.on(preserveClientIP):
		return intersect(atBalancer, atNode)
	case anyContains(atNode, p.frontend.subnet.balancerAddress()):
		return atBalancer
	}
	return nil
}

// carries reports whether the connections that took a path are still served.
func (c *Cloud) carries(p path) bool {
	return p.epoch == p.target.epoch && c.targetGroups[p.group.arn] != nil &&
		c.listeners[p.listener.arn] != nil && p.listener.port == p.port &&
		slices.Contains(p.listener.balancer.frontends, p.frontend) &&
		!slices.Contains(p.listener.forwards, forward{group: p.group, weight: 0})
}

// Admits reports whether a client's connection to a Service's port would get
// through the listener, the balancer's security groups and those of every
// registered node, of which there must be one. It ignores health and delays.
// The service is namespace/name and the protocol TCP or UDP, in either case.
func (c *Cloud) Admits(service string, client netip.Addr, protocol string, port int) bool {
	c.lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(simkit.SortedValues(c.listeners), func(l *listener) bool {
		return l.balancer.tags[serviceTag] == service && l.port == port && l.admits(client, strings.ToLower(protocol))
	})
}

func (l *listener) admits(client netip.Addr, transport string) bool {
	if !slices.Contains(transports[l.protocol], transport) {
		return false
	}
	reached := false
	for _, fw := range l.forwards {
		for _, t := range fw.group.registered() {
			f := l.balancer.frontendIn(t.machine.subnet.zone)
			if f == nil || fw.weight == 0 || !t.machine.running {
				continue
			}
			p := path{listener: l, port: l.port, frontend: f, group: fw.group, target: t}
			if (!l.balancer.internal() && !f.subnet.public) || !anyContains(p.admittedSources(transport), client) {
				return false
			}
			reached = true
		}
	}
	return reached
}
