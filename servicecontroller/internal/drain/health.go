package drain

import "github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"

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

func summarize(b *plan.Balancer, wanted plan.Membership) Health {
	switch {
	case wanted.Active == 0:
		return HealthNoNodes
	case wanted.Healthy > 0:
		return HealthServing
	case wanted.Pending > 0 || wanted.Unhealthy == 0:
		return HealthAdmitting
	case b.Local && len(b.Endpoints) == 0:
		return HealthNoEndpoints
	default:
		return HealthFailing
	}
}
