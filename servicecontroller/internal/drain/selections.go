package drain

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// UnreadableSelector matches no node, which leaves a balancer the targets that it has.
const UnreadableSelector = "!"

// selections remembers which nodes each label selector matches, so that a pass
// matches only the nodes that changed.
type selections struct {
	// nodes is by slot, and nil for a machine with no Node.
	nodes      []*corev1.Node
	last, used map[string]*selection
}

type selection struct {
	selector labels.Selector
	matches  []bool
}

func (s *selection) match(slot int, node *corev1.Node) {
	s.matches[slot] = node != nil && s.selector.Matches(labels.Set(node.Labels))
}

// startPass takes the Nodes in the order of in.Nodes, and forgets the selectors
// that the last pass did not use.
func (s *selections) startPass(nodes []*corev1.Node, in *plan.Input) {
	before := s.nodes
	s.nodes, s.last, s.used = make([]*corev1.Node, len(in.Machines)), s.used, map[string]*selection{}
	for i, node := range nodes {
		if in.Nodes[i].Target.Instance != "" {
			s.nodes[in.Nodes[i].Slot] = node
		}
	}
	for _, known := range s.last {
		known.matches = append(known.matches, make([]bool, len(s.nodes)-len(known.matches))...)
	}
	for slot, node := range s.nodes {
		if slot >= len(before) || before[slot] != node {
			for _, known := range s.last {
				known.match(slot, node)
			}
		}
	}
}

// of returns, by slot, the nodes that the selector matches, or nil for an empty one.
func (s *selections) of(selector string) []bool {
	if selector == "" {
		return nil
	}
	known := s.last[selector]
	if known == nil {
		known = s.used[selector]
	}
	if known == nil {
		parsed, err := labels.Parse(selector)
		if err != nil {
			parsed = labels.Nothing()
		}
		known = &selection{selector: parsed, matches: make([]bool, len(s.nodes))}
		for slot, node := range s.nodes {
			known.match(slot, node)
		}
	}
	s.used[selector] = known
	return known.matches
}
