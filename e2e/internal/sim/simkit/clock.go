// Package simkit holds the parts that every simulated cloud is built from.
package simkit

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// tick is how often a cloud looks for work.
const tick = 50 * time.Millisecond

// Clock is an account's time, which may run faster than the wall's.
type Clock struct {
	start   time.Time
	speedup float64
}

// NewClock starts a clock at the present. A speedup of zero means 1.
func NewClock(speedup float64) Clock {
	return Clock{start: time.Now(), speedup: cmp.Or(speedup, 1)}
}

// Now is the account's time.
func (c Clock) Now() time.Time {
	return c.start.Add(time.Duration(float64(time.Since(c.start)) * c.speedup))
}

// Wall converts a duration on the account's clock to one on the wall's.
func (c Clock) Wall(d time.Duration) time.Duration {
	return time.Duration(float64(d) / c.speedup)
}

// Span is the range of a delay.
type Span struct{ low, high float64 }

// Between is the span from low to high seconds.
func Between(low, high float64) Span { return Span{low, high} }

// Draw picks a delay, which is done afresh for each event.
func (s Span) Draw(random *rand.Rand) time.Duration {
	return time.Duration((s.low + random.Float64()*(s.high-s.low)) * float64(time.Second))
}

// Latest is the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Repeat calls step on every tick until it fails or ctx ends.
func Repeat(ctx context.Context, step func() error) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		if err := step(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}
