package aws

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

// readLag is how long after a write a read may still show what was there before.
const readLag = 5 * time.Second

// member is a registration. One made by hand may name another port than the group's.
type member struct {
	instance providers.Instance
	port     int32
}

// membership is what we believe a target group holds, from our writes and from reads.
type membership struct {
	index *instanceIndex

	mu     sync.Mutex
	known  bool
	readAt time.Time
	// registered is keyed by port.
	registered map[int32]instanceSet
	// unconfirmed holds the writes that no read has shown yet. A member is in one at most.
	unconfirmed []unconfirmedWrite
}

type write struct {
	endedAt time.Time
	// failed writes may have taken effect all the same.
	failed bool
}

type unconfirmedWrite struct {
	write
	port      int32
	instances instanceSet
}

func newMembership(index *instanceIndex) *membership {
	return &membership{index: index, registered: map[int32]instanceSet{}}
}

func (m *membership) isKnown() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known
}

func (m *membership) byPort(members iter.Seq[member]) map[int32]instanceSet {
	var ports []int32
	for target := range members {
		if !slices.Contains(ports, target.port) {
			ports = append(ports, target.port)
		}
	}
	sets := map[int32]instanceSet{}
	for _, port := range ports {
		sets[port] = m.index.setOf(func(yield func(providers.Instance) bool) {
			for target := range members {
				if target.port == port && !yield(target.instance) {
					return
				}
			}
		})
	}
	return sets
}

// read takes in what a read that began at startedAt returned, except where it may predate a write.
func (m *membership) read(targets []targetHealth, startedAt time.Time) {
	seen := m.byPort(func(yield func(member) bool) {
		for _, t := range targets {
			if !t.isLeaving() && !yield(t.member) {
				return
			}
		}
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if startedAt.Before(m.readAt) {
		return
	}
	var unconfirmed []unconfirmedWrite
	for _, w := range m.unconfirmed {
		age, believed := startedAt.Sub(w.endedAt), m.registered[w.port]
		if age > 0 && !w.failed {
			w.instances = w.instances.within(seen[w.port].unlike(believed))
		}
		if age <= readLag && !w.instances.isEmpty() {
			seen[w.port] = seen[w.port].without(w.instances).with(believed.within(w.instances))
			unconfirmed = append(unconfirmed, w)
		}
	}
	m.known, m.readAt, m.registered, m.unconfirmed = true, startedAt, seen, unconfirmed
}

func (m *membership) wrote(targets []member, registered bool, w write) {
	written := m.byPort(slices.Values(targets))
	m.mu.Lock()
	defer m.mu.Unlock()
	for port, instances := range written {
		for i, earlier := range m.unconfirmed {
			if earlier.port == port {
				m.unconfirmed[i].instances = earlier.instances.without(instances)
			}
		}
		m.unconfirmed = slices.DeleteFunc(m.unconfirmed, func(earlier unconfirmedWrite) bool { return earlier.instances.isEmpty() })
		m.unconfirmed = append(m.unconfirmed, unconfirmedWrite{w, port, instances})
		switch {
		case w.failed:
		case registered:
			m.registered[port] = m.registered[port].with(instances)
		default:
			m.registered[port] = m.registered[port].without(instances)
		}
	}
}

// changes is changesFor the keys of a map.
func (m *membership) changes(wanted map[providers.Instance]bool, port int32) (add, remove []member) {
	return m.changesFor(m.index.setOf(maps.Keys(wanted)), port)
}

// changesFor returns what to write so that exactly the wanted instances are registered on port.
func (m *membership) changesFor(wanted instanceSet, port int32) (add, remove []member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	surely, maybe := m.registered[port], maps.Clone(m.registered)
	for _, w := range m.unconfirmed {
		if !w.failed {
			continue
		}
		if maybe[w.port] = maybe[w.port].with(w.instances); w.port == port {
			surely = surely.without(w.instances)
		}
	}
	add = appendMembers(add, wanted.without(surely), port)
	maybe[port] = maybe[port].without(wanted)
	for at, instances := range maybe {
		remove = appendMembers(remove, instances, at)
	}
	slices.SortFunc(add, member.compare)
	slices.SortFunc(remove, member.compare)
	return add, remove
}

func appendMembers(members []member, instances instanceSet, port int32) []member {
	for instance := range instances.all() {
		members = append(members, member{instance, port})
	}
	return members
}

func (m *membership) addInstancesTo(instances map[providers.Instance]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, registered := range m.registered {
		for instance := range registered.all() {
			instances[instance] = true
		}
	}
}

func (m member) compare(other member) int {
	return cmp.Or(cmp.Compare(m.instance, other.instance), cmp.Compare(m.port, other.port))
}
