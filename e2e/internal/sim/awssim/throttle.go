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

func newBuckets() map[bucket]*rate.Limiter {
	return map[bucket]*rate.Limiter{
		elbAccount:      rate.NewLimiter(10, 40),
		elbDescribe:     rate.NewLimiter(10, 40),
		elbRegistration: rate.NewLimiter(4, 20),
		elbMutation:     rate.NewLimiter(3, 20),
		elbIntensive:    rate.NewLimiter(0.2, 10),
		ec2Describe:     rate.NewLimiter(20, 100),
		ec2Unfiltered:   rate.NewLimiter(10, 50),
		ec2Mutation:     rate.NewLimiter(5, 50),
		ec2Ingress:      rate.NewLimiter(5, 50),
	}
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
