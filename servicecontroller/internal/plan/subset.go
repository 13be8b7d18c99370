package plan

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"

	"github.com/lameduck-lb/lameduck/providers"
)

// mayOverflow is false if the balancer could hold every machine at once.
func (c *cluster) mayOverflow(capacity providers.Capacity) bool {
	return len(c.staying)+len(c.departing) > limit(capacity.Total) ||
		slices.ContainsFunc(c.zoneSizes, func(size int) bool { return size > limit(capacity.PerZone) })
}

func limit(capacity int) int { return cmp.Or(capacity, math.MaxInt32) }

// headroom is the part of a limit that a subset leaves free, so that a node can
// join while the one that it replaces still drains.
func headroom(capacity int) int { return min(max(1, capacity/10), capacity-1) }

// aim is how many of that many nodes to choose.
func aim(nodes, capacity int) int {
	if nodes <= limit(capacity) {
		return limit(capacity)
	}
	return capacity - headroom(capacity)
}

// A claim to be in a subset is the sum of these, and the higher the better.
const (
	claimReady = 1 << iota
	claimMember
	claimEndpoints
	claimCount
)

func (c *cluster) claimOf(b *Balancer, r *resident) (claim int) {
	if b.Local && c.endpoints[r.slot] != NoEndpoints {
		claim += claimEndpoints
	}
	if r.ready {
		claim += claimReady
	}
	// Only a member that both the cluster and the balancer take for dead loses its place.
	if b.member(r.slot) && (r.ready || b.States.At(r.slot) != Unhealthy) {
		claim += claimMember
	}
	return claim
}

// narrow cuts c.chosen down to what the balancer can hold, evenly over the zones.
// Nodes with endpoints come first, and then those that are targets already, so
// that the subset changes only as far as it must. It returns the places left over.
func (c *cluster) narrow(b *Balancer) (spare int) {
	zones := len(c.zoneSizes)
	claims := make([][claimCount]int, zones)
	eligible, withEndpoints, total := make([]int, zones), make([]int, zones), 0
	for i := range c.staying {
		if r := &c.staying[i]; c.chosen[i] {
			claim := c.claimOf(b, r)
			claims[r.zone][claim]++
			eligible[r.zone]++
			withEndpoints[r.zone] += claim / claimEndpoints
			total++
		}
	}
	spare = math.MaxInt32
	for zone := range zones {
		most := aim(eligible[zone], b.Capacity.PerZone)
		eligible[zone], withEndpoints[zone] = min(eligible[zone], most), min(withEndpoints[zone], most)
		spare = min(spare, most-eligible[zone])
	}
	shares := make([]int, zones)
	spare = min(spare, share(shares, eligible, share(shares, withEndpoints, aim(total, b.Capacity.Total))))

	// Each balancer starts elsewhere on the rings, which spreads the load.
	start := 0
	if !b.Capacity.Shared {
		start = int(crc32.ChecksumIEEE([]byte(b.Owner.UID)) >> 1)
	}
	for zone, ring := range c.ringsByZone() {
		places := &claims[zone]
		for claim, left := claimCount-1, shares[zone]; claim >= 0; claim-- {
			places[claim] = min(places[claim], left)
			left -= places[claim]
		}
		from := start % max(1, len(ring))
		for _, arc := range [][]int32{ring[from:], ring[:from]} {
			for _, i := range arc {
				if c.chosen[i] {
					claim := c.claimOf(b, &c.staying[i])
					c.chosen[i] = places[claim] > 0
					places[claim]--
				}
			}
		}
	}
	return spare
}

// share hands out places, each to the zone that has fewest and can use one more,
// and returns how many are left.
func share(shares, most []int, places int) int {
	for places > 0 {
		poorest := -1
		for zone := range shares {
			if shares[zone] < most[zone] && (poorest < 0 || shares[zone] < shares[poorest]) {
				poorest = zone
			}
		}
		if poorest < 0 {
			break
		}
		shares[poorest]++
		places--
	}
	return places
}

// ringsByZone lists each zone's residents by a hash of their machines' names, so
// that a subset does not gather in one node group.
func (c *cluster) ringsByZone() [][]int32 {
	if c.rings != nil {
		return c.rings
	}
	c.rings = make([][]int32, len(c.zoneSizes))
	hashes := make([]uint32, len(c.staying))
	for i, r := range c.staying {
		hashes[i] = crc32.ChecksumIEEE([]byte(r.node.Target.Instance))
		c.rings[r.zone] = append(c.rings[r.zone], int32(i))
	}
	for _, ring := range c.rings {
		slices.SortFunc(ring, func(a, b int32) int { return cmp.Or(cmp.Compare(hashes[a], hashes[b]), cmp.Compare(a, b)) })
	}
	return c.rings
}

// room is how many more targets a balancer can take now.
type room struct {
	total  int
	byZone []int
}

// occupies is true of a machine that counts against the limits, or is about to.
func occupies(b *Balancer, slot Slot) bool {
	return b.States.At(slot).present() || b.Last.Places.At(slot) == Active
}

func (c *cluster) roomIn(b *Balancer) *room {
	r := &room{total: limit(b.Capacity.Total), byZone: slices.Repeat([]int{limit(b.Capacity.PerZone)}, len(c.zoneSizes))}
	count := func(slot Slot, zone int32) {
		if !occupies(b, slot) {
			return
		}
		if r.total--; zone != noZone {
			r.byZone[zone]--
		}
	}
	for i := range c.staying {
		count(c.staying[i].slot, c.staying[i].zone)
	}
	for _, d := range c.departing {
		count(d.node.Slot, d.zone)
	}
	return r
}

func (r *room) take(zone int32) bool {
	if r.total <= 0 || r.byZone[zone] <= 0 {
		return false
	}
	r.total--
	r.byZone[zone]--
	return true
}
