package azuresim

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type balancer struct {
	versioned[*layout]
	// live is what the data plane has, and deployments are on their way there.
	live        *layout
	deployments []deployment
	checks      map[checkKey]*check
}

// layout is a balancer's settings. Its parts refer to each other by ID.
type layout struct {
	tags      tags
	frontends []*frontend
	pools     []*pool
	probes    []*probe
	rules     []*rule
}

// unmade is the layout of a balancer whose first write has not succeeded.
var unmade = &layout{}

func newBalancer(n named) *balancer {
	b := &balancer{live: unmade}
	b.named, b.goal, b.settled = n, unmade, unmade
	return b
}

// heldFrontends includes those that a running write is removing.
func (b *balancer) heldFrontends() []*frontend {
	if b.goal == b.settled {
		return b.goal.frontends
	}
	return slices.Concat(b.goal.frontends, b.settled.frontends)
}

func (c *Cloud) findBalancer(r *request) (*balancer, error) {
	b := byID(c.balancers, r.target().id)
	if b == nil {
		return nil, notFound(r.target())
	}
	if r.method == http.MethodGet {
		c.noteRead(&b.resource)
	}
	return b, nil
}

func (c *Cloud) getBalancer(r *request) (answer, error) {
	b, err := c.findBalancer(r)
	if err != nil {
		return answer{}, err
	}
	return found(b.render())
}

func (c *Cloud) listBalancers(r *request) (answer, error) {
	return page(r, c.options.PageSize, c.balancers, (*balancer).render)
}

func (c *Cloud) putBalancer(r *request) (answer, error) {
	b := byID(c.balancers, r.target().id)
	existed := b != nil
	if !existed {
		b = newBalancer(r.target())
		count := len(c.balancers)
		if err := checkQuota("LoadBalancerCountLimitReached", "load balancers for this subscription in this region", count, count+1, c.options.Quotas.LoadBalancers); err != nil {
			return answer{}, err
		}
	}
	admit := b.checkConditions
	if b.running != nil && b.running.deletes {
		admit = b.checkWritable
	}
	if err := admit(r, existed); err != nil {
		return answer{}, err
	}
	goal, err := c.parseLayout(b, r.body)
	if err != nil {
		return answer{}, err
	}
	if b.running != nil {
		c.end(b.running, canceled)
	}
	c.balancers = with(c.balancers, b)
	op := c.writeLayout(r, b, goal, c.delays.operation)
	return answer{status: putStatus(existed), body: b.render(), started: op}, nil
}

func (c *Cloud) writeLayout(r *request, b *balancer, goal *layout, takes simkit.Span) *operation {
	op := write(c, r, &b.versioned, goal, takes, func(op *operation) {
		switch {
		case op.status == failed:
		case b.settled == unmade, op.deletes && op.status == succeeded:
			c.balancers = without(c.balancers, b.id)
		case op.status == succeeded:
			b.deployments = append(b.deployments, deployment{op.ends.Add(c.delays.deployment.Draw(c.random)), b.settled})
		}
	})
	if r.method == http.MethodPut {
		op.fault = c.faultIn(goal)
	}
	return op
}

func (c *Cloud) deleteBalancer(r *request) (answer, error) {
	b := byID(c.balancers, r.target().id)
	if b == nil {
		return noContent()
	}
	if err := b.checkWritable(r, true); err != nil {
		return answer{}, err
	}
	op := c.writeLayout(r, b, b.goal, c.delays.operation)
	op.deletes = true
	return accepted(op)
}

