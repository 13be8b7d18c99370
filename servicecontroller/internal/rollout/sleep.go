// Package rollout lets the pods behind a balancer outlive its reaction to their
// deletion, and tells a Service when they cannot.
package rollout

import (
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
)

const (
	// NamespaceLabel opts a namespace in. The chart's webhooks select by it.
	NamespaceLabel = "lameduck.dev/graceful-rollout=enabled"
	// SleepLabel is on each pod that was given a sleep, and holds its seconds.
	SleepLabel = "lameduck.dev/prestop-sleep"

	// proxyMargin is how long every kube-proxy may take to follow a deletion.
	proxyMargin = 5 * time.Second
)

// Balancers says which Services have a balancer, and how fast each reacts.
type Balancers struct {
	Has    func(*corev1.Service) bool
	Timing func(*corev1.Service) providers.Timing
}

// Fronting returns those of the Services that put a balancer before the pod.
func (b Balancers) Fronting(pod *corev1.Pod, services []*corev1.Service) []*corev1.Service {
	return slices.DeleteFunc(services, func(service *corev1.Service) bool { return !selects(service, pod) || !b.Has(service) })
}

// SleepFor returns how many seconds the Service's pods must go on serving. Under
// Local that covers admitting the new node, and then noticing the old one.
func (b Balancers) SleepFor(service *corev1.Service) int64 {
	if !endpoints.IsLocal(service) {
		return seconds(proxyMargin)
	}
	return localSleep(b.Timing(service))
}

func localSleep(timing providers.Timing) int64 {
	return seconds(timing.Admit + timing.Notice + proxyMargin)
}

func seconds(d time.Duration) int64 { return int64(math.Ceil(d.Seconds())) }

func selects(service *corev1.Service, pod *corev1.Pod) bool {
	for key, value := range service.Spec.Selector {
		if have, found := pod.Labels[key]; !found || have != value {
			return false
		}
	}
	return len(service.Spec.Selector) > 0
}

func hookOf(container corev1.Container) *corev1.LifecycleHandler {
	if container.Lifecycle == nil {
		return nil
	}
	return container.Lifecycle.PreStop
}

func hasHook(container corev1.Container) bool { return hookOf(container) != nil }

func sleepOf(container corev1.Container) int64 {
	if hook := hookOf(container); hook != nil && hook.Sleep != nil {
		return hook.Sleep.Seconds
	}
	return 0
}

// shortestSleep is for how many seconds all the pod's containers are sure to run on.
func shortestSleep(pod *corev1.Pod) int64 {
	shortest := graceOf(pod)
	for _, container := range pod.Spec.Containers {
		shortest = min(shortest, sleepOf(container))
	}
	for _, container := range pod.Spec.InitContainers {
		// A native sidecar is stopped last, but its hook runs at once.
		if hasHook(container) {
			shortest = min(shortest, sleepOf(container))
		}
	}
	return shortest
}

// givenSleep returns the seconds that Lameduck gave the pod, or 0. The label
// alone proves nothing, since people copy labels into templates.
func givenSleep(pod *corev1.Pod) int64 {
	given, err := strconv.ParseInt(pod.Labels[SleepLabel], 10, 64)
	if err != nil || given <= 0 || !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return sleepOf(c) == given }) {
		return 0
	}
	return given
}

func graceOf(pod *corev1.Pod) int64 {
	return ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}
