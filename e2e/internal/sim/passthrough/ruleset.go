package passthrough

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

const (
	table = "ip passthrough"
	// hashSlots is the range of the hash that spreads flows over backends.
	hashSlots = 1 << 16
	// connection is the key of the set "recent", which expires idle connections.
	connection = "ip saddr . tcp sport . ip daddr . tcp dport"
	// midstream matches all of a client's segments but the opening one.
	midstream = "tcp flags & (syn | ack) != syn"
)

// Flushing the table empties its chains, and leaves the set as it is.
const preamble = `add table %[1]s
add set %[1]s recent { type ipv4_addr . inet_service . ipv4_addr . inet_service; flags dynamic, timeout; size 1048576; }
add chain %[1]s steer { type filter hook prerouting priority -150; }
add chain %[1]s readdress { type nat hook prerouting priority -100; }
flush table %[1]s
`

// path is the way that some flows took. They keep to it as long as it exists.
type path struct {
	frontend, backend netip.Addr
	protocol          Protocol
	ports             Ports
	backendPort       int
}

func (f Frontend) pathTo(b Backend) path {
	return path{f.Address, b.Address, f.Protocol, f.Ports, b.Port}
}

// holders are the backends that keep their flows.
func (f Frontend) holders() []Backend {
	return slices.DeleteFunc(slices.Clone(f.Backends), func(b Backend) bool { return f.Protocol == UDP && b.Weight == 0 })
}

// script is an nft script in the making.
type script struct{ strings.Builder }

func (s *script) add(chain string, parts ...string) {
	fmt.Fprintf(s, "add rule %s %s %s\n", table, chain, strings.Join(parts, " "))
}

// ruleset returns the nft script for the frontends, and the marks newly cut.
//
// One chain, which stays hooked and has no jumps, picks a packet's backend. So a
// packet is steered wholly by the old rules or wholly by the new ones.
func (p *Plane) ruleset(frontends []Frontend) (text string, cut []uint32) {
	var s script
	fmt.Fprintf(&s, preamble, table)
	held := map[path]bool{}
	for _, f := range frontends {
		for _, b := range f.holders() {
			held[f.pathTo(b)] = true
			p.hold(&s, f, b)
		}
		f.turnAwayStrays(&s)
		p.spread(&s, f)
	}
	for _, pool := range []netip.Prefix{p.network.Public, p.network.Private} {
		s.add("steer", "ip daddr", pool.Masked().String(), "drop")
	}
	return s.String(), p.ledger.Keep(func(way path) bool { return held[way] })
}

// hold keeps the backend's flows on it.
func (p *Plane) hold(s *script, f Frontend, b Backend) {
	marked := fmt.Sprint("ct mark ", p.ledger.Mark(f.pathTo(b)))
	match := []string{f.match(), marked}
	if f.Protocol == TCP {
		match = append(match, midstream)
	}
	if f.expires() {
		match = append(match, connection, "@recent")
	}
	s.add("steer", append(match, f.sendTo(b))...)
	if b.Port != 0 {
		s.add("readdress", f.match(), marked, fmt.Sprintf("dnat to %s:%d", b.Address, b.Port))
	}
}

func (f Frontend) turnAwayStrays(s *script) {
	switch {
	case f.Protocol == UDP:
		// A readdressed flow cannot move until conntrack has forgotten it.
		s.add("steer", f.match(), "ct status dnat drop")
	case f.Strays == Reset:
		s.add("steer", f.match(), midstream, "reject with tcp reset")
	case f.Strays == Drop:
		s.add("steer", f.match(), midstream, "drop")
	}
}

// spread gives each backend a range of the hash, behind its own firewall.
func (p *Plane) spread(s *script, f Frontend) {
	flow := fmt.Sprintf("ip saddr . %s sport", f.Protocol)
	if f.ByClient {
		flow = "ip saddr"
	}
	var total, before int
	for _, b := range f.Backends {
		total += b.Weight
	}
	for _, b := range f.Backends {
		first, end := hashSlots*before/max(total, 1), hashSlots*(before+b.Weight)/max(total, 1)
		before += b.Weight
		if first == end {
			continue
		}
		share := fmt.Sprintf("jhash %s mod %d seed %d %d-%d", flow, hashSlots, p.seed, first, end-1)
		for _, rule := range b.Firewall {
			ports, applies := f.portsUnder(rule, b)
			if !applies {
				continue
			}
			verdict := "drop"
			if rule.Allow {
				verdict = fmt.Sprint("ct mark set ", p.ledger.Mark(f.pathTo(b)), " ", f.sendTo(b))
			}
			s.add("steer", f.matchPorts(ports), "ip saddr", rule.Source.Masked().String(), share, verdict)
		}
	}
}

// portsUnder returns the frontend's ports whose flows to the backend a rule judges.
func (f Frontend) portsUnder(rule Rule, b Backend) (ports Ports, applies bool) {
	if !rule.Source.Addr().Is4() {
		return Ports{}, false
	}
	if b.Port != 0 {
		return f.Ports, rule.Ports.contains(b.Port)
	}
	ports = Ports{max(f.Ports.First, rule.Ports.First), min(f.Ports.Last, rule.Ports.Last)}
	return ports, ports.First <= ports.Last
}

func (f Frontend) match() string { return f.matchPorts(f.Ports) }

func (f Frontend) matchPorts(ports Ports) string {
	return fmt.Sprintf("ip daddr %[1]s %[2]s dport >= %[3]d %[2]s dport <= %[4]d", f.Address, f.Protocol, ports.First, ports.Last)
}

func (f Frontend) expires() bool { return f.Protocol == TCP && f.Idle > 0 }

func (f Frontend) sendTo(b Backend) string {
	send := fmt.Sprintf("meta mark set %d accept", simkit.RouteMark(b.Address))
	if f.expires() {
		return fmt.Sprintf("update @recent { %s timeout %dms } %s", connection, f.Idle.Milliseconds(), send)
	}
	return send
}
