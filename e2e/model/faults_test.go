package model

import (
	"math/rand/v2"
	"time"
)

// fault is what befalls one call.
type fault string

const (
	none      fault = ""
	throttled fault = "throttled"
	// broken is a 5xx, and brokenLate one that comes after the call took effect.
	broken     fault = "5xx"
	brokenLate fault = "5xx after taking effect"
	// unanswered calls hang until the caller gives up.
	unanswered     fault = "timeout"
	unansweredLate fault = "timeout after taking effect"
	replyLost      fault = "reply lost"
	// stale repeats the last answer to the same read, if that is younger than maxStaleness.
	stale fault = "stale"
	crash fault = "crash"
)

const maxStaleness = 15 * time.Second

// callID is the nth call of one name. Unlike a plain count, it mostly survives a change of scheduling.
type callID struct {
	name string
	nth  int
}

// weather says which faults come, and how often.
type weather struct {
	// kinds strike that share of calls, and three times as many writes.
	kinds []fault
	share float64
	// staleShare is of the reads that have a recent answer to repeat.
	staleShare float64
	// crashShare is of writes, and a tenth of it of reads.
	crashShare float64
	// crashAtCount and crashAfter each name one more call to crash after.
	crashAtCount int
	crashAfter   callID
	// latency is about how long a call takes.
	latency time.Duration
}

// randomWeather leaves some kinds of fault out, so that the others get to meet.
func randomWeather(random *rand.Rand) weather {
	w := weather{
		share:        pick(random, []float64{0.01, 0.03, 0.1}),
		staleShare:   pick(random, []float64{0, 0.1, 0.4}),
		crashShare:   pick(random, []float64{0, 0.02, 0.08}),
		crashAtCount: 1 + random.IntN(80),
		latency:      pick(random, []time.Duration{200 * time.Millisecond, time.Second, time.Second, 2 * time.Second}),
	}
	for _, kind := range []fault{throttled, broken, brokenLate, unanswered, unansweredLate, replyLost} {
		if random.IntN(2) == 0 {
			w.kinds = append(w.kinds, kind)
		}
	}
	return w
}

func (w weather) draw(random *rand.Rand, id callID, count int, write bool) fault {
	share, crashShare := w.share, w.crashShare/10
	if write {
		share, crashShare = 3*w.share, w.crashShare
	}
	switch {
	case id == w.crashAfter || count == w.crashAtCount || random.Float64() < crashShare:
		return crash
	case len(w.kinds) > 0 && random.Float64() < share:
		return pick(random, w.kinds)
	case !write && random.Float64() < w.staleShare:
		return stale
	}
	return none
}
