package plan

import (
	"slices"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

var (
	holdUnobserved = hold{healthprobe.ReasonHeldByFloor, "has targets whose health could not be read yet"}
	holdLastTarget = hold{healthprobe.ReasonHeldByFloor, "has no other healthy target"}
	holdEndpoints  = hold{healthprobe.ReasonServing, "has ready endpoints here under externalTrafficPolicy: Local, which stay until they are evicted"}
)

// decide marks the leaving nodes that the balancer can spare. It starts from
// who is out already, calls back those that it needs again, and then lets
// others go.
func (p *pool) decide(floorPercent int) {
	if len(p.leaving) == 0 {
		return
	}
	if !p.balancer.observed() {
		for _, s := range p.leaving {
			s.out, s.hold, s.reliefInSight = s.released || s.node.Last.Drained(), holdUnobserved, true
		}
		return
	}

	var waiting []*seat
	for _, s := range p.leaving {
		switch {
		case s.node.Rank == healthprobe.RankCordoned && p.balancer.Endpoints[s.node.Name] == MovableEndpoints:
			s.hold = holdEndpoints
		case s.released || !s.registered():
			s.out = true
		default:
			waiting = append(waiting, s)
		}
	}

	floors := p.floors(floorPercent)
	p.recallAllInBlackout(floors[0])
	// Zones first: a node called back for its zone may mend the whole as well.
	for _, f := range slices.Backward(floors) {
		f.restore(p)
	}
	p.recallLastResort()
	for _, s := range waiting {
		s.hold = p.holdOn(s, floors)
		s.out = s.hold == hold{}
	}
	for _, s := range p.leaving {
		s.reliefInSight = !s.out && p.reliefFor(s)
	}
}

// reliefFor is true if an eviction would strengthen the node's claim or take its
// endpoints away, or if another node may yet turn healthy.
func (p *pool) reliefFor(s *seat) bool {
	return s.node.Rank == healthprobe.RankCordoned || p.balancer.Endpoints[s.node.Name] == MovableEndpoints ||
		slices.ContainsFunc(p.seats, func(o *seat) bool { return o != s && o.mayTurnHealthy() })
}

// holdOn returns why the node cannot leave now, or the zero hold if it can.
func (p *pool) holdOn(s *seat, floors []floor) hold {
	other := func(matches func(*seat) bool) bool {
		return slices.ContainsFunc(p.seats, func(o *seat) bool { return o != s && !o.out && matches(o) })
	}
	switch {
	case s.unstoppable() && other((*seat).serving):
		return hold{}
	case !s.canServe() && other(func(o *seat) bool { return o.registered() && !o.unstoppable() }):
		return hold{}
	case s.unstoppable() && s.health != providers.Healthy &&
		other(func(o *seat) bool { return o.health == providers.Unhealthy && !o.unstoppable() }):
		// With no healthy target a balancer fails open, better without this one.
		return hold{}
	case s.unstoppable() || !s.canServe():
		return holdLastTarget
	}
	for _, f := range floors {
		if f.covers(s) && !f.holdsWithout(s) && !f.yieldsTo(s) {
			return f.hold
		}
	}
	return hold{}
}

// recallAllInBlackout calls back every node that could serve when none does.
func (p *pool) recallAllInBlackout(whole floor) {
	if p.empty || slices.ContainsFunc(whole.seats, func(s *seat) bool {
		return s.health == providers.Healthy || s.health == providers.Pending
	}) {
		return
	}
	for _, s := range whole.seats {
		if s.out {
			s.out, s.hold = false, holdLastTarget
		}
	}
}

// recallLastResort keeps a balancer from being emptied where no floor applies,
// as when a Local Service has no endpoints at all.
func (p *pool) recallLastResort() {
	if slices.ContainsFunc(p.seats, func(s *seat) bool { return !s.out }) {
		return
	}
	// The weakest claim is last. It is unstoppable only if all of them are, and
	// such a node may stay but never joins.
	for _, s := range slices.Backward(p.leaving) {
		if !s.unstoppable() || s.registered() {
			s.out, s.hold = false, holdLastTarget
			return
		}
	}
}