func (c *Cloud) parseLayout(b *balancer, body []byte) (*layout, error) {
	model, err := decode[armnetwork.LoadBalancer](body)
	if err != nil {
		return nil, err
	}
	p, sku := value(model.Properties), value(model.SKU)
	switch {
	case value(sku.Name) != armnetwork.LoadBalancerSKUNameStandard || value(sku.Tier) == armnetwork.LoadBalancerSKUTierGlobal:
		return nil, notSimulated("balancers other than regional Standard ones")
	case len(p.InboundNatPools)+len(p.InboundNatRules)+len(p.OutboundRules) > 0 || model.ExtendedLocation != nil || p.Scope != nil:
		return nil, notSimulated("NAT rules, outbound rules, edge zones and scopes")
	}
	if err := checkEnvelope(b.named, model.Location, model.Tags); err != nil {
		return nil, err
	}
	l := &layout{tags: model.Tags}
	if l.frontends, err = c.parseFrontends(b, p.FrontendIPConfigurations); err != nil {
		return nil, err
	}
	if l.pools, err = parseChildren(p.BackendAddressPools, func(m *armnetwork.BackendAddressPool) (*pool, error) { return c.parseInlinePool(b, m) }); err != nil {
		return nil, err
	}
	if l.probes, err = parseChildren(p.Probes, b.parseProbe); err != nil {
		return nil, err
	}
	if l.rules, err = parseChildren(p.LoadBalancingRules, func(m *armnetwork.LoadBalancingRule) (*rule, error) { return b.parseRule(l, m) }); err != nil {
		return nil, err
	}
	return l, c.checkLayout(b, l)
}

func parseChildren[Model any, Child identified](models []Model, parse func(Model) (Child, error)) ([]Child, error) {
	var children []Child
	seen := map[string]bool{}
	for _, model := range models {
		child, err := parse(model)
		if err != nil {
			return nil, err
		}
		n := child.identity()
		if seen[strings.ToLower(n.name)] {
			return nil, invalid("DuplicateResourceName", "There are two child resources with the ID %s.", n.id)
		}
		if err := checkName(n.name); err != nil {
			return nil, err
		}
		seen[strings.ToLower(n.name)] = true
		children = append(children, child)
	}
	return children, nil
}

// checkLayout validates what a balancer write and a pool write can both break.
func (c *Cloud) checkLayout(b *balancer, l *layout) error {
	quotas := c.options.Quotas
	before, after := map[netip.Addr]int{}, map[netip.Addr]int{}
	for _, other := range c.balancers {
		other.goal.countRules(before)
		if other != b {
			other.goal.countRules(after)
		}
	}
	l.countRules(after)
	for address, count := range after {
		if err := checkQuota("LoadBalancingRulesPerNicLimitReached", "load balancing rules per network interface", before[address], count, quotas.RulesPerMember); err != nil {
			return err
		}
	}
	return cmp.Or(l.checkRules(),
		checkQuota("FrontendIPConfigurationCountLimitReached", "frontend IP configurations per load balancer", len(b.goal.frontends), len(l.frontends), quotas.FrontendsPerBalancer),
		checkQuota("LoadBalancingRuleCountLimitReached", "rules per load balancer", len(b.goal.rules), len(l.rules), quotas.RulesPerBalancer))
}

func (l *layout) countRules(perMember map[netip.Addr]int) {
	for _, r := range l.rules {
		for _, m := range l.membersOf(r) {
			perMember[m.address]++
		}
	}
}

func (l *layout) membersOf(r *rule) []member { return value(byID(l.pools, r.pool)).members }

// rulesUsing lists the rules that refer to a frontend, pool or probe.
func (l *layout) rulesUsing(id string) []*rule {
	var users []*rule
	for _, r := range l.rules {
		if r.frontend.id == id || r.pool == id || r.probe != nil && r.probe.id == id {
			users = append(users, r)
		}
	}
	return users
}

func (b *balancer) backReferences(id string) []*armnetwork.SubResource {
	return convert(b.goal.rulesUsing(id), func(r *rule) *armnetwork.SubResource { return reference(r.id) })
}

func (b *balancer) render() armnetwork.LoadBalancer {
	return armnetwork.LoadBalancer{
		ID: &b.id, Name: &b.name, Type: new(namespace + "/" + balancerType), Etag: new(b.etag), Location: new(Location), Tags: b.goal.tags,
		SKU: &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard), Tier: new(armnetwork.LoadBalancerSKUTierRegional)},
		Properties: &armnetwork.LoadBalancerPropertiesFormat{
			FrontendIPConfigurations: convert(b.goal.frontends, b.renderFrontend),
			BackendAddressPools:      convert(b.goal.pools, b.renderPool),
			Probes:                   convert(b.goal.probes, b.renderProbe),
			LoadBalancingRules:       convert(b.goal.rules, b.renderRule),
			InboundNatPools:          []*armnetwork.InboundNatPool{},
			InboundNatRules:          []*armnetwork.InboundNatRule{},
			OutboundRules:            []*armnetwork.OutboundRule{},
			ProvisioningState:        b.state(),
		},
	}
}
