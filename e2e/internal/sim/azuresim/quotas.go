package azuresim

import (
	"cmp"
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

// Quotas are the subscription's limits. A zero field means Azure's default. The
// vendor's balancer, address and security rule count towards them.
type Quotas struct {
	LoadBalancers        int
	PublicIPs            int
	FrontendsPerBalancer int
	RulesPerBalancer     int
	// RulesPerMember counts over all balancers.
	RulesPerMember int
	PoolMembers    int
	SecurityRules  int
	// SecurityAddresses counts the sources of all security rules, and apart from
	// them their destinations.
	SecurityAddresses int
}

func (q Quotas) withDefaults() Quotas {
	return Quotas{
		LoadBalancers:        cmp.Or(q.LoadBalancers, 1000),
		PublicIPs:            cmp.Or(q.PublicIPs, 1000),
		FrontendsPerBalancer: cmp.Or(q.FrontendsPerBalancer, 600),
		RulesPerBalancer:     cmp.Or(q.RulesPerBalancer, 1500),
		RulesPerMember:       cmp.Or(q.RulesPerMember, 300),
		PoolMembers:          cmp.Or(q.PoolMembers, 5000),
		SecurityRules:        cmp.Or(q.SecurityRules, 1000),
		SecurityAddresses:    cmp.Or(q.SecurityAddresses, 4000),
	}
}

// SetQuotas replaces the quotas. What already exceeds them stays, and may shrink.
func (c *Cloud) SetQuotas(quotas Quotas) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options.Quotas = quotas.withDefaults()
}

// checkQuota refuses growth beyond a limit.
func checkQuota(code, what string, before, after, limit int) error {
	if after > limit && after > before {
		return invalid(code, "Cannot have more than %d %s.", limit, what)
	}
	return nil
}

// newBuckets returns the buckets that each method spends: ARM's, then the
// network provider's.
func newBuckets() map[string][]*rate.Limiter {
	writes, networkWrites := rate.NewLimiter(10, 200), rate.NewLimiter(1000.0/300, 1000)
	return map[string][]*rate.Limiter{
		http.MethodGet:    {rate.NewLimiter(25, 250), rate.NewLimiter(10000.0/300, 10000)},
		http.MethodPut:    {writes, networkWrites},
		http.MethodPost:   {writes, networkWrites},
		http.MethodDelete: {rate.NewLimiter(10, 200), networkWrites},
	}
}

// spend takes a token from each bucket that a request needs, or from none.
func (c *Cloud) spend(method string) error {
	for _, bucket := range c.buckets[method] {
		if bucket.TokensAt(c.now) < 1 {
			failure := refuse(http.StatusTooManyRequests, "SubscriptionRequestsThrottled", "Number of %s requests for subscription '%s' exceeded the limit.", method, Subscription)
			// Every bucket gains a token within the header's smallest value.
			failure.retryAfter = time.Second
			return failure
		}
	}
	for _, bucket := range c.buckets[method] {
		bucket.AllowN(c.now, 1)
	}
	return nil
}
