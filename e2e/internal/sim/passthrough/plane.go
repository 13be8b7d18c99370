package passthrough

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// Plane is the data plane of the process's network namespace, which can have
// only one. It is not safe for concurrent use.
type Plane struct {
	network sim.Network
	seed    uint32
	table   simkit.Table
	ledger  simkit.Ledger[path]
}

// Open prepares the namespace to forward, and to send a simkit.Probe through any
// node and from any of the probers' addresses. The seed varies the hash.
func Open(network sim.Network, seed uint64, probers ...netip.Addr) (*Plane, error) {
	// A packet that conntrack thought out of its window would lose its backend.
	if err := os.WriteFile("/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal", []byte("1"), 0); err != nil {
		return nil, fmt.Errorf("relaxing connection tracking: %w", err)
	}
	for _, address := range probers {
		if err := own(address); err != nil {
			return nil, fmt.Errorf("adding the prober's address %s: %w", address, err)
		}
	}
	// Machines yet to be launched get their routes now too.
	for node := network.Nodes.Masked().Addr().Next(); network.Nodes.Contains(node.Next()); node = node.Next() {
		if node == network.Gateway {
			continue
		}
		if err := routeMarked(node); err != nil {
			return nil, fmt.Errorf("routing through %s: %w", node, err)
		}
	}
	return &Plane{network: network, seed: uint32(seed) | 1, table: simkit.Table{NFT: network.NFT, Name: table}}, nil
}

// Apply replaces all frontends at once, and loses no packet in doing so. It is
// cheap if the frontends and their order are as before, so call it on every tick.
func (p *Plane) Apply(frontends []Frontend) error {
	return p.table.Apply(p.ruleset(frontends))
}

// Close stops forwarding. The routes and addresses last as long as the namespace.
func (p *Plane) Close() error { return p.table.Delete() }

func own(address netip.Addr) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.AddrReplace(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(address.AsSlice())})
}

// routeMarked sends every packet that has the node's mark to the node.
func routeMarked(node netip.Addr) error {
	mark := simkit.RouteMark(node)
	if err := netlink.RouteReplace(&netlink.Route{Table: int(mark), Gw: net.IP(node.AsSlice())}); err != nil {
		return err
	}
	rule := netlink.NewRule()
	rule.Priority, rule.Mark, rule.Table = 1, mark, int(mark)
	if err := netlink.RuleAdd(rule); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
