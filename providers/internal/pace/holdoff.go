package pace

import (
	"maps"
	"sync"
	"time"
)

const (
	firstHoldoff = 2 * time.Second
	maxHoldoff   = 2 * time.Minute
)

// Holdoffs remembers refusals, so that frequent callers do not spend the budget
// on repeating them. The zero value is ready.
type Holdoffs[K comparable] struct {
	mu      sync.Mutex
	entries map[K]holdoff
}

type holdoff struct {
	err   error
	until time.Time
	span  time.Duration
}

// Check returns the last refusal while it is too early to try again.
func (h *Holdoffs[K]) Check(key K, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if entry := h.entries[key]; now.Before(entry.until) {
		return entry.err
	}
	return nil
}

// Fail records a refusal, and doubles the wait for the next try.
func (h *Holdoffs[K]) Fail(key K, err error, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.entries == nil {
		h.entries = map[K]holdoff{}
	}
	maps.DeleteFunc(h.entries, func(_ K, entry holdoff) bool { return now.Sub(entry.until) > maxHoldoff })
	// Calls that were in flight together count as one refusal.
	if last := h.entries[key]; !now.Before(last.until) {
		span := min(max(2*last.span, firstHoldoff), maxHoldoff)
		h.entries[key] = holdoff{err: err, until: now.Add(span), span: span}
	}
}

// Clear forgets the refusals.
func (h *Holdoffs[K]) Clear(key K) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.entries, key)
}
