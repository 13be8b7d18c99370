package stock

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/lameduck-lb/lameduck/providers"
)

// The upstream manager's limits on its requests to the API server.
const (
	defaultQPS   = 20
	defaultBurst = 30
)

// Warm is the upstream controller for a benchmark, in a cluster whose Services do
// not change. It is spared what only slows its start, which is never timed.
type Warm struct {
	client    kubernetes.Interface
	cluster   string
	balancers *balancers
	// statuses holds each Service's, by UID, once it has been ensured.
	statuses sync.Map
	stop     context.CancelFunc
}

// NewWarm starts nothing. The balancers probe probePort.
func NewWarm(api *rest.Config, provider providers.Provider, cluster string, probePort int32) (*Warm, error) {
	config := rest.CopyConfig(api)
	config.ContentType, config.QPS, config.Burst = runtime.ContentTypeProtobuf, defaultQPS, defaultBurst
	limited, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	unlimited, err := kubernetes.NewForConfig(config)
	return &Warm{client: splitClient{unlimited, limited}, cluster: cluster, balancers: newBalancers(provider, probePort), stop: func() {}}, err
}

// Restart replaces the controller, and returns once the new one has synced so
// many Services. The provider stays warm.
func (w *Warm) Restart(ctx context.Context, workers, services int) error {
	w.stop()
	ctx, w.stop = context.WithCancel(ctx)
	warming := &warming{balancers: w.balancers, statuses: &w.statuses, synced: map[types.UID]bool{}, wanted: services, done: make(chan struct{})}
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, w.client, warming, w.cluster, workers, func(nodes coreinformers.NodeInformer) coreinformers.NodeInformer { return laterNodes{nodes} })
	}()
	select {
	case <-warming.done:
		return nil
	case err := <-ended:
		if err == nil {
			err = ctx.Err()
		}
		return err
	}
}

// warming counts the Services that one controller has synced.
type warming struct {
	*balancers
	statuses *sync.Map
	wanted   int
	done     chan struct{}

	mu     sync.Mutex
	synced map[types.UID]bool
}

func (w *warming) EnsureLoadBalancer(ctx context.Context, cluster string, service *corev1.Service, nodes []*corev1.Node) (status *corev1.LoadBalancerStatus, err error) {
	if known, found := w.statuses.Load(service.UID); found {
		status, err = known.(*corev1.LoadBalancerStatus), w.UpdateLoadBalancer(ctx, cluster, service, nodes)
	} else {
		status, err = w.balancers.EnsureLoadBalancer(ctx, cluster, service, nodes)
	}
	if err != nil {
		return nil, err
	}
	w.statuses.Store(service.UID, status)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.synced[service.UID] {
		if w.synced[service.UID] = true; len(w.synced) == w.wanted {
			close(w.done)
		}
	}
	return status, nil
}

// laterNodes tells nobody of the nodes that exist at the start. For each of them
// the controller would compare every Service's nodes, which takes hours at 5,000.
type laterNodes struct{ coreinformers.NodeInformer }

func (n laterNodes) Informer() cache.SharedIndexInformer {
	return laterEvents{n.NodeInformer.Informer()}
}

type laterEvents struct{ cache.SharedIndexInformer }

func (e laterEvents) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return e.SharedIndexInformer.AddEventHandlerWithResyncPeriod(laterHandler{handler}, period)
}

type laterHandler struct{ cache.ResourceEventHandler }

func (h laterHandler) OnAdd(object any, initial bool) {
	if !initial {
		h.ResourceEventHandler.OnAdd(object, initial)
	}
}

// splitClient holds only events to the manager's limits. They are all that a removal writes.
type splitClient struct {
	kubernetes.Interface
	limited kubernetes.Interface
}

func (c splitClient) CoreV1() typedcorev1.CoreV1Interface {
	return splitCore{c.Interface.CoreV1(), c.limited.CoreV1()}
}

type splitCore struct {
	typedcorev1.CoreV1Interface
	limited typedcorev1.EventsGetter
}

func (c splitCore) Events(namespace string) typedcorev1.EventInterface {
	return c.limited.Events(namespace)
}
