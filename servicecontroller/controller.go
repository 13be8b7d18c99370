// Package servicecontroller gives Services of type LoadBalancer their cloud
// balancers, and takes leaving nodes out of them ahead of time.
package servicecontroller

import (
	"context"
	"sync"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/drain"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/reconcile"
)

// Config is what a Controller works with.
type Config struct {
	Options  Options
	Client   kubernetes.Interface
	Recorder record.EventRecorder
	Provider providers.Provider
	// Informers is started by the caller, after New.
	Informers informers.SharedInformerFactory
}

// Controller is the service controller. Only one may run for a cluster at a time.
type Controller struct {
	drainer    *drain.Drainer
	reconciler *reconcile.Reconciler
	synced     []cache.InformerSynced
}

// New registers with the informers, and writes nothing until Run.
func New(config Config) (*Controller, error) {
	options := config.Options
	c := &Controller{synced: []cache.InformerSynced{
		config.Informers.Core().V1().Services().Informer().HasSynced,
		config.Informers.Core().V1().Nodes().Informer().HasSynced,
		config.Informers.Discovery().V1().EndpointSlices().Informer().HasSynced,
	}}
	var err error
	c.drainer, err = drain.New(drain.Config{
		Client: config.Client, Informers: config.Informers, Recorder: config.Recorder, Provider: config.Provider,
		Settings:      plan.Settings{FloorPercent: options.FloorPercent, DrainTimeout: options.DrainTimeout},
		ProbePort:     options.Probe.Port,
		Signals:       options.signals(),
		Workers:       options.Workers,
		HealthChanged: func(owner providers.Owner) { c.reconciler.Enqueue(owner) },
	})
	if err != nil {
		return nil, err
	}
	c.reconciler, err = reconcile.New(reconcile.Config{
		Client: config.Client, Informers: config.Informers, Recorder: config.Recorder, Provider: config.Provider,
		Targets:             c.drainer,
		Defaults:            options.defaults(),
		DefaultLoadBalancer: options.DefaultLoadBalancer,
		Workers:             options.Workers,
		RepairPeriod:        options.RepairPeriod,
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Run works until ctx ends, and returns once its last call has.
func (c *Controller) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), c.synced...) {
		return
	}
	var running sync.WaitGroup
	running.Go(func() { c.drainer.Run(ctx) })
	running.Go(func() { c.reconciler.Run(ctx) })
	running.Wait()
}
