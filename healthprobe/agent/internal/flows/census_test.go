//go:build linux

package flows

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/conntrack"
)

const (
	newFlows  = healthprobe.ReasonNewFlows
	openFlows = healthprobe.ReasonOpenFlows
	noFlows   = healthprobe.ReasonNoFlows
)

var (
	epoch     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	testScope = scope{
		ports: []int32{30080}, balancers: []netip.AddrPort{netip.MustParseAddrPort("198.51.100.1:80")},
		local: map[netip.Addr]bool{netip.MustParseAddr("192.0.2.1"): true},
	}
)

func tcp(id uint32, state uint8) conntrack.Entry {
	return conntrack.Entry{
		ID: id, Protocol: unix.IPPROTO_TCP, TCPState: state,
		Source: netip.MustParseAddrPort("192.0.2.2:40000"), Destination: netip.MustParseAddrPort("192.0.2.1:30080"),
	}
}

func udp(secondsLeft int) conntrack.Entry {
	entry := tcp(1, 0)
	entry.Protocol, entry.Timeout = unix.IPPROTO_UDP, time.Duration(secondsLeft)*time.Second
	return entry
}

func between(source, destination string) conntrack.Entry {
	entry := tcp(1, nl.TCP_CONNTRACK_ESTABLISHED)
	entry.Source, entry.Destination = netip.MustParseAddrPort(source), netip.MustParseAddrPort(destination)
	return entry
}

func TestCensus(t *testing.T) {
	type entries = []conntrack.Entry
	type count struct {
		second  int
		entries entries
		want    string
	}
	steady := func(want string, table ...conntrack.Entry) []count {
		return []count{{0, table, newFlows}, {2, table, newFlows}, {3, table, want}}
	}
	open, closed := tcp(1, nl.TCP_CONNTRACK_ESTABLISHED), tcp(1, nl.TCP_CONNTRACK_TIME_WAIT)
	for name, counts := range map[string][]count{
		"an empty table":             steady(noFlows),
		"an open flow":               steady(openFlows, open),
		"a half-closed flow":         steady(openFlows, tcp(1, nl.TCP_CONNTRACK_CLOSE_WAIT)),
		"closed flows":               steady(noFlows, closed, tcp(2, nl.TCP_CONNTRACK_CLOSE), tcp(3, nl.TCP_CONNTRACK_LAST_ACK)),
		"a failed handshake":         steady(noFlows, tcp(1, nl.TCP_CONNTRACK_SYN_SENT)),
		"from the node itself":       steady(noFlows, between("192.0.2.1:40000", "192.0.2.1:30080")),
		"to a balancer's address":    steady(openFlows, between("192.0.2.2:40000", "198.51.100.1:80")),
		"to another port":            steady(noFlows, between("192.0.2.2:30080", "192.0.2.1:22")),
		"on its way to another node": steady(noFlows, between("192.0.2.2:40000", "192.0.2.3:30080")),
		"a flow that began and ended between counts": {
			{0, nil, newFlows}, {5, entries{closed}, newFlows}, {7, entries{closed}, newFlows}, {8, entries{closed}, noFlows},
		},
		"closing is not starting": {{0, entries{open}, newFlows}, {5, entries{closed}, noFlows}},
		"addresses used again": {
			{0, entries{closed}, newFlows}, {5, entries{open}, newFlows}, {10, entries{tcp(2, open.TCPState)}, newFlows},
		},
		"UDP that falls silent": {{0, entries{udp(120)}, newFlows}, {9, entries{udp(111)}, openFlows}, {10, entries{udp(109)}, noFlows}},
		"UDP that goes on":      {{0, entries{udp(29)}, newFlows}, {9, entries{udp(29)}, openFlows}, {18, entries{udp(28)}, openFlows}},
		"UDP that wakes":        {{0, entries{udp(120)}, newFlows}, {20, entries{udp(100)}, noFlows}, {21, entries{udp(119)}, openFlows}},
	} {
		t.Run(name, func(t *testing.T) {
			var c census
			for _, count := range counts {
				c = c.next(slices.Values(count.entries), testScope, epoch.Add(time.Duration(count.second)*time.Second))
				if got := c.reason(); got != count.want {
					t.Errorf("at %d s: got %s, want %s", count.second, got, count.want)
				}
			}
		})
	}
}

func TestTheCensusAgreesWithWhatHappenedInAnyOrderOfEntries(t *testing.T) {
	type flow struct{ start, end int }
	flows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) flow {
		start := rapid.IntRange(-20, 40).Draw(t, "start")
		return flow{start, start + rapid.IntRange(0, 20).Draw(t, "length")}
	}), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		history := flows.Draw(t, "flows")
		var c census
		for tick := range 60 {
			const newTicks = int(newFor / countInterval)
			var table []conntrack.Entry
			anyNew, anyOpen := tick < newTicks, false
			for id, f := range history {
				if f.start > tick {
					continue
				}
				state := uint8(nl.TCP_CONNTRACK_TIME_WAIT)
				if tick < f.end {
					state, anyOpen = nl.TCP_CONNTRACK_ESTABLISHED, true
				}
				anyNew = anyNew || tick-f.start < newTicks
				table = append(table, tcp(uint32(id), state))
			}
			table = rapid.Permutation(table).Draw(t, "order")
			c = c.next(slices.Values(table), testScope, epoch.Add(time.Duration(tick)*countInterval))
			if got := c.reason(); (got == newFlows) != anyNew || (got == noFlows) != (!anyNew && !anyOpen) {
				t.Fatalf("tick %d: got %s with new=%t, open=%t", tick, got, anyNew, anyOpen)
			}
		}
	})
}

func TestCountingSlowsOnceNothingWaitsForIt(t *testing.T) {
	draining := &healthprobe.Verdict{Since: epoch, Deadline: epoch.Add(90 * time.Second)}
	deregistered := &healthprobe.Verdict{Since: epoch, Deadline: draining.Deadline, Deregister: true}
	for name, c := range map[string]struct{ got, want time.Duration }{
		"draining":                     {pause(draining, noFlows, time.Minute, 0), countInterval},
		"a huge table":                 {pause(draining, newFlows, time.Minute, time.Second), 4 * time.Second},
		"past the deadline":            {pause(draining, openFlows, 91*time.Second, 0), idleInterval},
		"deregistered, with flows":     {pause(deregistered, openFlows, time.Minute, 0), countInterval},
		"deregistered, with none":      {pause(deregistered, noFlows, time.Minute, 0), idleInterval},
		"no deadline, too soon to say": {pause(&healthprobe.Verdict{}, newFlows, time.Second, 0), countInterval},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}
