package plan

import (
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// choice says which nodes one balancer may use at all.
type choice struct {
	balancer *Balancer
	// choosy is false if no selected node has a pod network. A balancer is
	// better off with nodes that may not work than with none.
	choosy bool
}

func newChoice(c *cluster, b *Balancer) choice {
	return choice{balancer: b, choosy: slices.ContainsFunc(c.nodes, func(n *Node) bool {
		return n.Target.Instance != "" && !n.NoPodNetwork && n.Rank != healthprobe.RankUnstoppable && b.selects(n.Slot)
	})}
}

func (c choice) allows(slot Slot, noPodNetwork bool) bool {
	return c.balancer.selects(slot) && (!noPodNetwork || !c.choosy || c.balancer.States.At(slot).present())
}

// member is true of a target that serves or was last told to.
func (b *Balancer) member(slot Slot) bool {
	return b.States.At(slot).registered() || b.Last.Places.At(slot) == Active
}

// placeStaying decides about the nodes with no signal, and returns for how many
// other nodes the balancer would still have room.
func (p *pool) placeStaying(choice choice) (spare int) {
	c, b := p.cluster, p.balancer
	for i := range c.staying {
		c.chosen[i] = choice.allows(c.staying[i].slot, c.staying[i].noPodNetwork)
	}
	spare = len(c.departing)
	var space *room
	if c.mayOverflow(b.Capacity) {
		spare, space = c.narrow(b), c.roomIn(b)
	}

	var surplus []*resident
	crowded := false
	for i := range c.staying {
		switch r := &c.staying[i]; {
		case c.chosen[i] && (space == nil || occupies(b, r.slot) || space.take(r.zone)):
			p.places.Set(r.slot, Active)
		case !c.chosen[i] && b.States.At(r.slot).present():
			surplus = append(surplus, r)
		default:
			crowded = crowded || c.chosen[i]
			p.places.Set(r.slot, Out)
		}
	}
	if p.waiting = crowded; space != nil {
		spare = min(spare, space.total)
	}
	if len(surplus) > 0 {
		p.retire(surplus, crowded)
	}
	return spare
}

// retire drains the targets that are no longer chosen, once those that are can
// take over. No probe is failed for it, since the node serves other balancers.
func (p *pool) retire(surplus []*resident, crowded bool) {
	c, b := p.cluster, p.balancer
	relief := c.reliefIn(b)
	// If their successors have no room, a few go first, while those that got in work.
	early := 0
	if crowded && relief.proven && len(b.Last.Retiring) == 0 {
		early = min(headroom(max(b.Capacity.Total, b.Capacity.PerZone)), c.countServing(b, surplus)/2)
	}

	p.retiring = map[Slot]time.Time{}
	for _, r := range surplus {
		state := b.States.At(r.slot)
		serves := (state == Healthy || state == Pending) && c.canServe(b, r.slot)
		switch {
		case !state.registered(), relief.takesOver(r.zone), !serves && relief.registered:
		case serves && early > 0:
			early--
		default:
			p.places.Set(r.slot, Active)
			p.waiting = true
			continue
		}
		goneAt, known := b.Last.Retiring[r.slot]
		if !known {
			goneAt = c.now.Add(max(b.DrainTimeout, b.Timing.Remove))
		}
		if p.retiring[r.slot] = goneAt; c.now.Before(goneAt) {
			p.places.Set(r.slot, Leaving)
		} else {
			p.places.Set(r.slot, Out)
		}
	}
}

// relief is how far a balancer's chosen nodes can take over from the others.
type relief struct {
	// registered says that one of them is a target, and enough that they meet the floor.
	registered, enough bool
	// proven says that those which are targets would meet a floor of their own.
	proven bool
	// awaited is true, by zone, where the balancer needs one of them to be healthy and none is yet.
	awaited []bool
}

func (r relief) takesOver(zone int32) bool { return r.enough && !r.awaited[zone] }

func (c *cluster) reliefIn(b *Balancer) relief {
	r := relief{awaited: make([]bool, len(c.zoneSizes))}
	served := make([]bool, len(c.zoneSizes))
	able, tried, serving := 0, 0, 0
	for i := range c.staying {
		if !c.chosen[i] {
			continue
		}
		node := &c.staying[i]
		state := b.States.At(node.slot)
		r.registered = r.registered || state.registered()
		if !c.canServe(b, node.slot) || !node.ready && state != Healthy {
			continue
		}
		if b.member(node.slot) {
			tried++
		}
		if able++; state == Healthy {
			serving, served[node.zone] = serving+1, true
		}
		r.awaited[node.zone] = b.Zonal && !served[node.zone]
	}
	r.enough = serving >= atLeast(*b.FloorPercent, able)
	r.proven = tried == 0 || serving >= atLeast(*b.FloorPercent, tried)
	return r
}

func (c *cluster) countServing(b *Balancer, nodes []*resident) (n int) {
	for _, r := range nodes {
		if b.States.At(r.slot) == Healthy && c.canServe(b, r.slot) {
			n++
		}
	}
	return n
}
