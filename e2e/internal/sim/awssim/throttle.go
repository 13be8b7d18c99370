package awssim

import "golang.org/x/time/rate"

// bucket names one of the account's token buckets.
type bucket int

const (
	elbAccount bucket = iota
	elbDescribe
	elbRegistration
	elbMutation
	elbIntensive
	ec2Describe
	ec2Unfiltered
	ec2Mutation
	ec2Ingress
)

func (b bucket) service() *service {
	if b < ec2Describe {
		return elbService
	}
	return ec2Service
}

func newBuckets(percent int) map[bucket]*rate.Limiter {
	limiter := func(refill float64, burst int) *rate.Limiter {
		return rate.NewLimiter(rate.Limit(refill*float64(percent)/100), max(1, burst*percent/100))
	}
	return map[bucket]*rate.Limiter{
		elbAccount:      limiter(10, 40),
		elbDescribe:     limiter(10, 40),
		elbRegistration: limiter(4, 20),
		elbMutation:     limiter(3, 20),
		elbIntensive:    limiter(0.2, 10),
		ec2Describe:     limiter(20, 100),
		ec2Unfiltered:   limiter(10, 50),
		ec2Mutation:     limiter(5, 50),
		ec2Ingress:      limiter(5, 50),
	}
}

// SetRateLimitPercent replaces every token bucket with a full one, whose size
// and refill are so many percent of AWS's defaults.
func (c *Cloud) SetRateLimitPercent(percent int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buckets = newBuckets(percent)
}

// spend takes a token from each bucket that a request needs, or from none.
func (c *Cloud) spend(b bucket, p params) bool {
	if onlyActionAndVersion := len(p.form) == 2; b == ec2Describe && onlyActionAndVersion {
		b = ec2Unfiltered
	}
	if c.buckets[b].TokensAt(c.now) < 1 {
		return false
	}
	if b.service() == elbService && !c.buckets[elbAccount].AllowN(c.now, 1) {
		return false
	}
	return c.buckets[b].AllowN(c.now, 1)
}
