package failover

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// triage sorts a dead node's ready pods.
type triage struct {
	// endpoints are marked first, since traffic waits on them.
	endpoints, others []*corev1.Pod
	// spared stay ready, because each of lastOf, a Service, has no other endpoint.
	spared []*corev1.Pod
	lastOf []string
}

// sortPods takes the node's pods and the slices of their namespaces. An
// endpoint on any silent node is nothing for a Service to fall back on.
func sortPods(pods []corev1.Pod, endpointSlices []discoveryv1.EndpointSlice, silent sets.Set[string]) triage {
	type family struct {
		service     string
		addressType discoveryv1.AddressType
	}
	survives, memberOf := sets.New[family](), map[types.UID][]family{}
	for _, slice := range endpointSlices {
		key := family{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName], slice.AddressType}
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil {
				memberOf[endpoint.TargetRef.UID] = append(memberOf[endpoint.TargetRef.UID], key)
			}
			// Under publishNotReadyAddresses, ready alone says nothing.
			is := endpoint.Conditions
			if ptr.Deref(is.Ready, true) && ptr.Deref(is.Serving, true) && !ptr.Deref(is.Terminating, false) && !silent.Has(ptr.Deref(endpoint.NodeName, "")) {
				survives.Insert(key)
			}
		}
	}

	var t triage
	lastOf := sets.New[string]()
	for i := range pods {
		pod := &pods[i]
		if !isReady(pod) {
			continue
		}
		stranded := slices.DeleteFunc(slices.Clone(memberOf[pod.UID]), survives.Has)
		for _, key := range stranded {
			lastOf.Insert(key.service)
		}
		switch {
		case len(stranded) > 0:
			t.spared = append(t.spared, pod)
		case len(memberOf[pod.UID]) > 0:
			t.endpoints = append(t.endpoints, pod)
		default:
			t.others = append(t.others, pod)
		}
	}
	t.lastOf = sets.List(lastOf)
	return t
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
