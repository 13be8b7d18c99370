// Package drain keeps every balancer's targets and every node's verdict as the
// planner decides. One loop plans from memory; workers do the reads and writes,
// so that a slow call never delays the next decision.
package drain

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/holdpod"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/rollout"
)

// Config is what a Drainer works with.
type Config struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Endpoints endpoints.Index
	Pods      *rollout.Pods
	Recorder  record.EventRecorder
	// Provider is nil in drain-only mode, where DrainOnly applies.
	Provider  providers.Provider
	DrainOnly ForeignSettings
	Settings  plan.Settings
	// ProbePort is the port that Cluster balancers probe.
	ProbePort int32
	// RelayList names the agents' ConfigMap of ports to relay, if there is one.
	RelayList types.NamespacedName
	// WantsProxyProtocol reports whether the Service's balancer is to send PROXY headers.
	WantsProxyProtocol func(*corev1.Service) bool
	// AwaitPodNetwork keeps a node from joining until its pod network is ready.
	AwaitPodNetwork bool
	// Signals are the operator's own signs of a departure.
	Signals []healthprobe.Signal
	// DelayAutoscaler keeps cluster-autoscaler's delay annotation on held nodes.
	DelayAutoscaler bool
	// HoldPods is nil if there are to be none.
	HoldPods *holdpod.Pods
	Workers  int
	// HealthChanged is called when Health has a new answer for the owner.
	HealthChanged func(providers.Owner)
}

// fleet is the balancers that nodes are drained from: ours in a cloud, or other people's.
type fleet interface {
	// balances reports whether the Service has such a balancer.
	balances(*corev1.Service) bool
	// describe fills in how the node is a target, if it is one.
	describe(*corev1.Node, *plan.Node)
	// snapshot returns the balancers of the Services. complete finishes them
	// once the rest of the input is known, and says when that goes out of date.
	snapshot([]*corev1.Service) []plan.Balancer
	complete(*plan.Input) (stale time.Time)
	set(plan.Input, plan.Result)
	run(context.Context)
}

// Drainer runs the planner against the cluster and the cloud.
type Drainer struct {
	config    Config
	services  corelisters.ServiceLister
	nodes     corelisters.NodeLister
	endpoints *endpointReader
	fleet     fleet
	// cloud is the fleet, except in drain-only mode.
	cloud    *balancers
	outcomes *outcomes
	// wake asks for a pass, and planned tells of one.
	wake, planned chan struct{}
}

// New registers with the informers, which must not have started yet.
func New(config Config) (*Drainer, error) {
	core := config.Informers.Core().V1()
	d := &Drainer{
		config:    config,
		services:  core.Services().Lister(),
		nodes:     core.Nodes().Lister(),
		endpoints: &endpointReader{client: config.Client, index: config.Endpoints},
		wake:      make(chan struct{}, 1),
		planned:   make(chan struct{}, 1),
	}
	if config.Provider != nil {
		d.cloud = newBalancers(config, d.replan)
		d.fleet = d.cloud
	} else {
		d.fleet = &foreignBalancers{settings: config.DrainOnly, probePort: config.ProbePort}
	}
	d.outcomes = newOutcomes(config, d.nodes)
	return d, errors.Join(d.watchNodes(), d.watchServices(), d.watchEndpoints(), d.watchPods())
}

// Run plans until ctx ends. The informers must have synced.
func (d *Drainer) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { d.fleet.run(ctx) })
	workers.Go(func() { d.outcomes.run(ctx, d.config.Workers) })
	if d.config.RelayList.Name != "" {
		workers.Go(func() { d.keepRelayList(ctx) })
	}

	for {
		var recheck <-chan time.Time
		if at := d.pass(ctx); !at.IsZero() {
			recheck = time.After(time.Until(at))
		}
		nudge(d.planned)
		select {
		case <-ctx.Done():
			return
		case <-d.wake:
		case <-recheck:
		}
	}
}

// Refresh reads the owner's balancer again, after Ensure may have changed it.
func (d *Drainer) Refresh(owner providers.Owner) { d.cloud.observeQueue.Add(owner) }

// Health returns how the owner's targets last stood.
func (d *Drainer) Health(owner providers.Owner) Health { return d.cloud.health(owner) }

// Observation returns the owner's balancer as it was last read, if it has been.
func (d *Drainer) Observation(owner providers.Owner) (providers.Observation, bool) {
	if b, _ := d.cloud.get(owner); b.seen != nil {
		return *b.seen, true
	}
	return providers.Observation{}, false
}

// Balances reports whether nodes are drained from the Service's balancer.
func (d *Drainer) Balances(service *corev1.Service) bool { return d.fleet.balances(service) }

func (d *Drainer) replan() { nudge(d.wake) }

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// pass reads, decides and hands the result to the workers.
func (d *Drainer) pass(ctx context.Context) (recheck time.Time) {
	nodes, nodesErr := d.nodes.List(labels.Everything())
	services, servicesErr := d.services.List(labels.Everything())
	if err := errors.Join(nodesErr, servicesErr); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot read the caches")
		return time.Now().Add(time.Second)
	}

	in := plan.Input{Settings: d.config.Settings}
	in.Settings.ProbePort = d.config.ProbePort
	leaving := map[string]bool{}
	for _, node := range nodes {
		planned := d.readNode(ctx, node)
		in.Nodes = append(in.Nodes, planned)
		leaving[node.Name] = planned.Rank != healthprobe.RankNone
	}
	in.Balancers = d.fleet.snapshot(slices.DeleteFunc(services, func(s *corev1.Service) bool { return !d.Balances(s) }))
	d.endpoints.fill(ctx, in.Balancers, leaving)
	d.fillPods(in.Balancers)
	// Whole milliseconds in UTC survive being stored in a verdict.
	in.Now = time.Now().UTC().Truncate(time.Millisecond)
	stale := d.fleet.complete(&in)

	result := plan.Decide(in)
	decisions := make(map[types.UID]decision, len(nodes))
	holds := map[string]bool{}
	for i, node := range nodes {
		outcome := result.Nodes[node.Name]
		decisions[node.UID] = decision{Outcome: outcome, rank: in.Nodes[i].Rank}
		if leaving[node.Name] {
			holds[node.Name] = outcome.Hold
		}
	}
	d.outcomes.set(nodes, decisions)
	d.fleet.set(in, result)
	if d.config.HoldPods != nil {
		d.config.HoldPods.Set(holds)
	}
	return earlier(result.Recheck, stale)
}

func (d *Drainer) fillPods(balancers []plan.Balancer) {
	for i := range balancers {
		b := &balancers[i]
		if service, err := d.services.Services(b.Owner.Namespace).Get(b.Owner.Name); err == nil {
			b.Pods = d.config.Pods.Of(service, "")
		}
	}
}

// earlier takes zero to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
