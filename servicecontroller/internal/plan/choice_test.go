package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

func only(names ...string) func(Node) bool {
	return func(n Node) bool { return slices.Contains(names, n.Name) }
}

func (w *world) wantActive(t *testing.T, balancer int, names ...string) {
	t.Helper()
	if got := w.active(balancer); !slices.Equal(got, names) {
		t.Fatalf("the targets are %v, want %v", got, names)
	}
}

func TestAChangedSelectorDrainsTheOldNodesOnceTheNewAreHealthy(t *testing.T) {
	w := newWorld(4)
	w.addBalancer("all", nil)
	b := w.addBalancer("picky", nil)
	b.selector = only("n1", "n2")
	w.run(15 * time.Second)
	w.wantActive(t, 1, "n1", "n2")

	b.selector = only("n3", "n4")
	w.run(5 * time.Second)
	w.wantActive(t, 1, "n1", "n2", "n3", "n4")
	w.run(5 * time.Second)
	w.wantActive(t, 1, "n3", "n4")
	if got := w.result.Targets[b.Owner]; len(got) != 4 || w.result.Nodes["n1"].Verdict != nil {
		t.Fatalf("the old nodes must drain from this balancer, and pass their probes for the other: %v, %+v", got, w.result.Nodes["n1"])
	}
	w.run(2 * time.Minute)
	if got := w.result.Targets[b.Owner]; len(got) != 2 {
		t.Fatalf("the old nodes stayed: %v", got)
	}
	w.wantActive(t, 0, "n1", "n2", "n3", "n4")
}

func TestASelectorThatMatchesNothingNeitherEmptiesNorFillsABalancer(t *testing.T) {
	w := newWorld(2)
	w.addBalancer("live", nil)
	w.run(15 * time.Second)
	w.Balancers[0].selector = only()
	w.addBalancer("new", nil).selector = only()
	w.run(5 * time.Minute)
	w.wantActive(t, 0, "n1", "n2")
	w.wantActive(t, 1)
}

