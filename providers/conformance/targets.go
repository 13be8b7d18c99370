package conformance

import (
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/providers"
)

// awaitGone waits until the node is draining or no target, and the others are healthy.
func (f *fixture) awaitGone(spec providers.Spec, node string, others ...string) {
	f.Helper()
	want := health{}
	for _, other := range others {
		want[other] = providers.Healthy
	}
	f.must(poll(func() (bool, error) {
		state, found := f.balancer(spec).Targets[node]
		if state == providers.Draining {
			want[node] = state
		}
		return found && state != providers.Draining, nil
	}))
	f.await(spec, want)
}

func warmRemovalReadsNothing(f *fixture) {
	spec := service("shop", web, tls)
	f.serve(spec, "node1", "node2", "node3", "node4")
	targets := f.targets("node1", "node2", "node3", "node4")
	targets[2].Draining, targets[3].Draining = true, true

	both := f.cost(func() { f.setTargets(spec, targets) })
	if again := f.cost(func() { f.setTargets(spec, targets) }); again != (Usage{}) {
		f.Errorf("draining the same targets again cost %+v", again)
	}
	targets[1].Draining = true
	one := f.cost(func() { f.setTargets(spec, targets) })
	if both.lookups() != 0 || one.lookups() != 0 || one.Writes == 0 || both.Writes != one.Writes {
		f.Errorf("draining two nodes cost %+v and one %+v, want no reads and the same writes", both, one)
	}
	if absent := f.cost(func() { f.setTargets(spec, targets[:1]) }); absent.lookups() != 0 {
		f.Errorf("removing drained nodes cost %+v", absent)
	}
}

func drainedTargetComesBack(f *fixture) {
	spec := service("shop", web, tls)
	f.serve(spec, "node1", "node2")
	targets := f.targets("node1", "node2")
	targets[1].Draining = true
	f.setTargets(spec, targets)
	f.await(spec, health{"node1": providers.Healthy, "node2": providers.Draining})

	f.setTargets(spec, f.targets("node1", "node2"))
	f.await(spec, health{"node1": providers.Healthy, "node2": providers.Healthy})
}

func drainingTargetIsNeverAdded(f *fixture) {
	spec := service("shop", web)
	f.serve(spec, "node1")
	targets := f.targets("node1", "node2")
	targets[1].Draining = true
	if cost := f.cost(func() { f.setTargets(spec, targets) }); cost.Writes != 0 {
		f.Errorf("%d writes", cost.Writes)
	}
	f.await(spec, health{"node1": providers.Healthy})
}

func oneBadTargetDoesNotStopTheRest(f *fixture) {
	spec := service("shop", web, tls)
	f.serve(spec, "node1", "leaving")
	targets := f.targets("node1", "node2", "dying", "node3")
	// Some clouds know a target by its name, and some only by its address.
	targets[2].Addresses = nil
	if cloud, ok := f.cloud.(Terminator); ok {
		cloud.Terminate("dying")
	} else {
		f.cloud.Stop("dying")
	}

	err := f.provider.SetTargets(f.Context(), spec.Owner, targets)
	if failure, ok := errors.AsType[*providers.TargetError](err); !ok || failure.Instance != targets[2].Instance {
		f.Fatalf("got %v, want a TargetError for %s", err, targets[2].Instance)
	}
	f.awaitGone(spec, "leaving", "node1", "node2", "node3")
}

func targetsChangeAfterRestart(f *fixture) {
	spec := service("shop", web, dns)
	f.serve(spec, "node1", "node2")

	f.restarted(clusterName).setTargets(spec, f.targets("node1", "node3"))
	f.restarted(clusterName).awaitGone(spec, "node2", "node1", "node3")
}

func ensureLeavesTargetsAlone(f *fixture) {
	spec := service("shop", web)
	f.targets("node1", "node2")
	f.ensure(spec)
	f.await(spec, health{})

	f.serve(spec, "node1", "node2")
	f.setTargets(spec, f.targets("node1"))
	f.restarted(clusterName).ensure(service("shop", web, tls))
	f.restarted(clusterName).setTargets(spec, f.targets("node1"))
	f.restarted(clusterName).awaitGone(spec, "node2", "node1")
}

func observingRepairsMembership(f *fixture) {
	spec := service("shop", web)
	f.serve(spec, "node1", "node2")
	f.restarted(clusterName).setTargets(spec, f.targets("node1", "stranger"))

	f.awaitGone(spec, "node2", "node1", "stranger")
	f.setTargets(spec, f.targets("node1", "node2"))
	f.awaitGone(spec, "stranger", "node1", "node2")
}

func observationsFollowProbes(f *fixture) {
	spec := service("shop", web, dns)
	f.serve(spec, "node1", "node2", "node3")
	f.cloud.SetProbeAnswer("node2", spec.Probe.Port, false)
	f.cloud.Stop("node3")
	observation := f.await(spec, health{"node1": providers.Healthy, "node2": providers.Unhealthy, "node3": providers.Unhealthy})
	f.wantPorts(spec, observation)
	if timing := observation.Timing; timing.Detect <= 0 || timing.Notice <= 0 || timing.Remove <= 0 || timing.Admit <= 0 {
		f.Errorf("the timing is incomplete: %+v", timing)
	}
	plan, err := f.provider.Plan(spec)
	f.must(err)
	if plan.Timing != (providers.Timing{}) && plan.Timing != observation.Timing {
		f.Errorf("the plan states the timing %+v, and the observation %+v", plan.Timing, observation.Timing)
	}
	if cost := f.cost(func() { f.setTargets(spec, f.targets("node1", "node2", "node3")) }); cost.Writes != 0 {
		f.Errorf("keeping unhealthy targets cost %d writes", cost.Writes)
	}

	f.cloud.SetProbeAnswer("node2", spec.Probe.Port, true)
	f.await(spec, health{"node1": providers.Healthy, "node2": providers.Healthy, "node3": providers.Unhealthy})
}

func targetsChangeDuringEnsure(f *fixture) {
	spec := service("shop", web)
	f.serve(spec, "node1", "node2")
	sets := [][]providers.Target{f.targets("node1"), f.targets("node1", "node2")}

	var group errgroup.Group
	edited := make(chan struct{})
	group.Go(func() (err error) {
		defer close(edited)
		for _, ports := range [][]providers.Port{{web, tls}, {tls, dns}, {web, dns}} {
			if _, err = f.tryEnsure(service("shop", ports...)); err != nil {
				break
			}
		}
		return err
	})
	group.Go(func() error {
		turn := 0
		return poll(func() (bool, error) {
			turn++
			_, err := f.provider.Observe(f.Context(), spec.Owner)
			err = errors.Join(err, f.provider.SetTargets(f.Context(), spec.Owner, sets[turn%2]))
			select {
			case <-edited:
				return false, err
			default:
				return err == nil, err
			}
		})
	})
	f.must(group.Wait())
	f.serve(service("shop", web, dns), "node1", "node2")
	f.must(f.tryDelete(spec))
	f.wantNoResources()
}
