package gcpsim

import (
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type delays struct {
	// health is from a change in the health API until the data plane follows.
	health simkit.Span
	// attach and detach are from the request until new connections follow.
	attach, detach simkit.Span
	operation      simkit.Span
}

func delaysFor(timing sim.Timing) delays {
	if timing == sim.Realistic {
		return delays{
			health:    simkit.Between(1, 5),
			attach:    simkit.Between(10, 30),
			detach:    simkit.Between(10, 30),
			operation: simkit.Between(3, 20),
		}
	}
	return delays{
		health:    simkit.Between(0.5, 2),
		attach:    simkit.Between(2, 5),
		detach:    simkit.Between(2, 5),
		operation: simkit.Between(0.3, 1.5),
	}
}

// after draws a delay, and returns the time at which it ends.
func (c *Cloud) after(delay simkit.Span) time.Time { return c.now.Add(delay.Draw(c.random)) }

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
