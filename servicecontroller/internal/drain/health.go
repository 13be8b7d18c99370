package drain

import (
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// Health sums up a balancer's targets.
type Health int

// What can be said of a balancer.
const (
	// HealthUnknown is a balancer that has not been read yet.
	HealthUnknown Health = iota
	// HealthMissing is a balancer that the cloud does not have.
	HealthMissing
	// HealthServing has at least one healthy target.
	HealthServing
	// HealthAdmitting has none yet, but some on their way in.
	HealthAdmitting
	// HealthNoEndpoints is a Local balancer whose probes rightly fail everywhere.
	HealthNoEndpoints
	// HealthNoNodes has no node that could be a target.
	HealthNoNodes
	// HealthFailing has targets that should pass their probes, and none does.
	HealthFailing
)

func summarize(b plan.Balancer, targets []providers.Target) Health {
	found := map[providers.Health]bool{}
	for _, target := range targets {
		if !target.Draining {
			found[b.Targets[target.Instance]] = true
		}
	}
	switch {
	case len(found) == 0:
		return HealthNoNodes
	case found[providers.Healthy]:
		return HealthServing
	case found[providers.Pending] || !found[providers.Unhealthy]:
		return HealthAdmitting
	case b.Local && len(b.Endpoints) == 0:
		return HealthNoEndpoints
	default:
		return HealthFailing
	}
}
