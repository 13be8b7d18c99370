package simtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// Where every node answers probes, on all its addresses.
const (
	ProbePort = 10256
	ProbePath = "/healthz"
)

// Node is a host behind the router. Its servers end with the test's process.
type Node struct {
	Name    string
	Address netip.Addr
	// Failing makes it answer probes with 503.
	Failing atomic.Bool
	// ProbeConnections and Probes count what has arrived at the probe port.
	ProbeConnections, Probes atomic.Int32

	host netns.NsHandle
}

// StartNode starts node1 at 10.1.0.11, then node2 at 10.1.0.12, and so on. Its
// answer to a probe has the headers Node and Prober, which name the two ends.
func (top *Topology) StartNode() *Node {
	top.nodes++
	n := &Node{Name: fmt.Sprint("node", top.nodes), Address: netip.AddrFrom4([4]byte{10, 1, 0, byte(10 + top.nodes)})}
	n.host = attachHost(n.Name, n.Address, top.Network.Gateway)
	check(netlink.LinkSetMaster(must(netlink.LinkByName(n.Name)), top.bridge))
	health := &http.Server{
		Handler: http.HandlerFunc(n.answerProbe),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			n.ProbeConnections.Add(1)
			return ctx
		},
	}
	var probes net.Listener
	within(n.host, func() { probes = must(net.Listen("tcp4", fmt.Sprint(":", ProbePort))) })
	go func() { check(health.Serve(probes)) }()
	return n
}

func (n *Node) answerProbe(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Node", n.Name)
	w.Header().Set("Prober", netip.MustParseAddrPort(r.RemoteAddr).Addr().String())
	if n.Probes.Add(1); n.Failing.Load() || r.URL.Path != ProbePath {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// Serve answers each TCP or UDP message to the address and port with the node's
// name and the sender's address. A balancer's address becomes local to the node.
func (n *Node) Serve(address netip.Addr, port int) {
	var streams net.Listener
	var datagrams net.PacketConn
	within(n.host, func() {
		if address != n.Address {
			check(netlink.AddrReplace(must(netlink.LinkByName("lo")), &netlink.Addr{IPNet: netlink.NewIPNet(address.AsSlice())}))
		}
		streams = must(net.Listen("tcp", fmt.Sprint(address, ":", port)))
		datagrams = must(net.ListenPacket("udp", fmt.Sprint(address, ":", port)))
	})
	go func() {
		for {
			go n.converse(must(streams.Accept()))
		}
	}()
	go func() {
		for message := make([]byte, 1); ; {
			_, from, err := datagrams.ReadFrom(message)
			check(err)
			must(datagrams.WriteTo(n.reply(from), from))
		}
	}()
}

func (n *Node) converse(conn net.Conn) {
	defer conn.Close()
	for message := make([]byte, 1); ; _, _ = conn.Write(n.reply(conn.RemoteAddr())) {
		if _, err := conn.Read(message); err != nil {
			return
		}
	}
}

func (n *Node) reply(to net.Addr) []byte {
	return fmt.Appendf(nil, "%s %s", n.Name, netip.MustParseAddrPort(to.String()).Addr())
}

// Unplug cuts the node's link, as a power-off does.
func (n *Node) Unplug() { check(netlink.LinkDel(must(netlink.LinkByName(n.Name)))) }
