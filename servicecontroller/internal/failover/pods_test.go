package failover

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
)

func podIn(status corev1.ConditionStatus, name string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}},
	}
}

// sliceOf reads "service pod@node pod@node:state".
func sliceOf(text string) discoveryv1.EndpointSlice {
	words := strings.Fields(text)
	service, family, _ := strings.Cut(words[0], ":")
	slice := discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "ns", Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressType(family),
	}
	for _, word := range words[1:] {
		word, state, _ := strings.Cut(word, ":")
		pod, node, _ := strings.Cut(word, "@")
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			NodeName: &node, TargetRef: &corev1.ObjectReference{UID: types.UID(pod)},
			Conditions: map[string]discoveryv1.EndpointConditions{
				"unready":     {Ready: new(false)},
				"published":   {Ready: new(true), Serving: new(false)},
				"terminating": {Ready: new(true), Terminating: new(true)},
			}[state],
		})
	}
	return slice
}

func names(pods []*corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func TestSortPods(t *testing.T) {
	pods := []corev1.Pod{podIn(corev1.ConditionTrue, "a"), podIn(corev1.ConditionTrue, "b"), podIn(corev1.ConditionFalse, "c")}
	const sparedA = "first [] then [b] spared [a] for [ns/web]"
	for services, want := range map[string]string{
		"web a@dead c@dead x@live":                      "first [a] then [b] spared [] for []",
		"web a@dead, web x@live":                        "first [a] then [b] spared [] for []",
		"web a@dead b@dead":                             "first [] then [] spared [a b] for [ns/web]",
		"web a@dead, api a@dead b@dead x@live":          "first [b] then [] spared [a] for [ns/web]",
		"web a@dead x@silent":                           sparedA,
		"web a@dead x@live:unready":                     sparedA,
		"web a@dead x@live:published":                   sparedA,
		"web a@dead x@live:terminating":                 sparedA,
		"web:IPv4 a@dead x@live, web:IPv6 a@dead":       sparedA,
		"web a@dead:terminating, other x@live y@silent": sparedA,
	} {
		var endpointSlices []discoveryv1.EndpointSlice
		for text := range strings.SplitSeq(services, ",") {
			endpointSlices = append(endpointSlices, sliceOf(text))
		}
		sorted := sortPods(pods, endpointSlices, sets.New("dead", "silent"))
		if got := fmt.Sprintf("first %v then %v spared %v for %v", names(sorted.endpoints), names(sorted.others), names(sorted.spared), sorted.lastOf); got != want {
			t.Errorf("%s: got %s, want %s", services, got, want)
		}
	}
}

func TestNoServiceLosesItsLastReadyEndpoint(t *testing.T) {
	pods := []corev1.Pod{podIn(corev1.ConditionTrue, "a"), podIn(corev1.ConditionTrue, "b"), podIn(corev1.ConditionTrue, "c")}
	members := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a@dead", "b@dead", "c@dead", "x@live", "y@live:unready", "z@silent"}), rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		services := rapid.SliceOfN(members, 1, 4).Draw(t, "services")
		var endpointSlices []discoveryv1.EndpointSlice
		for i, service := range services {
			endpointSlices = append(endpointSlices, sliceOf(fmt.Sprint("s", i, " ", strings.Join(service, " "))))
		}
		sorted := sortPods(pods, endpointSlices, sets.New("dead", "silent"))
		for _, marked := range names(slices.Concat(sorted.endpoints, sorted.others)) {
			for _, service := range services {
				if slices.Contains(service, marked+"@dead") && !slices.Contains(service, "x@live") {
					t.Fatalf("marking %s strands %v", marked, service)
				}
			}
		}
	})
}
