package awssim

import (
	"fmt"
	"maps"
)

// FailNext makes an action fail with the error code, and have no effect, the
// next so many times. The SDK's retries count. Faults queue up in order.
func (c *Cloud) FailNext(action, code string, times int) {
	mustBeAction(action)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults.Add(action, code, times)
}

func (c *Cloud) nextFault(action string) error {
	if code, found := c.faults.Next(action); found {
		return refuse(code, "Injected failure of %s", action)
	}
	return nil
}

// Deny takes away the IAM permission for an action.
func (c *Cloud) Deny(action string) { c.setDenied(action, true) }

// Allow undoes Deny.
func (c *Cloud) Allow(action string) { c.setDenied(action, false) }

func (c *Cloud) setDenied(action string, denied bool) {
	mustBeAction(action)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.denied[action] = denied
}

// mustBeAction keeps a misspelt action from making a test pass for nothing.
func mustBeAction(action string) {
	if _, known := actions[action]; !known {
		panic(fmt.Sprintf("awssim: %q is not a simulated action", action))
	}
}

// SetQuotas replaces the quotas. What already exceeds them stays.
func (c *Cloud) SetQuotas(quotas Quotas) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options.Quotas = quotas.withDefaults()
}

// Calls counts the requests for each action so far, the refused ones too.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}