func TestTheFloorCountsOnlySelectedNodes(t *testing.T) {
	w := newWorld(6)
	w.addBalancer("picky", nil).selector = only("n1", "n2")
	w.run(15 * time.Second)
	w.signal(cordoned, "n1", "n2", "n3")
	w.run(3 * time.Minute)
	w.wantActive(t, 0, "n2")
	if got, want := w.reasons()[:3], []string{healthprobe.ReasonDrained, healthprobe.ReasonHeldByFloor, healthprobe.ReasonDrained}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAServiceSetsItsOwnFloorAndTimeout(t *testing.T) {
	w := newWorld(4)
	b := w.addBalancer("careful", nil)
	b.FloorPercent, b.DrainTimeout = new(75), 10*time.Minute
	w.run(15 * time.Second)
	w.signal(cordoned, "n1", "n2")
	w.decide()
	if verdict := w.result.Nodes["n1"].Verdict; verdict == nil || verdict.Deadline.Sub(w.Now) != 10*time.Minute {
		t.Fatalf("verdict %+v", verdict)
	}
	if got := w.result.Nodes["n2"].Reason; got != healthprobe.ReasonHeldByFloor {
		t.Fatalf("the second node is %s", got)
	}
	if got := w.result.Nodes["n4"].LongestHold; got != 10*time.Minute {
		t.Fatalf("cluster-autoscaler would wait for %v", got)
	}
}

func TestABalancerThatResetsConnectionsKeepsTheProbePassing(t *testing.T) {
	w := newWorld(3)
	w.addBalancer("ours", nil)
	w.addBalancer("theirs", nil).ResetsOnFailedProbe = true
	w.run(15 * time.Second)
	w.signal(cordoned, "n1")
	w.decide()
	if verdict := w.result.Nodes["n1"].Verdict; len(verdict.ProbePorts) > 0 || !verdict.Deregister {
		t.Fatalf("verdict %+v", verdict)
	}
}

func TestABalancerThatProbesElsewhereSlowsNoOther(t *testing.T) {
	w := newWorld(3)
	w.addBalancer("ours", nil)
	theirs := w.addBalancer("theirs", nil)
	theirs.ProbePort, theirs.ResetsOnFailedProbe = 0, true
	w.run(15 * time.Second)
	w.signal(cordoned, "n1")
	w.decide()
	if verdict := w.result.Nodes["n1"].Verdict; !slices.Equal(verdict.ProbePorts, []int32{healthprobe.DefaultPort}) || !verdict.Deregister {
		t.Fatalf("verdict %+v", verdict)
	}
}

func TestANewBalancerTakesACordonedNodeRatherThanOnlyADeadOne(t *testing.T) {
	w := newWorld(2)
	w.node("n1").Ready = false
	w.signal(cordoned, "n2")
	w.addBalancer("new", nil)
	w.decide()
	w.wantActive(t, 0, "n1", "n2")
}

func TestABalancerThatIsAdmittingItsFirstTargetsHoldsUpNoDrain(t *testing.T) {
	for _, rank := range []healthprobe.Rank{cordoned, unstoppable} {
		w := newWorld(3)
		w.addBalancer("old", nil)
		w.run(15 * time.Second)
		w.addBalancer("new", nil).Newborn = true
		w.run(5 * time.Second)
		w.signal(rank, "n1")
		w.decide()
		if got := w.result.Nodes["n1"]; got.Reason != draining || len(got.Verdict.ProbePorts) != 1 {
			t.Fatalf("rank %d: %+v", rank, got)
		}
	}
}

func TestOnlyANewbornBalancerCountsTargetsOnTheirWayIn(t *testing.T) {
	for newborn, reason := range map[bool]string{true: draining, false: floored} {
		w := newWorld(8)
		b := w.addBalancer("web", nil)
		b.Newborn = newborn
		b.Targets = map[providers.Instance]providers.Health{"n1": providers.Healthy, "n2": providers.Healthy, "n3": providers.Pending}
		w.signal(cordoned, "n1")
		for range 2 {
			if w.decide(); w.result.Nodes["n1"].Reason != reason {
				t.Fatalf("newborn %v: %+v", newborn, w.result.Nodes["n1"])
			}
		}
		w.signal(cordoned, "n2")
		if w.decide(); w.result.Nodes["n2"].Reason != floored {
			t.Fatalf("newborn %v: the last healthy target is %+v", newborn, w.result.Nodes["n2"])
		}
	}
}

func TestOnlyAnExpectedChangeAsksForReadings(t *testing.T) {
	w := newWorld(3)
	b := w.addBalancer("web", nil)
	expect := func(when string, unsettled bool) {
		t.Helper()
		if b.Last.Unsettled != unsettled {
			t.Fatalf("%s, Unsettled is %v", when, !unsettled)
		}
	}
	w.run(5 * time.Second)
	expect("while targets are admitted", true)
	w.run(10 * time.Second)
	expect("at rest", false)
	w.signal(unstoppable, "n1")
	w.decide()
	expect("for a deregistration", false)
	w.signal(cordoned, "n2")
	w.decide()
	expect("before a failed probe could show", false)
	w.Now = w.result.Recheck
	w.decide()
	expect("while a failed probe is unconfirmed", true)
}

func zonedWorld(nodes, zones int) *world {
	w := newWorld(nodes)
	for i := range w.Nodes {
		w.Nodes[i].Target.Zone = fmt.Sprint("z", i%zones)
	}
	return w
}

func (w *world) byZone(names []string) map[string]int {
	counts := map[string]int{}
	for _, name := range names {
		counts[w.node(name).Target.Zone]++
	}
	return counts
}

func TestASubsetIsSpreadOverZonesAndStaysPut(t *testing.T) {
	w := zonedWorld(90, 3)
	for _, name := range []string{"one", "another"} {
		w.addBalancer(name, nil).Capacity = providers.Capacity{Total: 20}
	}
	w.run(15 * time.Second)
	first := w.active(0)
	if got := fmt.Sprint(w.byZone(first)); got != "map[z0:6 z1:6 z2:6]" {
		t.Fatalf("the zones have %s", got)
	}
	if slices.Equal(first, w.active(1)) {
		t.Fatal("both balancers load the same nodes")
	}
	for i := range 30 {
		w.addNode(fmt.Sprint("late", i))
		w.node(fmt.Sprint("late", i)).Target.Zone = "z1"
	}
	w.Balancers[0].Last = Membership{} // As after a restart.
	w.run(time.Minute)
	w.wantActive(t, 0, first...)
}

func TestBalancersThatShareALimitChooseAlike(t *testing.T) {
	w := zonedWorld(90, 3)
	for _, name := range []string{"one", "another"} {
		w.addBalancer(name, nil).Capacity = providers.Capacity{Total: 20, Shared: true}
	}
	w.run(15 * time.Second)
	w.wantActive(t, 1, w.active(0)...)
}

func TestALeavingMembersReplacementGoesInFirst(t *testing.T) {
	w := zonedWorld(90, 3)
	b := w.addBalancer("web", nil)
	b.Capacity = providers.Capacity{Total: 20}
	w.run(15 * time.Second)
	before := w.active(0)
	w.signal(cordoned, before[0])
	w.decide()
	joined := slices.DeleteFunc(w.active(0), func(name string) bool { return slices.Contains(before, name) })
	if len(joined) != 1 || w.node(joined[0]).Target.Zone != w.node(before[0]).Target.Zone || !slices.Contains(w.active(0), before[0]) {
		t.Fatalf("%v joined, and the targets are %v", joined, w.active(0))
	}
}

func TestAFullBalancerKeepsItsNodesWhileTheirSuccessorsFail(t *testing.T) {
	w := newWorld(60)
	b := w.addBalancer("web", nil)
	b.Capacity = providers.Capacity{Total: 20}
	old := func(n Node) bool { return n.Name < "n4" }
	b.selector = old
	w.run(15 * time.Second)
	b.selector = func(n Node) bool { return !old(n) }
	for _, n := range w.Nodes {
		w.crashed[n.Name] = !old(n)
	}
	w.run(time.Hour)
	if b.Last.Healthy < 16 {
		t.Fatalf("%d healthy targets are left of 18", b.Last.Healthy)
	}
	clear(w.crashed)
	w.run(time.Hour)
	if b.Last.Healthy != 18 || slices.ContainsFunc(w.active(0), func(name string) bool { return old(*w.node(name)) }) {
		t.Fatalf("the targets are %v", w.active(0))
	}
}

func TestTheFloorHoldsUnderASelectorThatMatchesNothing(t *testing.T) {
	w := webWorld(4)
	w.Balancers[0].selector = only()
	w.signal(cordoned, "n1", "n2", "n3", "n4")
	w.run(5 * time.Minute)
	if got := w.active(0); len(got) != 2 {
		t.Fatalf("the targets are %v", got)
	}
}

func TestALocalSubsetFollowsTheEndpoints(t *testing.T) {
	w := zonedWorld(90, 3)
	b := w.addBalancer("ingress", map[string]Endpoints{})
	b.Capacity = providers.Capacity{Total: 10}
	for round := range 5 {
		clear(b.Endpoints)
		for i := range 4 {
			b.Endpoints[fmt.Sprint("n", 1+round*15+i*3)] = MovableEndpoints
		}
		w.run(time.Minute)
		for name := range b.Endpoints {
			if b.Targets[providers.Instance(name)] != providers.Healthy {
				t.Fatalf("round %d: %s has an endpoint, but the targets are %v", round, name, b.Targets)
			}
		}
	}
}

func TestSelectorsAndLimitsNeverOverfillOrEmptyABalancer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := zonedWorld(rapid.IntRange(4, 20).Draw(t, "nodes"), rapid.IntRange(1, 3).Draw(t, "zones"))
		randomBalancer(t, w)
		capacity := providers.Capacity{Total: rapid.IntRange(4, 12).Draw(t, "limit")}
		w.Balancers[0].Capacity = capacity
		w.run(15 * time.Second)
		for step := range rapid.IntRange(1, 15).Draw(t, "events") {
			if rapid.IntRange(0, 5).Draw(t, "reselect") == 0 {
				zone := fmt.Sprint("z", rapid.IntRange(0, 3).Draw(t, "zone"))
				w.Balancers[0].selector = func(n Node) bool { return n.Target.Zone != zone }
			}
			randomEvent(t, w, step)
			had := len(w.active(0))
			w.decide()
			if now := len(w.active(0)); now > capacity.Total || had > 0 && now == 0 && w.hasRegistered(0) {
				t.Fatalf("the targets went from %d to %d: %v", had, now, w.Balancers[0].Targets)
			}
			w.run(time.Duration(rapid.IntRange(0, 5).Draw(t, "steps")) * 5 * time.Second)
		}
		if rapid.IntRange(0, 9).Draw(t, "rest") != 0 {
			return
		}
		w.run(10 * time.Minute)
		rested := w.result
		w.run(2 * time.Minute)
		if diff := diffTargets(rested, w.result); diff != "" {
			t.Fatal(diff)
		}
	})
}

func (w *world) hasRegistered(balancer int) bool {
	for _, health := range w.Balancers[balancer].Targets {
		if health != providers.Draining {
			return true
		}
	}
	return false
}

func BenchmarkDecide(b *testing.B) {
	for _, size := range []struct{ nodes, balancers, leaving, limit int }{{500, 100, 1, 0}, {5000, 1000, 1, 0}, {5000, 1000, 50, 0}, {5000, 1000, 1, 500}} {
		b.Run(fmt.Sprintf("%+v", size), func(b *testing.B) {
			w := zonedWorld(size.nodes, 3)
			w.addBalancer("web", nil).Capacity.Total = size.limit
			w.run(15 * time.Second)
			for i := range size.leaving {
				w.signal(cordoned, fmt.Sprint("n", i+1))
			}
			in := w.input()
			for i := 1; i < size.balancers; i++ {
				another := in.Balancers[0]
				another.Owner.Name, another.NodePorts = fmt.Sprint("web", i), []int32{30000 + int32(i)}
				in.Balancers = append(in.Balancers, another)
			}
			for b.Loop() {
				Decide(in)
			}
		})
	}
}
