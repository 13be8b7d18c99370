package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

var errLate = errors.New("no answer has come in time")

// subject is what a health call is about. Rules that agree in it have the same answer.
type subject struct {
	balancer string
	pool     poolName
	probe    string
}

// healthReader shares and rations rule health calls, which are slow and count as writes.
type healthReader struct {
	account *account
	failed  pace.Holdoffs[subject]

	mu      sync.Mutex
	watches map[subject]*watch
	// denied is set while the role is known to lack the call.
	denied error
}

// watch is what is known of one subject.
type watch struct {
	// verdicts are from the last call that was answered.
	verdicts     map[joiner]providers.Health
	began, ended time.Time
	// call is nil unless one is queued or running.
	call    *healthCall
	askedAt time.Time
	// told is set once a caller has had verdicts, and ailing while calls fail or come too late.
	told, ailing bool
}

func (w *watch) usable(asked time.Time) bool { return asked.Sub(w.began) <= maxReadingAge }

type healthCall struct {
	// begins is when the budget allows it.
	begins time.Time
	done   chan struct{}
}

func newHealthReader(a *account) *healthReader {
	return &healthReader{account: a, watches: map[subject]*watch{}}
}

// read returns the probe's verdicts as of at most maxReadingAge before asked. It
// waits only if it has no such reading and one can be expected, which slows the
// callers down to what the budget allows.
//
// Losing sight of the verdicts is an error, so that the caller goes on from those
// that it has. Never having had any is not, or no target would ever be set.
func (h *healthReader) read(ctx context.Context, s subject, rule string, pool members, asked time.Time) (map[joiner]providers.Health, error) {
	if len(pool) == 0 {
		return nil, nil
	}
	w, awaited := h.renew(s, rule, pool, asked)
	if awaited != nil {
		select {
		case <-awaited.done:
		case <-time.After(time.Until(awaited.begins.Add(maxReadingAge))):
		case <-ctx.Done():
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case w.usable(asked):
		w.told = true
		return w.verdicts, nil
	case w.told:
		cause := cmp.Or(h.denied, h.failed.Check(s, time.Now()), errLate)
		return nil, fmt.Errorf("the health of rule %s is out of date: %w", rule, cause)
	}
	return nil, nil
}

// renew starts a call if one is due, and returns the call to wait for, if any.
func (h *healthReader) renew(s subject, rule string, pool members, asked time.Time) (w *watch, awaited *healthCall) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w = h.watches[s]; w == nil {
		maps.DeleteFunc(h.watches, func(_ subject, old *watch) bool { return asked.Sub(old.askedAt) > sayLasts })
		w = &watch{}
		h.watches[s] = w
	}
	w.askedAt = asked
	usable, budget := w.usable(asked), h.account.budget
	if w.call == nil && h.failed.Check(s, time.Now()) == nil {
		if !usable {
			h.beginLocked(w, s, rule, pool, budget.health.Reserve().Delay())
		} else if time.Since(w.ended) >= budget.shorten(readingLife) && budget.health.Allow() {
			h.beginLocked(w, s, rule, pool, 0)
		}
	}
	if usable || w.ailing {
		return w, nil
	}
	return w, w.call
}

func (h *healthReader) beginLocked(w *watch, s subject, rule string, pool members, delay time.Duration) {
	call := &healthCall{begins: time.Now().Add(delay), done: make(chan struct{})}
	w.call = call
	go func() {
		defer close(call.done)
		a := h.account
		if pace.Sleep(a.life, delay) != nil {
			return
		}
		ctx, cancel := context.WithTimeout(a.life, healthTimeout)
		defer cancel()
		answer, err := operate(ctx, a.budget, "loadBalancers/loadBalancingRules/health/action",
			func() (*runtime.Poller[armnetwork.LoadBalancerLoadBalancingRulesClientHealthResponse], error) {
				return a.clients.NewLoadBalancerLoadBalancingRulesClient().BeginHealth(ctx, a.balancerGroup, s.balancer, rule, nil)
			})

		h.mu.Lock()
		defer h.mu.Unlock()
		now := time.Now()
		w.call = nil
		switch {
		case err == nil:
			w.verdicts, w.began, w.ended = verdictsIn(answer.LoadBalancerHealthPerRule, pool), call.begins, now
			w.ailing, h.denied = !w.usable(now), nil
			h.failed.Clear(s)
		case gone(err):
			// Its Service has just dropped the rule, and the next caller names another.
		default:
			klog.FromContext(ctx).Error(err, "Cannot read the targets' health", "balancer", s.balancer, "rule", rule)
			w.ailing = true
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
