package awssim

import (
	"bufio"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var instanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

// namedTarget is an endpoint as a request names it. It has no machine if there is no such instance.
type namedTarget struct {
	id string
	endpoint
}

func (c *Cloud) readTargets(p params, required bool) (*targetGroup, []namedTarget, error) {
	g, err := c.targetGroup(p.get("TargetGroupArn"))
	if err != nil {
		return nil, nil, err
	}
	var named []namedTarget
	seen := map[namedTarget]bool{}
	for _, entry := range p.structs("Targets.member") {
		port, err := entry.integer("Port", g.port, 1, 65535)
		id := entry.get("Id")
		n := namedTarget{id, endpoint{c.machines[id], port}}
		switch {
		case err != nil:
			return nil, nil, err
		case g.targetType != "instance":
			return nil, nil, invalid("The target '%s' is not a valid IP address, or targets of the type 'ip' are not simulated", id)
		case n.machine == nil && !instanceID.MatchString(id):
			return nil, nil, invalid("Instance ID '%s' is not valid", id)
		case entry.has("AvailabilityZone"):
			return nil, nil, invalid("An Availability Zone cannot be specified for targets of the type 'instance'")
		case !seen[n]:
			named, seen[n] = append(named, n), true
		}
	}
	if required && len(named) == 0 {
		return nil, nil, invalid("At least one target must be specified")
	}
	return g, named, nil
}

func (c *Cloud) registerTargets(p params) (elements, error) {
	g, named, err := c.readTargets(p, true)
	if err != nil {
		return nil, err
	}
	return nil, c.register(g, named)
}

// RegisterInAllGroups registers the nodes, each named once, in every target
// group without a call to the API. It stops at the first group that refuses.
func (c *Cloud) RegisterInAllGroups(nodes ...string) error {
	c.lock()
	defer c.mu.Unlock()
	defer c.advance()
	named := make([]namedTarget, len(nodes))
	for i, node := range nodes {
		m := c.nodes[node]
		if m == nil {
			return fmt.Errorf("node %q has no machine", node)
		}
		named[i].id, named[i].machine = m.id, m
	}
	for _, g := range c.targetGroups.sorted {
		c.touch(g)
		for i := range named {
			named[i].port = g.port
		}
		if err := c.register(g, named); err != nil {
			return fmt.Errorf("target group %s: %w", g.name, err)
		}
	}
	return nil
}

func (c *Cloud) register(g *targetGroup, named []namedTarget) error {
	if err := c.checkRegistration(g, named); err != nil {
		return err
	}
	sharedIn := map[string]*target{}
	for _, n := range named {
		zone := n.machine.subnet.zone
		switch t := g.find(n.endpoint); {
		case t == nil && c.options.Unprobed && sharedIn[zone] != nil:
			g.share(n.endpoint, sharedIn[zone])
		case t == nil:
			sharedIn[zone] = g.add(n.endpoint, lifecycle{})
		case t.deregistered && t.inUse:
			c.startTarget(g, t)
		default:
			t.deregistered = false
		}
	}
	return nil
}

func (c *Cloud) checkRegistration(g *targetGroup, named []namedTarget) error {
	var added census
	for _, n := range named {
		switch {
		case n.machine == nil:
			return refuse("InvalidTarget", "The following targets are not valid instances: '%s'", n.id)
		case !n.machine.running:
			return refuse("InvalidTarget", "The following targets are not in a running state and cannot be registered: '%s'", n.id)
		case !n.machine.addressIn(g.family).IsValid():
			return refuse("InvalidTarget", "The following targets have no primary IPv6 address: '%s'", n.id)
		}
		if t := g.find(n.endpoint); t == nil || t.deregistered {
			added.add(n.machine, 1)
		}
	}
	all := added
	all.addRegistered(&g.roster)
	if quota := c.options.Quotas.TargetsPerGroup; all.total() > quota {
		return refuse("TooManyTargets", "The quota of %d targets per target group has been reached", quota)
	}
	if g.balancer == nil {
		return nil
	}
	return c.checkTargetQuotas(g.balancer, g.balancer.targetGroups(), added)
}

// checkTargetQuotas checks a balancer with these groups and so many further targets.
func (c *Cloud) checkTargetQuotas(b *balancer, groups []*targetGroup, added census) error {
	quotas := c.options.Quotas
	all, quota := added, quotas.TargetsPerBalancer
	for _, g := range groups {
		all.addRegistered(&g.roster)
		if g.crossesZones(b) {
			quota = min(quota, quotas.TargetsWithCrossZone)
		}
	}
	if all.total() > quota {
		return refuse("TooManyTargets", "The quota of %d targets per load balancer has been reached", quota)
	}
	if slices.Max(all[:]) > quotas.TargetsPerZone {
		return refuse("TooManyTargets", "The quota of %d targets per Availability Zone has been reached", quotas.TargetsPerZone)
	}
	return nil
}

func (c *Cloud) deregisterTargets(p params) (elements, error) {
	g, named, err := c.readTargets(p, true)
	for _, n := range named {
		if n.machine == nil {
			continue
		}
		if t := g.detach(n.endpoint); t != nil {
			t.deregister(c.now.Add(c.delays.deregistration.Draw(c.random)), c.now.Add(seconds(g.attributes.number(deregistrationDelay))))
		}
	}
	return nil, err
}

// healthRow is one entry of DescribeTargetHealth.
type healthRow struct {
	id   string
	port int
	status
}

func (c *Cloud) describeTargetHealth(p params) (elements, error) {
	g, named, err := c.readTargets(p, false)
	if err != nil {
		return nil, err
	}
	policy, check := g.policy(), g.check
	rows := convert(named, func(n namedTarget) healthRow {
		if n.machine == nil || g.find(n.endpoint) == nil {
			return healthRow{n.id, n.port, statusNotRegistered}
		}
		return healthRow{n.id, n.port, g.find(n.endpoint).statusAt(c.now, policy)}
	})
	if len(named) == 0 {
		var registered census
		registered.addRegistered(&g.roster)
		rows = slices.Grow(rows, registered.total())
		for e, t := range g.all(c.fleet) {
			if s := t.statusAt(c.now, policy); s != statusNotRegistered {
				rows = append(rows, healthRow{e.machine.id, e.port, s})
			}
		}
	}
	return elements{{name: "TargetHealthDescriptions", content: func(w *bufio.Writer) { writeHealth(w, rows, check) }}}, nil
}

// writeHealth escapes nothing: every ID has the form of instanceID.
func writeHealth(w *bufio.Writer, rows []healthRow, check healthCheck) {
	var previous healthRow
	var rest string
	for _, row := range rows {
		if row.port != previous.port || row.status != previous.status {
			previous = row
			rest = "</Id><Port>" + strconv.Itoa(row.port) + "</Port></Target><HealthCheckPort>" + strconv.Itoa(check.portFor(row.port)) +
				"</HealthCheckPort><TargetHealth><State>" + row.state + "</State>"
			if row.reason != "" {
				rest += "<Reason>" + row.reason + "</Reason>"
			}
			rest += "</TargetHealth></member>"
		}
		writeAll(w, "<member><Target><Id>", row.id, rest)
	}
}

func (t *target) statusAt(now time.Time, policy drainPolicy) status {
	// A stopped machine shows only once the probes have missed it.
	if t.detected == failing && !t.deregistered && !t.machine.running {
		return statusStopped
	}
	return t.status(now, policy)
}
