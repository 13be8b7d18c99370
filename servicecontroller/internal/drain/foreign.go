package drain

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// Method is how drain-only mode takes a node out.
type Method string

// The methods.
const (
	// MethodAuto is MethodLabel on AWS nodes, where a vendor's NLB resets the
	// connections of a target that fails its probe, and MethodProbe elsewhere.
	MethodAuto Method = "auto"
	// MethodProbe fails the probes, and sets the exclusion label once the node
	// is drained or the probes prove to have no effect.
	MethodProbe Method = "probe"
	// MethodLabel sets the exclusion label alone.
	MethodLabel Method = "label"
)

// reportLag is how long the agent may take to say that new flows have stopped.
const reportLag = healthprobe.NewFlowsWindow + 2*time.Second

// ForeignSettings is what the operator says of other people's balancers.
type ForeignSettings struct {
	Method Method
	// ProbeReaction is how long they take to follow a probe, either way.
	ProbeReaction time.Duration
	// LabelReaction is how long they take to follow the exclusion label, either way.
	LabelReaction time.Duration
}

// Timing is how long such a balancer takes to react.
func (s ForeignSettings) Timing() providers.Timing {
	return providers.Timing{Detect: s.ProbeReaction, Notice: s.ProbeReaction, Admit: s.ProbeReaction, Remove: s.LabelReaction}
}

// foreignBalancers is the fleet of drain-only mode. No cloud can be asked, so
// each target's health is inferred from the cluster.
type foreignBalancers struct {
	settings  ForeignSettings
	probePort int32
	// admittedBy holds, for each node that should pass a balancer's probe, when
	// that balancer will have noticed. It is nil before the first pass.
	admittedBy map[membership]time.Time
}

type membership struct {
	owner providers.Owner
	node  string
}

func (f *foreignBalancers) balances(service *corev1.Service) bool { return HasForeignBalancer(service) }

// HasForeignBalancer takes NodePort Services too, since a hand-made balancer may send to any.
func HasForeignBalancer(service *corev1.Service) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort != 0 })
}

func (f *foreignBalancers) describe(node *corev1.Node, described *plan.Node) {
	described.Target.Instance = providers.Instance(node.Name)
	onAWS := strings.HasPrefix(node.Spec.ProviderID, "aws://")
	described.KeepProbes = f.settings.Method == MethodLabel || f.settings.Method == MethodAuto && onAWS
	// Only AWS balancers keep to their zones unless told otherwise.
	if onAWS {
		described.Target.Zone = node.Labels[corev1.LabelTopologyZone]
	}
}

func (f *foreignBalancers) snapshot(services []*corev1.Service) []plan.Balancer {
	balancers := make([]plan.Balancer, len(services))
	for i, service := range services {
		b := balancerOf(service, f.probePort)
		b.Zonal, b.Timing = true, f.settings.Timing()
		balancers[i] = b
	}
	return balancers
}

func (f *foreignBalancers) complete(in *plan.Input) (stale time.Time) {
	known := map[providers.Owner]bool{}
	for member := range f.admittedBy {
		known[member.owner] = true
	}
	before := f.admittedBy
	f.admittedBy = map[membership]time.Time{}

	for _, node := range in.Nodes {
		if verdict := node.Last.Verdict; verdict != nil && in.Now.Before(verdict.ObeyedBy.Add(reportLag)) {
			stale = earlier(stale, verdict.ObeyedBy.Add(reportLag))
		}
	}
	for i := range in.Balancers {
		b := &in.Balancers[i]
		b.ObservedAt, b.Targets = in.Now, map[providers.Instance]providers.Health{}
		for _, node := range in.Nodes {
			health, shouldPass := infer(b, node, in.Now)
			if shouldPass {
				member := membership{b.Owner, node.Name}
				admittedBy, passing := before[member]
				// A balancer that is new to us has had its nodes all along.
				if !passing && known[b.Owner] {
					admittedBy = in.Now.Add(b.Timing.Admit)
					if node.KeepProbes {
						admittedBy = in.Now.Add(b.Timing.Remove)
					}
				}
				if f.admittedBy[member] = admittedBy; in.Now.Before(admittedBy) {
					health, stale = providers.Pending, earlier(stale, admittedBy)
				}
			}
			if health != "" {
				b.Targets[node.Target.Instance] = health
			}
		}
	}
	return stale
}

// infer returns the health that the balancer must be seeing, once it has had
// time to, and whether the node is meant to serve it.
func infer(b *plan.Balancer, node plan.Node, now time.Time) (health providers.Health, shouldPass bool) {
	verdict := node.Last.Verdict
	switch {
	case verdict.Covers(b.NodePorts) && verdict.Deregister:
		return providers.Draining, false
	case verdict.Covers(b.NodePorts) && node.Flows == healthprobe.ReasonNewFlows && !now.Before(verdict.ObeyedBy.Add(reportLag)):
		// This balancer does not probe the port that the agent fails.
		return providers.Healthy, false
	case verdict.Covers(b.NodePorts):
		return providers.Unhealthy, false
	case verdict != nil && node.Last.Drained() && node.Rank != healthprobe.RankNone:
		// The balancer is newer than the node's label, and never had it.
		return "", false
	case node.Signal.Kind == healthprobe.SignalExclusion && (node.Last.Reason == "" || node.Last.Drained()):
		// Excluded since before we saw it serve, as a control-plane node is.
		return "", false
	case !node.Ready || b.Local && b.Endpoints[node.Name] == plan.NoEndpoints:
		return providers.Unhealthy, false
	default:
		return providers.Healthy, true
	}
}

// The Node's marks are all that drain-only mode changes.
func (f *foreignBalancers) set(plan.Input, plan.Result) {}
func (f *foreignBalancers) run(context.Context)         {}
