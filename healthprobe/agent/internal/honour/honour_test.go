package honour

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	cordonVerdict = `{"signal":{"kind":"Cordon"},"probePorts":[10256]}`
	laterVerdict  = `{"signal":{"kind":"Cordon"},"probePorts":[10256],"deregister":true}`
)

func at(seconds int) time.Time {
	return time.Date(2026, 1, 1, 0, 0, seconds, 0, time.UTC)
}

func node(uid types.UID, cordoned bool, verdict string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: uid}, Spec: corev1.NodeSpec{Unschedulable: cordoned}}
	if verdict != "" {
		node.Annotations = map[string]string{healthprobe.VerdictAnnotation: verdict}
	}
	return node
}

func TestDecide(t *testing.T) {
	serving := Evidence{}.WithListedNode(node("a", false, ""))
	given := func(verdict string) Evidence { return serving.WithWatchedNode(node("a", true, verdict), at(0)) }
	watched := given(cordonVerdict)
	listed := Evidence{}.WithListedNode(node("a", true, cordonVerdict))
	unread := time.Time{}

	for name, c := range map[string]struct {
		evidence Evidence
		now      int
		want     Reason
	}{
		"nothing seen":                           {Evidence{}, 0, NoVerdict},
		"a cordon alone":                         {given(""), 0, NoVerdict},
		"a watched verdict needs no Lease":       {watched, 0, Honoured},
		"it lasts a minute with no API server":   {watched.WithLease(unread, at(50)), 59, Honoured},
		"and no longer":                          {watched.WithLease(unread, at(50)), 60, LeaderSilent},
		"an old renewTime does not undo it":      {watched.WithLease(at(-3600), at(1)), 59, Honoured},
		"a changed verdict proves a leader":      {watched.WithWatchedNode(node("a", true, laterVerdict), at(100)), 100, Honoured},
		"another change to the Node does not":    {watched.WithLease(unread, at(1)).WithWatchedNode(node("a", true, cordonVerdict), at(100)), 100, LeaderSilent},
		"nor does a verdict found by a new list": {serving.WithListedNode(node("a", true, cordonVerdict)), 0, LeaderUnknown},
		"nor one that a new Node comes with":     {serving.WithWatchedNode(node("b", true, cordonVerdict), at(0)), 0, LeaderUnknown},
		"nor a garbled one":                      {given("{").WithListedNode(node("a", true, cordonVerdict)), 0, LeaderUnknown},
		"an uncordon voids it":                   {watched.WithWatchedNode(node("a", false, cordonVerdict), at(1)), 1, SignalGone},
		"a signal of a later release":            {given(`{"signal":{"kind":"Novel"}}`), 0, SignalGone},
		"not JSON":                               {given("drain"), 0, Garbled},
		"a port out of range":                    {given(`{"signal":{"kind":"Cordon"},"probePorts":[65558]}`), 0, Garbled},
		"start-up with a recent renewTime":       {listed.WithLease(at(-50), at(0)), 9, Honoured},
		"which counts from the renewal":          {listed.WithLease(at(-50), at(0)), 10, LeaderSilent},
		"an old renewal found after an outage":   {listed.WithLease(at(0), at(0)).WithLease(at(2), at(300)), 300, LeaderSilent},
	} {
		t.Run(name, func(t *testing.T) {
			got := c.evidence.Decide(at(c.now))
			if got.Reason != c.want || (got.Verdict != nil) != (c.want == Honoured) || (got.Err != nil) != (c.want == Garbled) {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestTheLeaderIsFollowedWhateverItsClockSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		skew := rapid.IntRange(-100_000, 100_000).Draw(t, "skew")
		dies := rapid.IntRange(10, 200).Draw(t, "dies")
		evidence := Evidence{}.WithListedNode(node("a", true, cordonVerdict))
		for now := range dies + 200 {
			if now%10 == 0 {
				evidence = evidence.WithLease(at(min(now, dies)+skew), at(now))
			}
			honoured := evidence.Decide(at(now)).Reason == Honoured
			if now >= 10 && now < dies+50 && !honoured {
				t.Fatalf("stepped out at %d s", now)
			}
			if now >= dies+70 && honoured {
				t.Fatalf("still honoured at %d s", now)
			}
		}
	})
}

func TestNoVerdictIsHonouredWithoutItsSignal(t *testing.T) {
	verdicts := rapid.OneOf(rapid.SampledFrom([]string{"", cordonVerdict, laterVerdict, "null", "{}"}), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		var evidence Evidence
		for now := range 20 {
			cordoned := rapid.Bool().Draw(t, fmt.Sprint("cordoned ", now))
			verdict := verdicts.Draw(t, fmt.Sprint("verdict ", now))
			evidence = evidence.WithWatchedNode(node("a", cordoned, verdict), at(now)).WithLease(at(now), at(now))
			want := cordoned && (verdict == cordonVerdict || verdict == laterVerdict)
			if got := evidence.Decide(at(now)); (got.Reason == Honoured) != want {
				t.Fatalf("got %s", got.Reason)
			}
		}
	})
}
