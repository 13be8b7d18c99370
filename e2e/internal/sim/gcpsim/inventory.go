package gcpsim

import (
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// Resources implements sim.Inventory.
func (c *Cloud) Resources(wanted func(id string) bool) (resources []sim.Resource) {
	c.lock()
	defer c.mu.Unlock()
	for _, r := range all[editable](c) {
		m := r.base()
		if !wanted(m.SelfLink) {
			continue
		}
		state := string(encode(r))
		if g, isGroup := r.(*endpointGroup); isGroup {
			state += strings.Join(g.staying(), ",")
		}
		resources = append(resources, sim.Resource{Kind: strings.TrimPrefix(m.Kind, "compute#"), ID: m.SelfLink, Marks: m.Description, State: state})
	}
	return resources
}

// Entrances implements sim.Inventory, with one for each range of ports of a forwarding rule.
func (c *Cloud) Entrances() (entrances []sim.Entrance) {
	c.lock()
	defer c.mu.Unlock()
	for _, rule := range c.servingRules() {
		e := sim.Entrance{Marks: rule.Description, Address: rule.ip.String(), Protocol: strings.ToLower(rule.IPProtocol)}
		for _, b := range c.frontendOf(rule).service.Backends {
			e.Targets = append(e.Targets, find[*endpointGroup](c, b.Group).staying()...)
		}
		for _, ports := range rule.ports {
			if !rule.AllPorts {
				e.Port = ports.First
			}
			entrances = append(entrances, e)
		}
	}
	return entrances
}

// staying lists the machines that are not being detached.
func (g *endpointGroup) staying() (names []string) {
	for _, e := range simkit.SortedValues(g.endpoints) {
		if e.drain == nil {
			names = append(names, e.machine.Name)
		}
	}
	return names
}
