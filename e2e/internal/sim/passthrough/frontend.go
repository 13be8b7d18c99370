// Package passthrough is the data plane of a balancer that hands packets to its
// nodes still addressed to itself, as Google Cloud's and Azure's do. A simulator
// says what should be so, as a list of frontends, and the package makes it so.
package passthrough

import (
	"net/netip"
	"time"
)

// Protocol is a transport protocol.
type Protocol string

// The protocols that are forwarded.
const (
	TCP Protocol = "tcp"
	UDP Protocol = "udp"
)

// Ports is a range of ports, with both ends included.
type Ports struct{ First, Last int }

// AllPorts is every port.
var AllPorts = Ports{0, 65535}

// Port is the range of one port.
func Port(port int) Ports { return Ports{port, port} }

// Frontend is where a balancer takes traffic. Packets for a balancer's address
// that match no frontend are dropped.
type Frontend struct {
	Address  netip.Addr
	Protocol Protocol
	Ports    Ports
	// Backends are the nodes that keep their flows. A node that is left out
	// loses them. If none has a weight, new flows are dropped.
	Backends []Backend
	// ByClient hashes the client's address alone, and not its port as well.
	ByClient bool
	// Idle is how long, on the wall's clock, a TCP connection is remembered after
	// the client's last packet. Zero means for ever.
	Idle time.Duration
	// Strays is the fate of a TCP connection that was idle for too long, or whose
	// backend is gone. A UDP flow always moves to another backend.
	Strays Fate
}

// Fate is what a balancer does with a packet of a connection that it has lost.
type Fate int

// The fates of a stray connection.
const (
	// Rehash treats it as new. Any node but its own answers with a reset.
	Rehash Fate = iota
	// Reset answers with a reset.
	Reset
	// Drop does not answer.
	Drop
)

// Backend is a node behind a frontend.
type Backend struct {
	Address netip.Addr
	// Weight is the node's share of new flows. At zero it keeps its TCP
	// connections, and its UDP flows move.
	Weight int
	// Port, if set, has packets readdressed to this port of the node itself, as
	// on Azure with floating IP off.
	Port int
	// Firewall judges new flows, after the backend is chosen.
	Firewall Firewall
}

// Firewall is the rules that apply to one protocol and destination address, in
// order. The first that matches decides, and what matches none is dropped.
type Firewall []Rule

// Rule allows or denies some flows.
type Rule struct {
	// Source matches nothing unless it is IPv4.
	Source netip.Prefix
	// Ports are destination ports as the node sees them.
	Ports Ports
	Allow bool
}

// Admits reports whether a flow gets through. Probes do not pass through the
// data plane's rules, so a simulator asks this before it sends one.
func (f Firewall) Admits(source netip.Addr, port int) bool {
	for _, rule := range f {
		if rule.Source.Contains(source) && rule.Ports.contains(port) {
			return rule.Allow
		}
	}
	return false
}

func (p Ports) contains(port int) bool { return p.First <= port && port <= p.Last }
