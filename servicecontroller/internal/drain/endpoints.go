package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

const (
	byService = "lameduck.dev/service"
	// podLookupBudget bounds how long one pass waits for the API server.
	podLookupBudget = 2 * time.Second
)

// endpointReader finds where Local Services have ready endpoints.
type endpointReader struct {
	client kubernetes.Interface
	slices cache.TypedIndexer[*discoveryv1.EndpointSlice]
	// kinds remembers the pods that the last pass had to look up. Few endpoints
	// are ever on a cordoned node, so that costs less than watching every pod.
	kinds map[types.UID]plan.Endpoints
}

func newEndpointReader(client kubernetes.Interface, informer cache.TypedSharedIndexInformer[*discoveryv1.EndpointSlice]) (*endpointReader, error) {
	err := informer.AddTypedIndexers(cache.TypedIndexers[*discoveryv1.EndpointSlice]{
		byService: func(slice *discoveryv1.EndpointSlice) ([]string, error) {
			return []string{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]}, nil
		},
	})
	return &endpointReader{client: client, slices: informer.GetTypedIndexer()}, err
}

// fill sets the Endpoints of the Local balancers. Whether an endpoint would
// move matters only on cordoned nodes, and is looked up only there.
func (r *endpointReader) fill(ctx context.Context, balancers []plan.Balancer, cordoned map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, podLookupBudget)
	defer cancel()
	known := r.kinds
	r.kinds = map[types.UID]plan.Endpoints{}

	for i := range balancers {
		b := &balancers[i]
		if !b.Local {
			continue
		}
		slices, err := r.slices.ByTypedIndex(byService, b.Owner.String())
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot read endpoints", "service", b.Owner)
		}
		b.Endpoints = map[string]plan.Endpoints{}
		for _, slice := range slices {
			for _, endpoint := range slice.Endpoints {
				if endpoint.NodeName == nil || !ptr.Deref(endpoint.Conditions.Ready, true) {
					continue
				}
				node, kind := *endpoint.NodeName, plan.FixedEndpoints
				if ref := endpoint.TargetRef; cordoned[node] && ref != nil && ref.Kind == "Pod" {
					kind = r.kindOf(ctx, slice.Namespace, ref, known)
				}
				b.Endpoints[node] = max(b.Endpoints[node], kind)
			}
		}
	}
}

func (r *endpointReader) kindOf(ctx context.Context, namespace string, ref *corev1.ObjectReference, known map[types.UID]plan.Endpoints) plan.Endpoints {
	kind, found := known[ref.UID]
	if !found || ref.UID == "" {
		pod, err := r.client.CoreV1().Pods(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			// In doubt, the node stays.
			klog.FromContext(ctx).V(2).Info("Cannot tell whether a pod would move", "pod", klog.KRef(namespace, ref.Name), "err", err)
			return plan.MovableEndpoints
		}
		kind = plan.MovableEndpoints
		// A drain leaves the pods of DaemonSets, and static pods, where they are.
		if owner := metav1.GetControllerOf(pod); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			kind = plan.FixedEndpoints
		}
	}
	r.kinds[ref.UID] = kind
	return kind
}
