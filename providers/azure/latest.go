package azure

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// latest holds the newest known state of a resource that Services share, and
// lets callers who arrive together share one read. Values are never changed.
type latest[T any] struct {
	read    func(context.Context) (T, error)
	reading *semaphore.Weighted

	mu    sync.Mutex
	state T
	// at is when the read of state began, or when the write that made it ended.
	at, doubtedAt time.Time
}

func newLatest[T any](initial T, read func(context.Context) (T, error)) *latest[T] {
	return &latest[T]{state: initial, read: read, reading: semaphore.NewWeighted(1)}
}

// get returns a state from after since. The zero time accepts any that is not in doubt.
func (l *latest[T]) get(ctx context.Context, since time.Time) (T, error) {
	if state, ok := l.cached(since); ok {
		return state, nil
	}
	if err := l.reading.Acquire(ctx, 1); err != nil {
		return l.last(), err
	}
	defer l.reading.Release(1)
	if state, ok := l.cached(since); ok {
		return state, nil
	}
	return l.refresh(ctx)
}

// refresh reads at once, behind no other reader.
func (l *latest[T]) refresh(ctx context.Context) (T, error) {
	began := time.Now()
	state, err := l.read(ctx)
	if err == nil {
		l.set(state, began)
	}
	return l.last(), err
}

func (l *latest[T]) cached(since time.Time) (state T, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state, l.at.After(since) && l.at.After(l.doubtedAt)
}

// last returns the state however old it is.
func (l *latest[T]) last() T {
	state, _ := l.cached(time.Time{})
	return state
}

func (l *latest[T]) set(state T, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !at.Before(l.at) {
		l.state, l.at = state, at
	}
}

// doubt follows a write whose outcome is not known.
func (l *latest[T]) doubt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.doubtedAt = time.Now()
}
