package azure

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

func (p *provider) SetTargets(ctx context.Context, owner providers.Owner, targets []providers.Target) error {
	ctx = pace.WithPriority(ctx, pace.RemovingTargets)
	b, _, err := p.locate(ctx, owner, time.Time{})
	if err != nil {
		return err
	}
	targets = p.departures.withoutDrained(targets, p.tuning.poolPropagation, time.Now())
	done, failures := b.offer(owner.UID, targets)
	if done != nil {
		if err := outcome(ctx, done); err != nil {
			return err
		}
		if !b.layout.last().serves(owner.UID) {
			return notFound(owner)
		}
		b.mu.Lock()
		_, failures = b.reviewLocked(owner.UID, targets)
		b.mu.Unlock()
	}
	// Observe goes on if it has never had health, so this is where a missing permission can reach the Service.
	return errors.Join(append(failures, p.health.denial())...)
}

// offer records a Service's targets. If the caller has a write to wait for, done
// gives its result.
func (b *balancer) offer(uid types.UID, targets []providers.Target) (done <-chan error, failures []error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.voices.speak(uid, targets, time.Now())
	settled, failures := b.reviewLocked(uid, targets)
	// A write that is under way may undo what looks settled. One who has nothing
	// new to say leaves the waiting to the caller who asked for that write.
	if busy := b.filling || len(b.fills) > 0; busy && !changed || !busy && settled {
		return nil, failures
	}
	result := make(chan error, 1)
	b.fills = append(b.fills, result)
	b.wakeLocked()
	return result, nil
}

// reviewLocked reports whether the Service's pools match the voices, and which of its targets cannot join.
func (b *balancer) reviewLocked(uid types.UID, targets []providers.Target) (settled bool, failures []error) {
	l := b.layout.last()
	settled = true
	for _, pool := range l.poolNames() {
		if !l.tenants[uid].uses(pool) {
			continue
		}
		wanted, causes := b.wantedLocked(l, pool, nil)
		settled = settled && l.holds(pool, wanted)
		for _, target := range targets {
			if cause := causes[target.Instance]; cause != nil && !target.Draining {
				failures = append(failures, &providers.TargetError{Instance: target.Instance, Err: cause})
			}
		}
	}
	return settled, failures
}

func (b *balancer) renew(uid types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.voices.renew(uid, time.Now())
}

// withdraw takes away a Service's say, until it is ensured again.
func (b *balancer) withdraw(uid types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.voices[uid] = voice{heardAt: time.Now(), withdrawn: true}
}

// forget drops a Service that has been withdrawn.
func (b *balancer) forget(uid types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.voices[uid].withdrawn {
		delete(b.voices, uid)
	}
}
