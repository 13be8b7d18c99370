package azure

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

func TestFiveHundredNodesJoinInOneWriteAndNoneIsLookedUp(t *testing.T) {
	f, spec := parallelFixture(t), service("shop")
	f.ensure(spec)
	nodes := make([]string, 500)
	for i := range nodes {
		nodes[i] = fmt.Sprint("node", i)
		address := netip.AddrFrom4([4]byte{10, 0, byte(100 + i/250), byte(4 + i%250)})
		f.nodes[nodes[i]] = f.target(f.Cloud.Launch(nodes[i], address).ProviderID, address)
	}
	before := f.Usage()
	calls := f.callsDuring(func() { f.setTargets(spec, nodes...) })
	after := f.Usage()
	if lookups := after.Reads - after.FollowUps - before.Reads + before.FollowUps; calls[azuresim.PutPool] != 1 || after.Writes-before.Writes != 1 || lookups > 0 {
		t.Errorf("got the calls %v, of which %d are lookups", calls, lookups)
	}
	if b, _ := f.Balancer(spec.Owner); len(b.Targets) != len(nodes) {
		t.Errorf("the pool has %d members", len(b.Targets))
	}
}
