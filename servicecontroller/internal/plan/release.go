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
func (p *pool) decide() {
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
		case s.node.Rank == healthprobe.RankCordoned && s.movable && !s.bound:
			s.hold = holdEndpoints
		case s.released || !s.registered:
			s.out = true
		default:
			waiting = append(waiting, s)
		}
	}

	floors := p.floors()
	p.recallAllInBlackout(floors[0])
	// Zones first: a node called back for its zone may mend the whole as well.
	for _, f := range slices.Backward(floors) {
		f.restore(p)
	}
	p.recallLastResort()
	for _, f := range floors {
		for _, s := range f.seats {
			f.tally(s, 1)
		}
	}
	for _, s := range waiting {
		if s.hold = p.holdOn(s, floors); s.hold == (hold{}) {
			for _, f := range floors {
				f.tally(s, -1)
			}
			s.out = true
		}
	}
	p.foreseeRelief()
}

// foreseeRelief marks the held nodes whose claim an eviction would strengthen or
// whose endpoints it would take away, and all if another node may yet turn healthy.
func (p *pool) foreseeRelief() {
	hopes := 0
	for _, s := range p.seats {
		if s.mayTurnHealthy() {
			hopes++
		}
	}
	for _, s := range p.leaving {
		anotherMay := hopes > 1 || hopes == 1 && !s.mayTurnHealthy()
		s.reliefInSight = !s.out && (s.node.Rank == healthprobe.RankCordoned || s.movable || anotherMay)
	}
}

// holdOn returns why the node cannot leave now, or the zero hold if it can.
func (p *pool) holdOn(s *seat, floors []*floor) hold {
	other := func(matches func(*seat) bool) bool {
		return slices.ContainsFunc(p.seats, func(o *seat) bool { return o != s && !o.out && matches(o) })
	}
	switch {
	case s.bound && other((*seat).serving):
		return hold{}
	case s.bound && s.joining() && other(func(o *seat) bool { return o.joining() && !o.bound }):
		return hold{}
	case !s.canServe && other(func(o *seat) bool { return o.registered && !o.bound }):
		return hold{}
	case s.bound && s.health != providers.Healthy &&
		other(func(o *seat) bool { return o.health == providers.Unhealthy && !o.bound }):
		// With no healthy target a balancer fails open, better without this one.
		return hold{}
	case s.bound || !s.canServe:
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
func (p *pool) recallAllInBlackout(whole *floor) {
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
	// The weakest claim is last. One that is bound to go
	// may stay but never joins.
	for _, s := range slices.Backward(p.leaving) {
		if !s.bound || s.registered {
			s.out, s.hold = false, holdLastTarget
			return
		}
	}
}
