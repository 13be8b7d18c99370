package azuresim

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

type securityGroup struct {
	versioned[[]*securityRule]
	defaults []*securityRule
}

func (c *Cloud) findSecurityGroup(r *request) (*securityGroup, error) {
	g := &c.securityGroup
	if !strings.EqualFold(r.target().id, g.id) {
		return nil, notFound(r.target())
	}
	if r.method == http.MethodGet && r.name != ListSecurityRules {
		c.noteRead(&g.resource)
	}
	return g, nil
}

func (c *Cloud) getSecurityGroup(r *request) (answer, error) {
	g, err := c.findSecurityGroup(r)
	if err != nil {
		return answer{}, err
	}
	return found(armnetwork.SecurityGroup{
		ID: &g.id, Name: &g.name, Etag: new(g.etag), Location: new(Location),
		Properties: &armnetwork.SecurityGroupPropertiesFormat{
			SecurityRules:        convert(g.goal, g.renderRule),
			DefaultSecurityRules: convert(g.defaults, g.renderRule),
			Subnets:              []*armnetwork.Subnet{{ID: new(vnet.child(subnetType, NodeSubnet).id)}},
			ProvisioningState:    g.state(),
		},
	})
}

func (c *Cloud) listSecurityRules(r *request) (answer, error) {
	g, err := c.findSecurityGroup(r)
	if err != nil {
		return answer{}, err
	}
	return page(r, c.options.PageSize, g.goal, g.renderRule)
}

func (c *Cloud) getSecurityRule(r *request) (answer, error) {
	g, err := c.findSecurityGroup(r)
	if err != nil {
		return answer{}, err
	}
	wanted := g.child(securityType, r.names[1])
	rule := byID(g.goal, wanted.id)
	if rule == nil {
		return answer{}, childNotFound(wanted)
	}
	return found(g.renderRule(rule))
}

func (c *Cloud) putSecurityRule(r *request) (answer, error) {
	g, err := c.findSecurityGroup(r)
	if err != nil {
		return answer{}, err
	}
	n := g.child(securityType, r.names[1])
	existed := byID(g.goal, n.id) != nil
	model, err := decode[armnetwork.SecurityRule](r.body)
	if err := cmp.Or(g.checkWritable(r, existed), err); err != nil {
		return answer{}, err
	}
	rule, err := c.parseSecurityRule(n, value(model.Properties))
	if err != nil {
		return answer{}, err
	}
	if err := c.checkFits(rule); err != nil {
		return answer{}, err
	}
	op := write(c, r, &g.versioned, with(g.goal, rule), c.delays.operation, func(*operation) {})
	return answer{status: putStatus(existed), body: g.renderRule(rule), started: op}, nil
}

func (c *Cloud) checkFits(rule *securityRule) error {
	if rule.priority < 100 || rule.priority > 4096 {
		return invalid("SecurityRuleInvalidPriority", "Security rule %s has priority %d, which is not between 100 and 4096.", rule.id, rule.priority)
	}
	before := c.securityGroup.goal
	for _, other := range without(before, rule.id) {
		if other.priority == rule.priority && other.inbound == rule.inbound {
			return invalid("SecurityRuleConflict", "Security rule %s conflicts with rule %s. Rules cannot have the same Priority and Direction.", rule.name, other.name)
		}
	}
	after, quotas := with(before, rule), c.options.Quotas
	return cmp.Or(
		checkQuota("SecurityRuleCountLimitReached", "rules per network security group", len(before), len(after), quotas.SecurityRules),
		checkQuota("SecurityRuleAddressesLimitReached", "addresses per network security group", countAddresses(before), countAddresses(after), quotas.SecurityAddresses))
}

func countAddresses(rules []*securityRule) int {
	var sources, destinations int
	for _, r := range rules {
		sources += len(r.sources.prefixes)
		destinations += len(r.destinations.prefixes)
	}
	return max(sources, destinations)
}

func (c *Cloud) deleteSecurityRule(r *request) (answer, error) {
	g, err := c.findSecurityGroup(r)
	if err != nil {
		return answer{}, err
	}
	id := g.child(securityType, r.names[1]).id
	if byID(g.goal, id) == nil && byID(g.settled, id) == nil {
		return noContent()
	}
	if err := g.checkWritable(r, true); err != nil {
		return answer{}, err
	}
	return accepted(write(c, r, &g.versioned, without(g.goal, id), c.delays.operation, func(*operation) {}))
}

// renderRule shows the unused plural fields as empty lists, as Azure does.
func (g *securityGroup) renderRule(r *securityRule) *armnetwork.SecurityRule {
	m := r.model
	for _, list := range []*[]*string{&m.SourceAddressPrefixes, &m.DestinationAddressPrefixes, &m.SourcePortRanges, &m.DestinationPortRanges} {
		*list = append([]*string{}, *list...)
	}
	m.ProvisioningState = g.state()
	return &armnetwork.SecurityRule{ID: &r.id, Name: &r.name, Etag: new(g.etag), Properties: &m}
}
