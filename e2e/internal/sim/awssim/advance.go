package awssim

import (
	"net/http"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// advance brings every target up to c.now. An unprobed account has too many for
// that, and nothing outside a group bears on them, so there it is only those of
// the groups touched.
func (c *Cloud) advance() {
	groups := c.touched
	if !c.options.Unprobed {
		groups = c.targetGroups.sorted
	}
	for _, g := range groups {
		c.advanceGroup(g)
	}
	c.touched = nil
}

// touch comes before anything that reads or changes the state of a group's targets.
func (c *Cloud) touch(g *targetGroup) {
	if c.options.Unprobed {
		c.advanceGroup(g)
		c.touched = append(c.touched, g)
	}
}

func (c *Cloud) advanceGroup(g *targetGroup) {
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
	// Failing open bears only on connections.
	failOpen := map[string]bool{}
	if g.balancer != nil && c.options.Network != nil {
		for _, zone := range zones {
			_, failOpen[zone] = g.choices(zone)
		}
	}
	policy := g.policy()
	g.remove(func(t *target) bool {
		return t.settle(c.now, policy, t.member.value && failOpen[t.machine.subnet.zone])
	})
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

// probeArrives reports whether the security groups let a probe out of the
// balancer and into the target.
func (g *targetGroup) probeArrives(t *target) bool {
	port := g.check.portFor(t.port)
	from := g.balancer.frontendIn(t.machine.subnet.zone).subnet.balancerAddress(g.family)
	return !t.machine.replaced && g.balancer.maySend(t.machine, g.family, tcp, port) &&
		anyContains(inbound.peers(t.machine.groups, g.balancer.groups, g.family, tcp, port), from)
}

// answerProbes stands in for the network. Whatever could change the answer
// takes the lock first, so it has been the same since the last call.
func (c *Cloud) answerProbes(g *targetGroup, t *target) {
	if t.nextProbe.After(c.now) {
		return
	}
	if c.options.Unprobed {
		if t.detected == unknown {
			c.record(g, t, t.readyAt, 0, true)
		}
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
		// Once no further probe can change the verdict, whole rounds are skipped.
		if interval := seconds(g.check.interval); t.unanimous(passed) {
			t.nextProbe = t.nextProbe.Add(max(0, c.now.Sub(at).Truncate(interval)-interval))
		}
	}
}
