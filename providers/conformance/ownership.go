package conformance

import (
	"errors"
	"fmt"
	"reflect"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/providers"
)

func (f *fixture) wantNotFound(spec providers.Spec) {
	f.Helper()
	if _, err := f.provider.Observe(f.Context(), spec.Owner); !errors.Is(err, providers.ErrNotFound) {
		f.Errorf("Observe returned %v, want ErrNotFound", err)
	}
	if err := f.provider.SetTargets(f.Context(), spec.Owner, f.targets("node1")); !errors.Is(err, providers.ErrNotFound) {
		f.Errorf("SetTargets returned %v, want ErrNotFound", err)
	}
}

func missingBalancerIsNotFound(f *fixture) {
	spec := service("shop", web)
	cost := f.cost(func() {
		f.wantNotFound(spec)
		f.wantOwners()
		f.must(f.provider.Delete(f.Context(), spec.Owner))
	})
	if cost.Writes != 0 {
		f.Errorf("%d writes", cost.Writes)
	}
	f.serve(spec, "node1")
}

func twoClustersKeepApart(f *fixture) {
	// A cluster restored from a backup has even the same UIDs. The name would
	// match the first cluster's if it were taken for a pattern.
	spec, other := service("shop", web), f.restarted("conform*")
	status := f.serve(spec, "node1")

	cost := f.cost(func() {
		other.wantOwners()
		other.wantNotFound(spec)
		f.must(other.tryDelete(spec))
	})
	if cost.Writes != 0 {
		f.Errorf("the other cluster made %d writes", cost.Writes)
	}
	if reflect.DeepEqual(other.ensure(spec), status) {
		f.Errorf("both clusters have the address %+v", status)
	}
	other.setTargets(spec, f.targets("node2"))
	other.wantOwners(spec)
	f.must(other.tryDelete(spec))

	f.wantOwners(spec)
	f.await(spec, health{"node1": providers.Healthy})
	f.wantAdmitted(spec, outsider, true, web)
	f.must(f.tryDelete(spec))
	f.wantNoResources()
}

func recreatedServiceIsNewOwner(f *fixture) {
	old, recreated := service("shop", web), service("shop", web)
	recreated.Owner.UID = "another-uid"
	f.serve(old, "node1")
	f.wantNotFound(recreated)
	f.ensure(recreated)
	f.wantOwners(old, recreated)

	f.must(f.tryDelete(old))
	f.wantOwners(recreated)
	f.serve(recreated, "node1")
}

func deletingLeavesNothing(f *fixture) {
	spec := service("shop", web, dns)
	for _, process := range []*fixture{f, f.restarted(clusterName)} {
		f.serve(spec, "node1", "node2")
		f.must(process.tryDelete(spec))
		f.wantNoResources()
		process.wantOwners()
		process.wantNotFound(spec)
		f.must(process.provider.Delete(f.Context(), spec.Owner))
	}
	f.wantNotFound(spec)
}

func deletingOneLeavesTheOther(f *fixture) {
	leaving, staying := service("leaving", web), service("staying", tls)
	f.serve(leaving, "node1")
	f.serve(staying, "node1")

	f.must(f.restarted(clusterName).tryDelete(leaving))
	f.wantOwners(staying)
	f.wantAdmitted(staying, outsider, true, tls)
	if cost := f.cost(func() { f.serve(staying, "node1") }); cost.Writes != 0 {
		f.Errorf("the other Service needed %d writes", cost.Writes)
	}
}

func servicesComeAndGoConcurrently(f *fixture) {
	const wave = 4
	targets := f.targets("node1", "node2")
	specs := make([]providers.Spec, 2*wave)
	for i := range specs {
		port := web
		port.NodePort += int32(i)
		specs[i] = service(fmt.Sprint("shop", i), port)
	}
	first, second := specs[:wave], specs[wave:]
	exchange := func(coming, going []providers.Spec) {
		var group errgroup.Group
		for _, spec := range coming {
			group.Go(func() error {
				if _, err := f.tryEnsure(spec); err != nil {
					return err
				}
				return f.provider.SetTargets(f.Context(), spec.Owner, targets)
			})
		}
		for _, spec := range going {
			group.Go(func() error { return f.tryDelete(spec) })
		}
		f.must(group.Wait())
		f.wantOwners(coming...)
		for _, spec := range coming {
			f.await(spec, health{"node1": providers.Healthy, "node2": providers.Healthy})
			f.wantAdmitted(spec, outsider, true, spec.Ports...)
		}
	}
	exchange(first, nil)
	exchange(second, first)
	exchange(nil, second)
	f.wantNoResources()
}
