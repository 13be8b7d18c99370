package plan

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// The defaults keep runs quick and repeatable; the flags still override them.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// histories calls check after each of a random series of events, before the
// planner has seen it.
func histories(t *testing.T, check func(*rapid.T, *world)) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(rapid.IntRange(1, 7).Draw(t, "nodes"))
		w.Settings.FloorPercent = rapid.SampledFrom([]int{0, 34, 50, 100}).Draw(t, "floor")
		for i := range w.Nodes {
			w.Nodes[i].Target.Zone = rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "zone")
		}
		randomBalancer(t, w)
		w.run(15 * time.Second)
		for step := range rapid.IntRange(1, 40).Draw(t, "events") {
			randomEvent(t, w, step)
			check(t, w)
			w.run(time.Duration(rapid.IntRange(0, 5).Draw(t, "steps")) * 5 * time.Second)
		}
	})
}

func randomBalancer(t *rapid.T, w *world) {
	var endpoints map[string]Endpoints
	if rapid.Bool().Draw(t, "local") {
		endpoints = map[string]Endpoints{}
		for _, n := range w.Nodes {
			endpoints[n.Name] = Endpoints(rapid.IntRange(0, 2).Draw(t, "endpoints"))
		}
	}
	w.addBalancer(fmt.Sprint("s", len(w.Balancers)), endpoints).Zonal = rapid.Bool().Draw(t, "zonal")
}

func randomEvent(t *rapid.T, w *world, step int) {
	event := rapid.SampledFrom([]string{"signal", "signal", "signal", "signal", "crash", "agent", "add", "delete", "endpoints", "service"}).Draw(t, "event")
	if event == "add" || len(w.Nodes) == 0 {
		w.addNode(fmt.Sprint("new", step))
		return
	}
	node := &w.Nodes[rapid.IntRange(0, len(w.Nodes)-1).Draw(t, "node")]
	switch event {
	case "signal":
		w.signal(rapid.SampledFrom([]healthprobe.Rank{cordoned, cordoned, evicting, unstoppable, healthprobe.RankNone}).Draw(t, "rank"), node.Name)
	case "crash":
		w.crashed[node.Name] = !w.crashed[node.Name]
		node.Ready = !w.crashed[node.Name] || rapid.Bool().Draw(t, "still ready")
	case "agent":
		w.agentless[node.Name] = !w.agentless[node.Name]
	case "delete":
		w.deleteNode(node.Name)
	case "endpoints":
		if b := w.Balancers[rapid.IntRange(0, len(w.Balancers)-1).Draw(t, "balancer")]; b.Local {
			b.Endpoints[node.Name] = Endpoints(rapid.IntRange(0, 2).Draw(t, "endpoints"))
		}
	case "service":
		randomBalancer(t, w)
	}
}

// inService returns the targets that are active and whose probe is left alone.
func inService(w *world, balancer int) []string {
	return slices.DeleteFunc(w.active(balancer), func(name string) bool {
		return w.result.Nodes[name].Verdict.Covers(w.Balancers[balancer].NodePorts)
	})
}

func TestNeverEmptiesABalancer(t *testing.T) {
	histories(t, func(t *rapid.T, w *world) {
		w.decide()
		for i, b := range w.Balancers {
			usable := slices.ContainsFunc(w.Nodes, func(n Node) bool { return n.Rank != unstoppable })
			for instance, health := range b.Targets {
				usable = usable || health != providers.Draining && !b.Dismissed[instance]
			}
			if usable && len(inService(w, i)) == 0 {
				t.Fatalf("%s was emptied: %+v", b.Owner, w.result)
			}
		}
	})
}

func TestNoStoppableNodeLeavesBelowTheFloor(t *testing.T) {
	histories(t, func(t *rapid.T, w *world) {
		before := slices.Clone(w.Nodes)
		w.decide()
		for i, b := range w.Balancers {
			staying := inService(w, i)
			var nodes, healthy, departures int
			for _, n := range before {
				if n.Rank == unstoppable || b.Local && b.Endpoints[n.Name] == NoEndpoints {
					continue
				}
				if gone := !n.Ready && n.Rank != healthprobe.RankNone && b.Targets[n.Target.Instance] != providers.Healthy; !gone {
					nodes++
				}
				if b.Targets[n.Target.Instance] != providers.Healthy || b.Dismissed[n.Target.Instance] {
					continue
				}
				if slices.Contains(staying, n.Name) {
					healthy++
				} else if !n.Last.Verdict.Covers(b.NodePorts) {
					departures++
				}
			}
			if departures > 0 && (healthy == 0 || healthy*100 < nodes*w.Settings.FloorPercent) {
				t.Fatalf("%s let a node go with %d of %d healthy", b.Owner, healthy, nodes)
			}
		}
	})
}

func TestNodeWithoutASignalAlwaysServes(t *testing.T) {
	histories(t, func(t *rapid.T, w *world) {
		w.decide()
		for _, n := range w.Nodes {
			for i := range w.Balancers {
				if n.Rank == healthprobe.RankNone && (n.Last.Verdict != nil || !slices.Contains(w.active(i), n.Name)) {
					t.Fatalf("%s has no signal but got %+v", n.Name, n.Last)
				}
			}
		}
	})
}

func TestDecidingAgainChangesNothing(t *testing.T) {
	histories(t, func(t *rapid.T, w *world) {
		w.decide()
		first := w.result
		w.decide()
		for name, outcome := range first.Nodes {
			again := w.result.Nodes[name]
			if diff := cmp.Diff(outcome.Verdict, again.Verdict); diff != "" || outcome.Reason != again.Reason {
				t.Fatalf("%s went from %s to %s:\n%s", name, outcome.Reason, again.Reason, diff)
			}
		}
		if diff := diffTargets(first, w.result); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestQuietClusterComesToRest(t *testing.T) {
	histories(t, func(t *rapid.T, w *world) {
		if rapid.IntRange(0, 9).Draw(t, "rest") != 0 {
			return
		}
		w.run(10 * time.Minute)
		rested := w.result
		for range 6 {
			w.run(5 * time.Second)
			if diff := cmp.Diff(rested.Nodes, w.result.Nodes) + diffTargets(rested, w.result); diff != "" {
				t.Fatal(diff)
			}
		}
		if slices.Contains(w.reasons(), draining) {
			t.Fatalf("a drain never ended: %+v", w.result.Nodes)
		}
	})
}

func TestOrderOfInputsDoesNotMatter(t *testing.T) {
	histories(t, func(t *rapid.T, w *world) {
		shuffled := w.input()
		shuffled.Nodes = rapid.Permutation(shuffled.Nodes).Draw(t, "node order")
		shuffled.Balancers = rapid.Permutation(shuffled.Balancers).Draw(t, "balancer order")
		a, b := decide(w.input()), decide(shuffled)
		if diff := cmp.Diff(a.Nodes, b.Nodes) + diffTargets(a, b); diff != "" {
			t.Fatal(diff)
		}
	})
}

func diffTargets(a, b decided) string { return cmp.Diff(a.Targets, b.Targets) }
