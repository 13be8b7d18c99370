package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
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

func testStockBaseline(t *testing.T) {
	if result := runScenario(t, "node-drain", "--stock"); result.Failed == 0 || result.SecondsWithFailures == 0 {
		t.Errorf("the baseline lost no request: %+v", result)
	}
}

// The scenario bounds how long the losses last.
func testCrash(t *testing.T) {
	demanding.Lock()
	defer demanding.Unlock()
	runScenario(t, "node-crash")
}

func lossless(s scenario.Scenario) step {
	return step{s.Name + " loses nothing", func(t *testing.T, d *scenario.Driver) {
		renew(d)
		playLossless(t, d, s)
	}}
}

// playLossless waits out any demanding test, beside which kube-proxy can lag for
// longer than an evicted pod's preStop sleep.
func playLossless(t *testing.T, d *scenario.Driver, s scenario.Scenario) {
	demanding.RLock()
	defer demanding.RUnlock()
	wantLossless(t, s.Play(d))
}

// The scenario makes the checks, and promises no count of losses.
func testControllerKill(_ *testing.T, d *scenario.Driver) {
	renew(d)
	scenario.ControllerKill.Play(d)
}

// renew makes a used lab as good as the fresh one that a scenario expects: it
// removes the application, and replaces the nodes that were powered off.
func renew(d *scenario.Driver) {
	for _, node := range d.Nodes() {
		if len(d.Lab.Cgroups.Child(node).Processes()) == 0 {
			d.Kubectl("delete", "node", node)
			// The pod collector would take a minute.
			d.Kubectl("delete", "pods", "--all-namespaces", "--field-selector", "spec.nodeName="+node, "--force")
		}
	}
	d.Kubectl("delete", "--ignore-not-found", "--cascade=foreground", "service/web", "deployment/web")
	for len(d.Nodes()) < d.Lab.Options.Nodes {
		d.AgentPid(d.AddNode())
	}
}
