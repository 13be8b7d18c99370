package aws

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

// backendGroup is the security group that all of a cluster's balancers carry, so
// that the nodes need one set of rules. It has none of its own.
//
// A Service's own security group is its claim on the backend group: made before
// it and deleted after it. So the count of users is in the cloud, and List finds
// an owner for as long as anything is left.
type backendGroup struct {
	account *account
	cluster cluster
	nodes   *nodeAccess

	// mu keeps a claim from coming between the last release's look and its deletion.
	mu pace.Mutex
	// recent holds, by ID, the claims whose change a search may not show yet.
	recent map[string]claimChange
}

type claimChange struct {
	exists bool
	at     time.Time
}

func newBackendGroup(account *account, c cluster, nodes *nodeAccess) *backendGroup {
	return &backendGroup{account: account, cluster: c, nodes: nodes, recent: map[string]claimChange{}}
}

func (b *backendGroup) find(ctx context.Context) (*securityGroup, error) {
	return b.account.ownSecurityGroup(ctx, b.cluster.backendGroupName(), b.cluster.sharedTags())
}

// claim returns the owner's group and the backend group, and makes those that are missing.
func (b *backendGroup) claim(ctx context.Context, owner providers.Owner, own *securityGroup) (_, backend *securityGroup, err error) {
	if own == nil {
		if own, err = b.createClaim(ctx, owner); err != nil {
			return nil, nil, err
		}
	}
	if backend, err = b.find(ctx); backend == nil && err == nil {
		backend, err = b.create(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	b.nodes.setBackend(backend.id)
	return own, backend, nil
}

func (b *backendGroup) createClaim(ctx context.Context, owner providers.Owner) (*securityGroup, error) {
	if err := b.mu.Lock(ctx); err != nil {
		return nil, err
	}
	defer b.mu.Unlock()
	own, err := b.account.createSecurityGroup(ctx, b.cluster.balancerName(owner), "Clients of Service "+owner.String(), b.cluster.tags(owner))
	if err == nil {
		b.noteLocked(own.id, true)
	}
	return own, err
}

func (b *backendGroup) create(ctx context.Context) (*securityGroup, error) {
	if err := b.mu.Lock(ctx); err != nil {
		return nil, err
	}
	defer b.mu.Unlock()
	if backend, err := b.find(ctx); backend != nil || err != nil {
		return backend, err
	}
	return b.account.createSecurityGroup(ctx, b.cluster.backendGroupName(), "Load balancers that may reach the nodes", b.cluster.sharedTags())
}

// release deletes the owner's group and, if that is the last, what the balancers shared.
func (b *backendGroup) release(ctx context.Context, owner providers.Owner) error {
	if err := b.mu.Lock(ctx); err != nil {
		return err
	}
	defer b.mu.Unlock()
	own, err := b.account.ownSecurityGroup(ctx, b.cluster.balancerName(owner), b.cluster.tags(owner))
	if err != nil {
		return err
	}
	last, err := b.isLastLocked(ctx, owner)
	if err != nil {
		return err
	}
	if last {
		if err := b.deleteLocked(ctx, owner); err != nil {
			return err
		}
	}
	if own == nil {
		return nil
	}
	if err := b.account.deleteSecurityGroup(ctx, own.id); err != nil {
		return err
	}
	b.noteLocked(own.id, false)
	return nil
}

func (b *backendGroup) isLastLocked(ctx context.Context, owner providers.Owner) (bool, error) {
	groups, err := b.account.securityGroups(ctx, "tag:"+tagCluster, b.cluster.tagValue())
	if err != nil {
		return false, err
	}
	listed := map[string]bool{}
	for _, group := range groups {
		listed[group.id] = true
		other, isClaim := b.cluster.ownerOf(group.tags)
		if change, changed := b.recent[group.id]; isClaim && other.UID != owner.UID && (!changed || change.exists) {
			return false, nil
		}
	}
	for id, change := range b.recent {
		if change.exists && !listed[id] && time.Since(change.at) < readLag {
			return false, stillInUse("security group", b.cluster.backendGroupName())
		}
	}
	return true, nil
}

func (b *backendGroup) deleteLocked(ctx context.Context, last providers.Owner) error {
	backend, err := b.find(ctx)
	if backend == nil {
		return err
	}
	// A balancer whose claim was untagged or swapped by hand still needs the nodes' rules.
	balancers, err := b.account.balancers(ctx)
	if err != nil || slices.ContainsFunc(balancers, func(other balancer) bool {
		return other.name != b.cluster.balancerName(last) && slices.Contains(other.securityGroups, backend.id)
	}) {
		return err
	}
	// AWS keeps a group that a rule names, and the user's rules are not ours to remove.
	if namedByUser, err := b.nodes.close(ctx, backend.id); namedByUser || err != nil {
		return err
	}
	return b.account.deleteSecurityGroup(ctx, backend.id)
}

func (b *backendGroup) noteLocked(id string, exists bool) {
	maps.DeleteFunc(b.recent, func(_ string, change claimChange) bool { return time.Since(change.at) > time.Minute })
	b.recent[id] = claimChange{exists: exists, at: time.Now()}
}
