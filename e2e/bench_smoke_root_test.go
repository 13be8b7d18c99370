package e2e_test

import (
	"encoding/json"
	"strings"
	"testing"
)

// This needs bin/ but not root. Times are not judged, so the exit status is not either.
func TestRootTheBenchmarkRunsAndEndsWithJSON(t *testing.T) {
	t.Parallel()
	stdout, stderr, _ := cli{t, labName("bench")}.try("", "bench", "--size=40x2", "--case=latency", "--removals=1")
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	var last struct {
		RemovalSeconds                         map[string]float64
		WritesPerTargetGroup, ControllerRSSMiB float64
	}
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &last); err != nil || strings.Contains(stderr, "lab:") {
		t.Fatalf("the last line: %v\n%s%s", err, stderr, stdout)
	}
	for _, key := range []string{"lameduck", "upstreamDefault", "upstreamTuned", "limit"} {
		if last.RemovalSeconds[key] <= 0 {
			t.Errorf("removalSeconds.%s is missing", key)
		}
	}
	if last.WritesPerTargetGroup != 1 || last.ControllerRSSMiB <= 0 {
		t.Errorf("got %+v, want one write per group and some memory", last)
	}
}
