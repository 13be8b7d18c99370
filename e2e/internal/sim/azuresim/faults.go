package azuresim

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Fault is an error for FailNext to answer with.
type Fault struct {
	Status int
	Code   string
	// RetryAfter is on the account's clock. Zero sends no such header.
	RetryAfter time.Duration
}

// FailNext makes a call fail, and have no effect, the next so many times. The
// SDK's retries count. Faults queue up in order.
func (c *Cloud) FailNext(call string, fault Fault, times int) {
	mustBeCall(call)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults.Add(call, fault, times)
}

func (c *Cloud) nextFault(call string) error {
	fault, due := c.faults.Next(call)
	if !due {
		return nil
	}
	failure := refuse(fault.Status, fault.Code, "Injected failure of %s.", call)
	failure.retryAfter = fault.RetryAfter
	return failure
}

// CancelNext makes the next operation that the call starts end as Canceled,
// with its change undone.
func (c *Cloud) CancelNext(call string) {
	if mustBeCall(call).method == http.MethodGet {
		panic(fmt.Sprintf("azuresim: %s starts no operation", call))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancellations[call]++
}

// BreakFrontend makes every write that leaves a balancer with a frontend of that
// name end as Failed. The balancer keeps what the write held, but does not act on it.
func (c *Cloud) BreakFrontend(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.brokenFrontends = append(c.brokenFrontends, name)
}

func (c *Cloud) faultIn(l *layout) *refusal {
	if slices.ContainsFunc(l.frontends, func(f *frontend) bool { return slices.Contains(c.brokenFrontends, f.name) }) {
		return refuse(http.StatusInternalServerError, "InternalServerError", "An error occurred.")
	}
	return nil
}

// mustBeCall keeps a misspelt name from making a test pass for nothing.
func mustBeCall(name string) call {
	i := slices.IndexFunc(calls, func(c call) bool { return c.name == name })
	if i < 0 {
		panic(fmt.Sprintf("azuresim: %q is not a simulated call", name))
	}
	return calls[i]
}

// Deny takes an action, such as Microsoft.Network/loadBalancers/write, out of
// the caller's role.
func (c *Cloud) Deny(action string) { c.setDenied(action, true) }

// Allow undoes Deny.
func (c *Cloud) Allow(action string) { c.setDenied(action, false) }

func (c *Cloud) setDenied(action string, denied bool) {
	if known := append(convert(calls, call.action), joinPublicIP, joinSubnet, joinVNet); !slices.Contains(known, action) {
		panic(fmt.Sprintf("azuresim: %q is not a simulated role action", action))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.denied[action] = denied
}

func (c *Cloud) authorize(action, code string) error {
	c.exercised[action] = true
	if c.denied[action] {
		return refuse(http.StatusForbidden, code, "The client '%s' does not have authorization to perform action '%s'.", ClientID, action)
	}
	return nil
}

func (c *Cloud) authorizeLink(action string) error {
	return c.authorize(action, "LinkedAuthorizationFailed")
}

// Actions lists, in order, the role actions that requests have needed so far.
func (c *Cloud) Actions() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.exercised))
}

// Calls counts the requests for each call so far, the refused ones too.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

// FollowUps counts the reads that only complete an earlier request: the polls of
// operations, and the first GET of a resource or its child after a write ended.
func (c *Cloud) FollowUps() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.followUps
}
