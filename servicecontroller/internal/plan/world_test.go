package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

var timing = providers.Timing{Detect: 15 * time.Second, Notice: 20 * time.Second, Remove: 40 * time.Second}

// world plays the cloud and the agents around the planner.
type world struct {
	Now       time.Time
	Settings  Settings
	Nodes     []Node
	Balancers []liveBalancer
	result    decided
	slots     map[providers.Instance]Slot
	// crashed nodes fail every probe; agentless ones never fail one on request.
	crashed, agentless map[string]bool
	busy               map[string]string
}

// liveBalancer names its machines, where the planner numbers them.
type liveBalancer struct {
	Balancer
	Targets   map[providers.Instance]providers.Health
	Dismissed map[providers.Instance]bool
	// selector is nil to select every node.
	selector func(Node) bool
}

type decided struct {
	Result
	Targets map[providers.Owner][]providers.Target
}

func (w *world) slot(instance providers.Instance) Slot {
	if _, known := w.slots[instance]; !known {
		w.slots[instance] = Slot(len(w.slots))
	}
	return w.slots[instance]
}

func (w *world) input() Input {
	in := Input{Now: w.Now, Settings: w.Settings, Nodes: slices.Clone(w.Nodes)}
	for i, n := range in.Nodes {
		if n.Target.Instance != "" {
			in.Nodes[i].Slot = w.slot(n.Target.Instance)
		}
	}
	for _, b := range w.Balancers {
		var states Draft[State]
		for instance, health := range b.Targets {
			states.Set(w.slot(instance), StateOf(health))
		}
		for instance, dismissed := range b.Dismissed {
			if slot := w.slot(instance); dismissed {
				states.Set(slot, states.At(slot)|Dismissed)
			}
		}
		if b.States = states.BySlot; b.selector != nil {
			b.Selected = make([]bool, len(w.slots))
			for _, n := range in.Nodes {
				b.Selected[n.Slot] = b.selector(n)
			}
		}
		in.Balancers = append(in.Balancers, b.Balancer)
	}
	in.Machines = make([]providers.Instance, len(w.slots))
	for instance, slot := range w.slots {
		in.Machines[slot] = instance
	}
	return in
}

func decide(in Input) decided {
	d := decided{Result: Decide(in), Targets: map[providers.Owner][]providers.Target{}}
	for owner, membership := range d.Balancers {
		d.Targets[owner] = nil
		for slot, place := range membership.Places {
			if place != Out {
				d.Targets[owner] = append(d.Targets[owner], providers.Target{Instance: in.Machines[slot], Draining: place == Leaving})
			}
		}
		slices.SortFunc(d.Targets[owner], func(a, b providers.Target) int { return cmp.Compare(a.Instance, b.Instance) })
	}
	return d
}

func newWorld(nodes int) *world {
	w := &world{
		Now:      time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		Settings: Settings{FloorPercent: 50, DrainTimeout: 90 * time.Second},
		slots:    map[providers.Instance]Slot{},
		crashed:  map[string]bool{}, agentless: map[string]bool{}, busy: map[string]string{},
	}
	for i := range nodes {
		w.addNode(fmt.Sprintf("n%d", i+1))
	}
	return w
}

func (w *world) addNode(name string) {
	w.Nodes = append(w.Nodes, Node{Name: name, Ready: true, Target: providers.Target{Instance: providers.Instance(name), Zone: "a"}})
}

// addBalancer adds a Local balancer if endpoints is not nil.
func (w *world) addBalancer(name string, endpoints map[string]Endpoints) *liveBalancer {
	b := liveBalancer{Targets: map[providers.Instance]providers.Health{}, Dismissed: map[providers.Instance]bool{}, Balancer: Balancer{
		Owner: providers.Owner{Namespace: "default", Name: name, UID: types.UID(name)}, ObservedAt: w.Now, Endpoints: endpoints, Local: endpoints != nil,
		Timing: timing, ProbePort: healthprobe.DefaultPort, NodePorts: []int32{30000 + int32(len(w.Balancers))},
	}}
	if b.Local {
		b.ProbePort = 31000 + int32(len(w.Balancers))
	}
	w.Balancers = append(w.Balancers, b)
	return &w.Balancers[len(w.Balancers)-1]
}

func (w *world) node(name string) *Node {
	return &w.Nodes[slices.IndexFunc(w.Nodes, func(n Node) bool { return n.Name == name })]
}

func (w *world) signal(rank healthprobe.Rank, names ...string) {
	for _, name := range names {
		w.node(name).Rank, w.node(name).Signal = rank, healthprobe.Signal{Kind: healthprobe.SignalCordon}
	}
}

func (w *world) deleteNode(name string) {
	w.Nodes = slices.DeleteFunc(w.Nodes, func(n Node) bool { return n.Name == name })
}

// decide runs the planner and stores its outcomes, while the world stands still.
func (w *world) decide() {
	w.result = decide(w.input())
	for i := range w.Nodes {
		n := &w.Nodes[i]
		next := w.result.Nodes[n.Name]
		if next.Verdict == nil || n.Last.Verdict == nil || !next.Verdict.Since.Equal(n.Last.Verdict.Since) {
			n.Flows = ""
		}
		n.Last = next
	}
	for i, b := range w.Balancers {
		w.Balancers[i].Last = w.result.Balancers[b.Owner]
		for _, target := range w.result.Targets[b.Owner] {
			b.Dismissed[target.Instance] = b.Dismissed[target.Instance] || target.Draining
		}
	}
}

// run lets the cloud and the agents obey for a while, in steps of five seconds.
func (w *world) run(length time.Duration) {
	w.decide()
	for end := w.Now.Add(length); w.Now.Before(end); w.decide() {
		w.Now = w.Now.Add(5 * time.Second)
		for i := range w.Balancers {
			w.obey(&w.Balancers[i])
		}
		for i := range w.Nodes {
			if n := &w.Nodes[i]; n.Last.Verdict != nil && !w.agentless[n.Name] && !w.crashed[n.Name] {
				n.Flows = healthprobe.ReasonNoFlows
				if flows, busy := w.busy[n.Name]; busy {
					n.Flows = flows
				}
			}
		}
	}
}

func (w *world) obey(b *liveBalancer) {
	if !b.observed() {
		return
	}
	before := maps.Clone(b.Targets)
	clear(b.Targets)
	clear(b.Dismissed)
	for instance, health := range before {
		if health != providers.Draining {
			b.Targets[instance] = providers.Draining
		}
	}
	for _, target := range w.result.Targets[b.Owner] {
		name := string(target.Instance)
		verdict := w.result.Nodes[name].Verdict
		failing := verdict != nil && !w.agentless[name] && slices.Contains(verdict.ProbePorts, b.ProbePort)
		switch was := before[target.Instance]; {
		case target.Draining:
		case was == "" || was == providers.Draining:
			b.Targets[target.Instance] = providers.Pending
		case failing || w.crashed[name] || b.Local && b.Endpoints[name] == NoEndpoints:
			b.Targets[target.Instance] = providers.Unhealthy
		default:
			b.Targets[target.Instance] = providers.Healthy
		}
	}
	b.ObservedAt = w.Now
}

func (w *world) active(balancer int) (names []string) {
	for _, target := range w.result.Targets[w.Balancers[balancer].Owner] {
		if !target.Draining {
			names = append(names, string(target.Instance))
		}
	}
	return names
}

func (w *world) reasons() (reasons []string) {
	for _, n := range w.Nodes {
		reasons = append(reasons, n.Last.Reason)
	}
	return reasons
}
