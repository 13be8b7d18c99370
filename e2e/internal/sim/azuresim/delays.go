package azuresim

import (
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type delays struct {
	// health is from a probe's verdict until the data plane follows.
	health simkit.Span
	// deployment is from the end of a balancer or pool write until the data plane follows.
	deployment                       simkit.Span
	poolWrite, healthCall, operation simkit.Span
	// poll is the Retry-After of an unfinished operation.
	poll time.Duration
}

// fastBounds is what an operator of a fast account would tell the controller.
// The delays below are not derived from it.
const fastBounds = `"lameduck": {"healthPropagation": "3s", "poolPropagation": "10s"}`

func delaysFor(timing sim.Timing) delays {
	if timing == sim.Realistic {
		return delays{
			health:     simkit.Between(2, 5),
			deployment: simkit.Between(2, 10),
			poolWrite:  simkit.Between(5, 20),
			healthCall: simkit.Between(2, 10),
			operation:  simkit.Between(2, 15),
			poll:       10 * time.Second,
		}
	}
	return delays{
		health:     simkit.Between(0.5, 2),
		deployment: simkit.Between(0.5, 2),
		poolWrite:  simkit.Between(1, 3),
		healthCall: simkit.Between(0.3, 1),
		operation:  simkit.Between(0.5, 2),
		poll:       time.Second,
	}
}
