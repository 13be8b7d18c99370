// Package stock is the baseline: the upstream service controller, driving one
// of Lameduck's providers with the same probes.
package stock

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
	"k8s.io/component-base/featuregate"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	class      = "lameduck.dev/lb"
	labWorkers = 4
)

// Run serves Services with Lameduck's class or with none, until ctx ends.
func Run(ctx context.Context, client kubernetes.Interface, provider providers.Provider, cluster string) error {
	asTheyAre := func(nodes coreinformers.NodeInformer) coreinformers.NodeInformer { return nodes }
	return run(ctx, client, newBalancers(provider, healthprobe.DefaultPort), cluster, labWorkers, asTheyAre)
}

func run(
	ctx context.Context, client kubernetes.Interface, balancers cloudprovider.LoadBalancer, cluster string, workers int,
	wrapNodes func(coreinformers.NodeInformer) coreinformers.NodeInformer,
) error {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(stripClass))
	controller, err := servicecontroller.New(cloud{balancers: balancers}, client,
		factory.Core().V1().Services(), wrapNodes(factory.Core().V1().Nodes()), cluster, featuregate.NewFeatureGate())
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	controller.Run(ctx, workers, controllermetrics.NewControllerManagerMetrics("stock"))
	return nil
}

// stripClass lets both sides of a comparison use the same manifests: the
// upstream controller ignores a Service that has a class.
func stripClass(object any) (any, error) {
	if service, ok := object.(*corev1.Service); ok && ptr.Deref(service.Spec.LoadBalancerClass, "") == class {
		service.Spec.LoadBalancerClass = nil
	}
	return object, nil
}

// cloud has the one part of the interface that the service controller uses.
type cloud struct {
	cloudprovider.Interface
	balancers cloudprovider.LoadBalancer
}

func (c cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return c.balancers, true }
