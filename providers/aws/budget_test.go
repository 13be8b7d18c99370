package aws

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

// spend makes so many calls at once, and returns when the last was let through.
func spend(ctx context.Context, b *budget, action string, calls int) time.Duration {
	start := time.Now()
	var running sync.WaitGroup
	for range calls {
		running.Go(func() {
			for _, bucket := range b.forELB(action) {
				_ = bucket.Take(ctx) // It fails only when the test ends.
			}
		})
	}
	running.Wait()
	return time.Since(start).Round(100 * time.Millisecond)
}

func TestTheBudgetMatchesAWSsBuckets(t *testing.T) {
	for _, test := range []struct {
		action         string
		percent, calls int
		want           time.Duration
	}{
		{"CreateLoadBalancer", 100, 12, 10 * time.Second},
		{"CreateListener", 100, 50, 10 * time.Second},
		{"RegisterTargets", 100, 59, 10 * time.Second},
		{"DescribeTags", 100, 120, 10 * time.Second},
		{"DescribeTags", 50, 60, 10 * time.Second},
		{"DescribeTags", 1, 2, 10 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := spend(t.Context(), newBudget(test.percent), test.action, test.calls); got != test.want {
				t.Errorf("%+v took %v", test, got)
			}
		})
	}
}

func TestRemovalsGoAheadOfABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, removing := newBudget(100), pace.WithPriority(t.Context(), pace.RemovingTargets)
		go spend(t.Context(), b, "DescribeTags", 1000)
		time.Sleep(10 * time.Second)
		if took := spend(removing, b, "DeregisterTargets", 19); took != 0 {
			t.Errorf("behind reads, a burst of removals took %v", took)
		}
		go spend(pace.WithPriority(t.Context(), pace.AddingTargets), b, "RegisterTargets", 1000)
		time.Sleep(10 * time.Second)
		if took := spend(removing, b, "DeregisterTargets", 8); took > 2*time.Second {
			t.Errorf("behind registrations, 8 removals took %v", took)
		}
	})
}

type throttlingAPI struct{}

func (throttlingAPI) Do(*http.Request) (*http.Response, error) {
	body := "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>"
	return &http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestEveryRetryPays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var paid []string
		client := elb.New(elb.Options{Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1"), HTTPClient: throttlingAPI{}},
			elb.WithAPIOptions(meter(func(action string) []*pace.Bucket {
				paid = append(paid, action)
				return nil
			})))
		_, err := client.DescribeTargetGroups(t.Context(), nil)
		if !hasCode(err, "Throttling") || len(paid) != 3 || paid[0] != "DescribeTargetGroups" {
			t.Errorf("paid for %v, and got %v", paid, err)
		}
	})
}
