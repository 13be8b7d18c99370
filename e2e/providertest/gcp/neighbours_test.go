package gcp

import (
	"slices"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestOneServicesChoiceOfNodesTakesNoneFromAnother(t *testing.T) {
	inParallel(t, gcpsim.Options{}, map[string]bool{"Local first": true, "Cluster first": false}, func(f *fixture, localFirst bool) {
		everywhere, local := internal(service("cluster", web)), internal(service("local", web))
		local.Local, local.Probe.Port = true, 31999
		f.serve(everywhere, "node1", "node2")
		f.serve(local, "node1", "node2")

		syncs := []func(){func() { f.converge(everywhere, "node1", "node2") }, func() { f.converge(local, "node1") }}
		if localFirst {
			slices.Reverse(syncs)
		}
		for _, sync := range syncs {
			sync()
			b, _ := f.Balancer(everywhere.Owner)
			f.wantEqual("the Cluster Service's targets", b.Targets, health{"node1": providers.Healthy, "node2": providers.Healthy})
		}
		if b, _ := f.Balancer(local.Owner); b.Targets["node2"] == providers.Healthy {
			f.t.Errorf("the Local Service's targets are %v", b.Targets)
		}
	})
}
