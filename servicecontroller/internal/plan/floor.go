package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// floor is the least number of healthy targets that a set of nodes must keep.
type floor struct {
	// seats are the nodes that could serve and are not bound to go.
	seats []*seat
	// size leaves out the seats of nodes that were told to leave and are gone.
	size int
	// percent of that size must be healthy, and always at least one.
	percent int
	// zone is empty for the whole balancer's floor.
	zone string
	hold hold
	// serving and pending count the seats by their nodes' ranks, once tallied.
	serving, pending [healthprobe.RankUnstoppable]int
}

// floors returns the balancer's floor, followed by each zone's if it needs them.
func (p *pool) floors() []*floor {
	whole := &floor{percent: *p.balancer.FloorPercent}
	zones := map[string][]*seat{}
	for _, s := range p.seats {
		if whole.covers(s) {
			whole.seats = append(whole.seats, s)
			if s.node.Ready || s.node.Rank == healthprobe.RankNone || s.health == providers.Healthy {
				whole.size += s.weight
			}
			if zone := s.node.Target.Zone; p.balancer.Zonal && zone != "" {
				zones[zone] = append(zones[zone], s)
			}
		}
	}
	whole.hold = hold{healthprobe.ReasonHeldByFloor,
		fmt.Sprintf("must keep %d of its %d nodes healthy", whole.of(whole.size), whole.size)}
	floors := []*floor{whole}
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		floors = append(floors, &floor{
			seats: zones[zone],
			zone:  zone,
			hold:  hold{healthprobe.ReasonHeldByFloor, "must keep a healthy node in zone " + zone},
		})
	}
	return floors
}

// atLeast is that share of the nodes, rounded up, and never none.
func atLeast(percent, nodes int) int { return max(1, (nodes*percent+99)/100) }

func (f *floor) of(nodes int) int { return atLeast(f.percent, nodes) }

func (f *floor) zonal() bool { return f.zone != "" }

func (f *floor) covers(s *seat) bool {
	return s.canServe && !s.bound && (!f.zonal() || s.node.Target.Zone == f.zone)
}

func (f *floor) count(matches func(*seat) bool) (n int) {
	for _, s := range f.seats {
		if matches(s) {
			n += s.weight
		}
	}
	return n
}

// tally adds the seat to the counts, or with a sign of -1 takes it off.
func (f *floor) tally(s *seat, sign int) {
	switch {
	case !f.covers(s):
	case s.serving():
		f.serving[s.node.Rank] += sign * s.weight
	case s.joining():
		f.pending[s.node.Rank] += sign * s.weight
	}
}

// holdsWithout reports whether enough others serve. Nodes with a stronger
// signal do not count, since they go first. Nodes that are joining count while
// one serves, or every new balancer would hold up every drain.
func (f *floor) holdsWithout(s *seat) bool {
	serving, pending := 0, 0
	for rank := range s.node.Rank + 1 {
		serving, pending = serving+f.serving[rank], pending+f.pending[rank]
	}
	if s.serving() {
		serving--
	} else if s.joining() {
		pending--
	}
	if s.joining() || serving > 0 {
		serving += pending
	}
	return serving >= f.of(f.size)
}

// yieldsTo is true of a zone that has nothing to put in an evicting node's
// place. The node goes regardless, and only while it still serves can the
// balancer steer the zone's clients away without loss.
func (f *floor) yieldsTo(s *seat) bool {
	return f.zonal() && s.node.Rank == healthprobe.RankEvicting && f.count(func(o *seat) bool { return o != s && o.mayTurnHealthy() }) == 0
}

// restore calls nodes back when the floor has given way since they left, or
// when an evicting node needs the place of a merely cordoned one.
//
// Calling back withdraws a Drained that someone may be acting on, so it takes
// more than refusing a departure does: targets on their way in count as
// serving, and nodes that were never ours to take out do not raise the floor.
func (f *floor) restore(p *pool) {
	hopeful := func(s *seat) bool {
		returning := s.node.Rank != healthprobe.RankNone && s.node.Ready
		return !s.out && (s.health == providers.Healthy || s.health == providers.Pending || p.empty && s.node.Ready || returning || s.joining())
	}
	evicting := func(s *seat) bool { return s.node.Rank == healthprobe.RankEvicting }

	for _, s := range slices.Backward(p.leaving) {
		if !s.out || !s.node.Ready || !f.covers(s) || f.zonal() && evicting(s) {
			continue
		}
		staying := f.count(hopeful)
		broken := staying < f.of(staying+f.count(func(o *seat) bool { return o.out && o.node.Ready }))
		displaced := !evicting(s) &&
			f.count(func(o *seat) bool { return !o.out && evicting(o) }) > 0 &&
			f.count(func(o *seat) bool { return hopeful(o) && !evicting(o) }) < f.of(f.size)
		if !broken && !displaced {
			return
		}
		s.out, s.hold = false, f.hold
	}
}
