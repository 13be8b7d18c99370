package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

// pool is one balancer's nodes.
type pool struct {
	balancer *Balancer
	seats    []*seat
	// leaving are the seats whose nodes have a signal, best claim to leave first.
	leaving []*seat
	// empty marks a balancer that is about to get its first targets.
	empty bool
}

// seat is one node's place in one balancer.
type seat struct {
	balancer *Balancer
	node     *Node
	health   providers.Health
	// released says that the node's last verdict covers this balancer.
	released bool
	// inUse says that the node is healthy in this or any other balancer.
	inUse bool
	// out is the decision. While it is false for a leaving node, hold says why.
	out  bool
	hold hold
	// reliefInSight says that the hold may end without anyone adding a node.
	reliefInSight bool
}

// hold is why a balancer keeps a leaving node.
type hold struct {
	reason string
	// cause completes a sentence that starts with the Service's name.
	cause string
}

func newPool(balancer *Balancer, nodes []Node, inUse map[providers.Instance]bool) pool {
	p := pool{balancer: balancer, empty: true}
	strays := maps.Clone(balancer.Targets)
	// A balancer is better off with nodes that may not work than with none.
	choosy := slices.ContainsFunc(nodes, func(n Node) bool {
		return n.Target.Instance != "" && !n.NoPodNetwork && n.Rank != healthprobe.RankUnstoppable
	})
	for i := range nodes {
		instance := nodes[i].Target.Instance
		unprepared := choosy && nodes[i].NoPodNetwork && balancer.observed() && balancer.Targets[instance] == ""
		if instance != "" && !unprepared {
			p.add(&nodes[i], inUse[instance])
			delete(strays, instance)
		}
	}
	// A target whose Node has gone is a node that was deleted.
	for _, instance := range slices.Sorted(maps.Keys(strays)) {
		p.add(&Node{Target: providers.Target{Instance: instance}, Rank: healthprobe.RankUnstoppable}, inUse[instance])
	}
	slices.SortStableFunc(p.leaving, compareClaims)
	return p
}

func (p *pool) add(node *Node, inUse bool) {
	s := &seat{balancer: p.balancer, node: node, inUse: inUse, health: p.balancer.Targets[node.Target.Instance]}
	p.seats = append(p.seats, s)
	p.empty = p.empty && !s.registered()
	if node.Rank != healthprobe.RankNone {
		s.released = node.Last.Verdict.CoversBalancer(p.balancer.NodePorts, p.balancer.Addresses)
		p.leaving = append(p.leaving, s)
	}
}

// compareClaims puts first the nodes that are furthest on their way out, so
// that a choice, once made, stands.
func compareClaims(a, b *seat) int {
	if order := cmp.Or(
		cmp.Compare(b.node.Rank, a.node.Rank),
		trueFirst(a.released, b.released),
		trueFirst(a.node.deleted(), b.node.deleted()),
		trueFirst(!a.inUse, !b.inUse),
	); order != 0 || !a.released {
		return order
	}
	return a.node.Last.Verdict.Since.Compare(b.node.Last.Verdict.Since)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func (s *seat) registered() bool {
	return s.health != "" && s.health != providers.Draining && !s.balancer.Dismissed[s.node.Target.Instance]
}

func (s *seat) unstoppable() bool { return s.node.Rank == healthprobe.RankUnstoppable }

// canServe is false for a node that fails a Local probe for want of endpoints.
func (s *seat) canServe() bool {
	return !s.balancer.Local || s.balancer.Endpoints[s.node.Name] != NoEndpoints
}

func (s *seat) serving() bool {
	return !s.out && s.canServe() && s.registered() && s.health == providers.Healthy
}

func (s *seat) mayTurnHealthy() bool {
	return !s.out && !s.unstoppable() && s.canServe() && s.node.Ready && !s.serving()
}

// targets is the balancer's membership once every node has its outcome.
func (p *pool) targets(outcomes map[string]Outcome) []providers.Target {
	targets := make([]providers.Target, 0, len(p.seats))
	for _, s := range p.seats {
		target := s.node.Target
		if s.out {
			outcome := outcomes[s.node.Name]
			if s.health == "" || outcome.Drained() {
				continue
			}
			// Until it must be deregistered the probe alone keeps a node out,
			// so that a quick uncordon costs no registration.
			target.Draining = !s.registered() || outcome.Verdict == nil || outcome.Verdict.Deregister
		}
		targets = append(targets, target)
	}
	return targets
}
