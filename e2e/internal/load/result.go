package load

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// MinimumRate is the fewest new connections a second that prove anything.
	MinimumRate = 100
	// longestPause is the longest that a client may stand still and still have
	// seen every outage.
	longestPause = 500 * time.Millisecond
)

// Result is what a load lost.
type Result struct {
	// Sent counts connections. Failed got no answer in time.
	Sent   int `json:"sent"`
	Failed int `json:"failed"`
	// Streams counts the long connections among those sent. Cut were answered
	// but did not finish.
	Streams int `json:"streams"`
	Cut     int `json:"cut"`
	// SecondsWithFailures counts the seconds in which a failed connection began.
	SecondsWithFailures int `json:"secondsWithFailures"`
}

// Lossless reports whether nothing failed and nothing was cut.
func (r Result) Lossless() bool { return r.Failed == 0 && r.Cut == 0 }

// Summarize counts the outcomes. It fails if the load was too thin to trust.
func Summarize(outcomes []Outcome) (Result, error) {
	if len(outcomes) < MinimumRate {
		return Result{}, errors.New("the load ran for less than a second")
	}
	outcomes = slices.SortedFunc(slices.Values(outcomes), func(a, b Outcome) int { return a.Start.Compare(b.Start) })
	began := outcomes[0].Start
	result := Result{Sent: len(outcomes)}
	badSeconds := map[time.Duration]bool{}
	previous := began
	for _, outcome := range outcomes {
		if pause := outcome.Start.Sub(previous); pause > longestPause {
			return Result{}, fmt.Errorf("the load stood still for %s: free some CPU and run again", pause.Round(time.Millisecond))
		}
		previous = outcome.Start
		if outcome.Stream {
			result.Streams++
		}
		if outcome.Cut() {
			result.Cut++
		}
		if outcome.Failed() {
			result.Failed++
			badSeconds[outcome.Start.Sub(began).Truncate(time.Second)] = true
		}
	}
	result.SecondsWithFailures = len(badSeconds)
	if rate := float64(result.Sent) / previous.Sub(began).Seconds(); rate < MinimumRate {
		return Result{}, fmt.Errorf("the load opened %.0f connections a second, under %d: free some CPU and run again", rate, MinimumRate)
	}
	return result, nil
}
