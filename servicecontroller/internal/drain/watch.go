package drain

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
)

func (d *Drainer) watchNodes() error {
	_, err := d.config.Informers.Core().V1().Nodes().TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Node]{
		AddFunc:    func(*corev1.Node) { d.replanSoon() },
		DeleteFunc: func(cache.DeletedObject[*corev1.Node]) { d.replan() },
		UpdateFunc: func(old, node *corev1.Node) {
			// Most updates are heartbeats, which change none of these.
			if marksOn(old) != marksOn(node) {
				d.outcomes.check(node)
			}
			before, after := d.describe(old), d.describe(node)
			switch {
			case old.UID != node.UID || before.Rank != after.Rank || before.CheckFails != after.CheckFails:
				d.replan()
			case !reflect.DeepEqual(before, after) || !maps.Equal(old.Labels, node.Labels) ||
				after.Rank != healthprobe.RankNone && marksOn(old) != marksOn(node):
				d.replanSoon()
			}
		},
	})
	return err
}

func (d *Drainer) watchServices() error {
	changed := func(service *corev1.Service) {
		if service == nil || d.Balances(service) {
			d.replanSoon()
		}
	}
	_, err := d.config.Informers.Core().V1().Services().TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Service]{
		AddFunc:    changed,
		UpdateFunc: func(old, service *corev1.Service) { changed(old); changed(service) },
		DeleteFunc: func(deleted cache.DeletedObject[*corev1.Service]) { changed(deleted.OptionalObj) },
	})
	return err
}

func (d *Drainer) watchEndpoints() error {
	changed := func(slice *discoveryv1.EndpointSlice) {
		if slice != nil {
			service, err := d.services.Services(slice.Namespace).Get(slice.Labels[discoveryv1.LabelServiceName])
			if err != nil || !d.Balances(service) || !endpoints.IsLocal(service) {
				return
			}
		}
		d.replanSoon()
	}
	_, err := d.config.Informers.Discovery().V1().EndpointSlices().TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*discoveryv1.EndpointSlice]{
		AddFunc:    changed,
		UpdateFunc: func(_, slice *discoveryv1.EndpointSlice) { changed(slice) },
		DeleteFunc: func(deleted cache.DeletedObject[*discoveryv1.EndpointSlice]) { changed(deleted.OptionalObj) },
	})
	return err
}

// watchPods hears of a deletion a little before the endpoints do, and so before kube-proxy.
func (d *Drainer) watchPods() error {
	return d.config.Pods.OnChange(func(pod *corev1.Pod) {
		services, _ := d.services.Services(pod.Namespace).List(labels.Everything()) // A cache cannot fail.
		if slices.ContainsFunc(services, func(s *corev1.Service) bool { return endpoints.IsLocal(s) && d.Balances(s) }) {
			if pod.DeletionTimestamp != nil {
				d.replan()
			}
			d.replanSoon()
		}
	})
}
