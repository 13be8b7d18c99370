package gcpsim

import (
	"net/http"
	"strconv"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const (
	weightHeader = "X-Load-Balancing-Endpoint-Weight"
	maxWeight    = 1000
	// probersPerTarget take turns. The first keeps its connection alive.
	probersPerTarget = 2
)

// The states of an endpoint, and what can be wrong with its weight.
const (
	healthy   = "HEALTHY"
	unhealthy = "UNHEALTHY"
	unknown   = "UNKNOWN"
	draining  = "DRAINING"

	missingWeight     = "MISSING_WEIGHT"
	invalidWeight     = "INVALID_WEIGHT"
	unavailableWeight = "UNAVAILABLE_WEIGHT"
)

// verdict is what the probes have made of a target.
type verdict struct {
	state       string
	weight      float64
	weightError string
}

var unprobed = verdict{state: unknown, weightError: unavailableWeight}

// tally turns the answers to probes into a verdict.
type tally struct {
	verdict
	// streaks counts each prober's latest passes, or as a negative its failures.
	streaks [probersPerTarget]int
}

// record counts one answer. The state changes once every prober has reached the
// threshold, so neither kind decides alone, but a new target needs only one pass.
func (t *tally) record(prober int, answer simkit.Answer, check *healthCheck) {
	passed := answer.Status == http.StatusOK
	if streak := &t.streaks[prober]; passed {
		*streak = min(max(*streak, 0)+1, check.HealthyThreshold)
	} else {
		*streak = max(min(*streak, 0)-1, -check.UnhealthyThreshold)
	}
	up, down := true, true
	for _, streak := range t.streaks {
		up, down = up && streak >= check.HealthyThreshold, down && -streak >= check.UnhealthyThreshold
	}
	switch {
	case up || passed && t.state == unknown:
		t.state = healthy
	case down:
		t.state = unhealthy
	}
	t.weigh(answer)
}

// weigh keeps the last weight of a target that gives no answer.
func (v *verdict) weigh(answer simkit.Answer) {
	text := answer.Header.Get(weightHeader)
	weight, err := strconv.ParseFloat(text, 32)
	switch {
	case answer.Outcome != simkit.Answered:
		v.weightError = unavailableWeight
	case text == "":
		v.weight, v.weightError = 0, missingWeight
	case err == nil && weight >= 0 && weight <= maxWeight:
		v.weight, v.weightError = weight, ""
	default:
		v.weight, v.weightError = 0, invalidWeight
	}
}

// echo follows a verdict after a delay, and keeps its changes in order.
type echo struct {
	current verdict
	coming  []delayedVerdict
}

type delayedVerdict struct {
	verdict
	at time.Time
}

func (e *echo) at(now time.Time) verdict {
	for len(e.coming) > 0 && !e.coming[0].at.After(now) {
		e.current, e.coming = e.coming[0].verdict, e.coming[1:]
	}
	return e.current
}
