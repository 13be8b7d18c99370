package gcp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

const (
	maxBatch = 500
	// maxInternalTargets is how many backends an internal balancer uses. It would
	// accept more and report them healthy, but send them nothing.
	maxInternalTargets = 250
	maxGroupSize       = 10000
	// patience bounds how long an attach, or a new group, keeps the next removal
	// waiting. After that it goes on unwatched.
	patience    = 3 * time.Second
	linkTimeout = 5 * time.Minute
)

func (p *provider) SetTargets(ctx context.Context, owner providers.Owner, targets []providers.Target) error {
	b, done := p.open(owner)
	defer done()
	b.wanted.Store(new(slices.Clone(targets)))
	return p.retarget(ctx, b)
}

func (p *provider) retarget(ctx context.Context, b *balancer) error {
	r := &retargeting{
		balancer: b, machines: &p.machines, failures: map[providers.Instance]error{},
		missing: map[groupKey]string{}, waiting: map[groupKey][]providers.Instance{},
	}
	err := b.targeting.With(ctx, func() error { return r.run(ctx, *b.wanted.Load()) })
	if len(r.missing) == 0 || !b.linking.CompareAndSwap(false, true) {
		return err
	}

	// A group takes two slow operations, so its making outlives the call.
	linked, finished := make(chan struct{}), make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(p.life, linkTimeout)
		defer cancel()
		r.addMissingGroups(pace.WithPriority(ctx, pace.AddingTargets))
		b.linking.Store(false)
		close(linked)
		finished <- p.retarget(ctx, b)
	}()
	select {
	case <-time.After(patience):
		// The next call reports any failure, or tries again.
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-linked:
	}
	select {
	case err = <-finished:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retargeting is one pass over a balancer's targets.
type retargeting struct {
	*balancer
	machines *machines
	// missing holds the subnet of each group that is needed, and waiting its instances.
	missing map[groupKey]string
	waiting map[groupKey][]providers.Instance

	mu       sync.Mutex
	failures map[providers.Instance]error
}

func (r *retargeting) run(ctx context.Context, targets []providers.Target) error {
	removing, adding := pace.WithPriority(ctx, pace.RemovingTargets), pace.WithPriority(ctx, pace.AddingTargets)
	if _, _, warm := r.memory.recall(); !warm {
		if err := r.read(removing); err != nil {
			return explain(err)
		}
	}
	diff := r.memory.difference(targets)
	if diff.staying == 0 && len(diff.attach) > 0 && len(diff.detach) > 0 {
		r.replaceAll(removing, targets, diff)
	} else {
		r.writeAll(removing, diff.detach, true)
		r.writeAll(adding, r.place(adding, diff), false)
	}

	var errs []error
	for _, instance := range slices.Sorted(maps.Keys(r.failures)) {
		if errors.Is(r.failures[instance], providers.ErrNotFound) {
			return providers.ErrNotFound
		}
		errs = append(errs, &providers.TargetError{Instance: instance, Err: r.failures[instance]})
	}
	return errors.Join(errs...)
}

var errLastEndpoint = errors.New("it stays until another endpoint is attached, since the balancer would be empty")

// replaceAll attaches first, because a successor may be refused or need a new group.
func (r *retargeting) replaceAll(ctx context.Context, targets []providers.Target, diff difference) {
	r.writeAll(ctx, r.place(ctx, diff), false)
	if diff = r.memory.difference(targets); diff.staying > 0 {
		r.writeAll(ctx, diff.detach, true)
		return
	}
	for _, instances := range diff.detach {
		r.fail(errLastEndpoint, instances...)
	}
}

func (r *retargeting) fail(err error, instances ...providers.Instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, instance := range instances {
		r.failures[instance] = explain(err)
	}
}

// holdOff fails the instances, and spares the API a repeat that needs a person or time.
func (r *retargeting) holdOff(err error, detach bool, instances ...providers.Instance) {
	r.fail(err, instances...)
	if isRejected(err) || reasonOf(explain(err)) != "" {
		for _, instance := range instances {
			r.memory.refused.Fail(attempt{instance: instance, detach: detach}, explain(err), time.Now())
		}
	}
}

// due drops the instances that were refused a moment ago, and reports that again.
func (r *retargeting) due(instances []providers.Instance, detach bool) []providers.Instance {
	return slices.DeleteFunc(instances, func(instance providers.Instance) bool {
		err := r.memory.refused.Check(attempt{instance: instance, detach: detach}, time.Now())
		if err != nil {
			r.fail(err, instance)
		}
		return err != nil
	})
}

// place finds a linked group for each instance that is to be attached.
func (r *retargeting) place(ctx context.Context, diff difference) map[groupKey][]providers.Instance {
	instances := r.due(diff.attach, false)
	if len(instances) == 0 {
		return nil
	}
	found, err := r.machines.find(ctx, instances)
	if err != nil {
		r.fail(err, instances...)
		return nil
	}
	known, linked, _ := r.memory.recall()
	placed, count := map[groupKey][]providers.Instance{}, diff.staying
	for _, instance := range acrossZones(instances) {
		switch machine := found[instance]; {
		case machine.err != nil:
			r.fail(machine.err, instance)
		case known.internal && count >= maxInternalTargets:
			r.fail(refuse(providers.ReasonQuotaExceeded, "an internal balancer uses at most %d nodes", maxInternalTargets), instance)
		default:
			count++
			key := groupKey{zone: zoneOf(instance), name: r.groupName(machine.subnet)}
			if slices.Contains(linked, key) {
				placed[key] = append(placed[key], instance)
			} else {
				r.missing[key], r.waiting[key] = machine.subnet, append(r.waiting[key], instance)
			}
		}
	}
	return placed
}

// addMissingGroups leaves its failures for the next pass to report.
func (r *retargeting) addMissingGroups(ctx context.Context) {
	for key, err := range r.addGroups(ctx, r.missing) {
		if err == nil || errors.Is(err, providers.ErrNotFound) {
			continue
		}
		klog.FromContext(ctx).Error(err, "Cannot add an endpoint group", "service", r.Service)
		for _, instance := range r.waiting[key] {
			r.memory.refused.Fail(attempt{instance: instance}, explain(err), time.Now())
		}
	}
}

func (r *retargeting) writeAll(ctx context.Context, changes map[groupKey][]providers.Instance, detach bool) {
	var running sync.WaitGroup
	for key, instances := range changes {
		for batch := range slices.Chunk(r.memory.outstanding(key, r.due(instances, detach), detach), maxBatch) {
			running.Go(func() { r.writeBatch(ctx, key, batch, detach) })
		}
	}
	running.Wait()
}

// writeBatch lists the group if the API rejects the batch, since the usual cause
// is that some of it is done already.
func (r *retargeting) writeBatch(ctx context.Context, key groupKey, batch []providers.Instance, detach bool) {
	err := r.write(ctx, key, batch, detach)
	if isRejected(err) {
		l, listErr := r.cloud.listEndpoints(ctx, key)
		if listErr != nil {
			r.memory.expire()
			r.fail(cmp.Or(r.read(ctx), err), batch...)
			return
		}
		r.memory.noteGroup(key, l)
		if left := r.memory.outstanding(key, batch, detach); len(left) < len(batch) {
			batch, err = left, r.write(ctx, key, left, detach)
		}
	}
	r.isolate(ctx, key, batch, detach, err)
}

// isolate halves a rejected batch until only the instances at fault are left.
func (r *retargeting) isolate(ctx context.Context, key groupKey, batch []providers.Instance, detach bool, err error) {
	switch {
	case err == nil:
	case isRejected(err) && len(batch) > 1:
		for half := range slices.Chunk(batch, (len(batch)+1)/2) {
			r.isolate(ctx, key, half, detach, r.write(ctx, key, half, detach))
		}
	default:
		if isRejected(err) {
			r.machines.forget(batch[0])
		}
		r.holdOff(err, detach, batch...)
	}
}

func (r *retargeting) write(ctx context.Context, key groupKey, batch []providers.Instance, detach bool) error {
	if len(batch) == 0 {
		return nil
	}
	if detach {
		// The operation stays open for as long as the endpoints drain.
		op, err := r.cloud.detach(ctx, key, endpointsOf(batch))
		if err == nil {
			r.memory.noteWrite(key, batch, providers.Draining, op)
		}
		return err
	}
	op, err := r.cloud.attach(ctx, key, endpointsOf(batch))
	if err != nil {
		return err
	}
	r.memory.noteWrite(key, batch, providers.Pending, op)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	done, err := op.wait(ctx)
	if done {
		r.memory.settle(op, err != nil)
	}
	if done || isForbidden(err) {
		return err
	}
	return nil
}
