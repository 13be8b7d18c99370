package gcp

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/providers"
)

const listEndpoints = "compute.networkEndpointGroups.listNetworkEndpoints"

// fleet launches nodes across the zones.
func (f *fixture) fleet(size int, zones ...string) (nodes []string) {
	for i := range size {
		nodes = append(nodes, fmt.Sprintf("node%03d", i))
		f.addNode(nodes[i], gcpsim.Placement{Zone: zones[i%len(zones)]})
	}
	return nodes
}

// warmCluster builds Services that all have the same nodes, in three zones.
func warmCluster(t testing.TB, serviceCount, nodeCount int) (f *fixture, specs []providers.Spec, nodes []string) {
	f = newFixture(t, gcpsim.Options{})
	nodes = f.fleet(nodeCount, gcpsim.ZoneA, gcpsim.ZoneB, gcpsim.ZoneC)
	for i := range serviceCount {
		specs = append(specs, service(fmt.Sprint("shop", i), web, tls, dns))
		f.serve(specs[i], nodes...)
	}
	return f, specs, nodes
}

func (f *fixture) retarget(specs []providers.Spec, nodes []string) {
	for _, spec := range specs {
		must(f.t, f.setTargets(spec, nodes...))
	}
}

func TestRemovingANodeCostsOneDetachPerService(t *testing.T) {
	t.Parallel()
	f, specs, nodes := warmCluster(t, 3, 9)
	f.wantEqual("lookups of instances, for all Services", f.Calls()["compute.instances.list"], 3)

	reads := f.Usage().Reads
	f.wantEqual("calls", f.during(func() { f.retarget(specs, nodes[1:]) }), map[string]int{detach: len(specs)})
	f.wantEqual("reads, with polls", f.Usage().Reads-reads, 0)
}

func BenchmarkRemovingANode(b *testing.B) {
	f, specs, nodes := warmCluster(b, 20, 100)
	var detaches, writes, reads int
	for b.Loop() {
		before := f.Usage()
		b.StartTimer()
		detaches += f.during(func() { f.retarget(specs, nodes[1:]) })[detach]
		b.StopTimer()
		after := f.Usage()
		writes, reads = writes+after.Writes-before.Writes, reads+after.Reads-before.Reads
		f.retarget(specs, nodes)
		b.StartTimer()
	}
	for unit, count := range map[string]int{"detaches/Service": detaches, "writes/Service": writes, "reads/Service": reads} {
		b.ReportMetric(float64(count)/float64(b.N*len(specs)), unit)
	}
}

func TestAFailedDetachIsNoticedReportedAndRepeated(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1", "node2")
	// Such a node is listed alike whether it drains or not.
	f.SetProbeAnswer("node2", spec.Probe.Port, false)
	f.FailNextOperation(detach, "INTERNAL_ERROR", 1)
	must(t, f.setTargets(spec, "node1"))
	f.await(spec, "node2", providers.Unhealthy)
	f.converge(spec, "node1")
	f.wantEqual("detaches", f.Calls()[detach], 2)
}

func TestADrainingNodeThatFailsItsProbeIsDetachedOnce(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1", "node2")
	f.SetProbeAnswer("node2", spec.Probe.Port, false)
	f.await(spec, "node2", providers.Unhealthy)
	for range 5 {
		must(t, f.setTargets(spec, "node1"))
		f.wantEqual("health", f.observe(spec, "node2"), providers.Draining)
	}
	f.wantEqual("detaches", f.Calls()[detach], 1)
}

func TestADeletedMachineDoesNotPoisonABatch(t *testing.T) {
	t.Parallel()
	f, first, second := newFixture(t, gcpsim.Options{}), service("first", web), service("second", web)
	f.serve(first, "node1", "node2", "node3", "node4")
	f.serve(second, "node1")
	f.Terminate("node3")

	must(t, f.setTargets(first, "node1"))
	b, _ := f.Balancer(first.Owner)
	f.wantEqual("targets", b.Targets, health{"node1": providers.Healthy, "node2": providers.Draining, "node4": providers.Draining})

	// The machine is remembered from the first Service, so only the attach can tell.
	err := f.setTargets(second, "node1", "node2", "node3", "node4")
	if failure, ok := errors.AsType[*providers.TargetError](err); !ok || failure.Error() != err.Error() || failure.Instance != f.nodes["node3"].Instance {
		t.Fatalf("got %v, want an error for node3 alone", err)
	}
	f.wantNoWrites(func() { f.converge(second, "node1", "node2", "node4") })
}

