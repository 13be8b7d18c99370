//go:build linux

// Package flows works out whether balancers still use a leaving node, and
// keeps the Node's condition about it current.
package flows

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/conntrack"
)

const (
	// newFor is how long a flow counts as new.
	newFor = healthprobe.NewFlowsWindow
	// udpIdle is how long a UDP flow counts as open after its latest packet.
	udpIdle = 10 * time.Second
	// timeoutSlack covers conntrack's whole seconds and the time that a dump takes.
	timeoutSlack = 2 * time.Second

	countInterval = 500 * time.Millisecond
	idleInterval  = 30 * time.Second
	// restFactor keeps the counting of a huge table to a fifth of a core.
	restFactor = 4
)

// scope selects the flows that come from other hosts to the node's traffic
// ports, or to a balancer's own address.
type scope struct {
	ports     []int32
	balancers []netip.AddrPort
	local     map[netip.Addr]bool
}

func (s scope) covers(entry conntrack.Entry) bool {
	toNodePort := s.local[entry.Destination.Addr()] && slices.Contains(s.ports, int32(entry.Destination.Port()))
	return (entry.Protocol == unix.IPPROTO_TCP || entry.Protocol == unix.IPPROTO_UDP) &&
		(toNodePort || slices.Contains(s.balancers, entry.Destination)) && !s.local[entry.Source.Addr()]
}

type flowKey struct {
	id                  uint32
	sourcePort, dstPort uint16
}

// activity is a UDP entry's timeout when it was last seen to carry a packet.
type activity struct {
	at      time.Time
	timeout time.Duration
}

// census is the result of counting. The zero value has not counted yet.
type census struct {
	at time.Time
	// lastNew is when a flow was last seen to start. Entries carry no start
	// time, so it begins as the time of the first count.
	lastNew time.Time
	open    int
	// tcp says of each flow whether it has closed.
	tcp map[flowKey]bool
	udp map[flowKey]activity
}

// next counts the entries. A flow is new if the previous count did not have
// it. Closed entries linger, so this finds even those that began and ended
// between two counts.
func (c census) next(entries iter.Seq[conntrack.Entry], in scope, now time.Time) census {
	next := census{at: now, lastNew: c.lastNew, tcp: make(map[flowKey]bool, len(c.tcp)), udp: make(map[flowKey]activity, len(c.udp))}
	if c.at.IsZero() {
		next.lastNew = now
	}
	for entry := range entries {
		if !in.covers(entry) {
			continue
		}
		key := flowKey{entry.ID, entry.Source.Port(), entry.Destination.Port()}
		var started, open bool
		if entry.Protocol == unix.IPPROTO_TCP {
			wasClosed, known := c.tcp[key]
			next.tcp[key] = isClosed(entry.TCPState)
			started, open = !known || (wasClosed && !next.tcp[key]), isLive(entry.TCPState)
		} else {
			last, known := c.udp[key]
			// Every packet winds the timeout up again.
			if !known || entry.Timeout > last.timeout-now.Sub(last.at)+timeoutSlack {
				last = activity{at: now, timeout: entry.Timeout}
			}
			next.udp[key] = last
			started, open = !known, now.Sub(last.at) < udpIdle
		}
		if started {
			next.lastNew = now
		}
		if open {
			next.open++
		}
	}
	return next
}

// isLive includes half-closed flows, which may still carry a reply. It leaves
// out handshakes: one that succeeds counts as new, and one that fails lingers.
func isLive(state uint8) bool {
	return state == nl.TCP_CONNTRACK_ESTABLISHED || state == nl.TCP_CONNTRACK_FIN_WAIT || state == nl.TCP_CONNTRACK_CLOSE_WAIT
}

func isClosed(state uint8) bool {
	return state == nl.TCP_CONNTRACK_TIME_WAIT || state == nl.TCP_CONNTRACK_CLOSE
}

func (c census) reason() string {
	switch {
	case c.at.Sub(c.lastNew) < newFor:
		return healthprobe.ReasonNewFlows
	case c.open > 0:
		return healthprobe.ReasonOpenFlows
	default:
		return healthprobe.ReasonNoFlows
	}
}

// pause says how long to rest after a count that took so long. A node may stay
// cordoned for days, so the pace drops once nothing waits for the answer. The
// deadline is measured from the start of the watch, which needs no shared clock.
func pause(verdict *healthprobe.Verdict, reason string, watched, took time.Duration) time.Duration {
	pastDeadline := watched > max(verdict.Deadline.Sub(verdict.Since), 2*newFor)
	if pastDeadline || (verdict.Deregister && reason == healthprobe.ReasonNoFlows) {
		return idleInterval
	}
	return max(countInterval, restFactor*took)
}
