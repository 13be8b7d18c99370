package azuresim

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/passthrough"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// Run implements sim.Cloud. It returns nil when ctx ends, having stopped
// forwarding. An account with no Network keeps time without it.
func (c *Cloud) Run(ctx context.Context) error {
	if c.options.Network == nil {
		<-ctx.Done()
		return nil
	}
	plane, err := passthrough.Open(*c.options.Network, c.options.Seed, probeSource)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var probers sync.WaitGroup
	defer probers.Wait()
	defer stop()
	err = simkit.Repeat(ctx, func() error {
		c.lock()
		var frontends []passthrough.Frontend
		for _, b := range c.balancers {
			frontends = append(frontends, c.forwarding(b)...)
			for _, k := range b.checks {
				if !k.watched {
					k.watched = true
					probers.Go(func() { c.watch(ctx, b, k) })
				}
			}
		}
		c.mu.Unlock()
		return plane.Apply(frontends)
	})
	return errors.Join(err, plane.Close())
}

// forwarding says what the data plane does for each IPv4 rule.
func (c *Cloud) forwarding(b *balancer) (frontends []passthrough.Frontend) {
	for _, r := range b.live.rules {
		if !r.frontend.address.Is4() {
			continue
		}
		f := passthrough.Frontend{
			Address: r.frontend.address, Protocol: passthrough.Protocol(strings.ToLower(string(r.protocol))), Ports: passthrough.Port(r.frontendPort),
			Backends: c.backends(b, r),
			ByClient: *r.model.LoadDistribution != armnetwork.LoadDistributionDefault,
			Idle:     c.clock.Wall(time.Duration(*r.model.IdleTimeoutInMinutes) * time.Minute),
			Strays:   passthrough.Drop,
		}
		if *r.model.EnableTCPReset {
			f.Strays = passthrough.Reset
		}
		frontends = append(frontends, f)
	}
	return frontends
}

func (c *Cloud) backends(b *balancer, r *rule) (backends []passthrough.Backend) {
	// Packets would reach the frontend's address on another port, where no node listens.
	if r.floating && r.backendPort != r.frontendPort {
		return nil
	}
	members := b.live.membersOf(r)
	reasons := judge(r, members, func(m member) result {
		if b.checks[keyOf(r.probe, m.address)].routed {
			return passed
		}
		return undecided
	})
	if len(members) == 1 && !reasons[0].up() {
		return nil
	}
	for i, m := range members {
		if reasons[i] == forcedDown && c.options.Quirks.DownResetsConnections {
			continue
		}
		backend := passthrough.Backend{Address: m.address, Firewall: c.firewall(r.arrivalAt(m.address))}
		if reasons[i].up() {
			backend.Weight = 1
		}
		if !r.floating {
			backend.Port = r.backendPort
		}
		backends = append(backends, backend)
	}
	return backends
}

// watch probes one member over one connection, for as long as the check lasts.
func (c *Cloud) watch(ctx context.Context, b *balancer, k *check) {
	var prober simkit.Prober
	defer prober.Close()
	for {
		c.lock()
		p, wait := k.probe, c.clock.Wall(k.due.Sub(c.now))
		current := b.checks[keyOf(p, k.member)] == k && slices.Contains(c.balancers, b)
		reachable := wait <= 0 && c.options.Network.Nodes.Contains(k.member) && c.letsProbeIn(k.member, p.port)
		if wait <= 0 {
			k.due = c.now.Add(p.interval)
		}
		c.mu.Unlock()
		if !current || ctx.Err() != nil {
			return
		}
		if wait > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(wait):
			}
			continue
		}
		r := c.send(ctx, &prober, p, k.member, reachable)
		c.lock()
		c.record(k, r, c.now)
		c.mu.Unlock()
	}
}

func (c *Cloud) send(ctx context.Context, prober *simkit.Prober, p *probe, member netip.Addr, reachable bool) result {
	ctx, cancel := context.WithTimeout(ctx, c.clock.Wall(p.timeout()))
	defer cancel()
	if !reachable {
		<-ctx.Done()
		return silent
	}
	switch answer := prober.Send(ctx, simkit.Probe{
		To: netip.AddrPortFrom(member, uint16(p.port)), From: probeSource, Path: p.path, UserAgent: "Load Balancer Agent", KeepAlive: true,
	}); {
	case answer.Outcome == simkit.Silent:
		return silent
	case answer.Outcome == simkit.Refused:
		return refused
	case p.path != "" && answer.Status != http.StatusOK:
		return badStatus
	}
	return passed
}
