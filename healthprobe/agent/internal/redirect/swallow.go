//go:build linux

package redirect

import (
	"errors"
	"time"

	"github.com/google/nftables"
)

// ErrSwallowed means that redirected packets never reach the agent.
var ErrSwallowed = errors.New("a host firewall drops the redirected probes: admit to the agent's port whoever may reach the probe ports")

const (
	// watchInterval is the pace of Apply until a probe has got through.
	watchInterval = 100 * time.Millisecond
	// provenPatience keeps a sender that the firewall refuses from ending a
	// redirect that works, between two probes of a slow balancer.
	provenPatience = 15 * time.Second
	// relayPatience gives a balancer one probe interval to prove a relay, whose
	// probes kube-proxy could not answer anyway.
	relayPatience = 6 * time.Second
	// swallowedPause is the time to the next try, each of which may cost a probe.
	swallowedPause = 10 * time.Minute
)

// counts are the connections that the table redirected, and the packets of
// such connections that then passed every input filter.
type counts struct{ redirected, arrived uint64 }

// watchdog tells from successive counts whether a firewall swallows the redirect.
type watchdog struct {
	last   counts
	proven bool
	// missedAt is when a connection was first counted with no arrival since.
	missedAt time.Time
}

// swallowed never judges on one reading, which can catch a packet between the two counters.
func (w *watchdog) swallowed(next counts, relaying bool, now time.Time) bool {
	last := w.last
	w.last = next
	switch {
	case next.arrived > last.arrived:
		w.proven, w.missedAt = true, time.Time{}
	case !w.missedAt.IsZero():
		missing := now.Sub(w.missedAt)
		return missing >= provenPatience || !w.proven && (!relaying || missing >= relayPatience)
	case next.redirected > last.redirected:
		w.missedAt = now
	}
	return false
}

func (t *Table) readCounts() (read counts, err error) {
	objects, err := t.conn.GetObjects(t.table)
	for _, object := range objects {
		if counter, ok := object.(*nftables.CounterObj); ok && counter.Name == redirectedCounter {
			read.redirected = counter.Packets
		} else if ok {
			read.arrived = counter.Packets
		}
	}
	return read, err
}

// Due returns how soon Apply must be called again, or 0 if time changes nothing.
func (t *Table) Due() time.Duration {
	switch {
	case t.conn != nil && !t.watchdog.proven && !t.Relaying:
		return watchInterval
	case t.conn != nil || t.fault != nil && (t.wanted || errors.Is(t.fault, ErrSwallowed)):
		return RefreshInterval
	default:
		return 0
	}
}
