package azure

import (
	"net/netip"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestAMachineWithNoNodeIsDroppedOnceItHasDrained(t *testing.T) {
	targets := []providers.Target{
		{Instance: "last resort"},
		{Instance: "draining", Draining: true, Addresses: []netip.Addr{nodeAddress(0)}},
		{Instance: "gone", Draining: true},
	}
	var d departures
	start := time.Now()
	d.allow(time.Minute)
	for _, step := range []struct {
		after time.Duration
		want  int
	}{{0, 3}, {61 * time.Second, 3}, {62 * time.Second, 2}} {
		if got := d.withoutDrained(targets, time.Second, start.Add(step.after)); len(got) != step.want || got[1].Instance != "draining" {
			t.Errorf("after %v the targets are %v, want the first %d", step.after, got, step.want)
		}
	}
}
