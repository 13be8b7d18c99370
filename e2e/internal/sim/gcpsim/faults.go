package gcpsim

import "fmt"

// FailNext refuses the next so many calls of a method, given by its ID in the
// discovery document, with a reason such as "rateLimitExceeded" or "backendError".
// The SDK's retries count. Faults queue up in order.
func (c *Cloud) FailNext(method, reason string, times int) {
	if _, simulated := methods[method]; !simulated {
		panic(fmt.Sprintf("gcpsim: %q is not a simulated method", method))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults.Add(method, reason, times)
}

// FailNextOperation accepts the next so many calls of a method. Their operations
// end with an error code such as "QUOTA_EXCEEDED", and have no effect.
func (c *Cloud) FailNextOperation(method, code string, times int) {
	if methods[method].write == nil {
		panic(fmt.Sprintf("gcpsim: %q is not a simulated method that starts an operation", method))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.operationFaults.Add(method, code, times)
}
