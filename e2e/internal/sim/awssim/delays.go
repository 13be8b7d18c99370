package awssim

import (
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// clock is the account's time, which runs speedup times as fast as the wall's.
type clock struct {
	start   time.Time
	speedup float64
}

func (c clock) now() time.Time {
	return c.start.Add(time.Duration(float64(time.Since(c.start)) * c.speedup))
}

// wall converts a duration on the account's clock to one on the wall's.
func (c clock) wall(d time.Duration) time.Duration {
	return time.Duration(float64(d) / c.speedup)
}

// span is the range of a delay, in seconds.
type span struct{ low, high float64 }

type delays struct {
	// health is from a change in the health API until the data plane follows.
	health         span
	registration   span
	deregistration span
	provisioning   span
	// release is how long a deleted resource still holds what it used.
	release span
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
			health:         span{30, 40},
			registration:   span{180, 300},
			deregistration: span{110, 130},
			provisioning:   span{120, 180},
			release:        span{10, 20},
		}
	}
	return delays{
		health:         span{2, 4},
		registration:   span{4, 8},
		deregistration: span{8, 12},
		provisioning:   span{2, 4},
		release:        span{1, 3},
	}
}

// draw picks a delay afresh for each event.
func (c *Cloud) draw(s span) time.Duration {
	return time.Duration((s.low + c.random.Float64()*(s.high-s.low)) * float64(time.Second))
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
