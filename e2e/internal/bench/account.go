package bench

import (
	"net/http"
	"net/netip"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const (
	clusterName = "bench"
	// timedCloud is where removals are timed. On the others their calls are counted.
	timedCloud = "aws"
	// realLimits and liftedLimits are percentages of a cloud's own rate limits.
	realLimits   = 100
	liftedLimits = 10000
	// raisedQuota is beyond every size.
	raisedQuota = 100000
)

// nodeRange is the simulators' subnet for nodes.
var nodeRange = netip.MustParsePrefix("10.0.0.0/16")

// account is a simulated cloud, and how to read the calls that it gets.
type account interface {
	http.Handler
	traits() traits
	launch(node string, address netip.Addr, zone int) (sim.Machine, error)
	// limit sets the rate limits, and returns a way in whose budget matches them.
	limit(percent int, url string) sim.Access
	// targets counts them over all Services.
	targets() map[sim.TargetState]int
	// classify also names the target group of a removal or a health read.
	classify(r *http.Request, body []byte) (kind callKind, group string)
	// readBudget names the real rate limit that a read counts against.
	readBudget(r *http.Request) budget
	// stages says how far a removal's body takes each machine.
	stages(body []byte) func(machine) stage
}

// traits are what the measurements must know of a cloud.
type traits struct {
	// sharedPool means that all Services have one target group between them.
	sharedPool bool
	// steps is how many writes take a node out of a target group.
	steps int
	// highestLimits is how far the rate limits can be lifted.
	highestLimits int
	// arguments are further ones for the controller.
	arguments []string
}

type budget struct {
	name      string
	perSecond float64
}

// stage is how far a node has left a target group.
type stage int

const (
	serving stage = iota
	// told gets no new flows.
	told
	gone
)

// machine is a node as the cloud knows it.
type machine struct {
	sim.Machine
	node    string
	address netip.Addr
}

var accounts = map[string]func(checkout string) (account, error){
	"aws":   newAWSAccount,
	"azure": newAzureAccount,
	"gcp":   newGCPAccount,
}

func countTargets(report sim.Report) map[sim.TargetState]int {
	counts := map[sim.TargetState]int{}
	for _, balancer := range report.LoadBalancers {
		for _, target := range balancer.Targets {
			counts[target.State]++
		}
	}
	return counts
}
