// Package work runs workers on client-go's queues.
package work

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// NewQueue returns a queue that reports metrics under name, and on which each
// key backs off by itself, from first to longest.
func NewQueue[K comparable](name string, first, longest time.Duration) workqueue.TypedRateLimitingInterface[K] {
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[K](first, longest),
		workqueue.TypedRateLimitingQueueConfig[K]{Name: name})
}

// Run handles the queue's keys on that many workers, and returns when ctx has
// ended and so have they.
func Run[K comparable](ctx context.Context, queue workqueue.TypedInterface[K], workers int, handle func(context.Context, K)) {
	context.AfterFunc(ctx, queue.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, closed := queue.Get(); !closed && ctx.Err() == nil; key, closed = queue.Get() {
				handle(ctx, key)
				queue.Done(key)
			}
		})
	}
	running.Wait()
}
