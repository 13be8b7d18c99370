package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

func (w *world) failChecks(names ...string) {
	for _, name := range names {
		w.node(name).CheckFails = true
	}
}

// failedOn returns the nodes that are told to fail the port for a check.
func (w *world) failedOn(port int32) (names []string) {
	for _, node := range w.Nodes {
		if slices.ContainsFunc(node.Last.Orders, func(o healthprobe.Order) bool { return o.Port == port && o.Answer == healthprobe.AnswerFailCheck }) {
			names = append(names, node.Name)
		}
	}
	return names
}

func servingWorld(nodes int) *world {
	w := newWorld(nodes)
	w.Settings.ProbePort = healthprobe.DefaultPort
	w.addBalancer("web", nil)
	w.run(time.Minute)
	return w
}

func TestACheckTakesNodesOutUntilItFailsOnTooMany(t *testing.T) {
	w := servingWorld(4)
	w.failChecks("n1", "n2")
	if w.decide(); !slices.Equal(w.failedOn(healthprobe.DefaultPort), []string{"n1", "n2"}) || len(w.active(0)) != 4 {
		t.Fatalf("failed: %v, targets: %v", w.failedOn(healthprobe.DefaultPort), w.active(0))
	}
	w.failChecks("n3")
	if w.decide(); len(w.failedOn(healthprobe.DefaultPort)) > 0 || !strings.Contains(w.node("n1").Last.Message, "so many nodes") {
		t.Errorf("failed: %v, and n1 says: %s", w.failedOn(healthprobe.DefaultPort), w.node("n1").Last.Message)
	}
}

func TestANodeWithAFailingCheckReturnsBeforeTheOnlyOtherGoes(t *testing.T) {
	w := servingWorld(2)
	w.failChecks("n1")
	w.signal(healthprobe.RankUnstoppable, "n2")
	w.Balancers[0].Targets["n1"] = providers.Unhealthy
	if w.decide(); len(w.failedOn(healthprobe.DefaultPort)) > 0 {
		t.Errorf("got %+v", w.node("n1").Last.Orders)
	}
}

func TestACheckNeverTakesALocalServicesLastNode(t *testing.T) {
	w := servingWorld(4)
	alone := w.addBalancer("alone", map[string]Endpoints{"n1": FixedEndpoints}).ProbePort
	shared := w.addBalancer("shared", map[string]Endpoints{"n1": FixedEndpoints, "n2": FixedEndpoints}).ProbePort
	w.run(time.Minute)
	w.failChecks("n1")
	w.decide()
	if len(w.failedOn(alone)) != 0 || len(w.failedOn(shared)) != 1 || len(w.failedOn(healthprobe.DefaultPort)) != 1 {
		t.Errorf("got %+v", w.node("n1").Last.Orders)
	}
}

func TestACheckFailsTheNodesOwnPortWithNoBalancer(t *testing.T) {
	w := servingWorld(2)
	w.Balancers = nil
	w.failChecks("n1")
	if w.decide(); len(w.failedOn(healthprobe.DefaultPort)) != 1 {
		t.Errorf("got %+v", w.node("n1").Last.Orders)
	}
}

func TestNodesJoinOnlyWithAPodNetworkAndNeverLeaveForWantOfOne(t *testing.T) {
	w := servingWorld(2)
	for _, name := range []string{"n3", "n4", "n5"} {
		w.addNode(name)
		w.node(name).NoPodNetwork, w.node(name).CheckFails = true, true
	}
	w.node("n2").NoPodNetwork = true
	if w.run(time.Minute); !slices.Equal(w.active(0), []string{"n1", "n2"}) || len(w.failedOn(healthprobe.DefaultPort)) != 3 {
		t.Fatalf("targets: %v, failed: %v", w.active(0), w.failedOn(healthprobe.DefaultPort))
	}
	w.node("n3").NoPodNetwork = false
	if w.decide(); !slices.Contains(w.active(0), "n3") {
		t.Errorf("targets: %v", w.active(0))
	}
}

func TestChecksLeaveEveryServingBalancerAHealthyNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := servingWorld(rapid.IntRange(1, 6).Draw(t, "nodes"))
		w.Settings.FloorPercent = rapid.IntRange(0, 100).Draw(t, "floor")
		var healthy []string
		for i := range w.Nodes {
			node := &w.Nodes[i]
			node.CheckFails, node.NoPodNetwork = rapid.Bool().Draw(t, "fails"), rapid.Bool().Draw(t, "no network")
			health := rapid.SampledFrom([]providers.Health{providers.Healthy, providers.Unhealthy, providers.Pending}).Draw(t, "health")
			if w.Balancers[0].Targets[node.Target.Instance] = health; health == providers.Healthy {
				healthy = append(healthy, node.Name)
			}
		}
		w.decide()
		failed := w.failedOn(healthprobe.DefaultPort)
		if len(healthy) > 0 && !slices.ContainsFunc(healthy, func(name string) bool { return !slices.Contains(failed, name) }) {
			t.Fatalf("every healthy node is failed: %v", failed)
		}
	})
}
