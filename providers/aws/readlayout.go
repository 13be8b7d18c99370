package aws

import (
	"context"

	"github.com/lameduck-lb/lameduck/providers"
)

// readLayout returns nil if there is no balancer.
func (p *provider) readLayout(ctx context.Context, owner providers.Owner) (*layout, error) {
	name, want := p.cluster.balancerName(owner), p.cluster.tags(owner)
	b, err := p.account.ownBalancer(ctx, name, want)
	if err != nil {
		return nil, err
	}
	if b == nil {
		return p.readBoundLayout(ctx, owner)
	}
	groups, err := p.account.ownTargetGroups(ctx, b.arn, name, want)
	if err != nil {
		return nil, err
	}
	if err := p.account.readAttributes(ctx, groups); err != nil {
		return nil, err
	}
	have, err := p.account.balancerAttributes(ctx, b.arn)
	if err != nil {
		return nil, err
	}
	return b.layout(groups, have), nil
}

func (b *balancer) layout(groups []targetGroup, have attributes) *layout {
	return &layout{groups: groups, crossZone: have[attributeCrossZone] == "true", zones: len(b.sites), skipNodeRules: b.tags.has(tagSkipNodeRules)}
}
