package drain

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// mergeWindow is the least time between two changes to one balancer's targets.
// The first of a burst of departures is written at once, and the rest together.
const mergeWindow = 2 * time.Second

func targetsBySlot(in plan.Input) []providers.Target {
	targets := make([]providers.Target, len(in.Machines))
	for slot, instance := range in.Machines {
		targets[slot].Instance = instance
	}
	for i := range in.Nodes {
		if node := &in.Nodes[i]; node.Target.Instance != "" {
			targets[node.Slot] = node.Target
		}
	}
	return targets
}

// movedSlots returns the machines that have another zone or address than before.
func movedSlots(before, now []providers.Target) (moved []plan.Slot) {
	for slot, old := range before {
		if old.Zone != now[slot].Zone || !slices.Equal(old.Addresses, now[slot].Addresses) {
			moved = append(moved, plan.Slot(slot))
		}
	}
	return moved
}

// queueTargets puts removals ahead of all other changes.
func (t *balancers) queueTargets(owner providers.Owner, b *balancer) {
	if _, b.removing = compare(b.told, b.wanted.Places); b.removing {
		t.targetQueue.Hurry(owner, 0)
	} else {
		t.targetQueue.Add(owner)
	}
}

func (t *balancers) setTargets(ctx context.Context, owner providers.Owner) {
	b, bySlot, due := t.startSetting(owner)
	if !due {
		return
	}
	places := b.wanted.Places
	targets := make([]providers.Target, 0, len(places))
	for slot, place := range places {
		if place != plan.Out {
			target := bySlot[slot]
			target.Draining = place == plan.Leaving
			targets = append(targets, target)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := t.config.Provider.SetTargets(ctx, owner, targets)
	t.finishSetting(owner, places, err)

	if err == nil || errors.Is(err, providers.ErrNotFound) || errors.Is(ctx.Err(), context.Canceled) {
		t.targetQueue.Forget(owner)
		return
	}
	t.config.Recorder.Eventf(b.service, corev1.EventTypeWarning, "UpdateLoadBalancerFailed", "Cannot set the targets: %v", err)
	t.targetQueue.AddRateLimited(owner)
}

// startSetting returns a copy of the balancer, unless there is nothing to write yet.
func (t *balancers) startSetting(owner providers.Owner) (_ balancer, bySlot []providers.Target, due bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.tracked[owner]
	if b == nil || !b.decided {
		t.targetQueue.Forget(owner)
		return balancer{}, nil, false
	}
	if adds, removes := compare(b.told, b.wanted.Places); adds || removes {
		if wait := mergeWindow - time.Since(b.changedAt); wait > 0 {
			t.targetQueue.Hurry(owner, wait)
			return balancer{}, nil, false
		}
		b.changedAt = time.Now()
	}
	if adds, _ := compare(b.offered, b.wanted.Places); adds {
		b.states, b.addedAt = presumeJoined(b.states, b.offered, b.wanted.Places), time.Time{}
	}
	b.offered = b.wanted.Places
	return *b, t.targets, true
}

func (t *balancers) finishSetting(owner providers.Owner, places plan.Places, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.tracked[owner]
	if b == nil || !b.decided {
		return
	}
	if b.addedAt.IsZero() {
		b.addedAt = time.Now()
	}
	if err != nil {
		// Some of the targets may have been set, and only a reading says which.
		b.removing = false
		t.observeQueue.AddAfter(owner, fastestPoll)
		return
	}
	if states := confirm(b.states, b.told, places); !states.Equal(b.states) {
		b.states = states
		t.replan()
	}
	b.told = places
	_, b.removing = compare(b.told, b.wanted.Places)
}

// removing is true while the cloud has yet to be told of a departure.
func (t *balancers) removing() bool {
	for _, b := range t.tracked {
		if b.removing {
			return true
		}
	}
	return false
}
