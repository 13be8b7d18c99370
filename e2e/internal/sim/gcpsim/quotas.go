package gcpsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// Quotas are the project's limits. A zero field means the default.
type Quotas struct {
	Addresses         int
	HealthChecks      int
	EndpointGroups    int
	BackendServices   int
	Firewalls         int
	ForwardingRules   int
	EndpointsPerGroup int
	// ReadsPerMinute applies to reads of operations and to other reads apart.
	ReadsPerMinute  int
	WritesPerMinute int
}

func (q Quotas) withDefaults() Quotas {
	return Quotas{
		Addresses:         cmp.Or(q.Addresses, 500),
		HealthChecks:      cmp.Or(q.HealthChecks, 500),
		EndpointGroups:    cmp.Or(q.EndpointGroups, 1500),
		BackendServices:   cmp.Or(q.BackendServices, 500),
		Firewalls:         cmp.Or(q.Firewalls, 1000),
		ForwardingRules:   cmp.Or(q.ForwardingRules, 500),
		EndpointsPerGroup: cmp.Or(q.EndpointsPerGroup, 10000),
		ReadsPerMinute:    cmp.Or(q.ReadsPerMinute, 1500),
		WritesPerMinute:   cmp.Or(q.WritesPerMinute, 1500),
	}
}

// SetQuotas replaces the quotas. What already exceeds them stays.
func (c *Cloud) SetQuotas(quotas Quotas) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options.Quotas = quotas.withDefaults()
}

func quotaExceeded(name string, limit int) error {
	return fail("QUOTA_EXCEEDED", "Quota '%s' exceeded.  Limit: %d.0 in region %s.", name, limit, Region)
}

// rateGroup is a set of methods that share a rate quota. Its value is the name.
type rateGroup string

const (
	readRate      rateGroup = "Read requests"
	operationRate rateGroup = "Operation read requests"
	writeRate     rateGroup = "Queries"
)

func rateGroupOf(method, verb string) rateGroup {
	switch {
	case !slices.ContainsFunc([]string{"get", "list", "aggregatedList", "wait"}, func(p string) bool { return strings.HasPrefix(verb, p) }):
		return writeRate
	case strings.Contains(method, "Operations."):
		return operationRate
	}
	return readRate
}

// window is a group's use of one minute. Google refills a quota all at once.
type window struct {
	start time.Time
	used  int
}

func (c *Cloud) spend(group rateGroup) error {
	limit := c.options.Quotas.ReadsPerMinute
	if group == writeRate {
		limit = c.options.Quotas.WritesPerMinute
	}
	w := c.windows[group]
	if minute := c.now.Truncate(time.Minute); !minute.Equal(w.start) {
		w = window{start: minute}
	}
	if w.used >= limit {
		return refuse("rateLimitExceeded", "Quota exceeded for quota metric '%[1]s' and limit '%[1]s per minute' of service 'compute.googleapis.com'.", group)
	}
	w.used++
	c.windows[group] = w
	return nil
}

func (c *Cloud) count(method string, group rateGroup) {
	c.calls[method]++
	if group == writeRate {
		c.writes++
	} else {
		c.reads++
	}
	if group == operationRate {
		c.followUps++
	}
}

// Calls counts the requests so far by their IDs in the discovery document, the
// refused ones too.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

// FollowUps counts the requests that got or waited for an operation. They are
// among the report's reads.
func (c *Cloud) FollowUps() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.followUps
}
