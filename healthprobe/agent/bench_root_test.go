//go:build linux

package agent_test

import (
	"net"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/conntrack"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

func BenchmarkRootVerdictTo503(b *testing.B) {
	r := newRig(b).start()
	await := func(want int) {
		for end := time.Now().Add(patience); time.Now().Before(end); {
			if status, _ := r.probe(healthz); status == want {
				return
			}
		}
		b.Fatalf("no %d", want)
	}
	var took []time.Duration
	for b.Loop() {
		start := time.Now()
		r.drain()
		await(fails)
		took = append(took, time.Since(start))
		r.uncordon()
		await(passes)
		time.Sleep(200 * time.Millisecond) // The kernel is still freeing the table.
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

func BenchmarkRootDumpOf50000Flows(b *testing.B) {
	const flows = 50_000
	node, _ := testnet.New(b)
	testnet.Must(b, node.Do(func() error {
		handle, err := netlink.NewHandle(unix.NETLINK_NETFILTER)
		if err != nil {
			return err
		}
		defer handle.Close()
		client, server := net.IP{192, 0, 2, 2}, net.IP{192, 0, 2, 1}
		for port := uint16(1); port <= flows && err == nil; port++ {
			err = handle.ConntrackCreate(netlink.ConntrackTable, unix.AF_INET, &netlink.ConntrackFlow{
				FamilyType: unix.AF_INET, TimeOut: 600,
				Forward: netlink.IPTuple{Protocol: unix.IPPROTO_UDP, SrcIP: client, SrcPort: port, DstIP: server, DstPort: trafficPort},
				Reverse: netlink.IPTuple{Protocol: unix.IPPROTO_UDP, SrcIP: server, SrcPort: trafficPort, DstIP: client, DstPort: port},
			})
		}
		return err
	}))
	for b.Loop() {
		seen := 0
		testnet.Must(b, node.Do(func() error { return conntrack.Dump(func(conntrack.Entry) bool { seen++; return true }) }))
		if seen < flows {
			b.Fatalf("saw %d flows", seen)
		}
	}
}
