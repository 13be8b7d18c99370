package azuresim

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// Resources implements sim.Inventory. A balancer's state is its ETag, which a
// write to any of its children changes too.
func (c *Cloud) Resources(wanted func(id string) bool) (resources []sim.Resource) {
	c.lock()
	defer c.mu.Unlock()
	add := func(kind string, n named, state string) {
		if wanted(n.id) {
			resources = append(resources, sim.Resource{Kind: kind, ID: n.id, Marks: n.name, State: state})
		}
	}
	for _, ip := range c.publicIPs {
		add(publicIPType, ip.named, ip.etag+value(ip.goal).label)
	}
	for _, r := range c.securityGroup.goal {
		if wanted(r.id) {
			add(securityType, r.named, fmt.Sprint(r.priority, r.inbound, r.allows, r.protocol, r.sources, r.destinations, r.ports))
		}
	}
	for _, b := range c.balancers {
		add(balancerType, b.named, b.etag)
		for _, f := range b.goal.frontends {
			add(frontendType, f.named, "")
		}
		for _, p := range b.goal.pools {
			add(poolType, p.named, "")
		}
		for _, p := range b.goal.probes {
			add(probeType, p.named, "")
		}
		for _, r := range b.goal.rules {
			add(ruleType, r.named, fmt.Sprintf("idle=%d distribution=%s;", value(r.model.IdleTimeoutInMinutes), value(r.model.LoadDistribution)))
		}
	}
	return resources
}

// Entrances implements sim.Inventory, with one for each load-balancing rule.
func (c *Cloud) Entrances() (entrances []sim.Entrance) {
	c.lock()
	defer c.mu.Unlock()
	for _, b := range c.balancers {
		for _, r := range b.settled.rules {
			e := sim.Entrance{Marks: r.frontend.name, Address: r.frontend.address.String(), Protocol: strings.ToLower(string(r.protocol)), Port: r.frontendPort}
			if !r.floating {
				e.NodePort = r.backendPort
			}
			for _, m := range b.settled.membersOf(r) {
				if m.admin != adminDown {
					e.Targets = append(e.Targets, cmp.Or(value(c.machines[m.address]).node, m.name))
				}
			}
			entrances = append(entrances, e)
		}
	}
	return entrances
}
