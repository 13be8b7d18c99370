// Package endpoints finds where a Service's flows arrive, and on which nodes it has endpoints.
package endpoints

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const byService = "lameduck.dev/service"

// Endpoint is one of a Service's endpoints. Pod is empty if it is not a pod's.
type Endpoint struct {
	Node   string
	Pod    string
	PodUID types.UID

	Serving, Terminating bool
	ready                bool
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

// All returns the Service's endpoints that are on a node. A pod appears once
// for each of its IP families.
func (i Index) All(namespace, service string) []Endpoint {
	found, err := i.slices.ByTypedIndex(byService, namespace+"/"+service)
	utilruntime.Must(err) // Only a missing index fails.
	var all []Endpoint
	for _, slice := range found {
		for _, listed := range slice.Endpoints {
			if listed.NodeName == nil {
				continue
			}
			ready, terminating := ptr.Deref(listed.Conditions.Ready, true), ptr.Deref(listed.Conditions.Terminating, false)
			endpoint := Endpoint{Node: *listed.NodeName, Serving: ptr.Deref(listed.Conditions.Serving, ready), Terminating: terminating, ready: ready && !terminating}
			if ref := listed.TargetRef; ref != nil && ref.Kind == "Pod" {
				endpoint.Pod, endpoint.PodUID = ref.Name, ref.UID
			}
			all = append(all, endpoint)
		}
	}
	return all
}

// Ready returns those of All that are ready. It leaves out the terminating ones
// that publishNotReadyAddresses calls ready too.
func (i Index) Ready(namespace, service string) []Endpoint {
	return slices.DeleteFunc(i.All(namespace, service), func(e Endpoint) bool { return !e.ready })
}
