package e2e_test

import (
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
)

// twin is a second Service on the same pods. The lab has no vendor's controller,
// so Lameduck serves both. It has a driver of its own, since each narrates one load.
func (s *site) twin(suffix string) *site {
	return newSite(s.t, drive(s.t, s.d.Lab), s.Name, scenario.ServiceName(s.Name+"-"+suffix))
}

// handOver moves the clients to the twin, deletes the Service, and returns their new load.
func (s *site) handOver(traffic *scenario.Traffic, twin *site) *scenario.Traffic {
	twin.waitUntilReady()
	// The two loads overlap only briefly, since the lab has no CPU for more.
	moved := twin.StartLoad()
	s.d.Sleep(time.Second)
	wantLossless(s.t, traffic.Stop())
	moved.WaitUntilServedBy(s.d.Nodes()...)
	s.delete()
	return moved
}
