package aws

import (
	"context"
	"strings"
	"time"

	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
)

// priority orders the calls that wait for the budget.
type priority int

const (
	routine priority = iota
	addingTargets
	removingTargets
)

type priorityKey struct{}

func withPriority(ctx context.Context, p priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// budget mirrors the token buckets with which AWS throttles an account, so that
// calls queue here, where target changes can go first, rather than fail there.
type budget struct {
	elbAll, elbReads, elbTargets, elbWrites, elbCreates *bucket
	ec2Reads, ec2Rules, ec2Writes                       *bucket
}

func newBudget(percent int) *budget {
	scale := float64(percent) / 100
	sized := func(burst, perSecond, reserve float64, urgent priority) *bucket {
		size := max(1, int(burst*scale))
		return &bucket{
			tokens:  rate.NewLimiter(rate.Limit(perSecond*scale), size),
			reserve: min(reserve*scale, float64(size-1)),
			urgent:  urgent,
			turn:    make(chan struct{}, 1),
		}
	}
	return &budget{
		// The reserve lets target changes spend their own whole burst at any moment.
		elbAll:     sized(40, 10, 20, addingTargets),
		elbReads:   sized(40, 10, 0, addingTargets),
		elbTargets: sized(20, 4, 0, removingTargets),
		elbWrites:  sized(20, 3, 0, addingTargets),
		elbCreates: sized(10, 0.2, 0, addingTargets),
		ec2Reads:   sized(100, 20, 0, addingTargets),
		ec2Rules:   sized(50, 5, 0, addingTargets),
		ec2Writes:  sized(50, 5, 0, addingTargets),
	}
}

func (b *budget) forELB(action string) []*bucket {
	switch {
	case strings.HasPrefix(action, "Describe"):
		return []*bucket{b.elbReads, b.elbAll}
	case action == "RegisterTargets" || action == "DeregisterTargets":
		return []*bucket{b.elbTargets, b.elbAll}
	case action == "CreateLoadBalancer" || action == "SetSubnets":
		return []*bucket{b.elbCreates, b.elbAll}
	default:
		return []*bucket{b.elbWrites, b.elbAll}
	}
}

func (b *budget) forEC2(action string) []*bucket {
	switch {
	case strings.HasPrefix(action, "Describe"):
		return []*bucket{b.ec2Reads}
	case strings.HasSuffix(action, "SecurityGroupIngress"):
		return []*bucket{b.ec2Rules}
	default:
		return []*bucket{b.ec2Writes}
	}
}

// bucket lets urgent calls borrow against future tokens. The others line up, and
// take a token only while nothing is owed and the reserve is whole.
type bucket struct {
	tokens  *rate.Limiter
	reserve float64
	urgent  priority
	turn    chan struct{}
}

func (b *bucket) take(ctx context.Context) error {
	if p, _ := ctx.Value(priorityKey{}).(priority); p >= b.urgent {
		return b.tokens.Wait(ctx)
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		lacking := b.reserve + 1 - b.tokens.Tokens()
		if lacking <= 0 && b.tokens.Allow() {
			return nil
		}
		refill := time.Duration(lacking / float64(b.tokens.Limit()) * float64(time.Second))
		if err := sleep(ctx, max(refill, time.Millisecond)); err != nil {
			return err
		}
	}
}

// meter sits inside the SDK's retry loop, so that every attempt pays.
func meter(bucketsFor func(action string) []*bucket) func(*middleware.Stack) error {
	pay := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		for _, b := range bucketsFor(middleware.GetOperationName(ctx)) {
			if err := b.take(ctx); err != nil {
				return middleware.FinalizeOutput{}, middleware.Metadata{}, err
			}
		}
		return next.HandleFinalize(ctx, in)
	}
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("RateBudget", pay), "Retry", middleware.After)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
