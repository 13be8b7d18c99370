package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/providers"
)

// maxSifts is enough writes to find one bad address among thousands.
const maxSifts = 24

var errSetAside = errors.New("set aside while Azure's objection is traced")

func (b *balancer) serveFills(ctx context.Context) {
	b.mu.Lock()
	fills := b.fills
	b.fills, b.filling = nil, len(fills) > 0
	b.mu.Unlock()
	if len(fills) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := errors.Join(b.fill(ctx, ipv4), b.fill(ctx, ipv6))

	b.mu.Lock()
	b.filling = false
	b.mu.Unlock()
	for _, done := range fills {
		done <- err
	}
}

// wantedLocked returns what a pool should hold now, short of the joiners set aside.
func (b *balancer) wantedLocked(l *layout, f family, aside []joiner) (members, map[providers.Instance]error) {
	now := time.Now()
	wishes, awaited := b.voices.poll(l, f, now)
	return union(f, l.pools[f].members, wishes, awaited, func(j joiner) error {
		if slices.Contains(aside, j) {
			return errSetAside
		}
		return b.refusedJoiners.Check(j, now)
	})
}

// fill makes one pool match the voices. An address that Azure rejects keeps no
// other machine from leaving or joining.
func (b *balancer) fill(ctx context.Context, f family) error {
	if err := b.refusedPools.Check(f, time.Now()); err != nil {
		return err
	}
	var joiners []joiner
	writeWithout := func(aside []joiner) error {
		return b.writePool(ctx, f, func(l *layout) members {
			b.mu.Lock()
			defer b.mu.Unlock()
			wanted, _ := b.wantedLocked(l, f, aside)
			if aside == nil {
				joiners = joinersIn(wanted, l.pools[f].members)
			}
			return wanted
		})
	}
	err := writeWithout(nil)
	if refusalIn(err).status == http.StatusBadRequest && len(joiners) > 0 {
		err = b.sift(joiners, err, writeWithout)
	}
	if err = explain(err); needsPerson(err) {
		b.refusedPools.Fail(f, err, time.Now())
	} else if err == nil {
		b.refusedPools.Clear(f)
	}
	return err
}

// sift follows a rejected write. It makes the other changes first, and then looks
// for the joiners at fault. Those that it does not get to wait with them.
func (b *balancer) sift(joiners []joiner, objection error, writeWithout func([]joiner) error) error {
	err := writeWithout(joiners)
	if err != nil {
		return err
	}
	// A new order each time keeps many bad ones from always hiding a good one.
	rand.Shuffle(len(joiners), func(i, k int) { joiners[i], joiners[k] = joiners[k], joiners[i] })
	tries := 0
	isolate(joiners, objection, func(part []joiner) error {
		if tries++; tries > maxSifts {
			return objection
		}
		return writeWithout(slices.DeleteFunc(slices.Clone(joiners), func(j joiner) bool { return slices.Contains(part, j) }))
	}, func(j joiner, result error) {
		if rejected(result) {
			b.refusedJoiners.Fail(j, explain(result), time.Now())
		} else if result != nil {
			err = result
		}
	})
	return err
}

func joinersIn(wanted, current members) (joiners []joiner) {
	for instance, m := range wanted {
		if current[instance].address != m.address {
			joiners = append(joiners, joiner{instance, m.address})
		}
	}
	return joiners
}

// holds is also true of a pool that does not exist, which only Ensure can mend.
func (l *layout) holds(f family, wanted members) bool {
	p, exists := l.pools[f]
	return !exists || !p.failed && maps.Equal(p.members, wanted)
}

// writePool reads first only if the layout is in doubt: its ETag guards the write.
func (b *balancer) writePool(ctx context.Context, f family, decide func(*layout) members) error {
	a := b.account
	return untilSettled(ctx, a.budget, func() (err error) {
		l, trusted := b.layout.cached(time.Time{})
		if !trusted {
			if l, err = b.layout.refresh(ctx); err != nil {
				return err
			}
		}
		wanted := decide(l)
		if l.holds(f, wanted) {
			return nil
		}
		written, err := operate(ctx, a.budget, "loadBalancers/backendAddressPools/write",
			func() (*runtime.Poller[armnetwork.LoadBalancerBackendAddressPoolsClientCreateOrUpdateResponse], error) {
				return a.clients.NewLoadBalancerBackendAddressPoolsClient().BeginCreateOrUpdate(
					ifUnchanged(ctx, l.etag), a.balancerGroup, b.name, string(f), wanted.resource(a.vnetID()), nil)
			})
		if gone(err) {
			b.layout.set(&layout{}, time.Now())
			b.layout.doubt()
			return nil
		}
		if err != nil {
			b.layout.doubt()
			return err
		}
		l = l.withPool(&written.BackendAddressPool, b.cluster)
		b.layout.set(l, time.Now())
		if !l.holds(f, wanted) {
			b.layout.doubt()
			return fmt.Errorf("pool %s of load balancer %s does not hold what was just written to it", f, b.name)
		}
		return nil
	})
}
