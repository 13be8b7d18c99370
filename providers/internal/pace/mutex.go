package pace

import (
	"context"
	"sync"
)

// Mutex is for holding across cloud calls, which can take minutes: a caller
// stops waiting for it when its context ends. The zero value is ready.
type Mutex struct {
	made sync.Once
	held chan struct{}
}

// Lock holds the mutex unless it returns an error.
func (m *Mutex) Lock(ctx context.Context) error {
	m.made.Do(func() { m.held = make(chan struct{}, 1) })
	select {
	case m.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock follows a Lock that succeeded.
func (m *Mutex) Unlock() { <-m.held }

// With holds the mutex while work runs.
func (m *Mutex) With(ctx context.Context, work func() error) error {
	if err := m.Lock(ctx); err != nil {
		return err
	}
	defer m.Unlock()
	return work()
}
