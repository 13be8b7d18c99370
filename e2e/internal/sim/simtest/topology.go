// Package simtest gives the root tests of a data plane a network of their own:
// a client, a router and some nodes, in namespaces with no route out. Since each
// test has a process to itself, a mistake in setting up is a panic.
package simtest

import (
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

// ClientAddress is the source of the client's traffic.
const ClientAddress = "192.0.2.2"

// nftVariable is set only in a test process that has a namespace of its own.
const nftVariable = "SIMTEST_NFT"

// Topology is the network around the test's process, which is its router.
type Topology struct {
	// Network is for the simulator under test.
	Network sim.Network
	// Address is the host and port that the client connects to.
	Address string

	t      *testing.T
	client netns.NsHandle
	bridge netlink.Link
	nodes  int
}

// InRouter runs a top-level test's body in parallel with others, in a process
// with an empty network namespace.
func InRouter(t *testing.T, body func(*Topology)) {
	if nft := os.Getenv(nftVariable); nft != "" {
		body(newTopology(t, nft))
		return
	}
	if os.Geteuid() != 0 {
		t.Fatal("this test makes network namespaces, and needs root")
	}
	t.Parallel()
	nft := must(tools.Ensure(t.Context(), io.Discard, tools.NFT)).Path(tools.NFT)
	command := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	command.Env = append(os.Environ(), nftVariable+"="+nft)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func newTopology(t *testing.T, nft string) *Topology {
	if routes := must(netlink.RouteList(nil, netlink.FAMILY_V4)); len(routes) > 0 {
		t.Fatalf("%s is set, but this network namespace is not empty", nftVariable)
	}
	for key, value := range map[string]string{
		"ipv4/ip_forward":             "1",
		"ipv4/conf/all/rp_filter":     "0",
		"ipv4/conf/default/rp_filter": "0",
		// The key exists only with br_netfilter.
		"bridge/bridge-nf-call-iptables": "0",
	} {
		if err := os.WriteFile("/proc/sys/net/"+key, []byte(value), 0); !errors.Is(err, fs.ErrNotExist) {
			check(err)
		}
	}
	top := &Topology{t: t, Network: sim.Network{
		Nodes: netip.MustParsePrefix("10.1.0.0/24"), Gateway: netip.MustParseAddr("10.1.0.1"),
		Public: netip.MustParsePrefix("203.0.113.0/24"), Private: netip.MustParsePrefix("10.2.0.0/24"), NFT: nft,
	}}
	// Without an address of its own, a bridge would change it with each new port.
	check(netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "nodes", HardwareAddr: []byte{2, 0, 0, 0, 0, 1}}}))
	top.bridge = raise("nodes", top.Network.Gateway)

	client := netip.MustParseAddr(ClientAddress)
	top.client = attachHost("client", client, client.Prev())
	raise("client", client.Prev())
	return top
}

// attachHost makes a namespace that routes everything through this one.
func attachHost(link string, address, gateway netip.Addr) (host netns.NsHandle) {
	within(must(netns.Get()), func() { host = must(netns.New()) })
	attributes := netlink.NewLinkAttrs()
	attributes.Name = link
	veth := netlink.NewVeth(attributes)
	veth.PeerName, veth.PeerNamespace = "eth0", netlink.NsFd(host)
	check(netlink.LinkAdd(veth))
	check(netlink.LinkSetUp(veth))
	within(host, func() {
		raise("eth0", address)
		check(netlink.RouteAdd(&netlink.Route{Gw: gateway.AsSlice()}))
	})
	return host
}

// raise brings up loopback, and the link with an address in a /24.
func raise(name string, address netip.Addr) netlink.Link {
	check(netlink.LinkSetUp(must(netlink.LinkByName("lo"))))
	link := must(netlink.LinkByName(name))
	check(netlink.AddrAdd(link, must(netlink.ParseAddr(address.String()+"/24"))))
	check(netlink.LinkSetUp(link))
	return link
}

// within runs f on a thread in the namespace. The thread ends with it.
func within(namespace netns.NsHandle, f func()) {
	var done sync.WaitGroup
	done.Go(func() {
		runtime.LockOSThread()
		check(netns.Set(namespace))
		f()
	})
	done.Wait()
}

// Run runs the cloud until the test ends.
func (top *Topology) Run(cloud sim.Cloud) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := cloud.Run(top.t.Context()); err != nil {
			top.t.Errorf("the cloud stopped: %v", err)
		}
	})
	top.t.Cleanup(running.Wait)
}

// Eventually polls for something that must happen.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
