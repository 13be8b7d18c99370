//go:build linux

// Package testnet gives tests a node and a balancer: two network namespaces
// joined by a veth pair, with no route out.
package testnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The node's addresses.
const (
	NodeIPv4 = "192.0.2.1"
	NodeIPv6 = "2001:db8::1"
)

// Host is a network namespace that ends with its test.
type Host struct {
	t         testing.TB
	namespace netns.NsHandle
}

// New makes the two hosts. The node tracks connections, as one with kube-proxy does.
func New(t testing.TB) (node, balancer Host) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("this test makes network namespaces and needs root; leave it out with -skip ^TestRoot")
	}
	node, balancer = newHost(t), newHost(t)
	Must(t, node.Do(func() error {
		return netlink.LinkAdd(&netlink.Veth{
			LinkAttrs: netlink.LinkAttrs{Name: "eth0"}, PeerName: "eth0", PeerNamespace: netlink.NsFd(balancer.namespace),
		})
	}))
	node.configure("lo")
	node.configure("eth0", NodeIPv4+"/24", NodeIPv6+"/64")
	balancer.configure("eth0", "192.0.2.2/24", "2001:db8::2/64")

	conn := node.Nftables()
	chain := conn.AddChain(&nftables.Chain{
		Table: conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "kube-proxy"}),
		Name:  "services", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest,
	})
	conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: []expr.Any{&expr.Ct{Key: expr.CtKeySTATE, Register: 1}}})
	Must(t, conn.Flush())
	return node, balancer
}

func newHost(t testing.TB) Host {
	host := Host{t: t}
	Must(t, onSpareThread(func() (err error) {
		host.namespace, err = netns.New()
		return err
	}))
	t.Cleanup(func() { _ = host.namespace.Close() })
	return host
}

func (h Host) configure(name string, prefixes ...string) {
	handle, err := netlink.NewHandleAt(h.namespace, unix.NETLINK_ROUTE)
	Must(h.t, err)
	defer handle.Close()
	link, err := handle.LinkByName(name)
	Must(h.t, err)
	for _, prefix := range prefixes {
		address, err := netlink.ParseAddr(prefix)
		Must(h.t, err)
		address.Flags = unix.IFA_F_NODAD
		Must(h.t, handle.AddrAdd(link, address))
	}
	Must(h.t, handle.LinkSetUp(link))
}

// AddAddress gives the host one more address.
func (h Host) AddAddress(address netip.Addr) {
	h.configure("eth0", netip.PrefixFrom(address, address.BitLen()).String())
}

// AddRoute says that the address is on the link, or with local that it is the
// host's although no interface has it.
func (h Host) AddRoute(address netip.Addr, local bool) {
	Must(h.t, h.Do(func() error {
		link, err := netlink.LinkByName("eth0")
		if err != nil {
			return err
		}
		route := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: netlink.NewIPNet(address.AsSlice()), Scope: netlink.SCOPE_LINK}
		if local {
			route.Type, route.Table, route.Scope = unix.RTN_LOCAL, unix.RT_TABLE_LOCAL, netlink.SCOPE_HOST
		}
		return netlink.RouteAdd(route)
	}))
}

// AddGateway routes the address by way of another host.
func (h Host) AddGateway(address netip.Addr, via string) {
	Must(h.t, h.Do(func() error {
		return netlink.RouteAdd(&netlink.Route{Dst: netlink.NewIPNet(address.AsSlice()), Gw: net.ParseIP(via)})
	}))
}

// Do runs f on the host. Sockets and processes that it makes stay there.
func (h Host) Do(f func() error) error {
	return onSpareThread(func() error {
		if err := netns.Set(h.namespace); err != nil {
			return err
		}
		return f()
	})
}

// onSpareThread never unlocks its thread, so the runtime discards it.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}

// The runtime cannot discard the main thread, so keep spare work off it.
func init() { runtime.LockOSThread() }

// Listen opens a TCP port on the host until the test ends.
func (h Host) Listen(address string) (listener net.Listener) {
	h.t.Helper()
	Must(h.t, h.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	h.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Dial connects from the host to an IP address and port.
func (h Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return h.DialFrom(ctx, nil, network, address)
}

// DialFrom is Dial from a chosen address.
func (h Host) DialFrom(ctx context.Context, source net.Addr, network, address string) (conn net.Conn, err error) {
	// A name would be dialled on another thread, outside the namespace.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	err = h.Do(func() (err error) {
		conn, err = (&net.Dialer{Timeout: 5 * time.Second, LocalAddr: source}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Nftables returns a connection to the host's nftables.
func (h Host) Nftables() *nftables.Conn {
	return &nftables.Conn{NetNS: int(h.namespace)}
}

// HasTable reports whether the host has an inet table of that name.
func (h Host) HasTable(name string) bool {
	h.t.Helper()
	tables, err := h.Nftables().ListTablesOfFamily(nftables.TableFamilyINet)
	Must(h.t, err)
	for _, table := range tables {
		if table.Name == name {
			return true
		}
	}
	return false
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Within waits for something to become true, and ends the test if it does not.
func Within(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	start := time.Now()
	for !done() {
		if time.Since(start) > limit {
			t.Fatalf("not within %s: %s", limit, what)
		}
		time.Sleep(2 * time.Millisecond)
	}
	t.Logf("after %s: %s", time.Since(start).Round(time.Millisecond), what)
}
