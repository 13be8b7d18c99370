package awssim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const (
	// nftVariable is set only in a test process that has a namespace of its own.
	nftVariable   = "AWSSIM_TEST_NFT"
	clientAddress = "192.0.2.2"
	// dataSpeed gives probes an interval of 0.5 s.
	dataSpeed = 10
	// silence is how long a packet goes unanswered before it counts as dropped.
	silence = time.Second
)

// inRouter runs the test's body in a process with an empty network namespace.
func inRouter(t *testing.T, protocol elbtypes.ProtocolEnum, body func(*topology)) {
	if nft := os.Getenv(nftVariable); nft != "" {
		body(newTopology(t, nft, protocol))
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

// topology is a client, a router with one balancer, and two healthy nodes.
type topology struct {
	*account
	stack
	client, nodes netns.NsHandle
	node1, node2  *node
	address       string
}

func check(err error) { must(0, err) }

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

// attachHost makes a namespace that routes everything through this one.
func attachHost(link, gateway string, addresses ...string) netns.NsHandle {
	var host netns.NsHandle
	within(must(netns.Get()), func() { host = must(netns.New()) })
	raise := func(name string, addresses ...string) {
		device := must(netlink.LinkByName(name))
		for _, address := range addresses {
			check(netlink.AddrAdd(device, must(netlink.ParseAddr(address+"/24"))))
		}
		check(netlink.LinkSetUp(device))
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name = link
	veth := netlink.NewVeth(attributes)
	veth.PeerName, veth.PeerNamespace = "eth0", netlink.NsFd(host)
	check(netlink.LinkAdd(veth))
	raise(link, gateway)
	within(host, func() {
		raise("eth0", addresses...)
		check(netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(gateway)}))
	})
	return host
}

func newTopology(t *testing.T, nft string, protocol elbtypes.ProtocolEnum) *topology {
	if routes := must(netlink.RouteList(nil, netlink.FAMILY_V4)); len(routes) > 0 {
		t.Fatalf("%s is set, but this network namespace is not empty", nftVariable)
	}
	check(netlink.LinkSetUp(must(netlink.LinkByName("lo"))))
	check(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	nodes := attachHost("nodes", "10.1.0.1", "10.1.0.11", "10.1.0.12")
	top := &topology{nodes: nodes, client: attachHost("client", "192.0.2.1", clientAddress)}
	top.account = newAccount(t, awssim.Options{Speedup: dataSpeed, Network: &sim.Network{
		Nodes: netip.MustParsePrefix("10.1.0.0/24"), Gateway: netip.MustParseAddr("10.1.0.1"),
		Public: netip.MustParsePrefix("203.0.113.0/24"), Private: netip.MustParsePrefix("10.2.0.0/24"), NFT: nft,
	}})
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { equal(t, "Run", fmt.Sprint(top.Run(ctx)), "<nil>") })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	top.node1, top.node2 = top.startNode(nodes, "node1", "10.1.0.11"), top.startNode(nodes, "node2", "10.1.0.12")
	top.stack = top.account.stack("web", protocol)
	top.address = top.Report().LoadBalancers[0].Address + ":80"
	top.ok(top.register(top.group, top.node1.id, top.node2.id))
	top.awaitStates(sim.Healthy, sim.Healthy)
	return top
}

func (top *topology) awaitStates(node1, node2 sim.TargetState) {
	top.t.Helper()
	top.awaitReport(sim.Target{Node: "node1", State: node1}, sim.Target{Node: "node2", State: node2})
}

// node answers each message with its name and the sender's address.
type node struct {
	id      string
	failing atomic.Bool
	// probeConnections and probes count what has arrived at the probe port.
	probeConnections, probes atomic.Int32
}

func (top *topology) startNode(host netns.NsHandle, name, address string) *node {
	n := &node{id: top.launch(name, address)}
	reply := func(from net.Addr) []byte {
		return fmt.Appendf(nil, "%s %s", name, netip.MustParseAddrPort(from.String()).Addr())
	}
	health := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if n.probes.Add(1); n.failing.Load() || r.URL.Path != "/healthz" {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			n.probeConnections.Add(1)
			return ctx
		},
	}
	var probes, streams net.Listener
	var datagrams net.PacketConn
	within(host, func() {
		probes = must(net.Listen("tcp", fmt.Sprint(address, ":", probePort)))
		streams = must(net.Listen("tcp", fmt.Sprint(address, ":", nodePort)))
		datagrams = must(net.ListenPacket("udp", fmt.Sprint(address, ":", nodePort)))
	})
	// The servers end with the test's process.
	go func() { check(health.Serve(probes)) }()
	go func() {
		for {
			conn := must(streams.Accept())
			go func() {
				defer conn.Close()
				for message := make([]byte, 1); ; _, _ = conn.Write(reply(conn.RemoteAddr())) {
					if _, err := conn.Read(message); err != nil {
						return
					}
				}
			}()
		}
	}()
	go func() {
		for message := make([]byte, 1); ; {
			_, from, err := datagrams.ReadFrom(message)
			check(err)
			must(datagrams.WriteTo(reply(from), from))
		}
	}()
	return n
}

func (top *topology) dial(network string) (conn net.Conn, err error) {
	within(top.client, func() { conn, err = net.DialTimeout(network, top.address, silence) })
	return conn, err
}

// ask returns a node's reply, or "reset" or "silence".
func ask(conn net.Conn) string {
	check(conn.SetDeadline(time.Now().Add(silence)))
	reply := make([]byte, 64)
	n, err := conn.Write([]byte{0})
	if err == nil {
		n, err = conn.Read(reply)
	}
	if err != nil {
		return outcome(err)
	}
	return string(reply[:n])
}

func outcome(err error) string {
	switch {
	case errors.Is(err, syscall.ECONNRESET):
		return "reset"
	case os.IsTimeout(err):
		return "silence"
	}
	return err.Error()
}

// askAfresh asks over a new connection.
func (top *topology) askAfresh(network string) string {
	conn, err := top.dial(network)
	if err != nil {
		return outcome(err)
	}
	defer conn.Close()
	return ask(conn)
}

// awaitServers waits until a run of new connections reaches exactly these nodes.
func (top *topology) awaitServers(network string, names ...string) {
	top.t.Helper()
	eventually(top.t, fmt.Sprint("new connections reach ", names), func() bool {
		seen := map[string]bool{}
		for range 40 {
			reply := top.askAfresh(network)
			name, ok := strings.CutSuffix(reply, " "+clientAddress)
			if !ok || !strings.Contains(strings.Join(names, " "), name) {
				return false
			}
			seen[name] = true
		}
		return len(seen) == len(names)
	})
}

func from(node string) string { return node + " " + clientAddress }

// connectTo returns an established connection that reached the node.
func (top *topology) connectTo(network, node string) (conn net.Conn) {
	top.t.Helper()
	eventually(top.t, "a connection reaches "+node, func() bool {
		var err error
		conn, err = top.dial(network)
		return err == nil && ask(conn) == from(node)
	})
	return conn
}
