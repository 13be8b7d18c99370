// Package drain keeps every balancer's targets and every node's verdict as the
// planner decides. One loop plans from memory; workers do the reads and writes,
// so that a slow call never delays the next decision.
package drain

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/claim"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// Config is what a Drainer works with.
type Config struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Recorder  record.EventRecorder
	Provider  providers.Provider
	Settings  plan.Settings
	// ProbePort is the port that Cluster balancers probe.
	ProbePort int32
	// Signals are the operator's own signs of a departure.
	Signals []healthprobe.Signal
	Workers int
	// HealthChanged is called when Health has a new answer for the owner.
	HealthChanged func(providers.Owner)
}

// Drainer runs the planner against the cluster and the cloud.
type Drainer struct {
	config    Config
	services  corelisters.ServiceLister
	nodes     corelisters.NodeLister
	endpoints *endpointReader
	balancers *balancers
	outcomes  *outcomes
	wake      chan struct{}
}

// New registers with the informers, which must not have started yet.
func New(config Config) (*Drainer, error) {
	core := config.Informers.Core().V1()
	d := &Drainer{
		config:   config,
		services: core.Services().Lister(),
		nodes:    core.Nodes().Lister(),
		wake:     make(chan struct{}, 1),
	}
	d.balancers = newBalancers(config, d.replan)
	d.outcomes = newOutcomes(config.Client, d.nodes, config.Recorder)
	var err error
	if d.endpoints, err = newEndpointReader(config.Client, config.Informers.Discovery().V1().EndpointSlices().TypedInformer()); err != nil {
		return nil, err
	}
	return d, errors.Join(d.watchNodes(), d.watchServices(), d.watchEndpoints())
}

// Run plans until ctx ends. The informers must have synced.
func (d *Drainer) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { d.balancers.run(ctx) })
	workers.Go(func() { d.outcomes.run(ctx, d.config.Workers) })

	for {
		var recheck <-chan time.Time
		if at := d.pass(ctx); !at.IsZero() {
			recheck = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
			return
		case <-d.wake:
		case <-recheck:
		}
	}
}

// Refresh reads the owner's balancer again, after Ensure may have changed it.
func (d *Drainer) Refresh(owner providers.Owner) { d.balancers.observeQueue.Add(owner) }

// Health returns how the owner's targets last stood.
func (d *Drainer) Health(owner providers.Owner) Health { return d.balancers.health(owner) }

func (d *Drainer) replan() {
	select {
	case d.wake <- struct{}{}:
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
	cordoned := map[string]bool{}
	for _, node := range nodes {
		planned := d.readNode(ctx, node)
		in.Nodes = append(in.Nodes, planned)
		cordoned[node.Name] = planned.Rank == healthprobe.RankCordoned
	}
	var managed []*corev1.Service
	for _, service := range services {
		if claim.HasBalancer(service) {
			managed = append(managed, service)
		}
	}
	in.Balancers = d.balancers.snapshot(managed)
	d.endpoints.fill(ctx, in.Balancers, cordoned)
	// Whole milliseconds in UTC survive being stored in a verdict.
	in.Now = time.Now().UTC().Truncate(time.Millisecond)

	result := plan.Decide(in)
	d.outcomes.set(nodes, result.Nodes)
	d.balancers.set(in, result)
	return result.Recheck
}
