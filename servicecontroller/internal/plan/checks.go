package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// checkRuling says on which ports each node with a failing check fails its probe.
type checkRuling struct {
	// allowed is false for a port on which some balancer needs the failing nodes.
	allowed map[*Node]map[int32]bool
}

// ruleOnChecks lets failing checks take nodes out of each balancer that keeps its
// floor without them. A check that fails on more nodes is taken for a bad check.
func ruleOnChecks(c *cluster, settings Settings) checkRuling {
	ruling := checkRuling{allowed: map[*Node]map[int32]bool{}}
	for _, node := range c.nodes {
		if node.CheckFails {
			ruling.allowed[node] = map[int32]bool{}
		}
	}
	if len(ruling.allowed) == 0 {
		return ruling
	}
	balancers := c.balancers
	if !slices.ContainsFunc(balancers, func(b *Balancer) bool { return !b.Local }) {
		// The node's own port tells the truth even with no balancer to hear it.
		balancers = append(slices.Clone(balancers), &Balancer{ProbePort: settings.ProbePort, FloorPercent: &settings.FloorPercent})
	}
	for _, b := range balancers {
		if b.ProbePort == 0 {
			continue
		}
		spared := b.sparesFailingNodes(c.candidatesFor(b))
		for node, ports := range ruling.allowed {
			if b.Local && b.Endpoints[node.Name] == NoEndpoints {
				continue
			}
			allowed, ruled := ports[b.ProbePort]
			ports[b.ProbePort] = (allowed || !ruled) && (spared || !b.counts(node))
		}
	}
	return ruling
}

// counts is true of a node that the balancer would use if it passed its probe.
func (b *Balancer) counts(node *Node) bool {
	health := b.health(node)
	member := health != "" && health != providers.Draining || !b.observed() && node.Rank != healthprobe.RankUnstoppable
	return member && (!b.Local || b.Endpoints[node.Name] != NoEndpoints) && !node.Last.Verdict.CoversBalancer(b.NodePorts, b.Addresses)
}

func (b *Balancer) sparesFailingNodes(nodes []*Node) bool {
	size, passing := 0, 0
	// Good nodes pass their checks, and bad ones fail them.
	var goodHealthy, goodPending, badHealthy bool
	for _, node := range nodes {
		// One that is about to go must not keep its only relief out.
		if node.Rank >= healthprobe.RankEvicting || !b.counts(node) {
			continue
		}
		health := b.health(node)
		if !node.CheckFails {
			size, passing = size+1, passing+1
			goodHealthy, goodPending = goodHealthy || health == providers.Healthy, goodPending || health == providers.Pending
			continue
		}
		badHealthy = badHealthy || health == providers.Healthy
		// However many nodes are still booting, they say nothing of the check.
		if !node.NoPodNetwork {
			size++
		}
	}
	othersServe := goodHealthy || goodPending && !badHealthy || !b.observed()
	return othersServe && passing >= atLeast(*b.FloorPercent, size)
}

// apply adds the ruling to a node's outcome. It replaces any handover on those ports.
func (c checkRuling) apply(node *Node, outcome *Outcome, until time.Time) {
	ports, failing := c.allowed[node]
	if !failing {
		return
	}
	story := " A local check fails, and so do its probes."
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		if !ports[port] {
			story = " A local check fails, but on so many nodes that a balancer cannot spare them, so it is ignored there."
			continue
		}
		outcome.Orders = append(slices.DeleteFunc(outcome.Orders, func(o healthprobe.Order) bool { return o.Port == port }),
			healthprobe.Order{Port: port, Answer: healthprobe.AnswerFailCheck, Until: until})
	}
	outcome.Message += story
}
