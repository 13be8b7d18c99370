package failover

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const minute = int(time.Minute / roundPeriod)

func TestDecide(t *testing.T) {
	// rewrite plays until n1 has been asked about, and then replaces the answers.
	rewrite := func(w *world, edit func(i int, a *answer)) {
		w.dead["n1"] = true
		w.play(1)
		for i := range w.answers {
			edit(i, &w.answers[i])
		}
	}
	for name, test := range map[string]struct {
		size           int
		script         func(*world)
		marked, events string
	}{
		"a crash is marked in its fourth round": {4, func(w *world) { w.dead["n1"] = true; w.play(4) }, "n1", ""},
		"and no sooner":                         {4, func(w *world) { w.dead["n1"] = true; w.play(3) }, "", ""},
		"and only once":                         {4, func(w *world) { w.dead["n1"] = true; w.play(5 * minute) }, "n1", ""},
		"three nodes are enough":                {3, func(w *world) { w.dead["n1"] = true; w.play(4) }, "n1", ""},
		"two are not":                           {2, func(w *world) { w.dead["n1"] = true; w.play(minute) }, "", "n1 FailoverUnconfirmed"},
		"a large cluster may lose two":          {20, func(w *world) { set(w.dead, "n1", "n2"); w.play(4) }, "n1 n2", ""},
		"a cut path is cleared":                 {4, func(w *world) { w.hidden["n1"] = true; w.play(minute) }, "", "n1 FailoverCleared"},
		"the replica's own node is left alone":  {4, func(w *world) { w.dead["n0"] = true; w.play(minute) }, "", ""},
		"a crash behind a cut path is found later": {4, func(w *world) {
			w.hidden["n1"] = true
			w.play(5 * minute)
			w.dead["n1"] = true
			w.play(minute)
		}, "n1", "n1 FailoverCleared"},
		"a node never seen alive is no suspect": {4, func(w *world) {
			w.nodes, w.dead["new"] = append(w.nodes, "new"), true
			w.play(minute)
		}, "", "new FailoverUnavailable"},
		"nor one of many": {4, func(w *world) {
			w.nodes, w.dead["new"], w.dead["n1"] = append(w.nodes, "new"), true, true
			w.play(4)
		}, "n1", ""},
		"a new machine of an old name starts afresh": {4, func(w *world) { w.machines["n1"], w.dead["n1"] = "new", true; w.play(minute) }, "", "n1 FailoverUnavailable"},
		"no agent answers":                           {4, func(w *world) { set(w.mute, "n2", "n3"); w.dead["n1"] = true; w.play(minute) }, "", "n1 FailoverUnconfirmed"},
		"no agent has a path":                        {4, func(w *world) { set(w.blind, "n2", "n3"); w.dead["n1"] = true; w.play(minute) }, "", "n1 FailoverUnconfirmed"},
		"one agent of two is enough":                 {4, func(w *world) { w.mute["n2"], w.dead["n1"] = true, true; w.play(5) }, "n1", ""},
		"a slower witness that reaches the node prevails": {4, func(w *world) {
			rewrite(w, func(i int, a *answer) {
				if i == 1 {
					a.finding, a.due = healthprobe.FindingReached, a.due+2
				}
			})
			w.play(5)
		}, "", "n1 FailoverCleared"},
		"answers from a stale cache are too old": {4, func(w *world) {
			rewrite(w, func(_ int, a *answer) { a.due += 6 })
			w.play(10)
		}, "", "n1 FailoverUnconfirmed"},
		"a node that was not asked has no say": {4, func(w *world) {
			rewrite(w, func(_ int, a *answer) { a.witness = "n0" })
			w.play(6)
		}, "", ""},
		"failures noticed a round apart are many": {4, func(w *world) {
			w.dead["n1"] = true
			w.play(1)
			w.dead["n2"] = true
			w.play(minute)
		}, "", "n1 FailoverStopped n2 FailoverStopped"},
		"the last of many to return is no crash": {4, func(w *world) {
			set(w.dead, "n1", "n2")
			w.play(4)
			w.dead["n2"] = false
			w.play(minute)
		}, "", "n1 FailoverStopped n2 FailoverStopped"},
		"nor is the last to be given up on": {6, func(w *world) {
			set(w.dead, "n1", "n2")
			w.play(4)
			w.giveUpOn("n2")
			w.play(minute)
		}, "", "n1 FailoverStopped n2 FailoverStopped"},
		"another node's single miss only delays": {4, func(w *world) {
			w.dead["n1"], w.hidden["n2"] = true, true
			w.play(1)
			w.hidden["n2"] = false
			w.play(4)
		}, "n1", ""},
		"nothing happens around an API outage": {4, func(w *world) { w.apiAway, w.dead["n1"] = true, true; w.play(minute) }, "", "n1 FailoverPaused"},
		"a flapping node is marked once": {4, func(w *world) {
			for range 10 {
				w.dead["n1"] = !w.dead["n1"]
				w.play(minute / 3)
			}
		}, "n1", ""},
		"a node that recovered may crash again": {4, func(w *world) {
			for range 3 {
				w.dead["n1"] = !w.dead["n1"]
				w.play(minute)
			}
		}, "n1 n1", ""},
		"another replica's mark stands": {4, func(w *world) { w.dead["n1"], w.failedOver["n1"] = true, true; w.play(minute) }, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(test.size)
			w.play(1)
			test.script(w)
			if got := strings.Join(w.marked, " "); got != test.marked {
				t.Errorf("marked %q, want %q", got, test.marked)
			}
			if got := strings.Join(w.events, " "); got != test.events {
				t.Errorf("events %q, want %q", got, test.events)
			}
		})
	}
}

