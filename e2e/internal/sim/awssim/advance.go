package awssim

import (
	"net/http"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// advance brings every target up to c.now.
func (c *Cloud) advance() {
	for _, g := range simkit.SortedValues(c.targetGroups) {
		for _, t := range g.targets {
			wanted := g.balancer != nil && g.balancer.frontendIn(t.machine.subnet.zone) != nil
			if wanted && !t.inUse && !t.deregistered {
				c.startTarget(g, t)
			} else if !wanted && t.inUse {
				t.idle()
			}
			if t.inUse && c.options.Network == nil {
				c.answerProbes(g, t)
			}
			t.propagate(c.now)
		}
		failOpen := map[string]bool{}
		if g.balancer != nil {
			for _, zone := range zones {
				_, failOpen[zone] = g.choices(zone)
			}
		}
		policy := g.policy()
		g.targets = slices.DeleteFunc(g.targets, func(t *target) bool {
			return t.settle(c.now, policy, t.member.value && failOpen[t.machine.subnet.zone])
		})
	}
}

func (c *Cloud) startTarget(g *targetGroup, t *target) {
	t.start(c.now, simkit.Latest(c.now.Add(c.delays.registration.Draw(c.random)), g.balancer.activeAt))
	t.nextProbe = t.readyAt
}

// choices returns the targets that an attached group gives the new connections
// arriving in a zone.
func (g *targetGroup) choices(zone string) (targets []*target, failOpen bool) {
	var all, healthy []*target
	anyZone := g.crossesZones(g.balancer)
	for _, t := range g.targets {
		if t.member.value && (anyZone || t.machine.subnet.zone == zone) {
			all = append(all, t)
			if t.routed.value == passing {
				healthy = append(healthy, t)
			}
		}
	}
	if len(healthy) < g.attributes.number(routingMinimum+"count") ||
		100*len(healthy) < len(all)*g.attributes.number(routingMinimum+"percentage") {
		return all, true
	}
	return healthy, false
}

// takeTurn returns the prober that is due, and schedules the next.
func (t *target) takeTurn(check healthCheck) int {
	prober := t.nextProber
	t.nextProber = (prober + 1) % probers
	t.nextProbe = t.nextProbe.Add(seconds(check.interval) / probers)
	return prober
}

func (c *Cloud) record(g *targetGroup, t *target, at time.Time, prober int, passed bool) {
	t.observe(at, prober, passed, g.check.thresholds, func() time.Duration { return c.delays.health.Draw(c.random) })
}

// probeArrives reports whether the target's security groups let its probes in.
func (g *targetGroup) probeArrives(t *target) bool {
	from := g.balancer.frontendIn(t.machine.subnet.zone).subnet.balancerAddress()
	sources := admitted(t.machine.groups, g.balancer.groups, tcp, g.check.portFor(t.port))
	return !t.machine.replaced && anyContains(sources, from)
}

// answerProbes stands in for the network. Whatever could change the answer
// takes the lock first, so it has been the same since the last call.
func (c *Cloud) answerProbes(g *targetGroup, t *target) {
	if t.nextProbe.After(c.now) {
		return
	}
	passed, wait := false, seconds(g.check.timeout)
	if t.machine.running && g.probeArrives(t) {
		ok := !t.machine.failingPorts[g.check.portFor(t.port)]
		passed, wait = ok, 0
		if g.check.protocol != "TCP" {
			status := http.StatusServiceUnavailable
			if ok {
				status = http.StatusOK
			}
			passed = g.check.accepts(status)
		}
	}
	for at := t.nextProbe.Add(wait); !at.After(c.now); at = t.nextProbe.Add(wait) {
		c.record(g, t, at, t.takeTurn(g.check), passed)
	}
}
