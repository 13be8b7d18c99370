package gcpsim

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// maxInternalBackends is how many an internal balancer uses without subsetting.
const maxInternalBackends = 250

// probers holds the probers' addresses by scheme: first IPv4, then IPv6.
var probers = map[string][2][probersPerTarget]netip.Addr{
	external: {addresses("35.191.10.1", "209.85.152.1"), addresses("2600:1901:8001::1", "2600:1901:8001:ffff::1")},
	internal: {addresses("35.191.10.1", "35.191.200.1"), addresses("2600:2d00:1:b029::1", "2600:2d00:1:b029:ffff::1")},
}

func addresses(a, b string) [probersPerTarget]netip.Addr {
	return [...]netip.Addr{netip.MustParseAddr(a), netip.MustParseAddr(b)}
}

// frontend is a backend service at one address. Probes are addressed to it, so
// an endpoint's health is per frontend.
type frontend struct {
	service *backendService
	ip      netip.Addr
}

func (c *Cloud) frontendOf(f *forwardingRule) frontend {
	return frontend{find[*backendService](c, f.BackendService), f.ip}
}

func (f frontend) prober(i int) netip.Addr {
	if f.ip.Is6() {
		return probers[f.service.LoadBalancingScheme][1][i]
	}
	return probers[f.service.LoadBalancingScheme][0][i]
}

// target is an endpoint behind a frontend.
type target struct {
	frontend
	*endpoint
	group *endpointGroup
	check *healthCheck

	// tally is what the API shows, and routed what the data plane goes by.
	tally  tally
	routed echo

	// turn is the prober that is next, at nextProbe.
	turn      int
	nextProbe time.Time
	// reachable says whose probes get through the firewall to a running machine.
	reachable [probersPerTarget]bool
	// failing is what SetProbeAnswer said of the check's port.
	failing bool
}

// relink brings the targets into line with the resources as they have been since
// the given time. Only a backend service with a forwarding rule has any.
func (c *Cloud) relink(since time.Time, stirred func(frontend) bool) {
	linked := map[frontend][]*target{}
	for _, rule := range c.servingRules() {
		f := c.frontendOf(rule)
		if _, done := linked[f]; done {
			continue
		}
		var known bool
		if linked[f], known = c.targets[f]; !known || stirred(f) {
			linked[f] = c.link(f, since)
		}
	}
	c.targets = linked
}

// noteConcerned marks the frontends whose targets depend on a resource as it is now.
func (c *Cloud) noteConcerned(link string, concerned map[frontend]bool) {
	r := c.resources.byLink[link]
	rule, isFirewall := r.(*firewall)
	for f := range c.targets {
		if r != nil && (r == resource(f.service) || f.service.uses(r) || isFirewall && rule.covers(f.ip)) {
			concerned[f] = true
		}
	}
}

// reaim follows a change in how one machine answers probes.
func (c *Cloud) reaim(m *machine) {
	for f, targets := range c.targets {
		for _, t := range targets {
			if t.machine == m {
				c.imagineProbes(t, c.now)
				t.aim(t.check, c.policyFor(f.ip))
			}
		}
	}
}

func (c *Cloud) link(f frontend, since time.Time) []*target {
	known := map[*endpoint]*target{}
	for _, t := range c.targets[f] {
		known[t.endpoint] = t
	}
	check, rules := find[*healthCheck](c, f.service.HealthChecks[0]), c.policyFor(f.ip)
	limited := f.service.LoadBalancingScheme == internal && f.service.Subsetting.Policy != subsetting
	var targets []*target
	for _, b := range f.service.Backends {
		group := find[*endpointGroup](c, b.Group)
		for _, e := range simkit.SortedValues(group.endpoints) {
			if limited && len(targets) == maxInternalBackends {
				return targets
			}
			t := known[e]
			if t == nil {
				first := since.Add(simkit.Between(0, float64(check.CheckIntervalSec)).Draw(c.random))
				t = &target{frontend: f, endpoint: e, group: group, check: check, nextProbe: first}
				t.tally.verdict, t.routed.current = unprobed, unprobed
			}
			c.imagineProbes(t, since)
			t.aim(check, rules)
			targets = append(targets, t)
		}
	}
	return targets
}

// aim works out what the target's probes will meet from now on.
func (t *target) aim(check *healthCheck, rules policy) {
	m, port := t.machine, check.HTTP.Port
	t.check, t.failing = check, m.failingPorts[port]
	firewall := rules.on(m, passthrough.TCP)
	for i := range t.reachable {
		t.reachable[i] = t.listens() && firewall.Admits(t.prober(i), port)
	}
}

// listens reports whether the machine can take packets for the frontend.
func (t *target) listens() bool {
	return t.machine.Status == running && (t.ip.Is4() || t.machine.ipv6.IsValid())
}

// takeTurn returns the prober that is due, and schedules the next.
func (t *target) takeTurn() int {
	prober := t.turn
	t.turn = (t.turn + 1) % probersPerTarget
	t.nextProbe = t.nextProbe.Add(seconds(t.check.CheckIntervalSec) / probersPerTarget)
	return prober
}

func (c *Cloud) record(t *target, prober int, answer simkit.Answer, at time.Time) {
	before := t.tally.verdict
	if t.tally.record(prober, answer, t.check); t.tally.verdict != before {
		t.routed.coming = append(t.routed.coming, delayedVerdict{t.tally.verdict, at.Add(c.delays.health.Draw(c.random))})
	}
}

// sendsProbes is false where there is no data plane.
func (c *Cloud) sendsProbes(t *target) bool { return c.options.Network != nil && t.ip.Is4() }

var (
	imaginedPass    = simkit.Answer{Outcome: simkit.Answered, Status: http.StatusOK, Header: http.Header{weightHeader: {"1"}}}
	imaginedFailure = simkit.Answer{Outcome: simkit.Answered, Status: http.StatusServiceUnavailable, Header: http.Header{weightHeader: {"0"}}}
)

// imagineProbes records what the probes that are not sent would have met.
func (c *Cloud) imagineProbes(t *target, until time.Time) {
	// No threshold takes more rounds than this, so later probes change nothing.
	const decisive = 11 * probersPerTarget
	for n := 0; !c.sendsProbes(t) && !t.nextProbe.After(until); n++ {
		if n == decisive {
			t.nextProbe = until
		}
		at, answer := t.nextProbe, imaginedPass
		prober := t.takeTurn()
		switch {
		case !t.reachable[prober]:
			answer = simkit.Answer{}
		case t.failing:
			answer = imaginedFailure
		}
		c.record(t, prober, answer, at)
	}
}

// targetsOf returns a rule's targets as they are now.
func (c *Cloud) targetsOf(rule *forwardingRule) []*target {
	targets := c.targets[c.frontendOf(rule)]
	for _, t := range targets {
		c.imagineProbes(t, c.now)
	}
	return targets
}
