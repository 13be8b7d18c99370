package awssim

import (
	"fmt"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// Resources implements sim.Inventory. The rules of NodeSecurityGroup, which
// clusters share, each count as one.
func (c *Cloud) Resources(wanted func(id string) bool) (resources []sim.Resource) {
	c.lock()
	defer c.mu.Unlock()
	add := func(kind, id string, t tags, settings ...any) {
		if wanted(id) {
			resources = append(resources, sim.Resource{Kind: kind, ID: id, Marks: t.marks(), State: fmt.Sprint(len(t), settings)})
		}
	}
	for _, b := range c.balancers.sorted {
		add("balancer", b.arn, b.tags, groupIDs(b.groups), len(b.frontends), b.attributes)
	}
	for _, l := range c.listeners.sorted {
		add("listener", l.arn, l.balancer.tags, l.protocol, l.port, convert(l.forwards, func(f forward) string { return f.group.name }))
	}
	for _, g := range c.targetGroups.sorted {
		add("targetGroup", g.arn, g.tags, g.check, g.attributes, g.nodes())
	}
	for _, g := range c.securityGroups {
		if g.id != NodeSecurityGroup {
			add("securityGroup", g.id, g.tags, g.rules)
			continue
		}
		add("securityGroup", g.id, g.tags)
		for _, r := range g.rules[inbound] {
			add("nodeRule", fmt.Sprintf("%s %d-%d from %s%s", r.protocol, r.from, r.to, r.group, r.block), nil, r.description)
		}
	}
	return resources
}

// Entrances implements sim.Inventory, with one for each listener.
func (c *Cloud) Entrances() (entrances []sim.Entrance) {
	c.lock()
	defer c.mu.Unlock()
	for _, l := range c.listeners.sorted {
		e := sim.Entrance{Marks: l.balancer.tags.marks(), Address: l.balancer.reported.address.String(), Protocol: strings.ToLower(l.protocol), Port: l.port}
		for _, f := range l.forwards {
			if f.weight > 0 {
				e.NodePort, e.Targets = f.group.port, append(e.Targets, f.group.nodes()...)
			}
		}
		entrances = append(entrances, e)
	}
	return entrances
}

// nodes lists the targets that are not deregistered, in an account that probes them.
func (g *targetGroup) nodes() (nodes []string) {
	for _, t := range g.targets {
		if !t.deregistered {
			nodes = append(nodes, t.machine.node)
		}
	}
	return nodes
}

func (t tags) marks() string {
	return strings.Join(convert(sortedKeys(t), func(key string) string { return key + "=" + t[key] }), " ")
}
