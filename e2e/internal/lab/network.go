package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const bridgeName = "nodes"

// A bridge with no address of its own takes a port's, and would change it at a
// power-off, under the other nodes' ARP caches.
var bridgeHardwareAddress = net.HardwareAddr{0x02, 0, 0, 0, 0, 0x01}

// route is a destination and the next hop to it.
type route struct {
	to  netip.Prefix
	via netip.Addr
}

// setUpRouter makes the current namespace, the cloud's, the router between the
// nodes and the client. It returns the client's namespace.
func setUpRouter() (netns.NsHandle, error) {
	if err := setNetworkSysctls(); err != nil {
		return netns.None(), err
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridgeName, HardwareAddr: bridgeHardwareAddress}}
	if err := netlink.LinkAdd(bridge); err != nil {
		return netns.None(), fmt.Errorf("making a bridge: %w", err)
	}
	if err := configure(bridgeName, gateway, podRoutes(0)); err != nil {
		return netns.None(), err
	}

	var client netns.NsHandle
	if err := onBorrowedThread(func() (err error) { client, err = netns.New(); return err }); err != nil {
		return netns.None(), fmt.Errorf("making the client's namespace: %w", err)
	}
	routes := []route{{publicRange, clientGateway}, {privateRange, clientGateway}}
	if err := plugIn(netlink.LinkAttrs{Name: "client"}, client, ClientAddress, routes); err != nil {
		return netns.None(), err
	}
	return client, configure("client", clientGateway, nil)
}

// connectNode joins the network namespace of the process to the nodes' subnet.
func connectNode(n nodeNumber, pid int, noPodNetwork bool) error {
	namespace, err := netns.GetFromPid(pid)
	if err != nil {
		return err
	}
	defer namespace.Close()
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	routes := []route{{netip.PrefixFrom(netip.IPv4Unspecified(), 0), gateway}}
	if err := plugIn(netlink.LinkAttrs{Name: n.name(), MasterIndex: bridge.Attrs().Index}, namespace, n.address(), routes); err != nil {
		return err
	}
	return inNamespace(namespace, func() error {
		if noPodNetwork {
			// The lab's router would carry the packets, where a cloud's drops them.
			return netlink.RouteAdd(&netlink.Route{Dst: ipNet(podRange), Type: unix.RTN_BLACKHOLE})
		}
		return addRoutes("eth0", podRoutes(n))
	})
}

func disconnectNode(n nodeNumber) error {
	link, err := netlink.LinkByName(n.name())
	if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}

// podRoutes covers nodes yet to come as well, so that adding one touches no other.
func podRoutes(except nodeNumber) []route {
	var routes []route
	for n := nodeNumber(1); n <= maxNodes; n++ {
		if n != except {
			routes = append(routes, route{n.pods(), n.address()})
		}
	}
	return routes
}

// plugIn makes a link from the current namespace to eth0 in a host's.
func plugIn(near netlink.LinkAttrs, host netns.NsHandle, address netip.Addr, routes []route) error {
	near.Flags, near.TxQLen = net.FlagUp, -1
	cable := netlink.NewVeth(near)
	cable.PeerName, cable.PeerNamespace = "eth0", netlink.NsFd(host)
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("making link %s: %w", near.Name, err)
	}
	return inNamespace(host, func() error { return configure("eth0", address, routes) })
}

// configure brings up loopback, and the link with an address in a /24.
func configure(name string, address netip.Addr, routes []route) error {
	var link netlink.Link
	for _, name := range []string{"lo", name} {
		var err error
		if link, err = netlink.LinkByName(name); err == nil {
			err = netlink.LinkSetUp(link)
		}
		if err != nil {
			return fmt.Errorf("bringing up %s: %w", name, err)
		}
	}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(address, 24))}); err != nil {
		return fmt.Errorf("giving %s address %s: %w", name, address, err)
	}
	return addRoutes(name, routes)
}

func addRoutes(name string, routes []route) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, r := range routes {
		if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: ipNet(r.to), Gw: r.via.AsSlice()}); err != nil {
			return fmt.Errorf("routing %s: %w", r.to, err)
		}
	}
	return nil
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// setNetworkSysctls makes the current namespace forward, whatever it inherited.
// All of these belong to the namespace alone.
func setNetworkSysctls() error {
	for key, value := range map[string]string{
		"ipv4/ip_forward":                  "1",
		"ipv4/conf/all/rp_filter":          "0",
		"ipv4/conf/default/rp_filter":      "0",
		"ipv4/conf/all/send_redirects":     "0",
		"ipv4/conf/default/send_redirects": "0",
		// Traffic between nodes must not pass through the balancers' rules.
		// The key exists only with br_netfilter.
		"bridge/bridge-nf-call-iptables": "0",
	} {
		err := os.WriteFile(filepath.Join("/proc/sys/net", key), []byte(value), 0o644)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// inNamespace calls f in a network namespace. Sockets that f opens stay there.
func inNamespace(namespace netns.NsHandle, f func() error) error {
	return onBorrowedThread(func() error {
		if err := netns.Set(namespace); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return f()
	})
}

// onBorrowedThread lets f change its thread's network namespace.
func onBorrowedThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		err = f()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}
