package awssim

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// endpoint is a port of a machine.
type endpoint struct {
	machine *machine
	port    int
}

// target is the state of an endpoint in a group. In an unprobed account, the
// endpoints of one zone that were registered together share one.
type target struct {
	// endpoint is the first of them, and count their number.
	endpoint
	count int
	key   uint32

	lifecycle
	// The probers take turns, spread evenly over the interval.
	nextProbe  time.Time
	nextProber int
}

// roster is a group's targets. The zero value is ready.
type roster struct {
	targets []*target
	// keys holds for each port the key of each machine's target, by the machine's
	// ordinal. It has no pointers, so millions cost the collector nothing. A key
	// is never reused, and one that byKey lacks means no target.
	keys    map[int][]uint32
	byKey   map[uint32]*target
	lastKey uint32
}

// find returns nil for an endpoint that is no target.
func (r *roster) find(e endpoint) *target {
	if keys := r.keys[e.port]; e.machine.ordinal < len(keys) {
		return r.byKey[keys[e.machine.ordinal]]
	}
	return nil
}

// all lists every endpoint with its target.
func (r *roster) all(fleet []*machine) iter.Seq2[endpoint, *target] {
	return func(yield func(endpoint, *target) bool) {
		for _, port := range slices.Sorted(maps.Keys(r.keys)) {
			for ordinal, key := range r.keys[port] {
				if t := r.byKey[key]; t != nil && !yield(endpoint{fleet[ordinal], port}, t) {
					return
				}
			}
		}
	}
}

// add gives an endpoint a target of its own.
func (r *roster) add(e endpoint, state lifecycle) *target {
	if r.keys == nil {
		r.keys, r.byKey = map[int][]uint32{}, map[uint32]*target{}
	}
	r.lastKey++
	t := &target{endpoint: e, key: r.lastKey, lifecycle: state}
	r.targets, r.byKey[t.key] = append(r.targets, t), t
	r.share(e, t)
	return t
}

// share makes t the endpoint's target too.
func (r *roster) share(e endpoint, t *target) {
	if missing := e.machine.ordinal + 1 - len(r.keys[e.port]); missing > 0 {
		r.keys[e.port] = append(r.keys[e.port], make([]uint32, missing)...)
	}
	r.keys[e.port][e.machine.ordinal] = t.key
	t.count++
}

// detach is find, but the target that it returns is the endpoint's alone.
func (r *roster) detach(e endpoint) *target {
	t := r.find(e)
	if t == nil || t.count == 1 {
		return t
	}
	t.count--
	own := r.add(e, t.clone())
	own.nextProbe = t.nextProbe
	return own
}

func (r *roster) remove(gone func(*target) bool) {
	r.targets = slices.DeleteFunc(r.targets, func(t *target) bool {
		if !gone(t) {
			return false
		}
		delete(r.byKey, t.key)
		return true
	})
}

// census counts endpoints by the place of their zone in zones.
type census [3]int

func (n *census) add(m *machine, count int) { n[slices.Index(zones, m.subnet.zone)] += count }

func (n *census) addRegistered(r *roster) {
	for _, t := range r.targets {
		if !t.deregistered {
			n.add(t.machine, t.count)
		}
	}
}

func (n *census) total() int { return n[0] + n[1] + n[2] }
