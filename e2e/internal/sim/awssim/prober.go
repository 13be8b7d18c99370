package awssim

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// panel is the probers of one registration of a target.
type panel struct {
	probers [probers]simkit.Prober
	readyAt time.Time
	ctx     context.Context
	dismiss context.CancelFunc
}

// probe sends every probe when it is due, until ctx ends.
func (c *Cloud) probe(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	panels := map[*target]*panel{}
	return simkit.Repeat(ctx, func() error {
		c.lock()
		defer c.mu.Unlock()
		current := map[*target]*panel{}
		for _, g := range c.targetGroups.sorted {
			for _, t := range g.targets {
				if !t.inUse {
					continue
				}
				p := panels[t]
				if p == nil || !p.readyAt.Equal(t.readyAt) {
					p = newPanel(ctx, t.readyAt, &running)
				}
				current[t] = p
				if !t.nextProbe.After(c.now) {
					running.Go(c.nextProbe(g, t, p))
				}
			}
		}
		for t, p := range panels {
			if current[t] != p {
				p.dismiss()
			}
		}
		panels = current
		return nil
	})
}

func newPanel(ctx context.Context, readyAt time.Time, running *sync.WaitGroup) *panel {
	p := &panel{readyAt: readyAt}
	p.ctx, p.dismiss = context.WithCancel(ctx)
	running.Go(func() {
		<-p.ctx.Done()
		for i := range p.probers {
			p.probers[i].Close()
		}
	})
	return p
}

// nextProbe takes the target's next turn, and returns the work to do unlocked.
func (c *Cloud) nextProbe(g *targetGroup, t *target, p *panel) func() {
	check, arrives := g.check, g.probeArrives(t)
	// After a stall the schedule slips, since a burst would reach a threshold early.
	t.nextProbe = simkit.Latest(t.nextProbe, c.now.Add(-seconds(check.interval)/probers))
	turn := t.takeTurn(check)
	probe := simkit.Probe{
		To:          netip.AddrPortFrom(t.machine.address, uint16(check.portFor(t.port))),
		Path:        check.path,
		UserAgent:   "ELB-HealthChecker/2.0",
		TLS:         check.protocol == "HTTPS",
		ProxyHeader: g.attributes.on(proxyProtocol),
		KeepAlive:   turn%2 == 0,
	}
	return func() {
		ctx, cancel := context.WithTimeout(p.ctx, c.clock.Wall(seconds(check.timeout)))
		defer cancel()
		passed := false
		if arrives {
			answer := p.probers[turn].Send(ctx, probe)
			passed = answer.Outcome == simkit.Answered && (check.protocol == "TCP" || check.accepts(answer.Status))
		} else {
			<-ctx.Done() // Security groups drop silently.
		}
		c.lock()
		defer c.mu.Unlock()
		if p.ctx.Err() == nil && t.inUse && t.readyAt.Equal(p.readyAt) {
			c.record(g, t, c.now, turn, passed)
		}
	}
}
