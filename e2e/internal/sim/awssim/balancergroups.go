package awssim

import "slices"

const maxBalancerGroups = 5

func (c *Cloud) readSecurityGroups(p params) ([]*securityGroup, error) {
	ids := p.strings("SecurityGroups.member")
	if len(ids) > maxBalancerGroups {
		return nil, misconfigured("A load balancer may have at most %d security groups", maxBalancerGroups)
	}
	slices.Sort(ids)
	return lookUp(ids, func(id string) (*securityGroup, error) {
		if c.securityGroups[id] == nil {
			return nil, refuse("InvalidSecurityGroup", "Security group '%s' does not exist", id)
		}
		return c.securityGroups[id], nil
	})
}

func (c *Cloud) setSecurityGroups(p params) (elements, error) {
	b, err := c.balancers.find(p.get("LoadBalancerArn"))
	if err != nil {
		return nil, err
	}
	groups, err := c.readSecurityGroups(p)
	switch {
	case err != nil:
		return nil, err
	case len(b.groups) == 0:
		return nil, misconfigured("A network load balancer that was created without security groups cannot be given any")
	case len(groups) == 0:
		return nil, misconfigured("A network load balancer that was created with security groups must keep at least one")
	}
	c.replaceSecurityGroups(b, groups)
	return elements{textMembers("SecurityGroupIds", groupIDs(groups))}, nil
}

func (c *Cloud) replaceSecurityGroups(b *balancer, groups []*securityGroup) {
	for _, g := range b.groups {
		g.heldUntil = c.now.Add(c.delays.release.Draw(c.random))
	}
	b.groups = groups
}
