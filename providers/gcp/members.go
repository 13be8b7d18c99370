package gcp

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

// groupKey names a network endpoint group.
type groupKey struct{ zone, name string }

func instanceIn(zone, name string) providers.Instance { return providers.Instance(zone + "/" + name) }

func zoneOf(instance providers.Instance) string {
	zone, _, _ := strings.Cut(string(instance), "/")
	return zone
}

// acrossZones takes from each zone in turn, so that a limit leaves out no zone.
func acrossZones(instances []providers.Instance) []providers.Instance {
	turn, taken := map[providers.Instance]int{}, map[string]int{}
	for _, instance := range instances {
		turn[instance] = taken[zoneOf(instance)]
		taken[zoneOf(instance)]++
	}
	return slices.SortedStableFunc(slices.Values(instances), func(a, b providers.Instance) int { return turn[a] - turn[b] })
}

// member is an endpoint, as the cloud listed it or as our last write left it.
type member struct {
	health providers.Health
	// op is that write, until it is known to have ended.
	op *operation
	// changedAt is when it was accepted or ended. An older listing knows nothing of it.
	changedAt time.Time
}

func (m member) leaving() bool { return m.health == providers.Draining }

type members map[providers.Instance]member

// merge takes in a listing that was asked for at a time.
func (known members) merge(listed map[providers.Instance]providers.Health, askedAt time.Time, draining time.Duration) {
	maps.DeleteFunc(known, func(instance providers.Instance, m member) bool {
		_, found := listed[instance]
		return !found && !m.changedAt.After(askedAt) && (m.op == nil || m.leaving())
	})
	for instance, health := range listed {
		switch m := known[instance]; {
		case m.changedAt.After(askedAt):
		case m.op != nil && !m.leaving():
			if health != providers.Draining {
				m.health = health
				known[instance] = m
			}
		case m.leaving() && health == providers.Draining:
			known[instance] = member{health: health, changedAt: m.changedAt}
		case m.leaving() && (m.op != nil || health != providers.Healthy && askedAt.Sub(m.changedAt) < draining):
			// A draining endpoint that also fails its probe is listed as unhealthy.
		default:
			known[instance] = member{health: health, changedAt: askedAt}
		}
	}
}

// settle takes in the end of a write. A failed one leaves its endpoints to be written again.
func (known members) settle(op *operation, failed bool, now time.Time) (undone []attempt) {
	for instance, m := range known {
		switch {
		case m.op != op:
			continue
		case !failed:
			known[instance] = member{health: m.health, changedAt: now}
			continue
		case m.leaving():
			known[instance] = member{health: providers.Pending, changedAt: now}
		default:
			delete(known, instance)
		}
		undone = append(undone, attempt{instance: instance, detach: m.leaving()})
	}
	return undone
}

// attempt is a change of one endpoint.
type attempt struct {
	instance providers.Instance
	detach   bool
}

// difference is what it takes to make some targets the whole membership.
type difference struct {
	detach map[groupKey][]providers.Instance
	attach []providers.Instance
	// staying counts the endpoints that need nothing.
	staying int
}

func differenceOf(groups map[groupKey]members, targets []providers.Target) difference {
	// missing holds the active targets, and is false for those that are attached.
	missing := make(map[providers.Instance]bool, len(targets))
	for _, target := range targets {
		if !target.Draining {
			missing[target.Instance] = true
		}
	}
	diff := difference{detach: map[groupKey][]providers.Instance{}}
	for key, known := range groups {
		for instance, m := range known {
			switch _, wanted := missing[instance]; {
			case m.leaving():
			case wanted:
				missing[instance] = false
				diff.staying++
			default:
				diff.detach[key] = append(diff.detach[key], instance)
			}
		}
		slices.Sort(diff.detach[key])
	}
	for instance, absent := range missing {
		if absent {
			diff.attach = append(diff.attach, instance)
		}
	}
	slices.Sort(diff.attach)
	return diff
}
