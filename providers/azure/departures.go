package azure

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

// departures ends the drain of machines whose Node has gone. The controller lists
// such a target for as long as it sees it, and Azure keeps a member that is down for ever.
type departures struct {
	mu sync.Mutex
	// drainTimeout is the longest that any Service has asked for, or zero before the first Ensure.
	drainTimeout time.Duration
	machines     map[providers.Instance]departure
}

type departure struct{ firstListed, lastListed time.Time }

func (d *departures) allow(drainTimeout time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drainTimeout = max(d.drainTimeout, drainTimeout)
}

// withoutDrained leaves out the targets that have had no Node for the drain timeout, and grace besides.
func (d *departures) withoutDrained(targets []providers.Target, grace time.Duration, now time.Time) []providers.Target {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.machines == nil {
		d.machines = map[providers.Instance]departure{}
	}
	maps.DeleteFunc(d.machines, func(_ providers.Instance, m departure) bool { return now.Sub(m.lastListed) > time.Hour })
	return slices.DeleteFunc(slices.Clone(targets), func(target providers.Target) bool {
		if !target.Draining || len(target.Addresses) > 0 {
			delete(d.machines, target.Instance)
			return false
		}
		m, known := d.machines[target.Instance]
		if m.lastListed = now; !known {
			m.firstListed = now
		}
		d.machines[target.Instance] = m
		return d.drainTimeout > 0 && now.Sub(m.firstListed) > d.drainTimeout+grace
	})
}
