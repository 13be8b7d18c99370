package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

func TestTheLimitIsSetByLatencyOrByRate(t *testing.T) {
	const latency = 100 * time.Millisecond
	for _, test := range []struct {
		groups, workers, percent int
		want                     time.Duration
	}{
		{100, 50, liftedLimits, 2 * latency},
		{101, 50, liftedLimits, 3 * latency},
		{100, 1, liftedLimits, 100 * latency},
		{100, 50, realLimits, 20*time.Second + latency},
		{1000, 50, 2000, 7500*time.Millisecond + latency},
	} {
		if got := limit(test.groups, test.workers, latency, test.percent); got != test.want {
			t.Errorf("%+v gave %s", test, got)
		}
	}
}

func TestADepartureEndsWithTheLastGroupAndCountsEveryAttempt(t *testing.T) {
	signalled := time.Now()
	at := func(second int, kind callKind, group, body string, accepted bool) call {
		arrived := signalled.Add(time.Duration(second) * time.Second)
		return call{kind: kind, group: group, body: []byte(body), accepted: accepted, arrived: arrived, answered: arrived.Add(time.Second)}
	}
	log := []call{
		at(-1, healthRead, "a", "", true),
		at(1, otherRead, "", "", true),
		at(2, removal, "a", "i-1", true),
		at(3, removal, "b", "i-2", true),
		at(4, removal, "b", "i-1", false),
		at(5, removal, "b", "i-1", true),
		at(7, healthRead, "a", "", true),
	}
	f := &follower{account: awsAccount{}, machines: []machine{{Machine: sim.Machine{ProviderID: "aws:///zone/i-1"}}}, memberships: 2, stages: map[membership]stage{}}
	if f.follow(log[:5]) || !f.follow(log) {
		t.Fatal("the departure must end with the second group's accepted write, and no sooner")
	}
	if got, want := f.departure(log, signalled), (Departure{Told: 6 * time.Second, Reads: 1, WritesPerGroup: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEachMissedTargetIsCounted(t *testing.T) {
	took := func(d time.Duration) []Departure { return []Departure{{Told: d, WritesPerGroup: 1}} }
	for name, spoil := range map[string]func(*Result){
		"":                 func(*Result) {},
		"limit":            func(r *Result) { r.Latency.Limit /= 2 },
		"upstream tuned":   func(r *Result) { r.Latency.UpstreamTuned[0].Told-- },
		"upstream default": func(r *Result) { r.Latency.UpstreamDefault[0].Told-- },
		"1 reads":          func(r *Result) { r.Latency.Lameduck[0].Reads++ },
		"per group: 2":     func(r *Result) { r.Latency.Lameduck[0].WritesPerGroup++ },
		"within a second":  func(r *Result) { r.Burst.WritesPerGroup++ },
		"503":              func(r *Result) { r.Refusals[0]++ },
		"Writes at rest":   func(r *Result) { r.Rest.APIWrites++ },
		"Reads at rest":    func(r *Result) { r.Rest.BudgetShare *= 2 },
		"resident":         func(r *Result) { r.PeakMiB++ },
		"times the nodes":  func(r *Result) { r.CPU *= 2 },
	} {
		r := &Result{
			Cloud: timedCloud, Size: manyNodes, timed: true, traits: traits{steps: 1}, Refusals: []time.Duration{slowestRefusal},
			Latency: Comparison{
				Percent: liftedLimits, Limit: time.Second, Lameduck: took(time.Second), UpstreamTuned: took(time.Second), UpstreamDefault: took(10 * time.Second),
			},
			Burst: &Departure{WritesPerGroup: 2}, Rest: &Rest{BudgetShare: 0.1}, CPU: 12 * time.Second, PeakMiB: 400,
		}
		spoil(r)
		var out strings.Builder
		missed, err := Results{r, {Cloud: timedCloud, Size: small, CPU: time.Second, PeakMiB: 100}}.Print(&out)
		if err != nil || missed != min(len(name), 1) {
			t.Errorf("%q: %d missed, %v\n%s", name, missed, err, &out)
		}
		for line := range strings.Lines(out.String()) {
			if strings.Contains(line, "NOT MET") && !strings.Contains(line, name) {
				t.Errorf("%q: the wrong row is not met: %s", name, line)
			}
		}
	}
}

func TestEveryBadFlagIsNamed(t *testing.T) {
	_, err := Options{Quick: true, Clouds: []string{"none"}, Sizes: []string{"5x5"}, Case: "fast"}.jobs()
	for _, flag := range []string{"--quick", "--cloud is", "--size is", "--case is", "--latency", "--removals"} {
		if err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s is not named in: %v", flag, err)
		}
	}
}
