package aws

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
)

func (p *provider) Delete(ctx context.Context, owner providers.Owner) error {
	state := p.keptState(owner)
	state.history = history{looked: true}
	if err := p.deleteAll(ctx, owner, state); err != nil {
		return explain(err)
	}
	p.forget(owner)
	return p.binder.forget(ctx, owner, nil)
}

func (p *provider) deleteAll(ctx context.Context, owner providers.Owner, state *balancerState) error {
	name, want := p.cluster.balancerName(owner), p.cluster.tags(owner)
	b, err := p.account.ownBalancer(ctx, name, want)
	if err != nil {
		return err
	}
	if b != nil {
		if err := p.account.deleteBalancer(ctx, b); err != nil {
			return err
		}
	}
	state.setLayout(nil)

	groups, err := p.account.ownTargetGroups(ctx, "", name, want)
	if err != nil {
		return err
	}
	var inUse error
	for _, g := range groups {
		if err := p.account.deleteTargetGroup(ctx, g); errors.Is(err, providers.ErrInProgress) {
			inUse = err
		} else if err != nil {
			return err
		}
	}
	if inUse != nil {
		return inUse
	}
	record, err := p.account.ownSecurityGroup(ctx, name, want)
	if err != nil {
		return err
	}
	for _, bound := range record.bindings() {
		if err := p.leave(ctx, state, bound); err != nil {
			return err
		}
	}
	return p.backend.release(ctx, owner)
}

// lastOwner stands in for the last Service if what the balancers shared has outlived
// it, as when its deletion went by a stale read. Deleting it finishes that work.
var lastOwner = providers.Owner{UID: "shared"}

func (p *provider) List(ctx context.Context) ([]providers.Owner, error) {
	marks, err := p.allTags(ctx)
	if err != nil {
		return nil, explain(err)
	}
	owners := map[types.UID]providers.Owner{}
	for _, t := range marks {
		if owner, ours := p.cluster.ownerOf(t); ours {
			owners[owner.UID] = owner
		}
	}
	if len(owners) == 0 && slices.ContainsFunc(marks, func(t tags) bool { return t[tagCluster] == p.cluster.tagValue() }) {
		return []providers.Owner{lastOwner}, nil
	}
	return slices.SortedFunc(maps.Values(owners), func(a, b providers.Owner) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.UID, b.UID))
	}), nil
}

// allTags returns the tags of everything in the VPC that may be this cluster's.
func (p *provider) allTags(ctx context.Context) ([]tags, error) {
	securityGroups, err := p.account.securityGroups(ctx, "tag:"+tagCluster, p.cluster.tagValue())
	if err != nil {
		return nil, err
	}
	var marks []tags
	accounted := map[string]bool{}
	for _, g := range securityGroups {
		if strings.HasPrefix(g.name, namePrefix) {
			marks, accounted[g.name] = append(marks, g.tags), true
		}
	}

	// Tags cost a call for each 20 resources, so skip those whose owner is known by now.
	var arns []string
	balancers, err := p.account.balancers(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range balancers {
		if b.vpc == p.account.vpc && strings.HasPrefix(b.name, namePrefix) && !accounted[b.name] {
			arns = append(arns, b.arn)
		}
	}
	targetGroups, err := p.account.targetGroups(ctx, "", namePrefix)
	if err != nil {
		return nil, err
	}
	for _, g := range targetGroups {
		if g.vpc == p.account.vpc && !accounted[g.balancerName()] {
			arns = append(arns, g.arn)
		}
	}
	tagged, err := p.account.elbTags(ctx, arns)
	return slices.AppendSeq(marks, maps.Values(tagged)), err
}