func TestAMachineMadeAgainUnderItsNameRejoins(t *testing.T) {
	inParallel(t, gcpsim.Options{}, map[string]string{"in its subnet": gcpsim.NodeSubnet, "in another": gcpsim.OtherSubnet}, func(f *fixture, subnet string) {
		spec := service("shop", web)
		f.serve(spec, "node1", "node2")
		f.Terminate("node2")
		f.addNode("node2", gcpsim.Placement{Zone: gcpsim.ZoneA, Subnet: subnet})
		f.converge(spec, "node1", "node2")
	})
}

func TestNewZonesAndSubnetsAreLinkedBesideAnEdit(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1")
	f.addNode("zone", gcpsim.Placement{Zone: gcpsim.ZoneB})
	f.addNode("subnet", gcpsim.Placement{Zone: gcpsim.ZoneA, Subnet: gcpsim.OtherSubnet})
	spec.ClientIPAffinity = true
	var both errgroup.Group
	both.Go(func() error { return f.setTargets(spec, "node1", "zone", "subnet") })
	both.Go(func() error {
		_, err := f.ensure(spec)
		return err
	})
	must(t, both.Wait())
	f.await(spec, "zone", providers.Healthy)
	f.await(spec, "subnet", providers.Healthy)
	f.wantNoWrites(func() { f.serve(spec, "node1", "zone", "subnet") })

	// A group that is emptied stays linked, or its connections would end at once.
	f.serve(spec, "node1")
	f.wantEqual("groups", len(f.backend().Backends), 3)
}

func TestAZoneWithoutAGroupDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{Quotas: gcpsim.Quotas{EndpointGroups: 1}}), service("shop", web)
	f.serve(spec, "node1")
	f.addNode("far", gcpsim.Placement{Zone: gcpsim.ZoneB})
	var err error
	f.eventually(func() error {
		if err = f.setTargets(spec, "node1", "node2", "far"); err == nil {
			return errors.New("the quota is not reported")
		}
		return nil
	})
	f.wantReason(err, providers.ReasonQuotaExceeded, "NETWORK_ENDPOINT_GROUPS")
	f.await(spec, "node2", providers.Healthy)
}

func TestALargeClusterIsWrittenInBatches(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	nodes := f.fleet(501, gcpsim.ZoneA)
	_, err := f.ensure(spec)
	must(t, errors.Join(err, f.setTargets(spec, nodes...), f.setTargets(spec)))
	f.wantEqual("attaches, detaches and lists", []int{f.Calls()[attach], f.Calls()[detach], f.Calls()[listEndpoints]}, []int{2, 2, 0})
}

func TestAnInternalBalancerTakes250Nodes(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), internal(service("shop", web))
	nodes := f.fleet(251, gcpsim.ZoneA, gcpsim.ZoneB)
	f.serve(spec)
	err := f.setTargets(spec, nodes...)
	f.wantReason(err, providers.ReasonQuotaExceeded, "at most 250")
	f.wantEqual("refused targets", strings.Count(err.Error(), "target "), 1)
	// One that leaves makes room.
	must(t, f.setTargets(spec, nodes[1:]...))
}

func TestAFullInternalBalancerSpansTheZones(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), internal(service("shop", web))
	nodes := f.fleet(260, gcpsim.ZoneA)
	f.addNode("far", gcpsim.Placement{Zone: gcpsim.ZoneC})
	f.serve(spec)
	f.wantReason(f.setTargets(spec, append(nodes, "far")...), providers.ReasonQuotaExceeded, "at most 250")
	if f.observe(spec, "far") == "" {
		t.Error("the only node of a zone was left out")
	}
}

func TestARemovalDoesNotWaitForANewZonesGroup(t *testing.T) {
	t.Parallel()
	f, spec := newFixture(t, gcpsim.Options{}), service("shop", web)
	f.serve(spec, "node1", "node2")
	f.addNode("far", gcpsim.Placement{Zone: gcpsim.ZoneB})
	f.addNode("fleeting", gcpsim.Placement{Zone: gcpsim.ZoneB})
	release := make(chan struct{})
	f.interceptNext("POST networkEndpointGroups", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
		case <-time.After(20 * time.Second):
			t.Error("SetTargets waited for the group")
		}
		f.ServeHTTP(w, r)
	})
	must(t, f.setTargets(spec, "node1", "node2", "far", "fleeting"))
	f.wantEqual("calls to detach", f.during(func() { must(t, f.setTargets(spec, "node1", "far")) })[detach], 1)
	close(release)

	// The latest targets are attached with no further call.
	f.await(spec, "far", providers.Healthy)
	f.wantEqual("a node that left meanwhile", f.observe(spec, "fleeting"), providers.Health(""))
}