func TestAnnotationGoesOnceTheNodeHasAnsweredForAWhile(t *testing.T) {
	w := newWorld(4)
	w.failedOver["n1"] = true
	if w.play(minute / 2); len(w.recovered) > 0 {
		t.Fatalf("recovered early: %v", w.recovered)
	}
	if w.play(minute); !slices.Equal(w.recovered, []string{"n1"}) {
		t.Errorf("recovered %v, want n1 once", w.recovered)
	}
}

func TestWitnessesAreElsewhereAndTheControlIsNearTheSuspect(t *testing.T) {
	w := newWorld(12)
	w.zones = map[string]string{"n1": "b", "n2": "b", "n3": "b"}
	w.play(1)
	w.dead["n1"] = true
	w.play(1)
	got := w.asked[0].witnesses
	if len(got) != 2 || !slices.Contains(got, witness{"n2", "n3"}) || !slices.Contains(got, witness{"n3", "n2"}) {
		t.Errorf("asked %v, want n2 and n3, each the other's control", got)
	}
}

func TestLaterInquiriesAreRareAndFindTheOnlyAgent(t *testing.T) {
	w := newWorld(6)
	w.play(1)
	set(w.mute, "n2", "n3", "n4")
	w.hidden["n1"] = true
	w.play(10 * minute)
	if len(w.asked) > 25 || !slices.Contains(w.events, "n1 FailoverCleared") {
		t.Errorf("%d inquiries in ten minutes gave %v", len(w.asked), w.events)
	}
}

func TestNoFaultBreaksTheSafeguards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(rapid.IntRange(2, 24).Draw(t, "size"))
		lastMark := map[string]int{}
		w.play(1)
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			flags := []map[string]bool{w.dead, w.dead, w.hidden, w.mute, w.blind}[rapid.IntRange(0, 4).Draw(t, "fault")]
			node := w.nodes[rapid.IntRange(0, min(len(w.nodes), 5)-1).Draw(t, "node")]
			flags[node] = !flags[node]
			w.apiAway = rapid.IntRange(0, 9).Draw(t, "api") == 9
			for range rapid.IntRange(0, 12).Draw(t, "rounds") {
				before, copied, marks := w.histories, maps.Clone(w.histories), len(w.marked)
				w.play(1)
				if !reflect.DeepEqual(before, copied) {
					t.Fatal("decide changed its argument")
				}
				for _, marked := range w.marked[marks:] {
					checkMark(t, w, marked, before[marked])
					if last, again := lastMark[marked]; again && w.rounds-last < minute/2 {
						t.Fatalf("%s was marked again after %d rounds", marked, w.rounds-last)
					}
					lastMark[marked] = w.rounds
				}
			}
		}
		for _, opened := range w.asked {
			for _, asked := range opened.witnesses {
				if asked.node == "n0" || asked.node == opened.suspect || asked.control == opened.suspect || asked.control == asked.node {
					t.Fatalf("%+v is no independent witness of %s", asked, opened.suspect)
				}
			}
		}
	})
}

func checkMark(t *rapid.T, w *world, node string, before history) {
	silent := slices.DeleteFunc(w.round().nodes, func(s sighting) bool { return s.answered })
	said := func(finding healthprobe.Finding) bool {
		return slices.ContainsFunc(w.answers, func(a answer) bool { return a.id == before.inquiry.id && a.finding == finding })
	}
	switch {
	case w.apiAway:
		t.Fatalf("%s was marked with the API server away", node)
	case !w.dead[node] && !w.hidden[node], before.misses < 3:
		t.Fatalf("%s was marked without a lasting silence", node)
	case len(silent) > max(1, len(w.nodes)/10):
		t.Fatalf("%s was marked while %d of %d were silent", node, len(silent), len(w.nodes))
	case !said(healthprobe.FindingUnreachable) || said(healthprobe.FindingReached):
		t.Fatalf("%s was marked against its witnesses", node)
	}
}

func TestALoneCrashIsAlwaysMarkedWithinFourRounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(rapid.IntRange(3, 60).Draw(t, "size"))
		for _, node := range w.nodes {
			w.zones[node] = rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "zone")
		}
		w.play(rapid.IntRange(1, 9).Draw(t, "calm"))
		node := rapid.SampledFrom(w.nodes[1:]).Draw(t, "node")
		w.dead[node] = true
		if w.play(4); !slices.Equal(w.marked, []string{node}) {
			t.Fatalf("marked %v, want %s", w.marked, node)
		}
	})
}
