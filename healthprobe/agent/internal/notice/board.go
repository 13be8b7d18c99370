package notice

import (
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Memory is how long a notice stands with no clear answer about it. It outlasts
// a preemption, and Azure's slow first call after a restart.
const Memory = 10 * time.Minute

// Board holds the last clear answer about each of a source's documents. It does
// no I/O and reads no clock. The zero value holds nothing.
type Board struct {
	entries []entry
}

type entry struct {
	reasons []string
	finding finding
	// seen is zero until the document has been read or a notice inherited.
	seen time.Time
}

// NewBoard returns an empty board for the source's readings.
func (s *Source) NewBoard() Board {
	var board Board
	for _, document := range s.documents {
		board.entries = append(board.entries, entry{reasons: document.reasons})
	}
	return board
}

// Inherit adds the notice that an earlier agent left on the Node. It stands
// until the document that gave it is read.
func (b *Board) Inherit(notice healthprobe.Notice, now time.Time) {
	if len(b.entries) == 0 {
		return
	}
	e := &b.entries[max(0, slices.IndexFunc(b.entries, func(e entry) bool { return slices.Contains(e.reasons, notice.Reason) }))]
	if e.seen.IsZero() {
		e.finding, e.seen = finding{Notice: notice}, now
	} else {
		e.finding = steady(finding{Notice: notice}, e.finding)
	}
}

// Add replaces what is known of the reading's document.
func (b *Board) Add(reading Reading, now time.Time) {
	e := &b.entries[reading.document]
	e.finding, e.seen = steady(e.finding, reading.finding), now
}

// steady keeps an estimated time from creeping forward with each reading.
func steady(before, after finding) finding {
	if after.estimated && after.Reason == before.Reason {
		after.At = sooner(before, after).At
	}
	return after
}

// Standing returns the soonest notice. Its Reason is empty if none stands.
func (b *Board) Standing(now time.Time) healthprobe.Notice {
	var soonest finding
	for _, e := range b.entries {
		if now.Sub(e.seen) < Memory {
			soonest = sooner(soonest, e.finding)
		}
	}
	return soonest.Notice
}
