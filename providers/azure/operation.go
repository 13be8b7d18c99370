package azure

import (
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

const (
	firstPoll   = 250 * time.Millisecond
	slowestPoll = time.Second

	maxRounds    = 10
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

// ifUnchanged makes a write depend on the resource still having that ETag or,
// if there is none, on its not existing. The SDK has no option for this.
func ifUnchanged(ctx context.Context, etag string) context.Context {
	if etag == "" {
		return policy.WithHTTPHeader(ctx, http.Header{"If-None-Match": {"*"}})
	}
	return policy.WithHTTPHeader(ctx, http.Header{"If-Match": {etag}})
}

// operate starts an operation and follows it to its end. The SDK's own loop
// would take Azure's advice to wait ten seconds, a third of a spot node's notice.
func operate[T any](ctx context.Context, b *budget, action string, begin func() (*runtime.Poller[T], error)) (result T, err error) {
	poller, err := begin()
	for pause := b.shorten(firstPoll); err == nil && !poller.Done(); pause = min(pause*3/2, slowestPoll) {
		if err = pace.Sleep(ctx, pause); err == nil {
			_, err = poller.Poll(ctx) //nolint:bodyclose // The SDK has read and closed it.
			// An operation that cannot be found says nothing of its resource.
			if gone(describe(action, err)) {
				return result, &refusal{action: action, status: http.StatusOK, code: codeCanceled, message: "the operation has vanished"}
			}
		}
	}
	if err == nil {
		result, err = poller.Result(ctx)
	}
	return result, describe(action, err)
}

// untilSettled repeats a round of read, decide and write while it loses to other writers.
func untilSettled(ctx context.Context, b *budget, round func() error) error {
	backoff := b.shorten(firstBackoff)
	for n := 1; ; n++ {
		err := round()
		if !contended(err) || n == maxRounds {
			return err
		}
		if pace.Sleep(ctx, max(wait.Jitter(backoff, 0.5), min(refusalIn(err).retryAfter, maxRetryDelay))) != nil {
			return err
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// isolate takes items that were tried together with the result err. If Azure
// rejected or failed them it tries ever smaller parts, and reports each item's own result.
func isolate[T any](items []T, err error, try func([]T) error, report func(T, error)) {
	if len(items) > 1 && (rejected(err) || failedLater(err)) {
		for _, half := range [][]T{items[:len(items)/2], items[len(items)/2:]} {
			isolate(half, try(half), try, report)
		}
		return
	}
	for _, item := range items {
		report(item, err)
	}
}
