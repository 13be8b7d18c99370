package gcpsim

import (
	"net/http"
	"slices"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

func TestNewConnectionsGoToTheBestClass(t *testing.T) {
	var (
		heavy, light   = verdict{healthy, 3, ""}, verdict{healthy, 1, ""}
		failing        = verdict{unhealthy, 1, ""}
		idle, drained  = verdict{healthy, 0, ""}, verdict{unhealthy, 0, ""}
		mute, timedOut = verdict{healthy, 0, missingWeight}, verdict{unhealthy, 1, unavailableWeight}
	)
	for _, c := range []struct {
		name       string
		weighted   bool
		candidates []verdict
		want       []int
	}{
		{"healthy ones alike", false, []verdict{heavy, idle, failing, unprobed}, []int{1, 1, 0, 0}},
		{"failing open", false, []verdict{failing, drained, unprobed}, []int{1, 1, 1}},
		{"by weight", true, []verdict{heavy, light, failing, idle, timedOut}, []int{300, 100, 0, 0, 0}},
		{"weight before health", true, []verdict{failing, idle}, []int{100, 0}},
		{"health among the weightless", true, []verdict{idle, drained}, []int{1, 0}},
		{"a missing header", true, []verdict{heavy, mute, failing}, []int{1, 1, 0}},
	} {
		if got := shares(c.candidates, c.weighted); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestEveryProberMustReachTheThreshold(t *testing.T) {
	// The probers take turns with these answers: 200, 204 or 503.
	for answers, want := range map[string]string{
		"555": unknown, "5555": unhealthy, "4444": unhealthy, "0": healthy,
		"00555": healthy, "005555": unhealthy, "0505050505": healthy,
		"5555000": unhealthy, "55550000": healthy,
	} {
		got := tally{verdict: unprobed}
		for i, digit := range answers {
			status := map[rune]int{'0': http.StatusOK, '4': http.StatusNoContent, '5': http.StatusServiceUnavailable}[digit]
			got.record(i%probersPerTarget, simkit.Answer{Outcome: simkit.Answered, Status: status}, &healthCheck{HealthyThreshold: 2, UnhealthyThreshold: 2})
		}
		if got.state != want {
			t.Errorf("%s: got %s, want %s", answers, got.state, want)
		}
	}
}
