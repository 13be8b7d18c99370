package azure

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/providers"
)

func (b *balancer) serveEdits(ctx context.Context, edits []edit) {
	// Only a caller that gave up can have left an earlier edit for its Service.
	newest := map[types.UID]int{}
	for i, e := range edits {
		newest[e.uid] = i
	}
	var batch []edit
	for _, i := range slices.Sorted(maps.Values(newest)) {
		batch = append(batch, edits[i])
	}

	var leftOut map[types.UID]error
	try := func(part []edit) error {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		return untilSettled(ctx, b.account.budget, func() error {
			b.serveFills(ctx)
			l, err := b.layout.refresh(ctx)
			if err != nil {
				return err
			}
			var shares []share
			if shares, leftOut = b.admit(l, part); len(shares) == 0 {
				return nil
			}
			if l, err = b.prepareMoves(ctx, l, shares); err != nil {
				return err
			}
			if err = b.write(ctx, l, shares); failedLater(err) {
				if err := b.undo(ctx, l, shares); err != nil {
					klog.FromContext(ctx).Error(err, "Cannot take back a failed write", "balancer", b.name)
				}
			}
			return err
		})
	}
	isolate(batch, try(batch), try, func(e edit, err error) {
		if own, found := leftOut[e.uid]; found {
			err = own
		}
		e.done <- err
	})
}

// admit returns the shares to write, and the result of each edit that is not among them.
func (b *balancer) admit(l *layout, edits []edit) (shares []share, leftOut map[types.UID]error) {
	leftOut = map[types.UID]error{}
	used := l.ruleCount() + b.sibling.layout.last().ruleCount()
	for _, e := range edits {
		var err error
		if l.has(e.share) {
			leftOut[e.uid] = nil
		} else if l.foreign {
			leftOut[e.uid] = b.conflict()
		} else if used, err = checkRoom(used, l.tenants[e.uid], e.ruleCount()); err != nil {
			leftOut[e.uid] = err
		} else {
			shares = append(shares, e.share)
		}
	}
	return shares, leftOut
}

func (b *balancer) conflict() error {
	return because(providers.ReasonOwnershipConflict,
		"load balancer %s lacks the tag %s=%s: restore the tag if it is this cluster's, or else delete it", b.name, tagCluster, b.cluster.tag())
}

func (b *balancer) write(ctx context.Context, before *layout, shares []share) error {
	a, resource := b.account, before.resource
	if before.etag == "" {
		resource = armnetwork.LoadBalancer{
			Location: &a.location,
			SKU:      &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard)},
			Tags:     map[string]*string{tagCluster: new(b.cluster.tag())},
		}
	}
	resource.Properties = before.render(a.id(a.balancerGroup, "loadBalancers", b.name), shares)
	if len(resource.Properties.FrontendIPConfigurations) == 0 {
		return b.delete(ctx, before)
	}
	written, err := operate(ctx, a.budget, "loadBalancers/write", func() (*runtime.Poller[armnetwork.LoadBalancersClientCreateOrUpdateResponse], error) {
		return b.client().BeginCreateOrUpdate(ifUnchanged(ctx, before.etag), a.balancerGroup, b.name, resource, nil)
	})
	if err != nil {
		b.layout.doubt()
		return err
	}
	after := readLayout(written.LoadBalancer, b.cluster)
	b.mu.Lock()
	b.layout.set(after, time.Now())
	for _, s := range shares {
		if !before.serves(s.uid) {
			b.voices.welcome(s.uid)
		}
	}
	b.mu.Unlock()
	return b.restoreMembers(ctx, before, after)
}

// undo gives Services back the shares that they had before a write failed. Azure
// keeps what such a write held, and every later one would echo it and fail too.
func (b *balancer) undo(ctx context.Context, before *layout, shares []share) error {
	var former []share
	for _, s := range shares {
		former = append(former, before.shareOf(s.uid))
	}
	return untilSettled(ctx, b.account.budget, func() error {
		l, err := b.layout.refresh(ctx)
		if err != nil || !l.failed {
			return err
		}
		if err := b.write(ctx, l, former); err != nil {
			return err
		}
		// The failed write may have dropped a pool that its last Service was leaving.
		return b.restoreMembers(ctx, before, b.layout.last())
	})
}

// restoreMembers puts back what a balancer write lost. Azure has been seen to
// drop the members that such a write lists.
func (b *balancer) restoreMembers(ctx context.Context, before, after *layout) error {
	for _, pool := range before.poolNames() {
		had := before.pools[pool].members
		if now, kept := after.pools[pool]; !kept || len(had) == 0 || maps.Equal(had, now.members) {
			continue
		}
		if err := b.writePool(ctx, pool, func(*layout) members { return had }); err != nil {
			return err
		}
	}
	return nil
}

func (b *balancer) delete(ctx context.Context, before *layout) error {
	_, err := operate(ctx, b.account.budget, "loadBalancers/delete", func() (*runtime.Poller[armnetwork.LoadBalancersClientDeleteResponse], error) {
		return b.client().BeginDelete(ifUnchanged(ctx, before.etag), b.account.balancerGroup, b.name, nil)
	})
	if ignoreGone(err) != nil {
		b.layout.doubt()
		return err
	}
	b.layout.set(&layout{}, time.Now())
	return nil
}
