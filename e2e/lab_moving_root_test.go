package e2e_test

import "github.com/lameduck-lb/lameduck/e2e/internal/scenario"

// twin is a second Service on the same pods. The lab has no vendor's controller,
// so Lameduck serves both. It has a driver of its own, since each narrates one load.
func (s *site) twin(suffix string) *site {
	return newSite(s.t, drive(s.t, s.d.Lab), s.Name, scenario.ServiceName(s.Name+"-"+suffix))
}

// handOver moves the clients to the twin, deletes the Service, and returns their new load.
func (s *site) handOver(traffic *scenario.Traffic, twin *site) *scenario.Traffic {
	twin.waitUntilReady()
	// As with DNS, both addresses have clients for a while.
	moved := twin.StartLoad()
	moved.WaitUntilServedBy(s.d.Nodes()...)
	wantLossless(s.t, traffic.Finish())
	s.delete()
	return moved
}
