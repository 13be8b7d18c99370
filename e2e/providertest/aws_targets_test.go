package providertest

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
)

func TestAWSWritesOncePerTargetGroupAndDirection(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	var nodes []string
	for i := range 60 {
		nodes = append(nodes, fmt.Sprint("node", i))
	}
	must(t, a.ensure(spec))
	must(t, a.setTargets(spec, nodes[:50]...))
	if writes := writesIn(a.during(func() { must(t, a.setTargets(spec, nodes[50:]...)) })); !slices.Equal(writes, []string{"RegisterTargets", "DeregisterTargets"}) {
		t.Errorf("replacing 50 nodes wrote %v", writes)
	}
	if calls := a.during(func() { must(t, a.setTargets(spec, nodes[55:]...)) }); !slices.Equal(calls, []string{"DeregisterTargets"}) {
		t.Errorf("removing 5 nodes called %v", calls)
	}
}

func TestAWSObservesWithOneReadPerTargetGroup(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web, dns)
	a.serve(spec, "node1")
	calls := a.during(func() {
		_, err := a.provider.Observe(t.Context(), spec.Owner)
		must(t, err)
	})
	if !slices.Equal(calls, []string{"DescribeTargetHealth", "DescribeTargetHealth"}) {
		t.Errorf("called %v", calls)
	}
}

func TestAWSMakesRoomAtTheTargetQuota(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{Quotas: awssim.Quotas{TargetsPerGroup: 2}}), service("shop", web)
	a.serve(spec, "node1", "node2")
	a.serve(spec, "node3", "node4")
}

func TestAWSRegistersAsManyTargetsAsFit(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{Quotas: awssim.Quotas{TargetsPerGroup: 3}}), service("shop", web)
	must(t, a.ensure(spec))
	wantReason(t, a.setTargets(spec, "node1", "node2", "node3", "node4", "node5"), providers.ReasonQuotaExceeded, "Targets per")
	if b, _ := a.Balancer(spec.Owner); len(b.Targets) != 3 {
		t.Errorf("the targets are %v", b.Targets)
	}
}

func TestAWSDoesNotRetryARefusedInstanceAtFullRate(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1")
	a.targets("dying")
	a.Stop("dying")
	const repeats = 50
	writes := writesIn(a.during(func() {
		for range repeats {
			if _, ok := errors.AsType[*providers.TargetError](a.setTargets(spec, "node1", "dying")); !ok {
				t.Fatal("the refusal was not reported")
			}
		}
	}))
	if len(writes) > 3 {
		t.Errorf("%d calls wrote %v", repeats, writes)
	}
}

func TestAWSRetriesARefusedInstanceLater(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	must(t, a.ensure(spec))
	a.FailNext("RegisterTargets", "InvalidTarget", 1)
	if a.setTargets(spec, "starting") == nil {
		t.Fatal("the refusal was not reported")
	}
	a.eventually(func() error { return a.setTargets(spec, "starting") })
	a.awaitHealthy(spec, "starting")
}

// stall lets the cloud answer the next call of an action, and holds the answer back until release is called.
func (a *awsTest) stall(action string, caller func() error) (release func() error) {
	answered, released, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	a.interceptNext(action, func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		answer := httptest.NewRecorder()
		cloud.ServeHTTP(answer, r)
		close(answered)
		select {
		case <-released:
		case <-r.Context().Done():
			a.t.Errorf("the test was still waiting when %s timed out", action)
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
	go func() { done <- caller() }()
	select {
	case <-answered:
	case err := <-done:
		a.t.Fatalf("%s was never called: %v", action, err)
	}
	return func() error {
		close(released)
		return <-done
	}
}

func TestAWSDrainsWhileEnsureIsStuck(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"DescribeLoadBalancers", "AuthorizeSecurityGroupIngress", "RegisterTargets", "CreateListener"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
			spec.DrainTimeout = 50 * time.Minute
			a.serve(spec, "node1", "node2")
			spec.Ports = append(spec.Ports, dns)
			release := a.stall(action, func() error { return a.ensure(spec) })
			must(t, a.setTargets(spec, "node1"))
			observation, err := a.provider.Observe(t.Context(), spec.Owner)
			must(t, err)
			if got := observation.Targets[a.nodes["node2"].Instance]; got != providers.Draining {
				t.Errorf("node2 is %q", got)
			}
			must(t, release())
		})
	}
}

func TestAWSDoesNotBelieveAReadThatRacedAWrite(t *testing.T) {
	t.Parallel()
	a, spec := newAWSTest(t, awssim.Options{}), service("shop", web)
	a.serve(spec, "node1", "node2")
	release := a.stall("DescribeTargetHealth", func() error {
		_, err := a.provider.Observe(t.Context(), spec.Owner)
		return err
	})
	must(t, a.setTargets(spec, "node1"))
	must(t, release())

	// Had the old read been believed, node2 would seem to be registered still.
	must(t, a.setTargets(spec, "node1", "node2"))
	a.awaitHealthy(spec, "node1", "node2")
}
