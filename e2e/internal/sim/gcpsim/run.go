package gcpsim

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// Run implements sim.Cloud. It returns nil when ctx ends, having stopped
// forwarding. A project with no Network keeps time without it.
func (c *Cloud) Run(ctx context.Context) error {
	if c.options.Network == nil {
		<-ctx.Done()
		return nil
	}
	outer, inner := probers[external][0], probers[internal][0]
	plane, err := passthrough.Open(*c.options.Network, c.options.Seed, slices.Concat(outer[:], inner[:])...)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return simkit.Repeat(ctx, func() error { return plane.Apply(c.frontends()) }) })
	group.Go(func() error { return c.probe(ctx) })
	return errors.Join(group.Wait(), plane.Close())
}

// crew is the probers of one target.
type crew [probersPerTarget]simkit.Prober

func (c *crew) close() {
	for i := range c {
		c[i].Close()
	}
}

func (c *Cloud) probe(ctx context.Context) error {
	var underWay sync.WaitGroup
	crews := map[*target]*crew{}
	defer func() {
		underWay.Wait()
		for _, crew := range crews {
			crew.close()
		}
	}()
	return simkit.Repeat(ctx, func() error {
		c.lock()
		defer c.mu.Unlock()
		previous := crews
		crews = map[*target]*crew{}
		for _, targets := range c.targets {
			for _, t := range targets {
				if crews[t] = previous[t]; crews[t] == nil {
					crews[t] = &crew{}
				}
				delete(previous, t)
				if c.sendsProbes(t) && !t.nextProbe.After(c.now) {
					underWay.Go(c.nextProbe(ctx, t, crews[t]))
				}
			}
		}
		for _, idle := range previous {
			underWay.Go(idle.close)
		}
		return nil
	})
}

// nextProbe returns the work of the probe that is due, to be done without the lock.
func (c *Cloud) nextProbe(ctx context.Context, t *target, crew *crew) func() {
	// After a stall, a burst of probes would reach a threshold too soon.
	if c.now.Sub(t.nextProbe) > seconds(t.check.CheckIntervalSec)/probersPerTarget {
		t.nextProbe = c.now
	}
	i := t.takeTurn()
	probe := simkit.Probe{
		To: netip.AddrPortFrom(t.ip, uint16(t.check.HTTP.Port)), From: t.prober(i), Via: t.machine.address,
		Path: t.check.HTTP.RequestPath, UserAgent: "GoogleHC/1.0", KeepAlive: i == 0,
	}
	reachable, timeout := t.reachable[i], c.clock.Wall(seconds(t.check.TimeoutSec))
	return func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var answer simkit.Answer
		if reachable {
			answer = crew[i].Send(ctx, probe)
		} else {
			<-ctx.Done()
		}
		c.lock()
		defer c.mu.Unlock()
		c.record(t, i, answer, c.now)
	}
}
