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
func ruleOnChecks(balancers []Balancer, nodes []Node, settings Settings) checkRuling {
	ruling := checkRuling{allowed: map[*Node]map[int32]bool{}}
	for i := range nodes {
		if nodes[i].CheckFails {
			ruling.allowed[&nodes[i]] = map[int32]bool{}
		}
	}
	if len(ruling.allowed) == 0 {
		return ruling
	}
	if !slices.ContainsFunc(balancers, func(b Balancer) bool { return !b.Local }) {
		// The node's own port tells the truth even with no balancer to hear it.
		balancers = append(slices.Clone(balancers), Balancer{Observation: providers.Observation{ProbePort: settings.ProbePort}})
	}
	for i := range balancers {
		b := &balancers[i]
		spared := b.sparesFailingNodes(nodes, settings.FloorPercent)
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
	health := b.Targets[node.Target.Instance]
	member := health != "" && health != providers.Draining || !b.observed() && node.Rank != healthprobe.RankUnstoppable
	return member && (!b.Local || b.Endpoints[node.Name] != NoEndpoints) && !node.Last.Verdict.CoversBalancer(b.NodePorts, b.Addresses)
}

func (b *Balancer) sparesFailingNodes(nodes []Node, floorPercent int) bool {
	size, passing := 0, 0
	// These hold the health of the nodes that pass their checks, and of those that fail.
	good, bad := map[providers.Health]bool{}, map[providers.Health]bool{}
	for i := range nodes {
		switch node, health := &nodes[i], b.Targets[nodes[i].Target.Instance]; {
		case !b.counts(node), node.Rank >= healthprobe.RankEvicting:
			// One that is about to go must not keep its only relief out.
		case !node.CheckFails:
			size, passing, good[health] = size+1, passing+1, true
		case node.NoPodNetwork:
			// However many nodes are still booting, they say nothing of the check.
			bad[health] = true
		default:
			size, bad[health] = size+1, true
		}
	}
	othersServe := good[providers.Healthy] || good[providers.Pending] && !bad[providers.Healthy] || !b.observed()
	return othersServe && passing >= floor{percent: floorPercent}.of(size)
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
