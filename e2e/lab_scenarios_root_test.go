package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

func runScenario(t *testing.T, name string, flags ...string) load.Result {
	command := cli{t, labName(name)}
	output := strings.TrimSpace(command.run(append([]string{"run", name, "--cloud", "aws"}, flags...)...))
	fmt.Fprintln(t.Output(), output)
	var result load.Result
	if err := json.Unmarshal([]byte(output[strings.LastIndex(output, "\n")+1:]), &result); err != nil || result.Sent == 0 {
		t.Fatalf("the last line is not a result: %v", err)
	}
	footprint{name: command.name}.wantGone(t)
	return result
}

// Each of these powers nodes off, so none can share a lab. "make e2e" plays the rest.
func TestRootDeparturesLoseNothing(t *testing.T) {
	for _, name := range []string{"node-drain", "local-drain", "autoscaler", "karpenter"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantLossless(t, runScenario(t, name))
		})
	}
}

func TestRootNodeDrainLosesRequestsWithTheStockController(t *testing.T) {
	t.Parallel()
	if result := runScenario(t, "node-drain", "--stock"); result.Failed == 0 || result.SecondsWithFailures == 0 {
		t.Errorf("the baseline lost no request: %+v", result)
	}
}

// The scenario bounds how long the losses last.
func TestRootACrashCostsNoMoreThanTheBalancersReaction(t *testing.T) {
	runScenario(t, "node-crash")
}

// The scenario makes the checks, and promises no count of losses.
func TestRootDrainsEndAndNodesReturnWithNoController(t *testing.T) {
	t.Parallel()
	runScenario(t, "controller-kill")
}
