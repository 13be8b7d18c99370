package gcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
)

// claimGroup checks that the group exists and is ours.
func (b *balancer) claimGroup(ctx context.Context, key groupKey) error {
	c := b.cloud
	group, err := get(ctx, c, "read network endpoint group "+key.name+" in "+key.zone, c.groups.Get,
		&computepb.GetNetworkEndpointGroupRequest{Project: c.project, Zone: key.zone, NetworkEndpointGroup: key.name})
	if err != nil {
		return err
	}
	return b.claim(kindGroup, group)
}

// addGroups makes and links a group for each key, in the subnet given. It returns
// the failure of each that it could not, so that one zone does not stop the others.
func (b *balancer) addGroups(ctx context.Context, subnets map[groupKey]string) map[groupKey]error {
	var mu sync.Mutex
	failures, made := map[groupKey]error{}, map[groupKey]listing{}
	err := b.building.With(ctx, func() error {
		// This also shows that the balancer was not deleted while we waited.
		service, err := b.getService(ctx)
		if err != nil {
			return err
		}
		err = each(slices.Collect(maps.Keys(subnets)), func(key groupKey) error {
			l, err := b.ensureGroup(ctx, key, subnets[key])
			mu.Lock()
			defer mu.Unlock()
			if failures[key] = err; err == nil {
				made[key] = l
			}
			return err
		})
		if len(made) == 0 {
			return err
		}
		return b.link(ctx, service, slices.Collect(maps.Keys(made)))
	})
	for key := range subnets {
		if failures[key] = cmp.Or(failures[key], err); failures[key] == nil {
			b.memory.noteGroup(key, made[key])
		}
	}
	return failures
}

// ensureGroup returns the group's endpoints, since one that was unlinked by hand still has some.
func (b *balancer) ensureGroup(ctx context.Context, key groupKey, subnet string) (listing, error) {
	c := b.cloud
	if err := b.claimGroup(ctx, key); err == nil {
		return c.listEndpoints(ctx, key)
	} else if !isNotFound(err) {
		return listing{}, err
	}
	group := &computepb.NetworkEndpointGroup{
		Name: &key.name, Description: b.description(), NetworkEndpointType: new("GCE_VM_IP"), Network: c.networkLink(), Subnetwork: c.subnetLink(subnet),
	}
	return listing{}, c.write(ctx, "create network endpoint group "+key.name+" in "+key.zone, func(id *string) (*compute.Operation, error) {
		return c.groups.Insert(ctx, &computepb.InsertNetworkEndpointGroupRequest{Project: c.project, Zone: key.zone, RequestId: id, NetworkEndpointGroupResource: group})
	})
}

// link only ever adds, because a group that is unlinked loses its connections at once.
func (b *balancer) link(ctx context.Context, service *computepb.BackendService, keys []groupKey) error {
	return b.patchService(ctx, service, func(have *computepb.BackendService) *computepb.BackendService {
		backends, linked := slices.Clone(have.GetBackends()), b.linkedGroups(have)
		for _, key := range keys {
			if !slices.Contains(linked, key) {
				backends = append(backends, &computepb.Backend{Group: b.cloud.groupLink(key), BalancingMode: new("CONNECTION")})
			}
		}
		return &computepb.BackendService{Backends: backends}
	})
}
