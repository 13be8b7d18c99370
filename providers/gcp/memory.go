package gcp

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/internal/pace"
)

// memory is what was last read or written of a balancer. It lets SetTargets do
// without reads, and none of it is needed after a restart.
type memory struct {
	refused pace.Holdoffs[attempt]

	mu sync.Mutex
	outline
	// groups holds the linked groups, and is nil until all have been listed.
	groups map[groupKey]members
	// linkedAt is when we last linked a group. An older reading may lack it.
	linkedAt time.Time
}

// outline is what the health check and the backend service say.
type outline struct {
	probe    healthprobe.Probe
	internal bool
	draining time.Duration
	readAt   time.Time
}

func (m *memory) locked(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	work()
}

func (m *memory) empty() (empty bool) {
	m.locked(func() { empty = m.groups == nil && m.outline == outline{} })
	return empty
}

func (m *memory) forget() { m.locked(func() { m.outline, m.groups = outline{}, nil }) }

// expire makes the next Observe read the backend service.
func (m *memory) expire() { m.locked(func() { m.readAt = time.Time{} }) }

func (m *memory) setProbe(probe healthprobe.Probe) { m.locked(func() { m.probe = probe }) }

// recall returns the outline and the linked groups, and whether SetTargets can work from them.
func (m *memory) recall() (o outline, keys []groupKey, warm bool) {
	m.locked(func() { o, keys, warm = m.outline, slices.Collect(maps.Keys(m.groups)), m.groups != nil })
	return o, keys, warm
}

// listing is a group's endpoints, and when they were asked for.
type listing struct {
	health  map[providers.Instance]providers.Health
	askedAt time.Time
}

// update takes in a reading of every linked group that was begun at a time.
func (m *memory) update(read outline, listings map[groupKey]listing, begunAt time.Time) {
	m.locked(func() {
		if m.probe != (healthprobe.Probe{}) {
			// Ensure may have changed it meanwhile.
			read.probe = m.probe
		}
		m.outline = read
		if m.groups == nil {
			m.groups = map[groupKey]members{}
		}
		maps.DeleteFunc(m.groups, func(key groupKey, _ members) bool {
			_, linked := listings[key]
			return !linked && m.linkedAt.Before(begunAt)
		})
		for key, l := range listings {
			m.merge(key, l)
		}
	})
}

func (m *memory) merge(key groupKey, l listing) {
	if m.groups[key] == nil {
		m.groups[key] = members{}
	}
	m.groups[key].merge(l.health, l.askedAt, m.draining)
}

// noteGroup takes in a listing of one linked group.
func (m *memory) noteGroup(key groupKey, l listing) {
	m.locked(func() {
		if m.groups != nil {
			m.linkedAt = time.Now()
			m.merge(key, l)
		}
	})
}

func (m *memory) difference(targets []providers.Target) (diff difference) {
	m.locked(func() { diff = differenceOf(m.groups, targets) })
	return diff
}

// outstanding returns the instances that are yet to be attached, or detached.
func (m *memory) outstanding(key groupKey, instances []providers.Instance, detach bool) (left []providers.Instance) {
	m.locked(func() {
		for _, instance := range instances {
			if known, found := m.groups[key][instance]; (found && !known.leaving()) == detach {
				left = append(left, instance)
			}
		}
	})
	return left
}

// noteWrite takes in an attach or a detach that the API has accepted.
func (m *memory) noteWrite(key groupKey, instances []providers.Instance, health providers.Health, op *operation) {
	m.locked(func() {
		if known := m.groups[key]; known != nil {
			for _, instance := range instances {
				known[instance] = member{health: health, op: op, changedAt: time.Now()}
			}
		}
	})
}

func (m *memory) settle(op *operation, failed bool) (undone []attempt) {
	m.locked(func() {
		for _, known := range m.groups {
			undone = append(undone, known.settle(op, failed, time.Now())...)
		}
	})
	return undone
}

// unsettled returns the writes whose end has not been seen.
func (m *memory) unsettled() (ops []*operation) {
	m.locked(func() {
		for _, known := range m.groups {
			for _, member := range known {
				if member.op != nil && !slices.Contains(ops, member.op) {
					ops = append(ops, member.op)
				}
			}
		}
	})
	return ops
}

// readCost is how many calls it takes to read the backend service and its groups.
func (m *memory) readCost() int {
	calls := 1
	m.locked(func() {
		for _, known := range m.groups {
			calls += 1 + len(known)/pageSize
		}
	})
	return calls
}

func (m *memory) observation(delays propagation) (o providers.Observation) {
	m.locked(func() {
		o = providers.Observation{Targets: map[providers.Instance]providers.Health{}, ProbePort: m.probe.Port, ProbePath: m.probe.Path, Timing: delays.timing(m.probe)}
		if o.Capacity.PerZone = maxGroupSize; m.internal {
			o.Capacity = providers.Capacity{Total: maxInternalTargets}
		}
		for _, known := range m.groups {
			for instance, member := range known {
				// A machine that was made again in another subnet may still drain from its old group.
				if _, twice := o.Targets[instance]; !twice || !member.leaving() {
					o.Targets[instance] = member.health
				}
			}
		}
	})
	return o
}
