package honour

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const localVerdict = `{"signal":{"kind":"Cordon"},"probePorts":[31000]}`

func found(cordoned bool, verdict, drained string) Evidence {
	n := node("a", cordoned, verdict)
	n.Status.Conditions = []corev1.NodeCondition{{Type: healthprobe.ConditionDrained, Reason: drained}}
	return Evidence{}.WithListedNode(n)
}

func TestAlone(t *testing.T) {
	led := func(e Evidence) Evidence { return e.WithLease(at(0), at(0)) }
	unled := func(e Evidence) Evidence { return e.WithLease(time.Time{}, at(0)) }
	for name, c := range map[string]struct {
		evidence Evidence
		want     []int32
	}{
		"the Node was never read":          {Evidence{}, []int32{10256}},
		"no condition":                     {found(false, "", ""), []int32{10256}},
		"still serving":                    {found(false, "", "Serving"), []int32{10256}},
		"held as the last target":          {found(false, "", "HeldByFloor"), nil},
		"in no balancer":                   {found(false, "", "Drained"), nil},
		"an honoured verdict rules":        {led(found(true, localVerdict, "Serving")), nil},
		"a verdict with no leader":         {unled(found(true, localVerdict, "Draining")), []int32{31000, 10256}},
		"or none known yet":                {found(true, cordonVerdict, "Drained"), []int32{10256}},
		"released by some and held by one": {unled(found(true, localVerdict, "HeldByFloor")), []int32{31000}},
		"a void verdict is no answer":      {found(false, localVerdict, "Drained"), []int32{10256}},
		"nor is a garbled one":             {found(true, "{", "Draining"), []int32{10256}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.evidence.WithNotice(true, at(0)).Alone(at(2), 10256); !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestTheAgentActsAloneOnlyOnANoticeThatHasStoodForTwoSeconds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		evidence := found(true, rapid.SampledFrom([]string{"", "{", localVerdict}).Draw(t, "verdict"), "Serving")
		stands := rapid.SliceOfN(rapid.Bool(), 1, 30).Draw(t, "a notice stands, by the second")
		for now := range stands {
			evidence = evidence.WithNotice(stands[now], at(now))
			want := now >= 2 && !slices.Contains(stands[now-2:now+1], false)
			if got := evidence.Alone(at(now), 10256); (len(got) > 0) != want {
				t.Fatalf("at %d s got %v", now, got)
			}
		}
	})
}
