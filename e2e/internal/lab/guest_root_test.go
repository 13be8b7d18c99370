package lab

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simtest"
)

func TestRootAForwardedIPReachesOnlyWildcardListenersWhileItIsListed(t *testing.T) {
	simtest.InRouter(t, func(*simtest.Topology) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		own, first := nodeNumber(1).address(), publicRange.Addr().Next()
		second := first.Next()
		must(netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}}))
		must(configure("eth0", own, nil))
		const wildcardPort, boundPort = 10256, 30000
		for port, address := range map[uint16]netip.Addr{wildcardPort: netip.IPv4Unspecified(), boundPort: own} {
			listener, err := net.Listen("tcp4", netip.AddrPortFrom(address, port).String())
			must(err)
			defer listener.Close()
		}
		want := func(address netip.Addr, port uint16, outcome error) {
			t.Helper()
			conn, err := net.Dial("tcp4", netip.AddrPortFrom(address, port).String())
			if err == nil {
				conn.Close()
			}
			if !errors.Is(err, outcome) {
				t.Errorf("connecting to %s:%d: got %v, want %v", address, port, err, outcome)
			}
		}

		must(setLocalRoutes([]netip.Addr{first, second}))
		want(first, wildcardPort, nil)
		want(first, boundPort, syscall.ECONNREFUSED)
		must(setLocalRoutes([]netip.Addr{second}))
		want(first, wildcardPort, syscall.ENETUNREACH)
		want(second, wildcardPort, nil)
		want(own, boundPort, nil)
	})
}
