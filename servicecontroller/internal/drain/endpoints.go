package drain

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/work"
)

// endpointReader finds where Local Services have ready endpoints.
type endpointReader struct {
	client  kubernetes.Interface
	index   endpoints.Index
	replan  func()
	lookups workqueue.TypedRateLimitingInterface[podKey]

	mu sync.Mutex
	// kinds holds the pods that the last pass asked about, with NoEndpoints for
	// those not read yet. Few endpoints are ever on a leaving node, so reading
	// them costs less than watching every pod.
	kinds map[podKey]plan.Endpoints
}

type podKey struct {
	types.NamespacedName
	uid types.UID
}

func newEndpointReader(config Config, replan func()) *endpointReader {
	return &endpointReader{
		client: config.Client, index: config.Endpoints, replan: replan,
		lookups: work.NewQueue[podKey]("endpoint_pods", 100*time.Millisecond, slowestPoll),
	}
}

// fill sets the Endpoints of the Local balancers. Whether an endpoint would
// move matters only on leaving nodes, and is looked up only there.
func (r *endpointReader) fill(balancers []plan.Balancer, leaving map[string]*plan.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.kinds
	r.kinds = map[podKey]plan.Endpoints{}

	for i := range balancers {
		b := &balancers[i]
		if !b.Local {
			continue
		}
		b.Endpoints = map[string]plan.Endpoints{}
		for _, endpoint := range r.index.Ready(b.Owner.Namespace, b.Owner.Name) {
			kind := plan.FixedEndpoints
			if node := leaving[endpoint.Node]; node != nil && endpoint.Pod != "" {
				key := podKey{types.NamespacedName{Namespace: b.Owner.Namespace, Name: endpoint.Pod}, endpoint.PodUID}
				found, asked := known[key]
				if r.kinds[key] = found; !asked {
					r.lookups.Add(key)
				}
				if found != plan.NoEndpoints {
					kind = found
				} else if !node.Last.Verdict.CoversBalancer(b.NodePorts, b.Addresses) {
					// In doubt, the node stays where it is.
					kind = plan.MovableEndpoints
				}
			}
			b.Endpoints[endpoint.Node] = max(b.Endpoints[endpoint.Node], kind)
		}
	}
}

func (r *endpointReader) run(ctx context.Context, workers int) {
	work.Run(ctx, r.lookups, workers, func(ctx context.Context, key podKey) {
		pod, err := r.client.CoreV1().Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		r.mu.Lock()
		defer r.mu.Unlock()
		_, wanted := r.kinds[key]
		if wanted && err != nil && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).V(2).Info("Cannot tell whether a pod would move", "pod", key.NamespacedName, "err", err)
			r.lookups.AddRateLimited(key)
			return
		}
		r.lookups.Forget(key)
		if !wanted || err != nil {
			return
		}
		r.kinds[key] = plan.MovableEndpoints
		// A drain leaves the pods of DaemonSets, and static pods, where they are.
		if owner := metav1.GetControllerOf(pod); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			r.kinds[key] = plan.FixedEndpoints
		}
		r.replan()
	})
}
