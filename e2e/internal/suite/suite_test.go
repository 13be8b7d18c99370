package suite

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
)

func TestAScenarioIsPlayedOnceWhereverItCanHappen(t *testing.T) {
	plays := Plan([]scenario.Scenario{scenario.ProxyProtocol, scenario.AgentKill, scenario.PoolUpgrade, scenario.AgentKill}, []string{"aws", "gcp", "aws"}, true)
	var names []string
	for _, p := range plays {
		if names = append(names, p.Name()); p.Fault() == nil {
			t.Errorf("%s passes without having run", p.Name())
		}
	}
	want := []string{
		"proxy-protocol.aws", "proxy-protocol.aws.stock", "node-drain.aws.stock", "agent-kill.aws", "agent-kill.gcp", "node-drain.gcp.stock",
		"pool-upgrade.aws", "pool-upgrade.aws.stock", "pool-upgrade.gcp", "pool-upgrade.gcp.stock",
	}
	if !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestLongPlaysAreSpreadOutAndNoneIsLeftForTheEnd(t *testing.T) {
	for lengths, want := range map[string][]int{
		"":             nil,
		"sss":          {0, 1, 2},
		"LLL":          {0, 1, 2},
		"sL":           {1, 0},
		"ssssLLssssLs": {4, 0, 1, 5, 2, 3, 10, 6, 7, 8, 9, 11},
	} {
		var plays []Play
		for _, length := range lengths {
			plays = append(plays, Play{Scenario: scenario.Scenario{Long: length == 'L'}})
		}
		if got := playOrder(plays); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", lengths, got, want)
		}
	}
}

func TestEveryCloudPlayedMustShowThatItCanLose(t *testing.T) {
	for _, baseline := range []bool{false, true} {
		plays := Plan([]scenario.Scenario{scenario.Spot, scenario.NodeDrain}, []string{"aws", "gcp"}, baseline)
		var faulted []string
		for _, p := range plays {
			if p.Err, p.Result = nil, (load.Result{Sent: 900}); p.Fault() != nil {
				faulted = append(faulted, p.Name()+": "+p.cell())
			}
			if p.Result.Failed = 40; p.Stock && p.Fault() != nil {
				t.Errorf("%s may not lose: %v", p.Name(), p.Fault())
			}
		}
		if want := []string{"node-drain.aws.stock: 0 / 0 / 900 SHOULD LOSE", "node-drain.gcp.stock: 0 / 0 / 900 SHOULD LOSE"}; !slices.Equal(faulted, want) {
			t.Errorf("with no loss anywhere, these fail: %q", faulted)
		}
	}
	if plays := Plan([]scenario.Scenario{scenario.ProxyProtocol}, []string{"gcp"}, false); len(plays) > 0 {
		t.Errorf("a cloud with nothing to play gets %s", plays[0].Name())
	}
}

func TestTheTableMarksEveryFaultAndNothingElse(t *testing.T) {
	plays := []Play{
		{Scenario: scenario.NodeDrain, Cloud: "aws", Result: load.Result{Sent: 900}},
		{Scenario: scenario.NodeDrain, Cloud: "aws", Stock: true, Result: load.Result{Sent: 900, Failed: 40}},
		{Scenario: scenario.NodeDrain, Cloud: "gcp", Result: load.Result{Sent: 900, Cut: 1}},
		{Scenario: scenario.NodeCrash, Cloud: "aws", Result: load.Result{Sent: 900, Failed: 7}},
		{Scenario: scenario.NodeCrash, Cloud: "gcp", Err: errors.New("a check failed")},
	}
	var table strings.Builder
	if err := PrintLosses(&table, plays); err != nil {
		t.Fatal(err)
	}
	const want = `
Failed / cut / sent     aws           aws, stock     gcp
node-drain              0 / 0 / 900   40 / 0 / 900   0 / 1 / 900 LOST
node-crash (may lose)   7 / 0 / 900   -              DID NOT FINISH
`
	if table.String() != want {
		t.Errorf("got%swant%s", &table, want)
	}
}
