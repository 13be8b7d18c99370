package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// evictionMemory is how long past its deadline a drain is taken to be going on.
const evictionMemory = 5 * time.Minute

// Result is what should be true of every node and balancer.
type Result struct {
	// Nodes is keyed by name.
	Nodes map[string]Outcome
	// Targets leaves out the balancers that have not been observed.
	Targets map[providers.Owner][]providers.Target
	// Recheck is when time alone next changes the result, or zero.
	Recheck time.Time
}

// Outcome is the decision about one node.
type Outcome struct {
	// Verdict is nil while no balancer has released the node.
	Verdict *healthprobe.Verdict
	// Orders steer probes while pods are being replaced, or a local check fails.
	Orders []healthprobe.Order
	// Reason and Message are those of the LoadBalancerDrained condition.
	Reason  string
	Message string
	// Hold says that the machine should not go yet, and that waiting can help.
	Hold bool
	// ForgetEviction says that the node's eviction led nowhere long ago, so that
	// the next one should get a hold of its own.
	ForgetEviction bool
}

// Drained reports whether the machine may go.
func (o Outcome) Drained() bool {
	return o.Reason == healthprobe.ReasonDrained || o.Reason == healthprobe.ReasonDeadlineExceeded
}

// Decide lets each balancer choose the nodes that it can spare, then gives each
// node one verdict for all of them.
func Decide(in Input) Result {
	nodes := slices.SortedFunc(slices.Values(in.Nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	balancers := slices.SortedFunc(slices.Values(in.Balancers), func(a, b Balancer) int {
		return cmp.Or(cmp.Compare(a.Owner.Namespace, b.Owner.Namespace), cmp.Compare(a.Owner.Name, b.Owner.Name))
	})

	result := Result{Nodes: make(map[string]Outcome, len(nodes)), Targets: map[providers.Owner][]providers.Target{}}
	orders := result.handOver(balancers, nodes, in.Now)
	checks := ruleOnChecks(balancers, nodes, in.Settings)
	renewAt, until := orderTimes(in.Now)
	if len(checks.allowed) > 0 {
		result.recheckAt(renewAt, in.Now)
	}

	inUse := map[providers.Instance]bool{}
	for _, b := range balancers {
		for instance, health := range b.Targets {
			inUse[instance] = inUse[instance] || health == providers.Healthy
		}
	}

	pools := make([]pool, len(balancers))
	seats := map[*Node][]*seat{}
	for i := range balancers {
		pools[i] = newPool(&balancers[i], nodes, inUse)
		pools[i].decide(in.Settings.FloorPercent)
		for _, s := range pools[i].leaving {
			seats[s.node] = append(seats[s.node], s)
		}
	}

	for i := range nodes {
		node := &nodes[i]
		outcome := judge(node, seats[node], in.Now, in.Settings.DrainTimeout)
		outcome.Orders = orders[node.Name]
		checks.apply(node, &outcome, until)
		if node.Rank == healthprobe.RankNone {
			outcome.Hold = node.Target.Instance != "" && len(balancers) > 0
		} else if !node.EvictingSince.IsZero() && !outcome.Drained() {
			deadline := node.EvictingSince.Add(in.Settings.DrainTimeout)
			outcome.Hold = outcome.Hold && in.Now.Before(deadline)
			outcome.ForgetEviction = node.Rank == healthprobe.RankEvicting && outcome.Reason != healthprobe.ReasonDraining &&
				!in.Now.Before(deadline.Add(evictionMemory))
			result.recheckAt(deadline, in.Now)
			result.recheckAt(deadline.Add(evictionMemory), in.Now)
		}
		result.Nodes[node.Name] = outcome
		if outcome.Verdict != nil && !outcome.Drained() {
			result.recheckAt(outcome.Verdict.ObeyedBy, in.Now)
			result.recheckAt(outcome.Verdict.Deadline, in.Now)
		}
	}
	for _, p := range pools {
		if p.balancer.observed() {
			result.Targets[p.balancer.Owner] = p.targets(result.Nodes)
		}
	}
	return result
}

func (r *Result) recheckAt(at, now time.Time) { r.Recheck = soonest(r.Recheck, at, now) }

// soonest returns the earlier of two times to come. Zero means never.
func soonest(known, at, now time.Time) time.Time {
	if at.After(now) && (known.IsZero() || at.Before(known)) {
		return at
	}
	return known
}
