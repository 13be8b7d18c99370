package plan

import (
	"cmp"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// seat is a place in one balancer: of one leaving node, or of all the staying
// nodes that are alike, so that a decision costs the same in any size of cluster.
type seat struct {
	balancer *Balancer
	// node is any one of the weight nodes that the seat stands for.
	node   *Node
	weight int
	health providers.Health
	// registered is false once the node has been told to drain.
	registered bool
	// canServe is false for a node that fails a Local probe for want of endpoints,
	// and movable true of one whose endpoints an eviction would move.
	canServe, movable bool
	// bound says that the node leaves this balancer come what may, and never joins it.
	bound bool
	// released says that the node's last verdict covers this balancer.
	released bool
	// inUse says that the node is healthy in this or any other balancer.
	inUse bool
	// out is the decision. While it is false for a leaving node, hold says why.
	out bool
	// reliefInSight says that the hold may end without anyone adding a node.
	reliefInSight bool
	hold          hold
}

// hold is why a balancer keeps a leaving node.
type hold struct {
	reason string
	// cause completes a sentence that starts with the Service's name.
	cause string
}

// compareClaims puts first the nodes that are furthest on their way out, so
// that a choice, once made, stands.
func compareClaims(a, b *seat) int {
	if order := cmp.Or(
		trueFirst(a.bound, b.bound),
		cmp.Compare(b.node.Rank, a.node.Rank),
		trueFirst(a.released, b.released),
		trueFirst(a.node.deleted(), b.node.deleted()),
		trueFirst(!a.inUse, !b.inUse),
	); order != 0 || !a.released {
		return order
	}
	return a.node.Last.Verdict.Since.Compare(b.node.Last.Verdict.Since)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func (s *seat) serving() bool {
	return !s.out && s.canServe && s.registered && s.health == providers.Healthy
}

// joining is true of a newborn balancer's targets that are on their way in. In
// any other, a pending target may well serve some of the ports.
func (s *seat) joining() bool {
	admitting := s.registered && s.health == providers.Pending || s.health == ""
	return s.balancer.Newborn && !s.out && s.canServe && s.node.Ready && admitting
}

func (s *seat) mayTurnHealthy() bool {
	return !s.out && !s.bound && s.canServe && s.node.Ready && !s.serving()
}

// awaitsFailedProbe is true of a node whose leaving only a reading can confirm.
// One that is told to drain is confirmed by the call that tells it.
func (s *seat) awaitsFailedProbe() bool {
	return s.out && s.registered && s.health == providers.Healthy && s.node.Rank != healthprobe.RankUnstoppable
}

// unsettled is true if the balancer is yet to see a node that stays as it should be.
func (s *seat) unsettled() bool {
	if s.out {
		return false
	}
	return !s.registered || s.health == providers.Pending || s.serving() != (s.canServe && s.node.Ready) ||
		s.health == providers.Healthy && !s.canServe || s.hold.reason == healthprobe.ReasonHeldByFloor
}

func (s *seat) placeFor(outcome Outcome) Place {
	switch {
	case !s.out:
		return Active
	case s.health == "" || outcome.Drained():
		return Out
	case !s.registered || outcome.Verdict == nil || outcome.Verdict.Deregister:
		return Leaving
	default:
		// Until it must be deregistered the probe alone keeps a node out, so
		// that a quick uncordon costs no registration.
		return Active
	}
}
