// Package endpoints finds the nodes on which a Service has ready endpoints.
package endpoints

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const byService = "lameduck.dev/service"

// Endpoint is a ready endpoint. Pod is empty if it is not a pod's.
type Endpoint struct {
	Node   string
	Pod    string
	PodUID types.UID
}

// Index reads an informer's EndpointSlices by Service.
type Index struct {
	slices cache.TypedIndexer[*discoveryv1.EndpointSlice]
}

// NewIndex adds the index to an informer that has not started yet.
func NewIndex(informer cache.TypedSharedIndexInformer[*discoveryv1.EndpointSlice]) (Index, error) {
	err := informer.AddTypedIndexers(cache.TypedIndexers[*discoveryv1.EndpointSlice]{
		byService: func(slice *discoveryv1.EndpointSlice) ([]string, error) {
			return []string{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]}, nil
		},
	})
	return Index{slices: informer.GetTypedIndexer()}, err
}

// Ready returns the Service's ready endpoints that are on a node. A pod
// appears once for each of its IP families.
func (i Index) Ready(namespace, service string) []Endpoint {
	slices, err := i.slices.ByTypedIndex(byService, namespace+"/"+service)
	utilruntime.Must(err) // Only a missing index fails.
	var ready []Endpoint
	for _, slice := range slices {
		for _, listed := range slice.Endpoints {
			if listed.NodeName == nil || !ptr.Deref(listed.Conditions.Ready, true) {
				continue
			}
			endpoint := Endpoint{Node: *listed.NodeName}
			if ref := listed.TargetRef; ref != nil && ref.Kind == "Pod" {
				endpoint.Pod, endpoint.PodUID = ref.Name, ref.UID
			}
			ready = append(ready, endpoint)
		}
	}
	return ready
}
