package gcp

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// outlineLife is how long Observe trusts its reading of the backend service.
const outlineLife = 5 * time.Second

var groupLinkPattern = regexp.MustCompile(`/zones/([^/]+)/networkEndpointGroups/([^/]+)$`)

func (p *provider) Observe(ctx context.Context, owner providers.Owner) (providers.Observation, error) {
	b, done := p.open(owner)
	defer done()
	p.followWrites(ctx, b)
	if err := b.read(ctx); err != nil {
		return providers.Observation{}, explain(err)
	}
	observation := b.memory.observation(p.propagation)
	observation.RestInterval = p.cloud.restInterval(max(b.memory.readCost(), inventoryReads))
	return observation, nil
}

// followWrites learns the end of the writes that SetTargets did not wait for.
func (p *provider) followWrites(ctx context.Context, b *balancer) {
	for _, op := range b.memory.unsettled() {
		if !op.due(time.Now()) {
			continue
		}
		done, err := op.poll(ctx)
		if done {
			for _, undone := range b.memory.settle(op, err != nil) {
				// The next SetTargets reports it, and a later one tries again.
				b.memory.refused.Fail(undone, explain(err), time.Now())
				p.machines.forget(undone.instance)
			}
		} else if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot follow a change of targets", "service", b.Service)
		}
	}
}

// read brings the memory up to date.
func (b *balancer) read(ctx context.Context) error {
	begunAt := time.Now()
	known, keys, _ := b.memory.recall()
	if len(keys) > 0 && begunAt.Sub(known.readAt) < outlineLife {
		if err := b.readGroups(ctx, known, keys, begunAt); !isNotFound(err) {
			return err
		}
	}

	service, err := b.getService(ctx)
	if err != nil {
		return err
	}
	read := outline{
		probe: known.probe, readAt: begunAt, internal: service.GetLoadBalancingScheme() == schemeInternal,
		draining: time.Duration(service.GetConnectionDraining().GetDrainingTimeoutSec()) * time.Second,
	}
	if read.probe == (healthprobe.Probe{}) {
		if read.probe, err = b.readProbe(ctx); err != nil {
			return err
		}
	}
	linked := b.linkedGroups(service)
	if err := each(linked, func(key groupKey) error {
		if slices.Contains(keys, key) {
			return nil
		}
		return b.claimGroup(ctx, key)
	}); err != nil {
		return err
	}
	return b.readGroups(ctx, read, linked, begunAt)
}

func (b *balancer) readProbe(ctx context.Context) (healthprobe.Probe, error) {
	c := b.cloud
	check, err := get(ctx, c, "read health check "+b.name, c.checks.Get, &computepb.GetRegionHealthCheckRequest{Project: c.project, Region: c.region, HealthCheck: b.name})
	return probeOf(check), err
}

// linkedGroups leaves out the backends that someone else has added.
func (b *balancer) linkedGroups(service *computepb.BackendService) (keys []groupKey) {
	for _, backend := range service.GetBackends() {
		if match := groupLinkPattern.FindStringSubmatch(backend.GetGroup()); match != nil && strings.HasPrefix(match[2], b.name) {
			keys = append(keys, groupKey{zone: match[1], name: match[2]})
		}
	}
	return keys
}

func (b *balancer) readGroups(ctx context.Context, read outline, keys []groupKey, begunAt time.Time) error {
	var mu sync.Mutex
	listings := map[groupKey]listing{}
	err := each(keys, func(key groupKey) error {
		l, err := b.cloud.listEndpoints(ctx, key)
		mu.Lock()
		defer mu.Unlock()
		listings[key] = l
		return err
	})
	if err == nil {
		b.memory.update(read, listings, begunAt)
	}
	return err
}
