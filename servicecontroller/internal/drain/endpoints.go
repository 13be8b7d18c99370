package drain

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// podLookupBudget bounds how long one pass waits for the API server.
const podLookupBudget = 2 * time.Second

// endpointReader finds where Local Services have ready endpoints.
type endpointReader struct {
	client kubernetes.Interface
	index  endpoints.Index
	// kinds remembers the pods that the last pass had to look up. Few endpoints
	// are ever on a leaving node, so that costs less than watching every pod.
	kinds map[types.UID]plan.Endpoints
}

// fill sets the Endpoints of the Local balancers. Whether an endpoint would
// move matters only on leaving nodes, and is looked up only there.
func (r *endpointReader) fill(ctx context.Context, balancers []plan.Balancer, leaving map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, podLookupBudget)
	defer cancel()
	known := r.kinds
	r.kinds = map[types.UID]plan.Endpoints{}

	for i := range balancers {
		b := &balancers[i]
		if !b.Local {
			continue
		}
		b.Endpoints = map[string]plan.Endpoints{}
		for _, endpoint := range r.index.Ready(b.Owner.Namespace, b.Owner.Name) {
			kind := plan.FixedEndpoints
			if leaving[endpoint.Node] && endpoint.Pod != "" {
				kind = r.kindOf(ctx, b.Owner.Namespace, endpoint, known)
			}
			b.Endpoints[endpoint.Node] = max(b.Endpoints[endpoint.Node], kind)
		}
	}
}

func (r *endpointReader) kindOf(ctx context.Context, namespace string, endpoint endpoints.Endpoint, known map[types.UID]plan.Endpoints) plan.Endpoints {
	kind, found := known[endpoint.PodUID]
	if !found || endpoint.PodUID == "" {
		pod, err := r.client.CoreV1().Pods(namespace).Get(ctx, endpoint.Pod, metav1.GetOptions{})
		if err != nil {
			// In doubt, the node stays.
			klog.FromContext(ctx).V(2).Info("Cannot tell whether a pod would move", "pod", klog.KRef(namespace, endpoint.Pod), "err", err)
			return plan.MovableEndpoints
		}
		kind = plan.MovableEndpoints
		// A drain leaves the pods of DaemonSets, and static pods, where they are.
		if owner := metav1.GetControllerOf(pod); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			kind = plan.FixedEndpoints
		}
	}
	r.kinds[endpoint.PodUID] = kind
	return kind
}
