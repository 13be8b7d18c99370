package aws

import (
	"cmp"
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
	mu         sync.Mutex
	known      bool
	readAt     time.Time
	registered map[member]bool
	// unconfirmed holds the writes that no read has shown yet.
	unconfirmed map[member]write
}

type write struct {
	endedAt time.Time
	// failed writes may have taken effect all the same.
	failed bool
}

func newMembership() *membership {
	return &membership{registered: map[member]bool{}, unconfirmed: map[member]write{}}
}

func (m *membership) isKnown() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known
}

// read takes in what a read that began at startedAt returned, except where it may predate a write.
func (m *membership) read(targets []targetHealth, startedAt time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if startedAt.Before(m.readAt) {
		return
	}
	seen := make(map[member]bool, len(targets))
	for _, t := range targets {
		if !t.isLeaving() {
			seen[t.member] = true
		}
	}
	for target, w := range m.unconfirmed {
		age := startedAt.Sub(w.endedAt)
		switch {
		case age > readLag || (age > 0 && !w.failed && seen[target] == m.registered[target]):
			delete(m.unconfirmed, target)
		case m.registered[target]:
			seen[target] = true
		default:
			delete(seen, target)
		}
	}
	m.known, m.readAt, m.registered = true, startedAt, seen
}

func (m *membership) wrote(targets []member, registered bool, w write) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, target := range targets {
		m.unconfirmed[target] = w
		switch {
		case w.failed:
		case registered:
			m.registered[target] = true
		default:
			delete(m.registered, target)
		}
	}
}

// changes returns what to write so that exactly the wanted instances are registered on port.
func (m *membership) changes(wanted map[providers.Instance]bool, port int32) (add, remove []member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isWanted := func(target member) bool { return target.port == port && wanted[target.instance] }
	for instance := range wanted {
		if target := (member{instance, port}); !m.registered[target] || m.unconfirmed[target].failed {
			add = append(add, target)
		}
	}
	for target := range m.registered {
		if !isWanted(target) {
			remove = append(remove, target)
		}
	}
	for target, w := range m.unconfirmed {
		if w.failed && !m.registered[target] && !isWanted(target) {
			remove = append(remove, target)
		}
	}
	slices.SortFunc(add, member.compare)
	slices.SortFunc(remove, member.compare)
	return add, remove
}

func (m *membership) addInstancesTo(instances map[providers.Instance]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for target := range m.registered {
		instances[target.instance] = true
	}
}

func (m member) compare(other member) int {
	return cmp.Or(cmp.Compare(m.instance, other.instance), cmp.Compare(m.port, other.port))
}
