package plan

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

var rolloutTiming = providers.Timing{Detect: 10 * time.Second, Notice: 10 * time.Second, Admit: 15 * time.Second}

const podSleep = 30 * time.Second

// rolloutWorld has one Local balancer, which finds the named nodes healthy.
func rolloutWorld(healthy ...string) (*world, *liveBalancer) {
	w := newWorld(5)
	b := w.addBalancer("web", map[string]Endpoints{})
	b.Timing = rolloutTiming
	for _, node := range w.Nodes {
		b.Targets[node.Target.Instance] = providers.Unhealthy
		if slices.Contains(healthy, node.Name) {
			b.Targets[node.Target.Instance] = providers.Healthy
		}
	}
	return w, b
}

func (w *world) readyPod(node, revision string, age time.Duration) Pod {
	return Pod{Node: node, Serving: true, Sleeps: true, Revision: revision, ReadySince: w.Now.Add(-age)}
}

// sleepingPod is on n1.
func (w *world) sleepingPod(left time.Duration) Pod {
	return Pod{Node: "n1", Serving: true, Terminating: true, Sleeps: true, StopsAt: w.Now.Add(left)}
}

func (w *world) answers() map[string]healthprobe.Answer {
	answers := map[string]healthprobe.Answer{}
	for name, outcome := range w.result.Nodes {
		for _, order := range outcome.Orders {
			answers[name] = order.Answer
		}
	}
	return answers
}

func TestOrders(t *testing.T) {
	type answers = map[string]healthprobe.Answer
	const pass, fail, standBy = healthprobe.AnswerPass, healthprobe.AnswerFail, healthprobe.AnswerStandBy
	at := newWorld(0)
	old := func(node string) Pod { return at.readyPod(node, "old", time.Hour) }
	fresh, admitted := at.readyPod("n2", "new", time.Second), at.readyPod("n2", "new", 20*time.Second)
	sleeping, lastSeconds := at.sleepingPod(podSleep), at.sleepingPod(5*time.Second)
	ownHook := Pod{Node: "n1", Serving: true, Terminating: true}
	unready := sleeping
	unready.Serving = false
	starting := Pod{Sleeps: true, Revision: "new"}

	for name, test := range map[string]struct {
		pods      []Pod
		healthy   []string
		publishes bool
		want      answers
	}{
		"nothing at rest": {pods: []Pod{old("n1"), old("n2")}, healthy: []string{"n1", "n2"}},
		"the old node passes while the new is not healthy": {pods: []Pod{sleeping, admitted}, healthy: []string{"n1"}, want: answers{"n1": pass}},
		"a reading from before the new pod does not count": {pods: []Pod{sleeping, fresh}, healthy: []string{"n1", "n2"}, want: answers{"n1": pass}},
		"the old node stops once the new is healthy":       {pods: []Pod{sleeping, admitted}, healthy: []string{"n1", "n2"}},
		"the nodes that remain are not left all the load":  {pods: []Pod{sleeping, fresh, at.readyPod("n3", "new", time.Hour)}, healthy: []string{"n1", "n3"}, want: answers{"n1": pass}},
		"the old node stops in time if another can serve":  {pods: []Pod{lastSeconds, fresh}, healthy: []string{"n1", "n2"}},
		"the only node passes to the end of the sleep":     {pods: []Pod{lastSeconds}, healthy: []string{"n1"}, want: answers{"n1": pass}},
		"and no longer":                                       {pods: []Pod{at.sleepingPod(0)}, healthy: []string{"n1"}},
		"a pod with its own hook gets no 200":                 {pods: []Pod{ownHook, fresh}, healthy: []string{"n1"}},
		"nor does a sleeping pod beside it":                   {pods: []Pod{ownHook, sleeping, fresh}, healthy: []string{"n1"}},
		"nor one that fails its readiness probe":              {pods: []Pod{unready, fresh}, healthy: []string{"n1"}},
		"the agent stands by before a rollout":                {pods: []Pod{old("n1"), starting}, healthy: []string{"n1"}, want: answers{"n1": standBy}},
		"but not for a scale-up":                              {pods: []Pod{at.readyPod("n1", "new", time.Hour), starting}, healthy: []string{"n1"}},
		"nor where many nodes serve":                          {pods: []Pod{old("n1"), old("n2"), old("n3"), old("n4"), starting}, healthy: []string{"n1", "n2", "n3", "n4"}},
		"published endpoints pass unaided during a handover":  {pods: []Pod{sleeping, fresh}, healthy: []string{"n1", "n2"}, publishes: true},
		"and are failed after it":                             {pods: []Pod{sleeping, admitted}, healthy: []string{"n1", "n2"}, publishes: true, want: answers{"n1": fail}},
		"at once if they have no known sleep":                 {pods: []Pod{ownHook, fresh}, healthy: []string{"n1", "n2"}, publishes: true, want: answers{"n1": fail}},
		"but never on the balancer's last node":               {pods: []Pod{ownHook, fresh}, healthy: []string{"n1"}, publishes: true},
		"nor beside a published pod that is yet to get ready": {pods: []Pod{ownHook, {Node: "n1"}, admitted}, healthy: []string{"n1", "n2"}, publishes: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, b := rolloutWorld(test.healthy...)
			b.Pods, b.PublishesNotReady = test.pods, test.publishes
			w.decide()
			if got := w.answers(); !maps.Equal(got, test.want) {
				t.Errorf("got %v, want %v", got, test.want)
			}
		})
	}
}

