package azure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

func (p *provider) Observe(ctx context.Context, owner providers.Owner) (providers.Observation, error) {
	asked := time.Now()
	for _, b := range p.balancers() {
		b.renew(owner.UID)
	}
	b, l, err := p.locate(ctx, owner, asked.Add(-p.account.budget.shorten(layoutLife)))
	if err != nil {
		return providers.Observation{}, err
	}

	var observation providers.Observation
	var unread error
	verdicts := map[family]map[joiner]providers.Health{}
	for f, rules := range l.tenants[owner.UID].rules {
		settings, found := l.probes[rules[0].probe]
		if !found {
			// Admin states have no effect without a probe. This has the Service mended at once.
			return providers.Observation{}, notFound(owner)
		}
		observation.ProbePort, observation.ProbePath, observation.Timing = settings.port, settings.path, p.tuning.timing(settings)
		verdicts[f], err = p.health.read(ctx, subject{balancer: b.name, pool: f, probe: rules[0].probe}, rules[0].name, l.pools[f].members, asked)
		unread = cmp.Or(unread, err)
	}
	// The wait for health may have outlasted a change of members.
	if l = b.layout.last(); !l.serves(owner.UID) {
		return providers.Observation{}, notFound(owner)
	}
	if unread != nil {
		return providers.Observation{}, unread
	}
	observation.Targets = healthIn(l, verdicts)
	return observation, nil
}

var bestToWorst = []providers.Health{providers.Healthy, providers.Pending, providers.Unhealthy, providers.Draining}

// healthIn returns each member's worst health over the pools that verdicts has
// an entry for. A member with no verdict is Pending.
func healthIn(l *layout, verdicts map[family]map[joiner]providers.Health) map[providers.Instance]providers.Health {
	targets := map[providers.Instance]providers.Health{}
	for f := range verdicts {
		for instance := range l.pools[f].members {
			targets[instance] = providers.Healthy
		}
	}
	for instance := range targets {
		for f, verdict := range verdicts {
			m := l.pools[f].members[instance]
			health := cmp.Or(verdict[joiner{instance, m.address}], providers.Pending)
			if m.state == down {
				health = providers.Draining
			}
			if slices.Index(bestToWorst, health) > slices.Index(bestToWorst, targets[instance]) {
				targets[instance] = health
			}
		}
	}
	return targets
}
