package awssim

import (
	"regexp"
	"slices"
	"time"
)

var instanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

// endpoint is a target as a request names it.
type endpoint struct {
	id   string
	port int
}

type target struct {
	endpoint
	lifecycle
	machine *machine
	// The probers take turns, spread evenly over the interval.
	nextProbe  time.Time
	nextProber int
}

func (g *targetGroup) find(e endpoint) *target {
	for _, t := range g.targets {
		if t.endpoint == e {
			return t
		}
	}
	return nil
}

func (c *Cloud) readTargets(p params, required bool) (*targetGroup, []endpoint, error) {
	g, err := c.targetGroup(p.get("TargetGroupArn"))
	if err != nil {
		return nil, nil, err
	}
	var endpoints []endpoint
	for _, entry := range p.structs("Targets.member") {
		port, err := entry.integer("Port", g.port, 1, 65535)
		switch {
		case err != nil:
			return nil, nil, err
		case !instanceID.MatchString(entry.get("Id")):
			return nil, nil, invalid("Instance ID '%s' is not valid", entry.get("Id"))
		case entry.has("AvailabilityZone"):
			return nil, nil, invalid("An Availability Zone cannot be specified for targets of the type 'instance'")
		}
		if e := (endpoint{entry.get("Id"), port}); !slices.Contains(endpoints, e) {
			endpoints = append(endpoints, e)
		}
	}
	if required && len(endpoints) == 0 {
		return nil, nil, invalid("At least one target must be specified")
	}
	return g, endpoints, nil
}

func (c *Cloud) registerTargets(p params) (elements, error) {
	g, endpoints, err := c.readTargets(p, true)
	if err != nil {
		return nil, err
	}
	var added []*target
	for _, e := range endpoints {
		m := c.machines[e.id]
		if m == nil {
			return nil, refuse("InvalidTarget", "The following targets are not valid instances: '%s'", e.id)
		}
		if !m.running {
			return nil, refuse("InvalidTarget", "The following targets are not in a running state and cannot be registered: '%s'", e.id)
		}
		if t := g.find(e); t == nil {
			added = append(added, &target{endpoint: e, machine: m})
		} else if t.deregistered {
			added = append(added, t)
		}
	}
	if quota := c.options.Quotas.TargetsPerGroup; len(g.registered())+len(added) > quota {
		return nil, refuse("TooManyTargets", "The quota of %d targets per target group has been reached", quota)
	}
	if g.balancer != nil {
		if err := c.checkTargetQuotas(g.balancer, c.targetGroupsOf(g.balancer), added); err != nil {
			return nil, err
		}
	}
	for _, t := range added {
		switch {
		case !t.deregistered:
			g.targets = append(g.targets, t)
		case t.inUse:
			c.startTarget(g, t)
		default:
			t.deregistered = false
		}
	}
	return nil, nil
}

func (g *targetGroup) registered() []*target {
	return slices.DeleteFunc(slices.Clone(g.targets), func(t *target) bool { return t.deregistered })
}

// checkTargetQuotas checks a balancer with these groups and these further targets.
func (c *Cloud) checkTargetQuotas(b *balancer, groups []*targetGroup, added []*target) error {
	quotas := c.options.Quotas
	all, quota := slices.Clone(added), quotas.TargetsPerBalancer
	for _, g := range groups {
		all = append(all, g.registered()...)
		if g.crossesZones(b) {
			quota = min(quota, quotas.TargetsWithCrossZone)
		}
	}
	if len(all) > quota {
		return refuse("TooManyTargets", "The quota of %d targets per load balancer has been reached", quota)
	}
	perZone := map[string]int{}
	for _, t := range all {
		perZone[t.machine.subnet.zone]++
		if perZone[t.machine.subnet.zone] > quotas.TargetsPerZone {
			return refuse("TooManyTargets", "The quota of %d targets per Availability Zone has been reached", quotas.TargetsPerZone)
		}
	}
	return nil
}

func (c *Cloud) deregisterTargets(p params) (elements, error) {
	g, endpoints, err := c.readTargets(p, true)
	for _, e := range endpoints {
		if t := g.find(e); t != nil {
			t.deregister(c.now.Add(c.delays.deregistration.Draw(c.random)), c.now.Add(seconds(g.attributes.number(deregistrationDelay))))
		}
	}
	return nil, err
}

func (c *Cloud) describeTargetHealth(p params) (elements, error) {
	g, endpoints, err := c.readTargets(p, false)
	if err != nil {
		return nil, err
	}
	if len(endpoints) == 0 {
		for _, t := range g.targets {
			if c.statusOf(g, t) != statusNotRegistered {
				endpoints = append(endpoints, t.endpoint)
			}
		}
	}
	return elements{members("TargetHealthDescriptions", endpoints, func(e endpoint) elements {
		s := c.statusOf(g, g.find(e))
		health := elements{text("State", s.state)}
		if s.reason != "" {
			health = append(health, text("Reason", s.reason))
		}
		return elements{
			parent("Target", text("Id", e.id), number("Port", e.port)),
			number("HealthCheckPort", g.check.portFor(e.port)), parent("TargetHealth", health...),
		}
	})}, nil
}

func (c *Cloud) statusOf(g *targetGroup, t *target) status {
	if t == nil {
		return statusNotRegistered
	}
	// A stopped machine shows only once the probes have missed it.
	if !t.machine.running && !t.deregistered && t.detected == failing {
		return statusStopped
	}
	return t.status(c.now, g.policy())
}
