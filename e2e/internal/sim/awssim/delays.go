package awssim

import (
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type delays struct {
	// health is from a change in the health API until the data plane follows.
	health         simkit.Span
	registration   simkit.Span
	deregistration simkit.Span
	provisioning   simkit.Span
	// release is how long a deleted resource still holds what it used.
	release simkit.Span
}

// fastBounds is what an operator of a fast account would tell the controller.
// The delays below are not derived from it.
const fastBounds = `
[Lameduck]
UnhealthyPropagation = 5s
DeregistrationPropagation = 15s
RegistrationPropagation = 15s
`

func delaysFor(timing sim.Timing) delays {
	if timing == sim.Realistic {
		return delays{
			health:         simkit.Between(30, 40),
			registration:   simkit.Between(180, 300),
			deregistration: simkit.Between(110, 130),
			provisioning:   simkit.Between(120, 180),
			release:        simkit.Between(10, 20),
		}
	}
	return delays{
		health:         simkit.Between(2, 4),
		registration:   simkit.Between(4, 8),
		deregistration: simkit.Between(8, 12),
		provisioning:   simkit.Between(2, 4),
		release:        simkit.Between(1, 3),
	}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
