package aws

import "sync"

// callLock is a mutex that may be held across calls to AWS. Unlike with
// sync.Mutex, a simulated clock runs on while goroutines wait for it.
type callLock struct {
	once sync.Once
	held chan struct{}
}

func (l *callLock) Lock() {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	l.held <- struct{}{}
}

func (l *callLock) Unlock() { <-l.held }