func TestAnOrderToPassLapsesInTimeForTheBalancerToNotice(t *testing.T) {
	w, b := rolloutWorld("n1")
	b.Pods = []Pod{w.sleepingPod(podSleep), w.readyPod("n2", "new", 0)}
	w.decide()
	order := w.result.Nodes["n1"].Orders[0]
	if order.Port != b.ProbePort || order.Until.Add(b.Timing.Notice).After(w.Now.Add(podSleep)) || !w.result.Recheck.Before(order.Until) {
		t.Errorf("at %v got %+v, to be looked at again at %v", w.Now, order, w.result.Recheck)
	}
}

func TestTheOldNodeStopsInTimeWhileTheCloudCannotBeRead(t *testing.T) {
	w, b := rolloutWorld("n1")
	b.Pods, b.ObservedAt = []Pod{w.sleepingPod(12 * time.Second), w.readyPod("n2", "new", 18*time.Second)}, w.Now.Add(-time.Minute)
	if w.decide(); len(w.answers()) > 0 {
		t.Errorf("got %v", w.answers())
	}
}

func TestADrainWaitsForTheHandoverOfAServicesOnlyPod(t *testing.T) {
	w, b := rolloutWorld("n1")
	w.signal(healthprobe.RankEvicting, "n1")
	b.Pods, b.Endpoints["n2"] = []Pod{w.sleepingPod(podSleep), w.readyPod("n2", "old", 0)}, FixedEndpoints
	w.decide()
	if outcome := w.result.Nodes["n1"]; outcome.Verdict != nil || w.answers()["n1"] != healthprobe.AnswerPass {
		t.Fatalf("before the replacement is healthy: %+v", outcome)
	}
	b.Targets["n2"] = providers.Healthy
	w.decide()
	if outcome := w.result.Nodes["n1"]; outcome.Verdict == nil {
		t.Errorf("once the replacement is healthy: %+v", outcome)
	}
}

// rolling plays kube-proxy, the agents and a balancer, second by second.
type rolling struct {
	*world
	balancer *liveBalancer
	// admit and notice are how long this balancer really takes.
	admit, notice int
	// disagreed counts the seconds for which each node's probe has said otherwise.
	disagreed map[string]int
}

func (r *rolling) usedOn(node string) []Pod {
	here := slices.DeleteFunc(slices.Clone(r.balancer.Pods), func(p Pod) bool { return p.Node != node })
	if slices.ContainsFunc(here, Pod.ready) {
		return slices.DeleteFunc(here, func(p Pod) bool { return p.Terminating })
	}
	return here
}

func (r *rolling) tick() error {
	b := r.balancer
	r.decide()
	serving := 0
	for _, node := range r.Nodes {
		used := r.usedOn(node.Name)
		passes := slices.ContainsFunc(used, Pod.ready) || r.answers()[node.Name] == healthprobe.AnswerPass
		healthy := b.Targets[node.Target.Instance] == providers.Healthy
		if healthy {
			serving++
			if len(used) == 0 || slices.ContainsFunc(used, func(p Pod) bool { return p.Terminating && !r.Now.Before(p.StopsAt) }) {
				return fmt.Errorf("at %v %s gets connections for %+v", r.Now, node.Name, used)
			}
		}
		if r.disagreed[node.Name]++; passes == healthy {
			r.disagreed[node.Name] = 0
		} else if passes && r.disagreed[node.Name] >= r.admit {
			b.Targets[node.Target.Instance], r.disagreed[node.Name] = providers.Healthy, 0
		} else if !passes && r.disagreed[node.Name] >= r.notice {
			b.Targets[node.Target.Instance], r.disagreed[node.Name] = providers.Unhealthy, 0
		}
	}
	if serving == 0 {
		return fmt.Errorf("at %v no node is healthy", r.Now)
	}
	r.Now = r.Now.Add(time.Second)
	b.ObservedAt = r.Now
	b.Pods = slices.DeleteFunc(b.Pods, func(p Pod) bool { return p.Terminating && r.Now.Sub(p.StopsAt) > 2*time.Second })
	return nil
}

// retire deletes the oldest ready pod, as far as the webhook lets it.
func (r *rolling) retire() (deleted bool) {
	pods := r.balancer.Pods
	i := slices.IndexFunc(pods, Pod.ready)
	if !DeletionWait(pods[i].Node, slices.Delete(slices.Clone(pods), i, i+1), r.balancer.Timing, r.Now).IsZero() {
		return false
	}
	pods[i].Terminating, pods[i].StopsAt = true, r.Now.Add(podSleep)
	return true
}

func TestNoSequenceOfRolloutsLosesAConnection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SampledFrom([]string{"n1", "n2", "n3", "n4"})
		first := rapid.SliceOfN(nodes, 1, 3).Draw(t, "first nodes")
		r := rolling{admit: rapid.IntRange(1, 15).Draw(t, "admit"), notice: rapid.IntRange(1, 10).Draw(t, "notice"), disagreed: map[string]int{}}
		r.world, r.balancer = rolloutWorld(first...)
		for _, node := range first {
			r.balancer.Pods = append(r.balancer.Pods, r.readyPod(node, "", time.Hour))
		}
		run := func(seconds int) {
			for range seconds {
				if err := r.tick(); err != nil {
					t.Fatal(err)
				}
			}
		}
		for range rapid.IntRange(1, 12).Draw(t, "replacements") {
			r.balancer.Pods = append(r.balancer.Pods, r.readyPod(nodes.Draw(t, "node"), "", 0))
			for waited := time.Duration(0); !r.retire(); waited += time.Second {
				if waited > podSleep+stoppedPodLinger {
					t.Fatal("a deletion is held with no end")
				}
				run(1)
			}
			run(rapid.IntRange(0, 35).Draw(t, "pause"))
		}
		run(40)
		if left := r.answers(); len(left) > 0 {
			t.Fatalf("orders remain: %v", left)
		}
	})
}
