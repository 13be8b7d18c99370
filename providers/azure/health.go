package azure

import (
	"context"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

const (
	// A reading is renewed after readingLife if the budget has room, and is not
	// used after maxReadingAge.
	readingLife   = 2 * time.Second
	maxReadingAge = 15 * time.Second
	healthTimeout = time.Minute
)

// subject is what a health call is about. Rules that agree in it have the same answer.
type subject struct {
	balancer string
	pool     family
	probe    string
}

// healthReader shares and rations rule health calls, which are slow and count as writes.
type healthReader struct {
	account *account
	failed  pace.Holdoffs[subject]

	mu       sync.Mutex
	readings map[subject]reading
	calls    map[subject]*healthCall
	// denied is set while the role is known to lack the call.
	denied error
}

type reading struct {
	verdicts     map[joiner]providers.Health
	began, ended time.Time
}

type healthCall struct {
	// begins is when the budget allows it.
	begins time.Time
	done   chan struct{}
}

func newHealthReader(a *account) *healthReader {
	return &healthReader{account: a, readings: map[subject]reading{}, calls: map[subject]*healthCall{}}
}

// read returns the probe's verdicts as of at most maxReadingAge before asked, or
// nil if there are none. It waits only if it has no such reading, which slows
// the callers down to what the budget allows.
func (h *healthReader) read(ctx context.Context, s subject, rule string, pool members, asked time.Time) map[joiner]providers.Health {
	if len(pool) == 0 {
		return nil
	}
	h.mu.Lock()
	last := h.readings[s]
	usable := asked.Sub(last.began) <= maxReadingAge
	due := !usable || time.Since(last.ended) >= h.account.budget.shorten(readingLife)
	if due && h.calls[s] == nil && h.failed.Check(s, time.Now()) == nil {
		if !usable {
			h.beginLocked(ctx, s, rule, pool, h.account.budget.health.Reserve().Delay())
		} else if h.account.budget.health.Allow() {
			h.beginLocked(ctx, s, rule, pool, 0)
		}
	}
	call := h.calls[s]
	h.mu.Unlock()
	if usable {
		return last.verdicts
	}
	if call != nil {
		select {
		case <-call.done:
		case <-time.After(time.Until(call.begins.Add(maxReadingAge))):
		case <-ctx.Done():
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if last = h.readings[s]; asked.Sub(last.began) > maxReadingAge {
		return nil
	}
	return last.verdicts
}

func (h *healthReader) beginLocked(ctx context.Context, s subject, rule string, pool members, delay time.Duration) {
	call := &healthCall{begins: time.Now().Add(delay), done: make(chan struct{})}
	h.calls[s] = call
	go func() {
		defer close(call.done)
		time.Sleep(delay)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
		defer cancel()
		a := h.account
		answer, err := operate(ctx, a.budget, "loadBalancers/loadBalancingRules/health/action",
			func() (*runtime.Poller[armnetwork.LoadBalancerLoadBalancingRulesClientHealthResponse], error) {
				return a.clients.NewLoadBalancerLoadBalancingRulesClient().BeginHealth(ctx, a.balancerGroup, s.balancer, rule, nil)
			})

		h.mu.Lock()
		defer h.mu.Unlock()
		now := time.Now()
		delete(h.calls, s)
		maps.DeleteFunc(h.readings, func(_ subject, r reading) bool { return now.Sub(r.ended) > healthTimeout })
		switch {
		case err == nil:
			h.readings[s] = reading{verdicts: verdictsIn(answer.LoadBalancerHealthPerRule, pool), began: call.begins, ended: now}
			h.denied = nil
			h.failed.Clear(s)
		case gone(err):
			// Its Service has just dropped the rule, and the next caller names another.
		default:
			klog.FromContext(ctx).Error(err, "Cannot read the targets' health", "balancer", s.balancer, "rule", rule)
			h.failed.Fail(s, err, now)
			if refusalIn(err).status == http.StatusForbidden {
				h.denied = explain(err)
			}
		}
	}()
}

func (h *healthReader) denial() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.denied
}

// verdictsIn ties the answer to the members that were there when it was asked
// for, so that a new machine does not inherit the health of its address.
func verdictsIn(answer armnetwork.LoadBalancerHealthPerRule, pool members) map[joiner]providers.Health {
	byAddress := map[netip.Addr]providers.Health{}
	for _, entry := range answer.LoadBalancerBackendAddresses {
		byAddress[parseAddress(entry.IPAddress)] = verdictOf(value(entry.State), value(entry.Reason))
	}
	verdicts := make(map[joiner]providers.Health, len(pool))
	for instance, m := range pool {
		verdicts[joiner{instance, m.address}] = byAddress[m.address]
	}
	return verdicts
}

func verdictOf(state, reason string) providers.Health {
	switch {
	case reason == "Up_Probe_AllDownIsUp":
		return providers.Unhealthy
	case strings.HasSuffix(reason, "_Admin"), reason == "Down_Probe_ApproachingHealthyThreshold", reason == "NA":
		return providers.Pending
	case strings.EqualFold(state, "Up"):
		return providers.Healthy
	default:
		return providers.Unhealthy
	}
}
