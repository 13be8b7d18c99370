package work

import (
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// LanedQueue is a queue on which urgent keys go ahead of the others.
type LanedQueue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	lanes *lanes[K]
}

// NewLanedQueue is NewQueue with two lanes.
func NewLanedQueue[K comparable](name string, first, longest time.Duration) LanedQueue[K] {
	l := &lanes[K]{hurried: map[K]bool{}}
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Name: name, Queue: l})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Name: name, Queue: queue})
	return LanedQueue[K]{lanes: l, TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[K](first, longest),
		workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying})}
}

// Hurry adds the key to the urgent lane, after the delay.
func (q LanedQueue[K]) Hurry(key K, delay time.Duration) {
	q.lanes.mu.Lock()
	q.lanes.hurried[key] = true
	q.lanes.mu.Unlock()
	q.AddAfter(key, delay)
}

// lanes is the order of a workqueue, which calls it under its own lock.
type lanes[K comparable] struct {
	urgent, routine []K

	mu      sync.Mutex
	hurried map[K]bool
}

func (l *lanes[K]) takeHurried(key K) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer delete(l.hurried, key)
	return l.hurried[key]
}

func (l *lanes[K]) Push(key K) {
	if l.takeHurried(key) {
		l.urgent = append(l.urgent, key)
	} else {
		l.routine = append(l.routine, key)
	}
}

// Touch is called for a key that is added while it waits.
func (l *lanes[K]) Touch(key K) {
	if !l.takeHurried(key) {
		return
	}
	if i := slices.Index(l.routine, key); i >= 0 {
		l.routine, l.urgent = slices.Delete(l.routine, i, i+1), append(l.urgent, key)
	}
}

func (l *lanes[K]) Pop() K {
	lane := &l.routine
	if len(l.urgent) > 0 {
		lane = &l.urgent
	}
	key := (*lane)[0]
	*lane = (*lane)[1:]
	return key
}

func (l *lanes[K]) Len() int { return len(l.urgent) + len(l.routine) }
