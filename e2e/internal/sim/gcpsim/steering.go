package gcpsim

import (
	"math"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
)

// idleTimeouts is how long each scheme remembers a silent connection.
var idleTimeouts = map[string]time.Duration{external: 60 * time.Second, internal: 600 * time.Second}

// shares gives each candidate its part of the new connections. They all go to
// the best class that has a member, so a balancer with no healthy backend fails open.
func shares(candidates []verdict, weighted bool) []int {
	// One bad header reverts all to equal weights.
	weighted = weighted && !slices.ContainsFunc(candidates, func(v verdict) bool {
		return v.weightError == missingWeight || v.weightError == invalidWeight
	})
	class := func(v verdict) (rank int) {
		if weighted && v.weight == 0 {
			rank += 2
		}
		if v.state != healthy {
			rank++
		}
		return rank
	}
	best := math.MaxInt
	for _, v := range candidates {
		best = min(best, class(v))
	}
	parts := make([]int, len(candidates))
	for i, v := range candidates {
		switch {
		case class(v) != best:
		case weighted && v.weight > 0:
			parts[i] = int(math.Ceil(v.weight * 100))
		default:
			parts[i] = 1
		}
	}
	return parts
}

// member reports whether the data plane considers the endpoint for new connections.
func (e *endpoint) member(now time.Time) bool {
	return !now.Before(e.joinAt) && (e.drain == nil || now.Before(e.drain.leaveAt))
}

// backends returns the nodes that hold flows of one protocol of a rule.
func (c *Cloud) backends(rule *forwardingRule, protocol passthrough.Protocol) []passthrough.Backend {
	targets, service := c.targetsOf(rule), c.frontendOf(rule).service
	var candidates []verdict
	for _, t := range targets {
		if t.member(c.now) {
			candidates = append(candidates, t.routed.at(c.now))
		}
	}
	parts, rules := shares(candidates, service.weighted()), c.policyFor(rule.ip)
	var backends []passthrough.Backend
	for _, t := range targets {
		b := passthrough.Backend{Address: t.machine.address, Firewall: rules.on(t.machine, protocol)}
		if t.member(c.now) {
			b.Weight, parts = parts[0], parts[1:]
		}
		drained := t.drain != nil && !c.now.Before(t.drain.endAt)
		if b.Weight > 0 || !drained && (service.persists() || t.routed.at(c.now).state == healthy) {
			backends = append(backends, b)
		}
	}
	return backends
}

// frontends is what the data plane should do now.
func (c *Cloud) frontends() []passthrough.Frontend {
	c.lock()
	defer c.mu.Unlock()
	// A rule for one protocol takes its traffic from a rule for all of them.
	var specific, general []passthrough.Frontend
	for _, rule := range c.servingRules() {
		list := &specific
		if rule.IPProtocol == allProtocols {
			list = &general
		}
		if rule.ip.Is4() {
			*list = append(*list, c.frontendsFor(rule)...)
		}
	}
	return append(specific, general...)
}

func (c *Cloud) frontendsFor(rule *forwardingRule) []passthrough.Frontend {
	var frontends []passthrough.Frontend
	for _, protocol := range rule.transports() {
		f := passthrough.Frontend{
			Address: rule.ip, Protocol: protocol, Backends: c.backends(rule, protocol), Strays: passthrough.Rehash,
			ByClient: c.frontendOf(rule).service.hashesClientAlone(), Idle: c.clock.Wall(idleTimeouts[rule.LoadBalancingScheme]),
		}
		for _, f.Ports = range rule.ports {
			frontends = append(frontends, f)
		}
	}
	return frontends
}
