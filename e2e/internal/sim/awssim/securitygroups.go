package awssim

import (
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

var ec2Done = elements{text("return", "true")}

type securityGroup struct {
	id, name, description string
	rules                 [2][]rule // by direction
	tags                  tags
	// heldUntil is when the balancer that last let go of the group is really gone.
	heldUntil time.Time
}

// defaultEgress lets everything out, as a new group does.
func defaultEgress(options Options) []rule {
	all := portRange{protocol: allProtocols}
	rules := []rule{{permission: permission{portRange: all, block: ipv4.everywhere()}, preexisting: true}}
	if options.IPv6 {
		rules = append(rules, rule{permission: permission{portRange: all, block: ipv6.everywhere()}, preexisting: true})
	}
	return rules
}

func nodeSecurityGroup(options Options) *securityGroup {
	itself := permission{portRange: portRange{protocol: allProtocols}, group: NodeSecurityGroup}
	return &securityGroup{
		id: NodeSecurityGroup, name: "nodes", description: "The nodes of the cluster",
		rules: [2][]rule{inbound: {{permission: itself, preexisting: true}}, outbound: defaultEgress(options)},
		tags:  tags{clusterTagPrefix + options.Cluster: "owned"},
	}
}

func groupIDs(groups []*securityGroup) []string {
	return convert(groups, func(g *securityGroup) string { return g.id })
}

func (c *Cloud) securityGroup(id string) (*securityGroup, error) {
	if !strings.HasPrefix(id, "sg-") {
		return nil, refuse("InvalidGroupId.Malformed", "Invalid id: %q (expecting \"sg-...\")", id)
	}
	if c.securityGroups[id] == nil {
		return nil, notFound(id)
	}
	return c.securityGroups[id], nil
}

func (c *Cloud) createSecurityGroup(p params) (elements, error) {
	name, description := p.get("GroupName"), p.get("GroupDescription")
	switch {
	case name == "" || description == "":
		return nil, refuse("MissingParameter", "The request must contain the parameters GroupName and GroupDescription")
	case !groupText.MatchString(name) || strings.HasPrefix(name, "sg-") || !groupText.MatchString(description):
		return nil, refuse("InvalidParameterValue", "The name and the description must match %s, and the name may not start with sg-", groupText)
	case !p.has("VpcId"):
		return nil, refuse("VPCIdNotSpecified", "No default VPC for this user")
	case p.get("VpcId") != VPC:
		return nil, refuse("InvalidVpcID.NotFound", "The vpc ID '%s' does not exist", p.get("VpcId"))
	}
	tags, err := readTagSpecifications(p, "security-group")
	if err != nil {
		return nil, err
	}
	for _, g := range c.securityGroups {
		if strings.EqualFold(g.name, name) {
			return nil, refuse("InvalidGroup.Duplicate", "The security group '%s' already exists for VPC '%s'", name, VPC)
		}
	}
	if quota := c.options.Quotas.SecurityGroups; len(c.securityGroups) >= quota {
		return nil, refuse("SecurityGroupLimitExceeded", "The quota of %d security groups has been reached", quota)
	}
	g := &securityGroup{id: "sg-0" + c.newID(16), name: name, description: description, tags: tags}
	g.rules[outbound] = defaultEgress(c.options)
	c.securityGroups[g.id] = g
	return elements{text("return", "true"), text("groupId", g.id), tags.tagSet()}, nil
}

func (c *Cloud) deleteSecurityGroup(p params) (elements, error) {
	g, err := c.securityGroup(p.get("GroupId"))
	if err != nil {
		return nil, err
	}
	if c.hasDependents(g) {
		return nil, refuse("DependencyViolation", "resource %s has a dependent object", g.id)
	}
	delete(c.securityGroups, g.id)
	return ec2Done, nil
}

func (c *Cloud) hasDependents(g *securityGroup) bool {
	return g.id == NodeSecurityGroup || c.now.Before(g.heldUntil) ||
		slices.ContainsFunc(c.balancers.sorted, func(b *balancer) bool { return slices.Contains(b.groups, g) }) ||
		slices.ContainsFunc(c.fleet, func(m *machine) bool { return slices.Contains(m.groups, g) }) ||
		slices.ContainsFunc(simkit.SortedValues(c.securityGroups), func(other *securityGroup) bool {
			return other != g && slices.ContainsFunc(slices.Concat(other.rules[:]...), func(r rule) bool { return r.group == g.id })
		})
}

func (c *Cloud) readRuleChange(p params) (*securityGroup, []rule, error) {
	g, err := c.securityGroup(p.get("GroupId"))
	if err != nil {
		return nil, nil, err
	}
	rules, err := c.readRules(p)
	return g, rules, err
}

func (d direction) authorize(c *Cloud, p params) (elements, error) {
	g, rules, err := c.readRuleChange(p)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rules, func(r rule) bool { return indexOf(g.rules[d], r) >= 0 }) {
		return nil, refuse("InvalidPermission.Duplicate", "the specified rule already exists")
	}
	// The quota is for each address family, and a group as source counts in both.
	all := slices.Concat(g.rules[d], rules)
	var v4, v6 int
	for _, r := range all {
		if !r.block.Addr().Is6() {
			v4++
		}
		if !r.block.Addr().Is4() {
			v6++
		}
	}
	if max(v4, v6) > c.options.Quotas.RulesPerSecurityGroup {
		return nil, refuse("RulesPerSecurityGroupLimitExceeded", "The maximum number of rules per security group has been reached")
	}
	g.rules[d] = all
	return ec2Done, nil
}

func (d direction) revoke(c *Cloud, p params) (elements, error) {
	g, rules, err := c.readRuleChange(p)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rules, func(r rule) bool { return indexOf(g.rules[d], r) < 0 }) {
		return nil, refuse("InvalidPermission.NotFound", "The specified rule does not exist in this security group")
	}
	g.rules[d] = slices.DeleteFunc(g.rules[d], func(r rule) bool { return indexOf(rules, r) >= 0 })
	return ec2Done, nil
}

func (c *Cloud) describeSecurityGroups(p params) (elements, error) {
	records := convert(simkit.SortedValues(c.securityGroups), func(g *securityGroup) record {
		return record{id: g.id, tags: g.tags, values: g.filterValues, body: g.render}
	})
	return c.search(p, catalog{list: "securityGroupInfo", idParameter: "GroupId", maxResults: 1000}, records)
}

func (g *securityGroup) filterValues(filter string) (values []string, known bool) {
	ofRules := func(value func(rule) string) []string {
		return slices.DeleteFunc(convert(g.rules[inbound], value), func(v string) bool { return v == "" })
	}
	switch filter {
	case "group-id":
		return []string{g.id}, true
	case "group-name":
		return []string{g.name}, true
	case "description":
		return []string{g.description}, true
	case "vpc-id":
		return []string{VPC}, true
	case "owner-id":
		return []string{accountID}, true
	case "ip-permission.group-id":
		return ofRules(func(r rule) string { return r.group }), true
	case "ip-permission.protocol":
		return ofRules(func(r rule) string { return r.protocol }), true
	case "ip-permission.cidr":
		return ofRules(func(r rule) string {
			if !r.block.Addr().Is4() {
				return ""
			}
			return r.block.String()
		}), true
	}
	return nil, false
}

func (g *securityGroup) render() elements {
	return elements{
		text("groupId", g.id), text("groupName", g.name), text("groupDescription", g.description), text("vpcId", VPC), text("ownerId", accountID),
		renderRules("ipPermissions", g.rules[inbound]), renderRules("ipPermissionsEgress", g.rules[outbound]), g.tags.tagSet(),
	}
}
