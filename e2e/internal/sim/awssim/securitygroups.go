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
	ingress               []rule
	tags                  tags
	// heldUntil is when the balancer that last let go of the group is really gone.
	heldUntil time.Time
}

func nodeSecurityGroup(cluster string) *securityGroup {
	itself := permission{portRange: portRange{protocol: allProtocols}, group: NodeSecurityGroup}
	return &securityGroup{
		id: NodeSecurityGroup, name: "nodes", description: "The nodes of the cluster",
		ingress: []rule{{permission: itself, preexisting: true}},
		tags:    tags{clusterTagPrefix + cluster: "owned"},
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
	var entries []params
	for _, specification := range p.structs("TagSpecification") {
		if kind := specification.get("ResourceType"); kind != "security-group" {
			return nil, refuse("InvalidParameterValue", "'%s' is not a valid taggable resource type for this operation", kind)
		}
		entries = append(entries, specification.structs("Tag")...)
	}
	tags, err := readTags(ec2Service, entries)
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
		slices.ContainsFunc(simkit.SortedValues(c.balancers), func(b *balancer) bool { return slices.Contains(b.groups, g) }) ||
		slices.ContainsFunc(simkit.SortedValues(c.machines), func(m *machine) bool { return slices.Contains(m.groups, g) }) ||
		slices.ContainsFunc(simkit.SortedValues(c.securityGroups), func(other *securityGroup) bool {
			return other != g && slices.ContainsFunc(other.ingress, func(r rule) bool { return r.group == g.id })
		})
}

func (c *Cloud) readIngress(p params) (*securityGroup, []rule, error) {
	g, err := c.securityGroup(p.get("GroupId"))
	if err != nil {
		return nil, nil, err
	}
	rules, err := c.readRules(p)
	return g, rules, err
}

func (c *Cloud) authorizeIngress(p params) (elements, error) {
	g, rules, err := c.readIngress(p)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rules, func(r rule) bool { return indexOf(g.ingress, r) >= 0 }) {
		return nil, refuse("InvalidPermission.Duplicate", "the specified rule already exists")
	}
	// The quota is for each address family, and a group as source counts in both.
	all := slices.Concat(g.ingress, rules)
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
	g.ingress = all
	return ec2Done, nil
}

func (c *Cloud) revokeIngress(p params) (elements, error) {
	g, rules, err := c.readIngress(p)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rules, func(r rule) bool { return indexOf(g.ingress, r) < 0 }) {
		return nil, refuse("InvalidPermission.NotFound", "The specified rule does not exist in this security group")
	}
	g.ingress = slices.DeleteFunc(g.ingress, func(r rule) bool { return indexOf(rules, r) >= 0 })
	return ec2Done, nil
}

func (c *Cloud) describeSecurityGroups(p params) (elements, error) {
	egress := []rule{{permission: permission{portRange: portRange{protocol: allProtocols}, block: everywhere}}}
	var records []record
	for _, g := range simkit.SortedValues(c.securityGroups) {
		var peers, blocks []string
		for _, r := range g.ingress {
			if r.group != "" {
				peers = append(peers, r.group)
			} else if r.block.Addr().Is4() {
				blocks = append(blocks, r.block.String())
			}
		}
		records = append(records, record{
			id: g.id, tags: g.tags,
			fields: fields{
				"group-id": {g.id}, "group-name": {g.name}, "description": {g.description}, "vpc-id": {VPC}, "owner-id": {accountID},
				"ip-permission.group-id": peers,
				"ip-permission.protocol": convert(g.ingress, func(r rule) string { return r.protocol }),
				"ip-permission.cidr":     blocks,
			},
			body: elements{
				text("groupId", g.id), text("groupName", g.name), text("groupDescription", g.description), text("vpcId", VPC),
				text("ownerId", accountID), renderRules("ipPermissions", g.ingress), renderRules("ipPermissionsEgress", egress), g.tags.tagSet(),
			},
		})
	}
	return c.search(p, catalog{list: "securityGroupInfo", idParameter: "GroupId", maxResults: 1000}, records)
}
